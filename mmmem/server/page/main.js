// Starts the page, and keeps it in step with the server.

import { refreshAlerts, startAlerts } from "./alerts.js";
import { get, logIn } from "./api.js";
import { resumeCamera } from "./camera.js";
import { restoreChat, startChat } from "./chat.js";
import { byId, complain, make, pause, reconcile, sentence, setText } from "./dom.js";
import { startEditing } from "./editing.js";
import { refreshLibrary, startLibrary } from "./library.js";
import { refreshMap } from "./map.js";
import { startPlayer } from "./player.js";
import { startScope } from "./scope.js";
import { startSearch } from "./search.js";
import { startStage } from "./stage.js";
import { emit, on, select, sourceInAddress, state } from "./state.js";
import { startTabs } from "./tabs.js";
import { EVENTS_SHOWN, paging, startTiers } from "./tiers.js";
import { startTracking } from "./tracking.js";
import { startTranscript } from "./transcript.js";
import { startUploads } from "./uploads.js";

const SHEDDING = {
  captions: "Overloaded: captions are paused, so that frames keep up.",
  frames: "Overloaded: captions are paused, and some frames are left out.",
};
const QUICKEST_MS = 250;
const SLOWEST_MS = 4000; // other programs may write too, and send no events
let isStale = true;
let revision = null;

function drawHeader({ bytes, budget, shedding, problem, takes_footage: takesFootage }) {
  const create = ({ name }) => make("button", { title: name, onclick: () => select(name) }, name);
  reconcile(byId("cameras"), [...state.channels.values()], (channel) => channel.name, create, (button, channel) => {
    button.ariaCurrent = String(channel.name === state.source);
    button.dataset.state = channel.state;
  });
  const size = (count) => (count / 1e6).toLocaleString([], { maximumFractionDigits: 1 });
  byId("usage").textContent = `${size(bytes)}${budget ? ` of ${size(budget)}` : ""} MB`;
  byId("add-video").hidden = byId("camera").hidden = !takesFootage;
  const lost = [...state.channels.values()].filter((channel) => channel.state === "interrupted");
  const lines = [problem && sentence(problem), SHEDDING[shedding], ...lost.map(({ name, detail }) => `${name} is down: ${detail}. Trying again.`)];
  setText(byId("banner"), lines.filter(Boolean).join("\n"));
}

function drawView() {
  byId("watching").hidden = state.source === null;
  byId("library").hidden = state.source !== null;
  byId("to-library").ariaCurrent = String(state.source === null);
}

async function refreshSource(source) {
  const page = { source, count: EVENTS_SHOWN, ...(paging.before === null ? {} : paging) };
  const video = await get("video", { source }).catch((error) => error.status === 404 ? null : Promise.reject(error));
  if (video) {
    const [tiers, { events }] = await Promise.all([get("tiers", { source }), get("timeline", page)]);
    if (source === state.source) Object.assign(state, { video, tiers, events });
  } else if (source === state.source && !state.channels.has(source) && source !== state.mirrored) {
    select(null); // it has been removed
  }
}

async function refreshHealth() {
  const health = await get("health");
  state.fps = health.fps;
  state.channels = new Map(health.sources.map((channel) => [channel.name, channel]));
  drawHeader(health);
  return health;
}

async function refresh() {
  const health = await refreshHealth();
  await (state.source === null ? refreshLibrary() : refreshSource(state.source));
  state.isOnline = true;
  if (revision !== null && revision !== health.revision) emit("forgotten");
  revision = health.revision;
  emit("refreshed");
  await refreshMap();
}

async function lostTouch(error) {
  state.isOnline = Boolean(error.status) && error.status !== 401;
  setText(byId("banner"), sentence(error.message));
  emit("refreshed");
  if (error.status !== 401) return;
  await logIn();
  location.reload();
}

async function keepFresh() {
  for (let last = -Infinity; ; await pause(50)) {
    const isUnwatched = document.hidden && [...document.querySelectorAll("video")].every((video) => video.paused);
    if (isUnwatched || performance.now() - last < (isStale ? QUICKEST_MS : SLOWEST_MS)) continue;
    isStale = false;
    await refresh().catch(lostTouch);
    last = performance.now();
  }
}

// A camera, or the one video that is served, opens by itself.
async function firstSource({ takes_footage: takesFootage }) {
  if (location.hash) return sourceInAddress();
  return takesFootage ? ([...state.channels.keys()][0] ?? null) : ((await get("videos")).videos[0]?.source ?? null);
}

function listen() {
  const events = new EventSource("api/events");
  events.onopen = () => refreshAlerts().then(() => emit("stale"), complain);
  events.onerror = () => emit("stale");
  for (const kind of ["written", "caption", "source", "load", "alert", "upload", "library", "questions", "speech", "clip"]) {
    events.addEventListener(kind, ({ data }) => {
      emit(kind, JSON.parse(data));
      emit("stale");
    });
  }
}

function startTheme() {
  const { dataset } = document.documentElement;
  dataset.theme = localStorage.theme ?? "";
  byId("theme").onclick = () => {
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = dataset.theme = isDark ? "light" : "dark";
  };
}

const parts = [startTheme, startTabs, startScope, startChat, startSearch, startAlerts, startUploads, startLibrary];
on("selected", drawView);
for (const start of [...parts, startEditing, startTiers, startTranscript, startPlayer, startStage, startTracking]) start();
on("stale", () => (isStale = true));
await logIn();
select(await firstSource(await refreshHealth()), true);
addEventListener("popstate", () => select(sourceInAddress(), true));
drawView();
listen();
keepFresh();
resumeCamera();
await restoreChat();
