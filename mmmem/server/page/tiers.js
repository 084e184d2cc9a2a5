// The FIFO, the slots, the events and the marks on the scrubber.

import { byId, make, reconcile } from "./dom.js";
import { counted, length, thumbnail, when } from "./moments.js";
import { emit, on, state } from "./state.js";

export const EVENTS_SHOWN = 40;
export const paging = { before: null };

function tile({ keyframe }) {
  return make("button", { tabIndex: -1 }, thumbnail({ keyframe }, 200));
}

function link(button, time, label) {
  button.onclick = () => emit("seek", time);
  button.title = button.ariaLabel = label;
}

function drawQueueAndSlots({ source, fifo, fifo_size, slots, slot_count, start, end }) {
  byId("fifo-count").textContent = `FIFO of the last ${counted(fifo.length, "frame")} that changed`;
  byId("fifo").style.setProperty("--size", fifo_size);
  reconcile(byId("fifo"), fifo, (entry) => entry.keyframe, tile, (button, { time }) =>
    link(button, time, when(source, time)));
  byId("slot-count").textContent = `${length(end - start)} in ${slots.length} of ${slot_count} slots`;
  reconcile(byId("slots"), slots, (slot) => `${slot.keyframe} ${slot.time}`, tile, (button, slot) => {
    button.style.flexGrow = Math.max(slot.weight, 1);
    link(button, slot.time, `${length(slot.weight)} from ${when(source, slot.start)}`);
  });
}

function drawEvents({ source, gaps, events, keyframes, captions }) {
  const counts = [counted(events, "event"), counted(keyframes, "keyframe"), counted(captions, "caption")];
  byId("event-count").textContent = counts.join(" · ");
  byId("earlier").hidden = state.events.length < EVENTS_SHOWN;
  byId("newest").hidden = paging.before === null;
  const first = byId("earlier").hidden ? 0 : state.events.at(-1).start;
  const between = gaps.filter((gap) => gap.end >= first && gap.end < (paging.before ?? Infinity));
  const entries = [...state.events, ...between].sort((one, other) => other.end - one.end || other.start - one.start);
  const create = (entry) =>
    entry.cause
      ? make("div", { className: "gap" }, make("b", {}, `Gap ${length(entry.end - entry.start)}`), make("small", {}, entry.cause))
      : make("button", { className: "moment" }, thumbnail(entry, 320), make("small"), make("span"));
  reconcile(byId("events"), entries, (entry) => `${source} ${entry.event ?? `gap ${entry.start}`}`, create, (element, entry) => {
    if (entry.cause) return;
    const [image, time, caption] = element.children;
    if (element.keyframe && element.keyframe !== entry.keyframe) image.replaceWith(thumbnail(entry, 320));
    element.keyframe = entry.keyframe;
    time.textContent = `${when(source, entry.start)} · ${length(entry.end - entry.start)}`;
    caption.textContent = element.title = entry.text;
    element.onclick = () => emit("seek", entry.time);
  });
}

function drawMarks({ source, start, end, gaps }) {
  const share = (seconds) => `${(100 * seconds) / (end - start || 1)}%`;
  const mark = (className, from, to) => {
    const element = make("i", { className });
    Object.assign(element.style, { left: share(from - start), width: share(to - from) });
    return element;
  };
  const alerts = state.alerts.map((alert) => alert.moment).filter((moment) => moment.source === source);
  byId("marks").replaceChildren(
    ...state.events.map((event) => mark("event", event.start, event.end)),
    ...gaps.map((gap) => mark("gap", gap.start, gap.end)),
    ...alerts.map(({ time }) => mark("alert", time, time)),
  );
}

export function startTiers() {
  const turnTo = (before) => {
    paging.before = before;
    byId("events").scrollLeft = 0;
    emit("stale");
  };
  byId("earlier").onclick = () => turnTo(state.events.at(-1).start);
  byId("newest").onclick = () => turnTo(null);
  on("selected", () => turnTo(null));
  on("refreshed", () => {
    byId("tiers").hidden = byId("timeline").hidden = !state.tiers;
    if (state.tiers) for (const draw of [drawQueueAndSlots, drawEvents, drawMarks]) draw(state.tiers);
  });
}
