// Starts the page, and hands out its keys.
import { toggleFilm } from "detail.js";
import { $ } from "elements.js";
import { restorePlace } from "filters.js";
import { host } from "host.js";
import { list, select } from "list.js";
import { setPrinting } from "printing.js";
import { toggleShapes } from "shapes.js";
import { enlarge, zoomIn, zoomOut } from "stage.js";

const TYPED_IN = "select, textarea, input:not([type=checkbox], [type=range])";
const KEYS = {
  "+": zoomIn,
  "=": zoomIn,
  "-": zoomOut,
  e: () => enlarge(),
  escape: () => enlarge(false),
  f: toggleFilm,
  g: () => $("map-switch").hidden || $("map").click(),
  j: toggleShapes,
};

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || document.querySelector("dialog:modal")) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.target === $("search") && (step || event.key === "Escape")) $("search").blur();
  else if (event.target.matches(TYPED_IN)) return;
  if (step && list.shown[list.at + step]) select(list.at + step, true);
  else if (step) return; // at the list's ends, an arrow scrolls the page
  else if (!event.repeat) {
    const action = { ...KEYS, ...host.keys }[event.key.toLowerCase()];
    if (!action) return;
    action();
  }
  event.preventDefault();
}

// A control that the pointer used gives up the focus, or the next key would work it again.
function dropFocusAfterPointer() {
  let pointerUsed = false;
  for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (pointerUsed = type === "pointerdown"), true);
  for (const [type, controls] of [["click", "button, summary, [type=checkbox]"], ["change", "#filters select"]]) {
    addEventListener(type, () => pointerUsed && document.activeElement.matches(controls) && document.activeElement.blur(), true);
  }
}

export function start(own) {
  Object.assign(host, own);
  document.onkeydown = onKey;
  dropFocusAfterPointer();
  window.onbeforeprint = () => setPrinting(true);
  window.onafterprint = () => setPrinting(false);
  matchMedia("print").onchange = (event) => setPrinting(event.matches);
  restorePlace();
}
