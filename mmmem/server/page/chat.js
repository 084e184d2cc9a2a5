// The conversation. The server keeps it, so that nothing forgotten stays behind in the browser.

import { get, linesOf, post, remove } from "./api.js";
import { byId, complain, make, sentence } from "./dom.js";
import { card, edgeOf } from "./moments.js";
import { narrowFor, scope } from "./scope.js";
import { emit, on, state } from "./state.js";

const INTENTS = {
  detail: "a question about",
  check: "whether there is",
  when: "the time of",
  video: "which video has",
  order: "the order of",
  duration: "the length of",
  frequency: "how often there is",
  count: "the number of",
  change: "what changed about",
  absent: "which is missing of",
  list: "a list of",
  describe: "what happens in",
  steps: "the steps of",
  compare: "a comparison of",
  summary: "a summary of",
  again: "the last question, about",
};
const PICKS = { first: "the first time", last: "the last time", start: "at the start", end: "now or at the end", most: "the most", least: "the least" };
const CITATIONS_SHOWN = 3;
const chat = byId("chat");
const conversation = (localStorage.conversation ??= crypto.getRandomValues(new Uint32Array(4)).join("-"));

const quoted = (text) => `“${text}”`;

function reading(plan) {
  const parts = [
    `${INTENTS[plan.intent]} ${plan.subjects.map(quoted).join(", ") || "the recording"}`,
    PICKS[plan.pick],
    plan.channel && `in what is ${plan.channel}`,
    ...["after", "before", "during"].map((side) => plan[side] && `${side} ${quoted(plan[side])}`),
    ...plan.videos.map((video) => `in ${quoted(video)}`),
    plan.since !== null && `from ${edgeOf(plan.since)}`,
    plan.until !== null && `until ${edgeOf(plan.until)}`,
    plan.is_follow_up && "following the last answer",
  ];
  const steps = plan.found.map((step) => make("li", {}, sentence(step)));
  return make("details", { className: "reading" }, make("summary", {}, `Read as ${parts.filter(Boolean).join(", ")}`), make("ul", {}, ...steps));
}

function calls(trace) {
  const steps = trace.map((step) => make("li", {}, step.looked_for));
  return make("details", { className: "reading" }, make("summary", {}, "What the model looked up"), make("ul", {}, ...steps));
}

function citations(moments) {
  const cards = moments.map((moment) => card(moment));
  const rest = cards.splice(CITATIONS_SHOWN);
  return rest.length ? [...cards, make("details", {}, make("summary", {}, `${rest.length} more`), ...rest)] : cards;
}

function addTurn(question, source) {
  const answer = make("p", { className: "answer" });
  const evidence = make("div", { className: "evidence" });
  const asked = make("p", { className: "asked" }, question, make("small", {}, `in ${source ?? "everything"}`));
  const turn = make("div", { className: "turn" }, asked, answer, evidence);
  chat.append(turn);
  drawFrame();
  const finish = (whole) => {
    answer.textContent = whole.answer;
    if (!evidence.children.length) evidence.append(...citations(whole.evidence));
    if (whole.plan) answer.after(reading(whole.plan));
    else if (whole.trace.length) answer.after(calls(whole.trace));
  };
  return { turn, answer, evidence, finish };
}

function drawFrame() {
  byId("new-chat").hidden = chat.hidden = !chat.children.length;
  byId("suggestions").hidden = !chat.hidden;
}

async function ask(question) {
  narrowFor(question);
  const { turn, answer, evidence, finish } = addTurn(question, scope().source);
  const follow = () => (chat.scrollTop = turn.offsetTop);
  answer.ariaBusy = "true";
  follow();
  try {
    let isWhole = false;
    for await (const line of linesOf(await post("ask", { question, conversation, stream: true, pictures: true, ...scope() }))) {
      if (line.error) throw new Error(line.error);
      if ((isWhole = "answer" in line)) finish(line);
      else if (line.evidence) {
        evidence.append(...citations((state.hits = line.evidence)));
        emit("stale");
      } else answer.append(line.text);
      follow();
    }
    if (!isWhole) throw new Error("The answer was broken off.");
  } catch (error) {
    answer.append(make("span", { className: "problem" }, ` ${sentence(error.message)}`));
  }
  answer.ariaBusy = "false";
}

export async function restoreChat() {
  const { turns } = await get(`conversations/${conversation}`);
  const unfinished = [...chat.children].filter((turn) => turn.querySelector('[aria-busy="true"]'));
  for (const turn of unfinished) turn.querySelectorAll(".answer, .evidence").forEach((part) => part.replaceChildren());
  chat.replaceChildren();
  for (const turn of turns) addTurn(turn.question, turn.source).finish(turn);
  chat.append(...unfinished);
  drawFrame();
  chat.scrollTop = chat.lastChild?.offsetTop ?? 0;
}

export function startChat() {
  byId("ask-form").onsubmit = (event) => {
    event.preventDefault();
    ask(byId("question").value);
    byId("question").value = "";
  };
  for (const button of byId("suggestions").querySelectorAll("button")) {
    button.onclick = () => {
      ask(button.textContent);
      byId("question").focus({ preventScroll: true });
    };
  }
  byId("new-chat").onclick = () => remove(`conversations/${conversation}`).then(restoreChat).then(() => byId("question").focus(), complain);
  on("forgotten", () => restoreChat().catch(complain));
}
