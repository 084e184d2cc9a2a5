// The large picture: the recording, a live camera, or a remembered frame where there is no recording.

import { get, request } from "./api.js";
import { byId, complain, pause, sentence, setText } from "./dom.js";
import { length, pictureOf, when } from "./moments.js";
import { closeRecording, hasRecording, isPlaying, openRecording, playedTime, seekRecording, togglePlaying } from "./player.js";
import { emit, isRunning, on, select, state } from "./state.js";

const LONGEST_STEP_SECONDS = 1;
const ARROW_SECONDS = 5;
const picture = byId("picture");
const scrubber = byId("scrubber");
let shown = null; // a moment, or null while it follows the present
let turn = 0; // replies to an earlier turn are dropped
let awaited = null; // the turn whose reply is on its way
let isReplaying = false;
let opening = Promise.resolve();
let isOpening = false;

function display(address) {
  if (picture.src.startsWith("blob:")) URL.revokeObjectURL(picture.src);
  picture.src = address;
}

function show(moment, keepsReplaying = false) {
  turn += 1;
  shown = moment;
  isReplaying = keepsReplaying;
  if (moment) display(pictureOf(moment));
  emit("shown", moment);
  draw();
}

async function showAt(time, keepsReplaying = false) {
  const mine = (awaited = turn += 1);
  const found = await get("moment", { source: state.source, time }).finally(() => {
    if (awaited === mine) awaited = null;
  });
  if (mine !== turn) return null;
  show(found.moment, keepsReplaying);
  return found;
}

async function replay() {
  const isAtTheEnd = !shown || shown.end >= state.tiers.end;
  let found = await showAt(isAtTheEnd ? state.tiers.start : shown.time, true);
  while (found?.next != null) {
    const mine = turn;
    await pause(1000 * Math.min(LONGEST_STEP_SECONDS, found.next - found.moment.time));
    found = mine === turn ? await showAt(found.next, true) : null;
  }
  if (found) show(isRunning(state.source) ? null : shown);
}

async function step(side) {
  if (hasRecording()) return seekRecording(Math.max(0, playedTime() + (side === "next" ? ARROW_SECONDS : -ARROW_SECONDS)));
  const here = await get("moment", { source: state.source, time: shown?.time ?? state.tiers.end });
  await showAt(here[side] ?? here.moment.time);
}

async function goTo(time, plays) {
  await opening;
  if (hasRecording()) seekRecording(time, plays);
  else if (state.tiers?.keyframes) await showAt(time);
}

function openSource(time = 0) {
  const { source } = state;
  closeRecording();
  if (source === null || state.channels.has(source)) return;
  isOpening = true;
  const mine = openRecording(source)
    .then(() => opening === mine && hasRecording() && seekRecording(time, false))
    .catch((error) => error.status === 404 || complain(error))
    .finally(() => {
      if (opening === mine) isOpening = false;
      emit("stale");
    });
  opening = mine;
}

function badge(channel) {
  if (!state.isOnline) return "Not connected";
  if (hasRecording()) return "";
  if (shown) return `Remembered · ${when(shown.time)}`;
  const word = { live: "LIVE", interrupted: "Down", waiting: "No picture is being sent" }[channel?.state];
  return channel ? [word ?? sentence(channel.state), channel.detail].filter(Boolean).join(" · ") : "";
}

function drawTransport() {
  const { tiers, source } = state;
  const plays = hasRecording() ? isPlaying() : isReplaying;
  byId("transport").hidden = !(hasRecording() || tiers?.keyframes);
  byId("player-tools").hidden = !hasRecording();
  byId("go-live").hidden = !(shown && isRunning(source));
  byId("play").textContent = plays ? "❚❚" : "▶";
  byId("play").ariaLabel = plays ? "Pause" : "Play";
  if (!tiers) return;
  const end = Math.max(tiers.end, hasRecording() ? state.video.seconds : 0);
  state.time = hasRecording() ? playedTime() : (shown?.time ?? tiers.end);
  Object.assign(scrubber, { min: tiers.start, max: end });
  if (!scrubber.matches(":active")) scrubber.value = state.time;
  scrubber.ariaValueText = when(state.time);
  byId("position").textContent = when(state.time) + (hasRecording() ? ` / ${length(end)}` : "");
  emit("time");
}

function draw() {
  const { source, isOnline, cameraProblem } = state;
  const channel = state.channels.get(source);
  const isDown = Boolean(channel) && !shown && !(isOnline && ["live", "ended"].includes(channel.state));
  setText(byId("badge"), badge(channel));
  byId("badge").classList.toggle("live", byId("badge").textContent.startsWith("LIVE"));
  byId("stage").classList.toggle("down", isDown);
  setText(byId("notice"), isDown && channel.kind === "browser" ? cameraProblem || "Press “Use my camera”." : "");
  setText(byId("subtitle"), shown?.text ?? "");
  picture.alt = shown ? shown.text || "A remembered frame" : "The live picture";
  byId("player").hidden = !hasRecording();
  if (hasRecording()) byId("frame").hidden = true;
  // Only the server knows what a mask hides.
  byId("mirror").hidden = Boolean(shown) || !channel || channel.is_masked || source !== state.mirrored;
  byId("box").hidden = !(shown?.box && shown.isJump);
  if (shown?.box) {
    const [left, top, right, bottom] = shown.box;
    byId("box").style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${share * 100}%`).join(" ");
  }
  drawTransport();
}

async function followThePresent() {
  for (let seen = 0, seenSource; ; ) {
    const { source } = state;
    if (shown || document.hidden || !isRunning(source)) {
      seen = 0;
      await pause(100);
      continue;
    }
    try {
      const reply = await request("live", { source, seen: source === seenSource ? seen : 0 });
      const jpeg = await reply.blob();
      if (!jpeg.size || shown || source !== state.source) continue;
      [seen, seenSource] = [reply.headers.get("Picture-Number"), source];
      display(URL.createObjectURL(jpeg));
    } catch {
      await pause(1000); // the banner tells of it
    }
  }
}

export function startStage() {
  picture.onload = () => {
    byId("frame").hidden = hasRecording();
    byId("frame").style.setProperty("--aspect", picture.naturalWidth / picture.naturalHeight);
  };
  // The budget may have given up a picture, and a neighbour then stands for its time.
  picture.onerror = () => shown?.isJump && showAt(shown.time).catch(complain);
  // A drag would begin a conversion at each step.
  scrubber.oninput = () => hasRecording() || showAt(scrubber.value).catch(complain);
  scrubber.onchange = () => hasRecording() && seekRecording(Number(scrubber.value));
  scrubber.onkeydown = (event) => {
    const side = { ArrowLeft: "previous", ArrowRight: "next" }[event.key];
    if (!side && event.key !== " ") return;
    event.preventDefault();
    if (side) step(side).catch(complain);
    else byId("play").click();
  };
  byId("play").onclick = () => {
    if (hasRecording()) togglePlaying();
    else if (isReplaying) show(shown);
    else replay().catch(complain);
  };
  byId("go-live").onclick = () => {
    show(null);
    scrubber.focus();
  };
  addEventListener("keydown", (event) => event.key === "Escape" && isRunning(state.source) && show(null));
  on("selected", () => {
    byId("frame").hidden = true;
    openSource();
    show(null);
  });
  on("forgotten", () => {
    openSource(state.time);
    show(null);
  });
  on("jump", async (moment) => {
    select(moment.source);
    byId("viewer").scrollIntoView({ block: "nearest", behavior: "smooth" });
    await opening;
    if (state.source !== moment.source) return;
    if (hasRecording()) seekRecording(moment.time, true);
    else show({ ...moment, isJump: true });
  });
  on("seek", (time) => goTo(time, true).catch(complain));
  on("played", draw);
  on("refreshed", () => {
    const { tiers, source } = state;
    const isBlank = tiers?.keyframes && !(shown || awaited === turn || isRunning(source) || isOpening || hasRecording());
    if (isBlank) showAt(state.channels.has(source) ? tiers.end : tiers.start).catch(complain);
    draw();
  });
  followThePresent();
}
