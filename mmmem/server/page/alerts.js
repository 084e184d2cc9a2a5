// Standing questions, and the alerts that they have fired.

import { get, post, request } from "./api.js";
import { byId, complain, make, reconcile, setText, toast } from "./dom.js";
import { card } from "./moments.js";
import { on, state } from "./state.js";

let unseen = 0;

const alertCard = ({ moment, question, confirmed }) => card(moment, question + (confirmed ? " (confirmed)" : ""));

function chip({ id, question, source }) {
  const onclick = () => request(`questions/${id}`, {}, { method: "DELETE" }).then(refreshAlerts).catch(complain);
  const remove = make("button", { ariaLabel: `Stop telling me: ${question}`, onclick }, "×");
  return make("li", {}, source ? `${question} · ${source}` : question, remove);
}

function countUnseen(count) {
  unseen = count;
  setText(byId("unseen"), count ? String(count) : "");
  document.title = count ? `(${count}) mmmem` : "mmmem";
}

export async function refreshAlerts() {
  const { questions, alerts } = await get("alerts");
  state.alerts = alerts;
  reconcile(byId("questions"), questions, (question) => question.id, chip);
  reconcile(byId("fired"), alerts.toReversed(), (alert) => alert.id, alertCard);
}

export function startAlerts() {
  byId("alert-form").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await post("questions", { question: byId("standing").value, confirm: byId("confirm").checked });
      byId("standing").value = "";
      await refreshAlerts();
    } catch (error) {
      complain(error);
    }
  };
  on("tab", (name) => name === "alerts" && countUnseen(0));
  document.addEventListener("visibilitychange", () => byId("alerts").hidden || countUnseen(0));
  on("alert", (alert) => {
    toast(alertCard(alert));
    if (byId("alerts").hidden || document.hidden) countUnseen(unseen + 1);
    refreshAlerts().catch(complain);
  });
}
