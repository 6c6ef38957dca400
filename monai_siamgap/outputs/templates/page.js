// Starts the page, and hands out its keys.
import { toggleFilm } from "detail.js";
import { restorePlace } from "filters.js";
import { host } from "host.js";
import { list, select } from "list.js";
import { toggleShapes } from "shapes.js";
import { enlarge, zoomIn, zoomOut } from "stage.js";

const KEYS = {
  "+": zoomIn, "=": zoomIn, "-": zoomOut, e: () => enlarge(), escape: () => enlarge(false), f: toggleFilm, j: toggleShapes,
};

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("select")) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && list.shown[list.at + step]) select(list.at + step, true);
  else if (step || event.target.matches("#search")) return; // at the list's ends, an arrow scrolls the page
  else if (!event.repeat) {
    const action = { ...KEYS, ...host.keys }[event.key.toLowerCase()];
    if (!action) return;
    action();
  }
  event.preventDefault();
}

export function start(own) {
  Object.assign(host, own);
  document.onkeydown = onKey;
  restorePlace();
}
