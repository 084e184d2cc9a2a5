// The three tabs of the panel.

import { byId } from "./dom.js";
import { emit } from "./state.js";

const tabs = [...document.querySelectorAll("[role=tab]")];

function open(chosen) {
  for (const tab of tabs) {
    tab.ariaSelected = String(tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  emit("tab", chosen.getAttribute("aria-controls"));
}

export const openTab = (name) => open(byId(`tab-${name}`));

export function startTabs() {
  byId("skip").onclick = () => byId("panel").focus();
  tabs.forEach((tab, place) => {
    tab.onclick = () => open(tab);
    tab.onkeydown = ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (!step) return;
      const next = tabs.at((place + step) % tabs.length);
      open(next);
      next.focus();
    };
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input:not([type=range])")) return;
    event.preventDefault();
    openTab("search");
    byId("query").focus();
  });
}
