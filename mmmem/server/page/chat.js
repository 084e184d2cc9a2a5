// Questions, their answers as they are written, and their evidence.

import { linesOf, post } from "./api.js";
import { byId, make } from "./dom.js";
import { card } from "./moments.js";

async function ask(question) {
  const chat = byId("chat");
  const answer = make("p", { className: "answer", ariaBusy: "true" });
  const evidence = make("div", { className: "evidence" });
  byId("suggestions").hidden = true;
  chat.append(make("p", { className: "asked" }, question), answer, evidence);
  const follow = () => chat.scrollTo(0, chat.scrollHeight);
  follow();
  try {
    let isWhole = false;
    for await (const line of linesOf(await post("ask", { question, stream: true, pictures: true }))) {
      if (line.error) throw new Error(line.error);
      if ((isWhole = "answer" in line)) answer.textContent = line.answer;
      else if (line.evidence) evidence.append(...line.evidence.map((moment) => card(moment)));
      else answer.append(line.text);
      follow();
    }
    if (!isWhole) throw new Error("The answer was broken off.");
  } catch (error) {
    answer.append(make("span", { className: "problem" }, ` ${error.message}`));
  }
  answer.ariaBusy = "false";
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
}
