// Starts the page, and keeps it in step with the server.

import { refreshAlerts, startAlerts } from "./alerts.js";
import { get, logIn } from "./api.js";
import { browserChannel, useCamera } from "./camera.js";
import { startChat } from "./chat.js";
import { byId, make, pause, reconcile, setText } from "./dom.js";
import { refreshMap } from "./map.js";
import { startSearch } from "./search.js";
import { startStage } from "./stage.js";
import { emit, on, select, state } from "./state.js";
import { startTabs } from "./tabs.js";
import { EVENTS_SHOWN, paging, startTiers } from "./tiers.js";
import { progress, startUploads } from "./uploads.js";

const SHEDDING = {
  captions: "Overloaded: captions are paused, so that frames keep up.",
  frames: "Overloaded: captions are paused, and some frames are left out.",
};
const QUICKEST_MS = 400;
const SLOWEST_MS = 4000; // other programs may write too, and send no events
let isStale = true;

function drawHeader({ bytes, budget, shedding, problem }) {
  const names = [...new Set([...state.channels.keys(), ...state.streams.keys()])];
  if (state.source === null && names.length) select(names[0]);
  const create = (name) => make("button", { title: name, onclick: () => select(name) }, name);
  reconcile(byId("sources"), names, String, create, (button, name) => {
    button.ariaCurrent = String(name === state.source);
    button.dataset.state = state.channels.get(name)?.state ?? "stored";
  });
  const size = (count) => (count / 1e6).toLocaleString([], { maximumFractionDigits: 1 });
  byId("usage").textContent = `${size(bytes)}${budget ? ` of ${size(budget)}` : ""} MB`;
  const lost = [...state.channels.values()].filter((channel) => channel.state === "interrupted");
  const lines = [problem, SHEDDING[shedding], ...lost.map(({ name, detail }) => `${name}: ${detail}; trying again.`)];
  setText(byId("banner"), [...lines, ...progress.values()].filter(Boolean).join("\n"));
}

async function refresh() {
  const [health, info] = await Promise.all([get("health"), get("info")]);
  state.fps = health.fps;
  state.channels = new Map(health.sources.map((channel) => [channel.name, channel]));
  state.streams = new Map(info.streams.map((stream) => [stream.name, stream]));
  drawHeader(health);
  const { source } = state;
  if (state.streams.has(source)) {
    const page = { source, count: EVENTS_SHOWN, ...(paging.before === null ? {} : paging) };
    const [tiers, { events }] = await Promise.all([get("tiers", { source }), get("timeline", page)]);
    if (source === state.source) Object.assign(state, { tiers, events });
  }
  emit("refreshed");
  await refreshMap();
}

async function keepFresh() {
  for (let last = 0; ; await pause(100)) {
    if (document.hidden || performance.now() - last < (isStale ? QUICKEST_MS : SLOWEST_MS)) continue;
    isStale = false;
    await refresh().catch((error) => setText(byId("banner"), error.message));
    last = performance.now();
  }
}

function listen() {
  const events = new EventSource("api/events");
  events.onopen = () => refreshAlerts();
  events.onerror = () => emit("stale");
  for (const kind of ["written", "caption", "source", "load", "alert", "upload"]) {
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

for (const start of [startTheme, startTabs, startChat, startSearch, startAlerts, startUploads, startTiers, startStage]) start();
on("stale", () => (isStale = true));
await logIn();
await refresh();
listen();
keepFresh();
if (browserChannel()?.state === "waiting") useCamera();
