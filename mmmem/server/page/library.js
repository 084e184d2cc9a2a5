// The videos, a page at a time, and the files that have not become one.

import { get, remove } from "./api.js";
import { byId, complain, make, reconcile, sentence, setText } from "./dom.js";
import { counted, length, thumbnail } from "./moments.js";
import { emit, select, state } from "./state.js";
import { sending } from "./uploads.js";

const PAGE = 48;
const STATES = {
  ready: "Ready",
  adding: "Being added",
  unfinished: "Partly added",
  missing: "Its file is gone, but it can still be searched",
  camera: "Camera",
};
const STEPS = { looking: "Looking at it", listening: "Listening to it", reading: "Reading its text" };
let offset = 0;

export function factsOf({ seconds, started_at: start }) {
  const date = start && new Date(start).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return [length(seconds), date].filter(Boolean).join(" · ");
}

export const stateOf = (video) => [STATES[video.state], video.detail].filter(Boolean).join(". ");

function videoCard(video) {
  const onclick = () => {
    select(video.source);
    byId("title").focus();
  };
  const parts = [thumbnail(video, 480), make("b", {}, video.source), make("small"), make("span"), make("small")];
  return make("button", { className: "video", onclick }, ...parts);
}

function fillVideoCard(element, video) {
  const [image, , facts, summary, status] = element.children;
  if (element.keyframe !== undefined && element.keyframe !== video.keyframe) image.replaceWith(thumbnail(video, 480));
  element.keyframe = video.keyframe;
  [facts.textContent, summary.textContent, status.textContent] = [factsOf(video), video.summary, stateOf(video)];
  status.className = video.detail || ["missing", "unfinished"].includes(video.state) ? "problem" : "";
}

function fileRow(file) {
  const onclick = () => Promise.resolve(file.dismiss?.() ?? remove(`files/${file.id}`)).then(() => emit("stale"), complain);
  const dismiss = make("button", { ariaLabel: `Take ${file.name} off the list`, onclick }, "×");
  return make("li", {}, make("b", {}, file.name), make("span"), make("progress", { ariaLabel: file.name }), dismiss);
}

function fillFileRow(element, { state: status, detail, step, done }) {
  const [, text, bar, dismiss] = element.children;
  const words = { waiting: "Waiting", sending: "Being sent", adding: STEPS[step], failed: `Not added. ${detail}` };
  text.textContent = words[status] ?? sentence(detail);
  text.className = status === "failed" ? "problem" : "";
  Object.assign(bar, { hidden: status !== "adding", value: done ?? 0 });
  dismiss.hidden = status === "sending";
}

function drawFiles({ counts, files }) {
  const rows = [...sending.values(), ...files];
  const count = (status) => (counts[status] ?? 0) + [...sending.values()].filter((each) => each.state === status).length;
  const parts = [[count("waiting") + count("sending"), "to add"], [count("failed"), "not added"], [counts.duplicate, "already here"]];
  byId("queue").hidden = !rows.length;
  byId("queue-count").textContent = parts.filter(([number]) => number).map(([number, words]) => `${counted(number, "file")} ${words}`).join(" · ");
  reconcile(byId("files"), rows, (file) => file.id, fileRow, fillFileRow);
}

export async function refreshLibrary() {
  const query = { name: byId("name-filter").value, order: byId("order").value, offset, count: PAGE };
  const [{ total, videos }, files] = await Promise.all([get("videos", query), get("files")]);
  if (offset && offset >= total) return turnTo(0);
  byId("library-count").textContent = counted(total, "video");
  byId("empty").hidden = Boolean(total || query.name || files.files.length || state.channels.size);
  reconcile(byId("videos"), videos, (video) => video.source, videoCard, fillVideoCard);
  drawFiles(files);
  byId("previous-page").hidden = !offset;
  byId("next-page").hidden = offset + PAGE >= total;
  setText(byId("page-number"), total > PAGE ? `Page ${offset / PAGE + 1} of ${Math.ceil(total / PAGE)}` : "");
}

function turnTo(first) {
  offset = first;
  byId("library").scrollTop = 0;
  emit("stale");
}

export function startLibrary() {
  byId("name-filter").oninput = byId("order").onchange = () => turnTo(0);
  byId("previous-page").onclick = () => turnTo(offset - PAGE);
  byId("next-page").onclick = () => turnTo(offset + PAGE);
  byId("to-library").onclick = () => select(null);
}
