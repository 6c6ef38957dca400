// A knee can be graded only once it has been on screen for a moment, so that a double tap never reaches the next one.
import { $ } from "elements.js";

const MOMENT = 500; // ms, which is the longest usual double click
const look = { row: null, timer: 0 };

export const isOnScreen = () => ["knee", "film", "map"].includes($("stage").dataset.state);
export const hasBeenSeen = () => isOnScreen() && $("stage").matches(".seen");

function wait() {
  if (isOnScreen()) look.timer ||= setTimeout(() => $("stage").classList.add("seen"), MOMENT);
}

function forget() {
  clearTimeout(look.timer);
  look.timer = 0;
  $("stage").classList.remove("seen");
}

// Says whether the row is another than before.
export function lookAt(row) {
  if (row === look.row) return false;
  look.row = row;
  forget();
  return true;
}

// For a knee that comes back on screen.
export function lookAgain() {
  forget();
  wait();
}

new MutationObserver(wait).observe($("stage"), { attributeFilter: ["data-state"] });
