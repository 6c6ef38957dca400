// The shapes of a knee's measurements, drawn over its picture, and their switch.
import { $, all, element } from "elements.js";
import { host } from "host.js";
import { place, savePlace, showPlace } from "place.js";

const JAW = 1.3; // half the length of a caliper's jaws, in percent of the picture

const shapesOf = (row) => host.measurements(row).flatMap(({ shapes }, owner) => shapes.map((shape) => ({ ...shape, owner })));
export const hasShapes = (row) => shapesOf(row).length > 0;

// A layer for a picture that shows the given box of the film.
export function shapesOn(row, box) {
  const drawing = svgElement("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  const layer = element("span", "shapes", drawing);
  for (const shape of shapesOf(row)) {
    const points = unpack(shape).map((point) => inPercent(point, box));
    const d = pathOf(shape.kind, points);
    const paths = ["halo", shape.kind].map((name) => svgElement("path", { class: name, d }));
    const labels = shape.kind === "caliper" && shape.part ? [labelAt(points[1], shape.part)] : [];
    for (const it of [...paths, ...labels]) it.dataset.owner = shape.owner;
    drawing.append(...paths);
    layer.append(...labels);
  }
  stressIn(layer);
  return layer;
}

// One measurement stands out, by default the first that has shapes. The others are faint and have no labels.
function stressIn(layer, owner) {
  const parts = layer.querySelectorAll("[data-owner]");
  for (const it of parts) it.classList.toggle("faint", it.dataset.owner !== String(owner ?? parts[0].dataset.owner));
}

export const stressShapes = (owner) => all(".shapes").forEach((layer) => stressIn(layer, owner));

// Each point on the film is two bytes, x and y: 0 at the bounds' left or top, and 255 at their right or bottom.
export function unpack({ bounds: [x0, y0, x1, y1], packed }) {
  const shares = [...atob(packed)].map((byte) => byte.charCodeAt(0) / 255);
  const pointAt = (at) => [x0 + shares[2 * at] * (x1 - x0), y0 + shares[2 * at + 1] * (y1 - y0)];
  return Array.from({ length: shares.length / 2 }, (_, at) => pointAt(at));
}

function inPercent([x, y], [x0, y0, x1, y1]) {
  return [(100 * (x - x0)) / (x1 - x0), (100 * (y - y0)) / (y1 - y0)];
}

function pathOf(kind, points) {
  const line = `M${points.join(" ")}`;
  return kind === "outline" ? `${line}Z` : kind === "caliper" ? line + jawsOf(points) : line;
}

// Jaws are level, unless the caliper is wider than it is tall.
function jawsOf(ends) {
  const [[x0, y0], [x1, y1]] = ends;
  const [dx, dy] = Math.abs(x1 - x0) > Math.abs(y1 - y0) ? [0, JAW] : [JAW, 0];
  return ends.map(([x, y]) => `M${x - dx},${y - dy} ${x + dx},${y + dy}`).join("");
}

function labelAt([x, y], text) {
  const label = element("b", "", text);
  Object.assign(label.style, { left: `${x}%`, top: `${y}%` });
  return label;
}

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) made.setAttribute(name, attributes[name]);
  return made;
}

export function toggleShapes() {
  if ($("shapes-switch").hidden) return;
  place.shapes = place.shapes ? "" : "1";
  savePlace();
  showPlace();
}

$("shapes").onchange = toggleShapes;
