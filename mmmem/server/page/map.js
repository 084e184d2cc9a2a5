// The map from above, for a stream with poses.

import { get } from "./api.js";
import { byId } from "./dom.js";
import { on, state } from "./state.js";

const canvas = byId("map");
let chart = null;
let shown = null;

function knownCells({ cells, shape: [, rows], corner, cell }) {
  const known = [];
  [...atob(cells)].forEach((byte, index) => {
    const [x, y] = [corner[0] + Math.floor(index / rows) * cell, corner[1] + (index % rows) * cell];
    if (byte !== "\0") known.push([x, y, byte === "\x01"]);
  });
  return known;
}

function fit(pen, points) {
  const [[left, right], [front, back]] = [0, 1].map((axis) =>
    points.reduce(([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])], [Infinity, -Infinity]));
  const scale = (0.9 * canvas.width) / Math.max(right - left, back - front, 4);
  const middle = canvas.width / 2;
  pen.setTransform(scale, 0, 0, -scale, middle - (scale * (left + right)) / 2, middle + (scale * (front + back)) / 2);
  return 1 / scale;
}

function draw() {
  byId("chart").hidden = !chart;
  if (!chart) return;
  const pen = canvas.getContext("2d");
  pen.reset();
  const pixel = fit(pen, [...chart.known, ...chart.path]);
  const fill = (colour, trace) => {
    pen.beginPath();
    trace();
    pen.fillStyle = colour;
    pen.fill();
  };
  const dot = (colour, [x, y], radius) => fill(colour, () => pen.arc(x, y, radius * pixel, 0, 2 * Math.PI));
  for (const [colour, wanted] of [["#8890a030", false], ["#8890a0", true]]) {
    fill(colour, () => chart.known.forEach(([x, y, isTaken]) => isTaken === wanted && pen.rect(x, y, chart.map.cell, chart.map.cell)));
  }
  pen.beginPath();
  chart.path.forEach(([x, y]) => pen.lineTo(x, y));
  Object.assign(pen, { strokeStyle: "#7a6cf0", lineWidth: 2.5 * pixel, lineJoin: "round" });
  pen.stroke();
  chart.things.forEach((thing) => dot("#17a398", thing, 3));
  if (shown?.position) dot("#d92d3a", shown.position, 9);
  const pose = shown?.pose ? [...shown.pose.position, ...shown.pose.quaternion] : chart.pose;
  if (!pose) return;
  const [x, y, , qx, qy, qz, qw] = pose;
  const heading = Math.atan2(qy * qz - qw * qx, qx * qz + qw * qy); // of the optical axis
  fill("#f0793a60", () => {
    pen.moveTo(x, y);
    pen.arc(x, y, 46 * pixel, heading - 0.6, heading + 0.6);
  });
  dot("#f0793a", pose, 7);
}

export async function refreshMap() {
  const { source, tiers } = state;
  const fetched = tiers?.has_poses ? await get("map", { source }) : null;
  chart = fetched && { ...fetched, known: fetched.map ? knownCells(fetched.map) : [] };
  draw();
}

on("shown", (moment) => {
  shown = moment;
  draw();
});
on("searched", () => {
  shown = shown && { ...shown, position: null };
  draw();
});
