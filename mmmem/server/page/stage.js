// The large picture: live, or a remembered moment.

import { get, request } from "./api.js";
import { byId, complain, pause, setText } from "./dom.js";
import { pictureOf, when } from "./moments.js";
import { emit, isRunning, on, select, state } from "./state.js";

const LONGEST_STEP_SECONDS = 1;
const picture = byId("picture");
const scrubber = byId("scrubber");
let shown = null; // a moment, or null while it follows the present
let turn = 0; // replies to an earlier turn are dropped
let awaited = null; // the turn whose reply is on its way
let isPlaying = false;

function display(address) {
  if (picture.src.startsWith("blob:")) URL.revokeObjectURL(picture.src);
  picture.src = address;
}

function show(moment, keepsPlaying = false) {
  turn += 1;
  shown = moment;
  isPlaying = keepsPlaying;
  if (moment) display(pictureOf(moment));
  emit("shown", moment);
  draw();
}

async function showAt(time, keepsPlaying = false) {
  const mine = (awaited = turn += 1);
  const found = await get("moment", { source: state.source, time }).finally(() => {
    if (awaited === mine) awaited = null;
  });
  if (mine !== turn) return null;
  show(found.moment, keepsPlaying);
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
  const here = await get("moment", { source: state.source, time: shown?.time ?? state.tiers.end });
  await showAt(here[side] ?? here.moment.time);
}

function draw() {
  const { tiers, source } = state;
  const channel = state.channels.get(source);
  const isLive = !shown && channel?.state === "live";
  const status = channel && [isLive ? "LIVE" : channel.state, channel.detail].filter(Boolean).join(" · ");
  setText(byId("badge"), shown ? `Remembered · ${when(source, shown.time)}` : status ?? "");
  byId("badge").classList.toggle("live", isLive);
  setText(byId("subtitle"), shown?.text ?? "");
  picture.alt = shown ? shown.text || "A remembered frame" : "The live picture";
  byId("empty").hidden = Boolean(source);
  byId("mirror").hidden = Boolean(shown) || !source || source !== state.mirrored;
  byId("box").hidden = !shown?.box;
  if (shown?.box) {
    const [left, top, right, bottom] = shown.box;
    byId("box").style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${share * 100}%`).join(" ");
  }
  byId("transport").hidden = !tiers?.keyframes;
  byId("go-live").hidden = !(shown && isRunning(source));
  byId("play").textContent = isPlaying ? "❚❚" : "▶";
  byId("play").ariaLabel = isPlaying ? "Pause" : "Replay";
  if (!tiers) return;
  const time = shown?.time ?? tiers.end;
  Object.assign(scrubber, { min: tiers.start, max: tiers.end });
  if (!scrubber.matches(":active")) scrubber.value = time;
  byId("position").textContent = scrubber.ariaValueText = when(source, time);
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
    byId("frame").hidden = false;
    byId("frame").style.setProperty("--aspect", picture.naturalWidth / picture.naturalHeight);
  };
  // The budget may have given up a picture, and a neighbour then stands for its time.
  picture.onerror = () => shown?.isJump && showAt(shown.time).catch(complain);
  scrubber.oninput = () => showAt(scrubber.value).catch(complain);
  scrubber.onkeydown = (event) => {
    const side = { ArrowLeft: "previous", ArrowRight: "next" }[event.key];
    if (!side) return;
    event.preventDefault();
    step(side).catch(complain);
  };
  byId("play").onclick = () => (isPlaying ? show(shown) : replay().catch(complain));
  byId("go-live").onclick = () => {
    show(null);
    scrubber.focus();
  };
  addEventListener("keydown", (event) => event.key === "Escape" && isRunning(state.source) && show(null));
  on("selected", () => {
    byId("frame").hidden = true;
    show(null);
  });
  on("jump", (moment) => {
    select(moment.source);
    show({ ...moment, isJump: true });
    byId("viewer").scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
  on("seek", (time) => showAt(time).catch(complain));
  on("refreshed", () => {
    const { tiers, source } = state;
    const isBlank = tiers?.keyframes && !shown && awaited !== turn && !isRunning(source);
    if (isBlank) showAt(state.channels.has(source) ? tiers.end : tiers.start);
    draw();
  });
  followThePresent();
}
