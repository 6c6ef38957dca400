// Which knees are still to be read, and going to one.
import { data } from "data.js";
import { change } from "filters.js";
import { arrange, current, list, select } from "list.js";
import { place, usualPlace } from "place.js";

export const isQueued = (row) => Boolean(row.is_knee && !row.drawn_on && (data.sample || row.reason || row.second_look));
export const unshowable = new Set();

// A refused row is also done once a box on its film is read. In a sample, only its own reading counts.
export function unread(rows) {
  const boxed = new Set(data.rows.filter((row) => row.drawn_on && row.verdict && !data.sample).map((row) => row.key));
  return rows.filter((row) => row.is_knee && !row.drawn_on && !row.verdict && !(row.reason && boxed.has(row.key)));
}

// A sample is read from its start, so that a knee which was skipped comes back at once.
export function upcoming() {
  const rows = data.sample ? data.rows : [...list.shown.slice(list.at), ...list.shown.slice(0, list.at)];
  return unread(rows).filter((row) => row !== current() && !unshowable.has(row));
}

export function goTo(row) {
  if (list.shown.includes(row)) return select(list.shown.indexOf(row), true);
  place.row = row.id;
  arrange();
  if (current() !== row) change({ ...usualPlace(), show: "all", row: row.id });
}
