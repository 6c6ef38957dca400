// The review's pictures come from the server, and its keys record readings.
import { data } from "data.js";
import { $, element, loadImage } from "elements.js";
import { canvasOf } from "greys.js";
import { current, list } from "list.js";
import { dragBox } from "marking.js";
import { start } from "page.js";
import { isQueued, unread, unshowable } from "queue.js";
import { READING_KEYS, showReading, spelled } from "reading.js";
import { dragWindow } from "windowing.js";

start({
  defaults: { show: data.sample ? "all" : "queue" },
  fixed: data.sample ? { search: "", grade: "", side: "", sort: "" } : {},
  shows: {
    queue: (row) => isQueued(row) || row.drawn_on,
    refused: (row) => row.reason || row.drawn_on,
    read: (row) => row.verdict,
  },
  keys: READING_KEYS,
  first: () => list.shown.indexOf(unread(list.shown)[0]),
  chips: (row) => [
    row.drawn_on ? element("span", "chip refused", "drawn box") : "",
    row.verdict ? element("span", "chip read", `you: ${spelled(row.verdict)}`) : "",
  ],
  hasFilm: (row) => row.is_knee,
  hasKnee: (row) => row.x0 != null,
  hasMap: (row) => Boolean(row.has_map),
  picture(row, kind) {
    if (kind === "map") return loadImage(`/knees/${row.id}/map`, "The report's Grad-CAM picture is missing.");
    const canvas = canvasOf(row, kind);
    canvas.then(() => unshowable.delete(row), () => unshowable.add(row));
    return canvas;
  },
  drags(event) {
    if (event.button === 2 || event.shiftKey) dragWindow(event);
    else if ($("stage").matches(".drawing[data-state=film]")) dragBox(event);
    else return false;
    return true;
  },
  described: showReading,
});
showReading(current());
