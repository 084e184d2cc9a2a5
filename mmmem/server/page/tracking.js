// Follows an object from a box that is drawn on the stage, and marks it while the video plays.

import { linesOf, request } from "./api.js";
import { byId, complain, setText } from "./dom.js";
import { when } from "./moments.js";
import { hasRecording, isPlaying, playedTime, togglePlaying } from "./player.js";
import { on, state } from "./state.js";

const SMALLEST = 0.01;
const HELD_SECONDS = 1.5; // for which the last point of a track stays marked
const layer = byId("tracking");
const mark = byId("tracked");
let track = null; // its points, the box that is being drawn, and how to break it off

const now = () => (hasRecording() ? playedTime() : state.time);

function place(box) {
  mark.hidden = !box;
  if (box) mark.style.inset = [box[1], 1 - box[2], 1 - box[3], box[0]].map((share) => `${share * 100}%`).join(" ");
}

function draw(mine) {
  if (track !== mine) return;
  const { videoWidth, videoHeight } = byId("player");
  const { naturalWidth, naturalHeight } = byId("picture");
  layer.style.setProperty("--aspect", (hasRecording() ? videoWidth / videoHeight : naturalWidth / naturalHeight) || 1.78);
  const point = track.points.findLast(({ time }) => time <= now() + 0.01);
  const isOver = point === track.points.at(-1) && now() - point?.time > HELD_SECONDS;
  place(track.points.length ? !isOver && point?.box : track.drawn);
  requestAnimationFrame(() => draw(mine));
}

function stop() {
  track?.request.abort();
  track = null;
  layer.hidden = true;
  setText(byId("track-status"), "");
  byId("follow").textContent = "Follow an object";
}

function begin() {
  if (isPlaying()) togglePlaying();
  track = { points: [], drawn: null, request: new AbortController() };
  layer.hidden = false;
  layer.classList.add("drawing");
  setText(byId("track-status"), "Drag a box around the object.");
  byId("follow").textContent = "Stop following";
  draw(track);
}

async function follow(mine) {
  layer.classList.remove("drawing");
  setText(byId("track-status"), "Following…");
  const body = JSON.stringify({ source: state.source, at: now(), box: mine.drawn });
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body, signal: mine.request.signal };
  for await (const point of linesOf(await request("track", {}, options))) {
    if (point.error) throw new Error(point.error);
    mine.points.push(point);
    setText(byId("track-status"), `Followed to ${when(point.time)}…`);
  }
  const last = mine.points.findLast(({ box }) => box);
  setText(byId("track-status"), `Followed to ${when(mine.points.at(-1).time)}, and last seen at ${when(last.time)}. Play to watch it.`);
}

function shareOf({ clientX, clientY }) {
  const { left, top, width, height } = layer.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(1, Math.max(0, share)));
}

export function startTracking() {
  byId("follow").onclick = () => (track ? stop() : begin());
  layer.onpointerdown = (down) => {
    const [x, y] = shareOf(down);
    const mine = track;
    layer.setPointerCapture(down.pointerId);
    layer.onpointermove = (move) => {
      const [u, v] = shareOf(move);
      mine.drawn = [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)];
    };
    layer.onpointerup = () => {
      layer.onpointermove = layer.onpointerup = null;
      const [left, top, right, bottom] = mine.drawn ?? [0, 0, 0, 0];
      if (Math.min(right - left, bottom - top) < SMALLEST) return (mine.drawn = null);
      follow(mine).catch((error) => track === mine && (stop(), complain(error)));
    };
  };
  addEventListener("keydown", ({ key }) => key === "Escape" && stop());
  on("selected", stop);
  on("forgotten", stop);
  on("refreshed", () => (byId("follow").hidden = !state.tiers?.keyframes));
}
