// The large frame, the stage, can be zoomed, panned and enlarged.
import { $ } from "elements.js";
import { host } from "host.js";

const zoom = { scale: 1, x: 0, y: 0 };
export const zoomIn = () => zoomBy(1.5);
export const zoomOut = () => zoomBy(1 / 1.5);

export function applyZoom() {
  const sheet = $("stage").querySelector(".sheet");
  if (!sheet) return;
  const within = (offset, length) => Math.max(-length, Math.min(offset, length));
  zoom.x = within(zoom.x, (sheet.offsetWidth * (zoom.scale - 1)) / 2);
  zoom.y = within(zoom.y, (sheet.offsetHeight * (zoom.scale - 1)) / 2);
  sheet.style.transform = `translate(${zoom.x}px, ${zoom.y}px) scale(${zoom.scale})`;
  sheet.style.setProperty("--zoom", zoom.scale);
}

// The point at x, y from the stage's centre stays where it is.
export function zoomBy(factor, x = 0, y = 0) {
  const grown = Math.max(1, Math.min(zoom.scale * factor, 16)) / zoom.scale;
  Object.assign(zoom, { scale: zoom.scale * grown, x: x + (zoom.x - x) * grown, y: y + (zoom.y - y) * grown });
  applyZoom();
}

export function enlarge(wanted) {
  $("enlarge").textContent = $("detail").classList.toggle("enlarged", wanted) ? "Close" : "Enlarge";
  applyZoom();
}

export function drag(event, moved, ended) {
  const stage = $("stage");
  stage.setPointerCapture(event.pointerId);
  stage.onpointermove = moved;
  stage.onpointerup = stage.onpointercancel = (last) => {
    stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
    ended?.(last);
  };
}

$("stage").onpointerdown = (event) => {
  if (host.drags?.(event)) return;
  const [x, y] = [zoom.x - event.clientX, zoom.y - event.clientY];
  drag(event, (now) => {
    Object.assign(zoom, { x: x + now.clientX, y: y + now.clientY });
    applyZoom();
  });
};
$("stage").addEventListener("wheel", (event) => {
  if (event.deltaY > 0 && zoom.scale === 1) return; // nothing to zoom out of: the page scrolls
  event.preventDefault();
  const { x, y, width, height } = $("stage").getBoundingClientRect();
  zoomBy(Math.exp(-event.deltaY / 400), event.clientX - x - width / 2, event.clientY - y - height / 2);
}, { passive: false });
$("stage").ondblclick = $("enlarge").onclick = () => enlarge();
$("zoom-in").onclick = zoomIn;
$("zoom-out").onclick = zoomOut;
$("fit").addEventListener("click", () => zoomBy(0));
