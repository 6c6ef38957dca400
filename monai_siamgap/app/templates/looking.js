// A knee can be graded only once it has been on screen for a moment, so that a double tap never reaches the next one.
import { $ } from "elements.js";

const MOMENT = 500; // ms, which is the longest usual double click
const look = { row: null, timer: 0 };

export const isOnScreen = () => ["knee", "film", "map"].includes($("stage").dataset.state);
export const hasBeenSeen = () => isOnScreen() && $("stage").matches(".seen");

// Says whether the row is another than before.
export function lookAt(row) {
  if (row === look.row) return false;
  clearTimeout(look.timer);
  Object.assign(look, { row, timer: 0 });
  $("stage").classList.remove("seen");
  return true;
}

new MutationObserver(() => {
  if (isOnScreen()) look.timer ||= setTimeout(() => $("stage").classList.add("seen"), MOMENT);
}).observe($("stage"), { attributeFilter: ["data-state"] });
