// Talking to the server.

import { byId } from "./dom.js";

export async function request(route, query = {}, options = {}) {
  const reply = await fetch(`api/${route}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({ error: reply.statusText }));
  throw Object.assign(new Error(error), { status: reply.status });
}

export const get = async (route, query) => (await request(route, query)).json();

export const remove = (route, query) => request(route, query, { method: "DELETE" });
export const videoRoute = (source) => `videos/${encodeURIComponent(source)}`;

export const post = (route, body) =>
  request(route, {}, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

export async function* linesOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

// A token in the address comes after the #, which browsers never send.
export async function logIn() {
  let token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) history.replaceState(null, "", location.pathname);
  const isLetIn = () =>
    request("session", {}, { method: "POST", headers: token ? { Authorization: `Bearer ${token}` } : {} })
      .then(() => true, () => false);
  while (!(await isLetIn())) {
    byId("login").showModal();
    await new Promise((done) => byId("login").addEventListener("close", done, { once: true }));
    token = byId("token").value.trim();
    byId("token").value = "";
    byId("login").querySelector("label").textContent = "That is not the token. Try again.";
  }
}
