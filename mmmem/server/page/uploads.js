// Videos that are dropped on the page, or chosen.

import { request } from "./api.js";
import { byId } from "./dom.js";
import { emit, select } from "./state.js";

export const sending = new Map(); // the files that the server does not have yet, or has refused unread
let queue = Promise.resolve();
let number = 0;

async function send(file, row) {
  try {
    await request("videos", { name: file.name }, { method: "POST", body: file });
    sending.delete(row.id);
  } catch (error) {
    const { files } = await request("files").then((reply) => reply.json(), () => ({ files: [] }));
    if (files.some((each) => each.detail === error.message)) sending.delete(row.id);
    else Object.assign(row, { state: "failed", detail: error.message });
  }
  emit("stale");
}

function upload(files) {
  for (const file of [...files]) {
    const id = `sent ${(number += 1)}`;
    sending.set(id, { id, name: file.name, state: "sending", dismiss: () => sending.delete(id) });
    queue = queue.then(() => send(file, sending.get(id)));
  }
  select(null);
  emit("stale");
}

export function startUploads() {
  byId("add-video").onclick = () => byId("file").click();
  byId("file").onchange = ({ target }) => {
    upload(target.files);
    target.value = "";
  };
  for (const name of ["dragover", "dragleave", "drop"]) {
    addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", name === "dragover");
      if (name !== "drop") return;
      const files = [...event.dataTransfer.files];
      if (files.length === 1 && files[0].type.startsWith("image/")) emit("example", files[0]);
      else upload(files);
    });
  }
  addEventListener("beforeunload", (event) => [...sending.values()].some((row) => row.state === "sending") && event.preventDefault());
}
