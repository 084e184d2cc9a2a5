// Videos that are dropped on the page, or chosen.

import { request } from "./api.js";
import { byId, complain } from "./dom.js";
import { emit, on, select } from "./state.js";

export const progress = new Map(); // a line for each file that is on its way
const own = new Set();

async function upload(files) {
  for (const file of [...files]) {
    own.add(file.name);
    progress.set(file.name, `Sending ${file.name}`);
    emit("stale");
    await request("videos", { name: file.name }, { method: "POST", body: file }).catch((error) => {
      progress.delete(file.name);
      emit("stale");
      complain(error);
    });
  }
}

export function startUploads() {
  byId("add-video").onclick = () => byId("file").click();
  byId("file").onchange = ({ target }) => upload(target.files).then(() => (target.value = ""));
  for (const name of ["dragover", "dragleave", "drop"]) {
    addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", name === "dragover");
      if (name === "drop") upload(event.dataTransfer.files);
    });
  }
  on("upload", ({ name, state, done, source, detail }) => {
    progress.set(name, `Adding ${name}${done ? `: ${Math.round(100 * done)}%` : ""}`);
    if (state !== "added" && state !== "failed") return;
    progress.delete(name);
    if (state === "failed") complain(new Error(detail));
    else if (own.delete(name)) select(source);
  });
}
