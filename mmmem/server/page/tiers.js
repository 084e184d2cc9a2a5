// The scenes, the marks on the time bar, the FIFO and the slots.

import { byId, make, reconcile } from "./dom.js";
import { correct } from "./editing.js";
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

function drawQueueAndSlots({ fifo, fifo_size, slots, slot_count, start, end }) {
  byId("fifo-count").textContent = `The last ${counted(fifo.length, "picture")} that changed`;
  byId("fifo").style.setProperty("--size", fifo_size);
  reconcile(byId("fifo"), fifo, (entry) => entry.keyframe, tile, (button, { time }) =>
    link(button, time, when(time)));
  byId("slot-count").textContent = `${length(end - start)} in ${slots.length} of ${slot_count} slots`;
  reconcile(byId("slots"), slots, (slot) => `${slot.keyframe} ${slot.time}`, tile, (button, slot) => {
    button.style.flexGrow = Math.max(slot.weight, 1);
    link(button, slot.time, `${length(slot.weight)} from ${when(slot.start)}`);
  });
}

function scene(entry) {
  if (entry.cause) return make("div", { className: "gap" }, make("b", {}, `Gap of ${length(entry.end - entry.start)}`), make("small", {}, entry.cause));
  const button = make("button", { className: "moment" }, thumbnail(entry, 320), make("small"), make("span"));
  return make("div", { className: "scene" }, button, make("button", { className: "link" }, "Correct it"));
}

function fillScene(element, entry) {
  if (entry.cause) return;
  const [button, edit] = element.children;
  const [image, time, caption] = button.children;
  if (element.keyframe && element.keyframe !== entry.keyframe) image.replaceWith(thumbnail(entry, 320));
  element.keyframe = entry.keyframe;
  time.textContent = `${when(entry.start)} to ${when(entry.end)}`;
  caption.textContent = button.title = entry.text;
  button.onclick = () => emit("seek", entry.start);
  Object.assign(edit, { ariaLabel: `Correct the scene at ${when(entry.start)}`, onclick: () => correct(entry) });
}

// They run from left to right, as the time bar does.
function drawEvents({ source, gaps, events, captions }) {
  const strip = byId("events");
  const isAtItsEnd = strip.scrollLeft + strip.clientWidth >= strip.scrollWidth - 2;
  byId("event-count").textContent = captions < events ? `${events.toLocaleString()}, of which ${captions.toLocaleString()} are described` : events.toLocaleString();
  byId("earlier").hidden = state.events.length < EVENTS_SHOWN;
  byId("newest").hidden = paging.before === null;
  const first = byId("earlier").hidden ? 0 : state.events.at(-1).start;
  const between = gaps.filter((gap) => gap.end >= first && gap.end < (paging.before ?? Infinity));
  const entries = [...state.events, ...between].sort((one, other) => one.end - other.end || one.start - other.start);
  reconcile(strip, entries, (entry) => `${source} ${entry.event ?? `gap ${entry.start}`}`, scene, fillScene);
  if (isAtItsEnd && state.channels.has(source)) strip.scrollLeft = strip.scrollWidth;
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
    ...state.video.forgotten.map(([from, to]) => mark("gap", from, to)),
    ...state.hits.filter((hit) => hit.source === source).map((hit) => mark("hit", hit.start, hit.end)),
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
    byId("tiers").hidden = byId("timeline").hidden = !state.tiers?.keyframes;
    if (state.tiers) for (const draw of [drawQueueAndSlots, drawEvents, drawMarks]) draw(state.tiers);
  });
}
