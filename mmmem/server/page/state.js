// What the parts of the page share, and how they tell each other of changes.

export const state = {
  source: null, // the name of the one on the stage
  streams: new Map(),
  channels: new Map(),
  mirrored: null, // the source that this browser films, and so can show without the server
  fps: 1,
  tiers: null,
  events: [],
  alerts: [],
};

const bus = new EventTarget();
export const emit = (name, detail) => bus.dispatchEvent(new CustomEvent(name, { detail }));
export const on = (name, listener) => bus.addEventListener(name, (event) => listener(event.detail));

export function select(source) {
  if (source === state.source) return;
  Object.assign(state, { source, tiers: null, events: [] });
  emit("selected");
  emit("stale");
}

export const isRunning = (source) => ![undefined, "ended"].includes(state.channels.get(source)?.state);
