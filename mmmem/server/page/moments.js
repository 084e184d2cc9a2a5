// Times and moments as the page shows them.

import { make } from "./dom.js";
import { emit, state } from "./state.js";

export function length(seconds) {
  const whole = Math.round(seconds);
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  const hours = whole >= 3600 ? `${Math.floor(whole / 3600)}:` : "";
  return `${hours}${two((whole / 60) % 60)}:${two(whole % 60)}`;
}

// A camera's moments go by the local clock, and a video's by its own.
export function when(source, time) {
  const stream = state.streams.get(source);
  if (!stream?.started_at || stream.complete || stream.path) return length(time);
  const date = new Date(Date.parse(stream.started_at) + Math.round(time) * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit", second: "2-digit" });
}

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function pictureOf(moment, side) {
  if (moment.jpeg) return `data:image/jpeg;base64,${moment.jpeg}`;
  if (moment.keyframe == null) return "icon.svg"; // sound alone
  return `api/pictures/${moment.keyframe}${side ? `?side=${side}` : ""}`;
}

export const thumbnail = (moment, side) => make("img", { loading: "lazy", alt: "", src: pictureOf(moment, side) });

export function card(moment, text = moment.text) {
  const place = state.streams.size > 1 ? ` · ${moment.source}` : "";
  const label = when(moment.source, moment.time) + place;
  const onclick = () => emit("jump", moment);
  const parts = [thumbnail(moment, 320), make("small", {}, label), make("span", {}, text)];
  return make("button", { className: "moment", title: text, onclick }, ...parts);
}
