// Times and moments as the page shows them.

import { make } from "./dom.js";
import { emit, state } from "./state.js";

export function length(seconds) {
  const whole = Math.round(seconds);
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  const hours = whole >= 3600 ? `${Math.floor(whole / 3600)}:` : "";
  return `${hours}${two((whole / 60) % 60)}:${two(whole % 60)}`;
}

export const seconds = (text) => text.split(":").reduce((sum, part) => 60 * sum + Number(part), 0);

// One end of a time filter, which is seconds or a date.
export const edgeOf = (edge) => (typeof edge === "number" ? length(edge) : new Date(edge).toLocaleString());

function clock(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit", second: "2-digit" });
}

// A time of the open source. A camera goes by the local clock, and a video by its own.
export function when(time) {
  const { video } = state;
  if (video?.state !== "camera" || !video.started_at) return length(time);
  return clock(new Date(Date.parse(video.started_at) + Math.round(time) * 1000));
}

function timeOf({ source, time, at }) {
  if (source === state.source) return when(time);
  return state.channels.has(source) && at ? clock(new Date(at)) : length(time);
}

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function pictureOf(moment, side) {
  if (moment.jpeg) return `data:image/jpeg;base64,${moment.jpeg}`;
  if (moment.keyframe == null) return "icon.svg"; // sound alone
  return `api/pictures/${moment.keyframe}${side ? `?side=${side}` : ""}`;
}

export const thumbnail = (moment, side) => make("img", { loading: "lazy", alt: "", src: pictureOf(moment, side) });

const INTRODUCTIONS = { speech: "Said: ", subtitle: "Said: ", screen: "On screen: ", note: "Note: " };

export function card(moment, text) {
  const introduction = INTRODUCTIONS[moment.origin];
  text ??= introduction ? `${introduction}“${moment.text.replaceAll("\n", " / ")}”` : moment.text;
  const label = make("small", {}, make("b", {}, timeOf(moment)), ` in ${moment.source}`);
  const onclick = () => emit("jump", moment);
  return make("button", { className: "moment", title: text, onclick }, thumbnail(moment, 320), label, make("span", {}, text));
}
