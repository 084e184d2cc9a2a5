// Moments that match a text, and for a robot also where the thing is.

import { get } from "./api.js";
import { byId } from "./dom.js";
import { card, counted } from "./moments.js";
import { state } from "./state.js";

let turn = 0;

async function cardsFor(q) {
  const hasPoses = [...state.streams.values()].some((stream) => stream.world);
  const { moments } = await get("search", { q, k: 20, pictures: true });
  const { location } = hasPoses ? await get("locate", { q, pictures: true }) : {};
  const cards = moments.map((moment) => card(moment));
  if (!location?.position) return cards;
  const { position, seen_from: pose, evidence } = location;
  const text = `It is at ${position.map((metres) => metres.toFixed(1)).join(", ")} m`;
  return [card({ ...evidence, position, pose, text }), ...cards];
}

export function startSearch() {
  byId("search-form").onsubmit = async (event) => {
    event.preventDefault();
    const [mine, started] = [(turn += 1), performance.now()];
    let [cards, note] = [[], ""];
    try {
      cards = await cardsFor(byId("query").value);
      const took = Math.round(performance.now() - started);
      note = cards.length ? `${counted(cards.length, "moment")} in ${took} ms` : "Nothing matches.";
    } catch (error) {
      note = error.message;
    }
    if (mine !== turn) return;
    byId("results").replaceChildren(...cards);
    byId("search-note").textContent = note;
  };
}
