// The browser's own camera, sent to the memory frame by frame.

import { post } from "./api.js";
import { byId, complain, make, pause } from "./dom.js";
import { offerMicrophone } from "./microphone.js";
import { emit, select, state } from "./state.js";

const SIDE = 960;
const button = byId("camera");
let media = null;

function stop() {
  media?.getTracks().forEach((track) => track.stop());
  media = state.mirrored = null;
  button.ariaPressed = "false";
  offerMicrophone(null);
}

async function send(stream, source) {
  const video = Object.assign(byId("mirror"), { srcObject: stream });
  state.mirrored = source;
  await video.play();
  while (stream.active) {
    const due = pause(1000 / state.fps);
    const scale = Math.min(1, SIDE / Math.max(video.videoWidth, video.videoHeight));
    const canvas = make("canvas", { width: video.videoWidth * scale, height: video.videoHeight * scale });
    canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
    const image = canvas.toDataURL("image/jpeg", 0.85).split(",")[1];
    // A busy or restarting server takes the next one.
    await post("frames", { source, image }).then(
      () => stream.active && offerMicrophone(source),
      (error) => {
        if (error.status < 429) throw error;
      },
    );
    await due;
  }
}

const browserChannel = () => [...state.channels.values()].find(({ kind }) => kind === "browser");

const CAUSES = {
  NotAllowedError: "The browser was not allowed to use the camera. Allow it in the address bar, and try again.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "Another program is using the camera.",
};

async function useCamera(opensIt) {
  let stream;
  try {
    if (!navigator.mediaDevices) throw new Error("Browsers lend their camera only on localhost or over HTTPS.");
    stream = await navigator.mediaDevices.getUserMedia({ video: { width: { ideal: 1280 }, facingMode: "environment" } });
    stop();
    [media, button.ariaPressed, sessionStorage.camera, state.cameraProblem] = [stream, "true", "on", ""];
    const source = browserChannel()?.name ?? "browser";
    if (opensIt) select(source);
    await send(stream, source);
  } catch (error) {
    state.cameraProblem = CAUSES[error.name] ?? error.message;
    complain(new Error(state.cameraProblem));
    emit("stale");
  }
  if (media === stream) stop();
}

// A reload leaves the camera as it was in this tab.
export function resumeCamera() {
  if (sessionStorage.camera ? sessionStorage.camera === "on" : browserChannel()?.state === "waiting") useCamera(!sessionStorage.camera);
}

button.onclick = () => {
  if (!media) return useCamera(true);
  sessionStorage.camera = "off";
  stop();
};
