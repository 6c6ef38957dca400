// Which knees are still to be read, and going to one.
import { data } from "data.js";
import { change } from "filters.js";
import { arrange, current, list, select } from "list.js";
import { place, usualPlace } from "place.js";

export const unshowable = new Set();

// A refused row is also done once a box on its film is read. In a sample, only its own reading counts.
export function unread(rows) {
  const boxed = new Set(data.rows.filter((row) => row.drawn_on && row.verdict && !data.sample).map((row) => row.key));
  return rows.filter((row) => row.is_knee && !row.drawn_on && !row.verdict && !(row.reason && boxed.has(row.key)));
}

export function progress() {
  const queue = data.rows.filter((row) => row.queued);
  return { read: queue.length - unread(queue).length, total: queue.length };
}

// A sample is read from its start, so that a knee which was skipped comes back at once.
export function upcoming() {
  const rows = data.sample ? data.rows : [...list.shown.slice(list.at), ...list.shown.slice(0, list.at)];
  return unread(rows).filter((row) => row !== current() && !unshowable.has(row));
}

export function goTo(row) {
  if (!row) return arrange();
  place.row = row.id;
  if (list.shown.includes(row) && list.shown.every((it) => !it.drawn_on || data.rows.includes(it))) {
    return select(list.shown.indexOf(row), true);
  }
  arrange();
  if (current() !== row) change({ ...usualPlace(), show: "all", row: row.id });
}
