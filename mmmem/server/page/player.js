// Plays the recording itself. A converted one has no ranges, so each seek asks for it anew.

import { get, videoRoute } from "./api.js";
import { byId, complain } from "./dom.js";
import { emit, state } from "./state.js";

const video = byId("player");
let open = null; // the source, whether it is converted, and the time at which its stream begins
let turn = 0;

export const hasRecording = () => Boolean(open);
export const isPlaying = () => Boolean(open) && !video.paused;
export const playedTime = () => open.start + video.currentTime;

export function closeRecording() {
  turn += 1;
  open = null;
  video.removeAttribute("src");
  video.load();
}

export async function openRecording(source) {
  closeRecording();
  const mine = turn;
  const { is_at_hand: isAtHand, type } = await get("playback", { source });
  if (mine === turn && isAtHand) open = { source, isConverted: !type || !video.canPlayType(type), start: 0 };
}

const forgottenAt = (time) => state.video?.forgotten.find(([start, end]) => start <= time && time < end);

function isBuffered(time) {
  const ranges = video.seekable;
  return ranges.length && time >= 0 && time <= ranges.end(0) && video.buffered.length && time <= video.buffered.end(0);
}

export function seekRecording(time, plays = isPlaying()) {
  const skipped = forgottenAt(time);
  if (skipped) time = skipped[1] + 0.01;
  const last = Math.max(0, (state.video?.seconds ?? Infinity) - 0.2);
  if (time > last) [time, plays] = [last, false];
  const address = `api/${videoRoute(open.source)}`;
  if (!open.isConverted) {
    if (!video.getAttribute("src")) video.src = address;
    video.currentTime = time;
  } else if (video.getAttribute("src") && isBuffered(time - open.start)) {
    video.currentTime = time - open.start;
  } else {
    open.start = time;
    video.src = `${address}?start=${time.toFixed(3)}`;
  }
  open.wanted = { time, plays };
  if (plays) video.play().catch(() => {}); // a newer seek breaks it off, and a failure has its event
  else video.pause();
  emit("played");
}

export function togglePlaying() {
  if (isPlaying()) video.pause();
  else if (video.ended) seekRecording(0, true);
  else video.play().catch(() => {});
}

function convertInstead() {
  if (!open) return;
  if (open.isConverted) return complain(new Error(`${open.source} cannot be played.`));
  open.isConverted = true;
  video.removeAttribute("src");
  seekRecording(video.currentTime || open.wanted.time, open.wanted.plays);
}

export function startPlayer() {
  video.onerror = convertInstead;
  // A browser that knows the sound's codec and not the picture's plays the sound alone.
  video.onloadeddata = () => state.tiers?.keyframes && !video.videoWidth && convertInstead();
  video.ontimeupdate = video.onplay = video.onpause = () => {
    if (open && isPlaying() && forgottenAt(playedTime())) seekRecording(playedTime());
    emit("played");
  };
  video.onclick = togglePlaying;
  byId("speed").onchange = ({ target }) => (video.playbackRate = video.defaultPlaybackRate = Number(target.value));
  byId("mute").onclick = ({ target }) => (target.ariaPressed = String((video.muted = !video.muted)));
  byId("full-screen").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : byId("viewer").requestFullscreen());
}
