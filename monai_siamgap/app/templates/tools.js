// What dragging on the whole film does in place of panning: drawing a box, or a line along a marker.
import { say } from "calls.js";
import { toggleFilm } from "detail.js";
import { $, all } from "elements.js";

export const tool = () => $("stage").dataset.tool;

export function setTool(name = "") {
  $("stage").dataset.tool = name;
  for (const button of all("[data-tool-of]")) button.ariaPressed = button.dataset.toolOf === name;
}

export function toggleTool(name, advice) {
  const wanted = tool() !== name;
  if (wanted && $("stage").dataset.state !== "film") toggleFilm();
  setTool(wanted ? name : "");
  say(wanted ? advice : "");
}

// The stage's picture: its sheet, the film's box that it shows, and where on the film the pointer is.
export function shownPicture() {
  const sheet = $("stage").querySelector(".sheet");
  const box = sheet?.firstChild.box;
  const between = (low, high, share) => low + (high - low) * Math.max(0, Math.min(share, 1));
  function pointOf({ clientX, clientY }) {
    const { x, y, width, height } = sheet.getBoundingClientRect();
    return [between(box[0], box[2], (clientX - x) / width), between(box[1], box[3], (clientY - y) / height)];
  }
  return box && { sheet, box, pointOf };
}

export const isDragged = (first, last) =>
  last.type === "pointerup" && Math.hypot(last.clientX - first.clientX, last.clientY - first.clientY) >= 1;
