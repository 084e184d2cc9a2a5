// The open video's name, chapters and transcript, which follow the playing and seek.

import { byId, make, reconcile, setText } from "./dom.js";
import { removeNote } from "./editing.js";
import { factsOf, stateOf } from "./library.js";
import { when } from "./moments.js";
import { emit, on, state } from "./state.js";

const KINDS = { screen: "On screen", note: "Note", correction: "Correction" };

function line({ start, end, title, text, origin, id }) {
  const kind = KINDS[origin] ? [make("i", {}, `${KINDS[origin]}: `)] : [];
  const words = make("span", {}, ...kind, title ?? text.replaceAll("\n", " / "));
  const element = make("div", { start, end, isSpoken: !KINDS[origin] }, make("button", { onclick: () => emit("seek", start) }, make("time", {}, when(start)), words));
  if (origin === "note" || origin === "correction") {
    element.append(make("button", { className: "link", ariaLabel: `Delete the note: ${text}`, onclick: () => removeNote(id) }, "×"));
  }
  return element;
}

function follow(list) {
  const current = [...list.children].findLast((each) => each.isSpoken && each.start <= state.time + 0.05);
  const before = list.querySelector("[aria-current]");
  if (current === before) return;
  before?.removeAttribute("aria-current");
  if (!current) return;
  current.ariaCurrent = "true";
  // It scrolls only the list, and not under someone who is reading it.
  if (!list.matches(":hover") && !list.querySelector(":focus-visible")) list.scrollTop = current.offsetTop - list.clientHeight / 3;
}

function draw() {
  const { video, source } = state;
  byId("title").textContent = source ?? "";
  setText(byId("facts"), video ? [factsOf(video), video.state === "ready" && !video.detail ? "" : stateOf(video)].filter(Boolean).join(" · ") : "");
  byId("actions").hidden = !video;
  byId("remove").hidden = state.channels.has(source);
  const [chapters, passages] = [video?.chapters ?? [], video?.transcript ?? []];
  [byId("chapter-list").hidden, byId("words").hidden] = [chapters.length < 2, !passages.length];
  reconcile(byId("chapters"), chapters, (each) => `${source} ${each.start} ${each.title}`, line);
  reconcile(byId("transcript"), passages, (each) => each.id, line);
}

export function startTranscript() {
  on("selected", draw);
  on("refreshed", draw);
  on("time", () => [byId("chapters"), byId("transcript")].forEach(follow));
}
