// The review's pictures come from the server, and its keys record readings.
import { dragMarker } from "calipers.js";
import { data } from "data.js";
import { $, element, loadImage } from "elements.js";
import { canvasOf } from "greys.js";
import { current, list } from "list.js";
import { dragBox } from "marking.js";
import { start } from "page.js";
import { unread, unshowable } from "queue.js";
import { READING_KEYS, showReading, spelled } from "reading.js";
import { shownPicture, tool } from "tools.js";
import { visitsOf } from "visits.js";
import { dragWindow } from "windowing.js";

function heading(row) {
  if (data.mode === "hidden") return "The model's answer is hidden";
  if (row.verdict.length > 1) return `You called it ${row.verdict}`;
  if (row.blind && row.verdict) return `You gave ${spelled(row.verdict)}`;
  if (row.readers) return "Which grade settles these readings?";
  if (row.group) return `Your grade for film ${row.letter}?`;
  return row.blind && row.x0 == null ? "No frontal knee was found" : "";
}

start({
  defaults: { show: data.show ?? (data.sample ? "all" : "queue") },
  fixed: data.sample ? { search: "", grade: "", side: "", sort: "" } : {},
  shows: {
    queue: (row) => row.queued || row.drawn_on,
    refused: (row) => row.reason || row.drawn_on,
    read: (row) => row.verdict,
  },
  keys: READING_KEYS,
  first: () => list.shown.indexOf(unread(list.shown)[0]),
  chips: (row) => [
    row.drawn_on ? element("span", "chip refused", "drawn box") : "",
    row.verdict ? element("span", "chip read", `you: ${spelled(row.verdict)}`) : "",
  ],
  verdict: heading,
  boxLabel: (it, chosen) => (chosen.blind ? "" : it.verdict.length > 1 ? it.verdict : undefined),
  hasFilm: (row) => row.is_knee,
  hasKnee: (row) => row.x0 != null || Boolean(row.group),
  hasMap: (row) => Boolean(row.has_map),
  picture(row, kind) {
    if (kind === "map") return loadImage(`/knees/${row.id}/map`, "The report's Grad-CAM picture is missing.");
    const picture = row.group ? visitsOf(row) : canvasOf(row, kind);
    picture.then(() => unshowable.delete(row), () => unshowable.add(row));
    return picture;
  },
  drags(event) {
    if (event.button === 2 || event.shiftKey) dragWindow(event);
    else if (tool() === "box" && $("stage").dataset.state === "film") dragBox(event);
    else if (tool() === "marker" && shownPicture()) dragMarker(event);
    else return false;
    return true;
  },
  described: showReading,
});
showReading(current());
