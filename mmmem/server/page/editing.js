// Notes, corrections, clips, and forgetting a part or all of the open video.

import { post, remove, request, videoRoute } from "./api.js";
import { byId, complain, isSure, make, opened } from "./dom.js";
import { length, seconds, when } from "./moments.js";
import { emit, select, state } from "./state.js";

const CLIP_SECONDS = 10;

async function whileBusy(work) {
  byId("actions").inert = true;
  document.body.ariaBusy = "true";
  await work().catch(complain);
  byId("actions").inert = false;
  document.body.ariaBusy = "false";
  emit("stale");
}

async function addNote(at, label, text = "", correct = false) {
  const { source } = state;
  [byId("note-label").textContent, byId("note-text").value] = [label, text];
  if (await opened(byId("note-dialog"))) await whileBusy(() => post("notes", { source, at, correct, text: byId("note-text").value }));
}

export const correct = ({ time, text }) => addNote(time, `What does the scene at ${when(time)} show?`, text, true);

export async function removeNote(id) {
  if (await isSure("Delete this note for good?", "Delete")) await whileBusy(() => remove(`notes/${id}`));
}

async function download(query) {
  const reply = await request("clip", query);
  const link = make("a", { href: URL.createObjectURL(await reply.blob()) });
  link.download = `${query.source.replace(/\.\w+$/, "")} ${length(query.after).replaceAll(":", "-")}.mp4`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

const fateOfItsFile = ({ is_upload: isUpload, state: status }, isWhole) => {
  if (status === "camera") return "";
  return isUpload && isWhole ? " The copy that was added here is deleted." : " Its file stays as it is.";
};

async function cut() {
  const { source, time, tiers, video } = state;
  const start = Math.max(0, Math.min(time, tiers.end - CLIP_SECONDS));
  [byId("cut-from").value, byId("cut-to").value] = [length(start), length(Math.min(start + CLIP_SECONDS, Math.ceil(tiers.end)))];
  const action = await opened(byId("cut-dialog"));
  const [after, before] = ["cut-from", "cut-to"].map((id) => seconds(byId(id).value));
  if (action === "clip") await whileBusy(() => download({ source, after, before }));
  if (action !== "forget") return;
  const question = `Forget ${when(after)} to ${when(before)} of ${source} for good? It will not be found or played again.`;
  if (await isSure(question + fateOfItsFile(video, false), "Forget")) await whileBusy(() => remove(videoRoute(source), { after, before }));
}

async function removeVideo() {
  const { source, video } = state;
  if (!(await isSure(`Remove ${source} and its notes from the library for good?${fateOfItsFile(video, true)}`, "Remove"))) return;
  await whileBusy(async () => {
    await remove(videoRoute(source));
    select(null);
  });
  byId("library-count").focus();
}

export function startEditing() {
  byId("add-note").onclick = () => addNote(Math.min(state.time, state.tiers.end), `A note at ${when(state.time)}`);
  byId("cut").onclick = cut;
  byId("remove").onclick = removeVideo;
}
