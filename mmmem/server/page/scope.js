// Whether questions and searches are about the open source or about everything.

import { byId } from "./dom.js";
import { on, state } from "./state.js";

export const scope = () => (state.source !== null && byId("scope-this").checked ? { source: state.source } : {});

// These words mean what is on the stage, whatever scope found it.
export function narrowFor(question) {
  if (state.source === null || !/\b(this (video|clip|recording|camera|one)|now)\b/i.test(question)) return;
  byId("scope-this").checked = true;
  draw();
}

function draw() {
  const { source } = state;
  byId("this-label").hidden = source === null;
  byId("this-name").textContent = byId("this-label").title = source ?? "";
  const kind = !scope().source ? "all" : state.channels.has(source) ? "camera" : "video";
  for (const button of byId("suggestions").querySelectorAll("button")) button.hidden = button.dataset.for !== kind;
}

export function startScope() {
  let isFollowingAResult = false;
  // Opening a result keeps the scope that found it. This runs before the stage opens it.
  on("jump", () => {
    isFollowingAResult = true;
    queueMicrotask(() => (isFollowingAResult = false));
  });
  on("selected", () => {
    if (!isFollowingAResult) byId(state.source === null ? "scope-all" : "scope-this").checked = true;
    draw();
  });
  on("refreshed", draw);
  on("tab", (name) => (byId("scope").hidden = name === "alerts"));
  byId("scope").onchange = draw;
  byId("scope-all").checked = true;
}
