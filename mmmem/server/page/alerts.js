// Standing questions, and the alerts that they have fired.

import { get, post, remove, request } from "./api.js";
import { byId, complain, make, opened, reconcile, setText, toast } from "./dom.js";
import { card } from "./moments.js";
import { on, state } from "./state.js";

let unseen = 0;

function alertCard({ moment, question, confirmed }) {
  const heard = moment.origin === "speech" ? `: “${moment.text}”` : "";
  return card(moment, question + (confirmed ? " (confirmed)" : "") + heard);
}

async function playClip(id) {
  const address = URL.createObjectURL(await (await request(`alerts/${id}/clip`)).blob());
  byId("alert-clip").src = byId("save-clip").href = address;
  await opened(byId("clip-dialog"));
  byId("alert-clip").pause();
  URL.revokeObjectURL(address);
}

function alertRow(alert) {
  const clip = make("button", { className: "link", onclick: () => playClip(alert.id).catch(complain) }, "Play the clip");
  return make("div", { className: "alert" }, alertCard(alert), clip);
}

function chip({ id, question, source, is_planned: isPlanned }) {
  const onclick = () => remove(`questions/${id}`).then(() => {
    if (isPlanned) complain(new Error(`“${question}” was given when mmmem was started, and returns at the next start unless it is left out there.`));
  }, complain);
  const stop = make("button", { ariaLabel: `Stop telling me: ${question}`, onclick }, "×");
  return make("li", {}, source ? `${question} · ${source}` : question, stop);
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
  reconcile(byId("fired"), alerts.toReversed(), (alert) => `${alert.id} ${alert.moment.text}`, alertRow, (row, alert) => {
    row.lastChild.hidden = !alert.has_clip;
  });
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
  for (const kind of ["questions", "clip", "forgotten"]) on(kind, () => refreshAlerts().catch(complain));
  on("tab", (name) => name === "alerts" && countUnseen(0));
  document.addEventListener("visibilitychange", () => byId("alerts").hidden || countUnseen(0));
  on("alert", (alert) => {
    toast(alertCard(alert));
    if (byId("alerts").hidden || document.hidden) countUnseen(unseen + 1);
    refreshAlerts().catch(complain);
  });
}
