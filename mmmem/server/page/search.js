// Moments that match a text or a picture, and for a robot also where the thing is.

import { get, post } from "./api.js";
import { byId, make, sentence } from "./dom.js";
import { card, counted, edgeOf } from "./moments.js";
import { scope } from "./scope.js";
import { emit, on, state } from "./state.js";
import { openTab } from "./tabs.js";

const EXAMPLE_SIDE = 960;
let turn = 0;

async function byText(q) {
  const found = await get("search", { q, k: 20, pictures: true, ...scope() });
  const { location } = state.tiers?.has_poses ? await get("locate", { q, pictures: true, source: state.source }) : {};
  if (!location?.position) return found;
  const { position, seen_from: pose, evidence } = location;
  const text = `It is at ${position.map((metres) => metres.toFixed(1)).join(", ")} m`;
  return { ...found, moments: [{ ...evidence, position, pose, text }, ...found.moments] };
}

async function byPicture(file) {
  const bitmap = await createImageBitmap(file).catch(() => Promise.reject(new Error(`${file.name} is no picture that this browser reads.`)));
  const scale = Math.min(1, EXAMPLE_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = make("canvas", { width: Math.ceil(bitmap.width * scale), height: Math.ceil(bitmap.height * scale) });
  canvas.getContext("2d").drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  const image = canvas.toDataURL("image/jpeg", 0.9).split(",")[1];
  return (await post("search", { image, k: 20, pictures: true, ...scope() })).json();
}

function filterNote({ after, before }) {
  const edges = [after !== null && `from ${edgeOf(after)}`, before !== null && `until ${edgeOf(before)}`].filter(Boolean);
  const onclick = () => {
    byId("query").value = `"${byId("query").value.replaceAll('"', "")}"`;
    byId("search-form").requestSubmit();
  };
  return [` Your words named a time, so this is only ${edges.join(" ")}. `, make("button", { className: "link", onclick }, "Search all times")];
}

function showResults(moments, ...note) {
  state.hits = moments;
  byId("results").replaceChildren(...moments.map((moment) => card(moment)));
  byId("search-note").replaceChildren(...note);
  emit("searched");
  emit("stale");
}

async function run(find, like = "") {
  const [mine, place] = [(turn += 1), scope().source ?? "everything"];
  byId("search-note").textContent = "Searching…";
  const { moments, time_filter: filter, error } = await find().catch((error) => ({ moments: [], error }));
  const note = moments.length ? `${counted(moments.length, "moment")}${like} in ${place}.` : `Nothing${like} matches in ${place}.`;
  if (mine === turn) showResults(moments, error ? sentence(error.message) : note, ...(filter ? filterNote(filter) : []));
}

function findExample(file) {
  openTab("search");
  run(() => byPicture(file), ` like ${file.name}`);
}

export function startSearch() {
  byId("search-form").onsubmit = (event) => {
    event.preventDefault();
    run(() => byText(byId("query").value));
  };
  byId("by-picture").onclick = () => byId("example").click();
  byId("example").onchange = ({ target }) => {
    findExample(target.files[0]);
    target.value = "";
  };
  on("example", findExample);
  on("forgotten", () => state.hits.length + byId("results").children.length && showResults([], "The memory has changed, so search again."));
}
