// The browser's microphone, which goes with its camera. It is off until asked for, after a reload too.

import { request } from "./api.js";
import { byId, complain } from "./dom.js";

const RATE = 16_000;
const button = byId("microphone");
let source = null;
let stop = null;

async function listen() {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
  const context = new AudioContext(); // Firefox takes a microphone at its own rate only
  stop = () => {
    stream.getTracks().forEach((track) => track.stop());
    context.close();
    [stop, button.ariaPressed] = [null, "false"];
  };
  await context.audioWorklet.addModule("sampler.js");
  const sampler = new AudioWorkletNode(context, "sampler", { numberOfOutputs: 0, processorOptions: { rate: RATE } });
  let sent = Promise.resolve();
  sampler.port.onmessage = ({ data }) => {
    sent = sent.then(() => source && request("sound", { source }, { method: "POST", body: data })).catch(complain);
  };
  const lowPass = new BiquadFilterNode(context, { frequency: 0.45 * RATE });
  context.createMediaStreamSource(stream).connect(lowPass).connect(sampler);
  button.ariaPressed = "true";
}

export function offerMicrophone(name) {
  [source, button.hidden] = [name, name === null];
  if (name === null) stop?.();
}

button.onclick = () => {
  if (stop) return stop();
  listen().catch((error) => {
    stop?.();
    complain(error.name === "NotAllowedError" ? new Error("The browser was not allowed to use the microphone.") : error);
  });
};
