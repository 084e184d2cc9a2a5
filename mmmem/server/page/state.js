// What the parts of the page share, and how they tell each other of changes.

export const state = {
  source: null, // the name of the one that is open, or null in the library
  video: null, // its chapters and transcript
  channels: new Map(),
  isOnline: true,
  mirrored: null, // the source that this browser films, and so can show without the server
  cameraProblem: "",
  fps: 1,
  tiers: null,
  events: [],
  alerts: [],
  hits: [],
  time: 0, // of what is on the stage
};

const bus = new EventTarget();
export const emit = (name, detail) => bus.dispatchEvent(new CustomEvent(name, { detail }));
export const on = (name, listener) => bus.addEventListener(name, (event) => listener(event.detail));

export const sourceInAddress = () => new URLSearchParams(location.hash.slice(1)).get("video");

// The address names what is open, so that a reload and the Back button work.
export function select(source, isFromAddress = false) {
  if (source === state.source) return;
  if (!isFromAddress) history.pushState(null, "", source === null ? "#library" : `#${new URLSearchParams({ video: source })}`);
  Object.assign(state, { source, video: null, tiers: null, events: [], time: 0 });
  emit("selected");
  emit("stale");
}

export const isRunning = (source) => ![undefined, "ended"].includes(state.channels.get(source)?.state);
