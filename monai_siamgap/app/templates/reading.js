// Reading: keys give a verdict, which is saved before the next unread knee comes.
import { act, say } from "calls.js";
import { data, shortName } from "data.js";
import { $, all } from "elements.js";
import { preload } from "greys.js";
import { host } from "host.js";
import { current } from "list.js";
import { canDraw, setDrawing, toggleDrawing } from "marking.js";
import { goTo, isQueued, unread, upcoming } from "queue.js";
import { invert } from "windowing.js";

const VERDICT_KEYS = { 0: "0", 1: "1", 2: "2", 3: "3", 4: "4", p: "replaced", x: "unreadable" };
export const spelled = (verdict) => (verdict.length > 1 ? verdict : `KL-${verdict}`);

function give(verdict) {
  const row = current();
  if (!row.is_knee) return say("This file could not be read, so it has no knee to grade.", true);
  if (["loading", "failed"].includes($("stage").dataset.state)) return say("Not saved, since the knee is not on screen.", true);
  act(`/knees/${row.id}/reading`, { verdict, side: row.chosenSide ?? "" }, () => {
    goTo(current() === row ? (upcoming()[0] ?? row) : (current() ?? row));
    say(`Saved ${spelled(verdict)} for ${shortName(row)}.`);
  });
}

function setSide(side) {
  const row = current();
  if (row.verdict) return act(`/knees/${row.id}/reading`, { verdict: row.verdict, side }, goTo);
  if (!row.is_knee) return;
  goTo(Object.assign(row, { side, chosenSide: side, side_source: "you" }));
  say("The side is saved with your grade.");
}

export function showReading(row) {
  const queue = data.rows.filter(isQueued);
  const left = unread(queue).length;
  const name = data.sample ? "knees of the random sample, without the model's answers" : "second-look knees and refusals";
  $("progress").textContent = `${data.reader} has read ${queue.length - left} of ${queue.length} ${name}.`
    + (left ? "" : " That is all: siamgap cohort and siamgap calibrate take the readings from here.");
  if (!row) return;
  for (const button of all("[data-key]")) {
    const key = button.dataset.key;
    button.ariaPressed = VERDICT_KEYS[key] === row.verdict || key.toUpperCase() === row.side;
    button.hidden = (key === "b" && !canDraw(row)) || (key === "a" && !(row.blind && row.verdict));
    button.disabled = key !== "u" && !row.is_knee;
  }
  setDrawing(canDraw(row) && !host.hasKnee(row));
  preload(upcoming());
}

const ON_A_ROW = {
  ...Object.fromEntries(Object.entries(VERDICT_KEYS).map(([key, verdict]) => [key, () => give(verdict)])),
  r: () => setSide("R"),
  l: () => setSide("L"),
  i: invert,
  b: toggleDrawing,
  a: () => current().blind && act(`/knees/${current().id}/reveal`, {}, goTo),
};
export const READING_KEYS = Object.fromEntries(Object.entries(ON_A_ROW).map(([key, action]) => [key, () => current() && action()]));
READING_KEYS.u = READING_KEYS.backspace = () => act("/undo", {}, (row) => {
  goTo(row);
  say("The last reading is taken back.");
});
for (const button of all("[data-key]")) button.onclick = READING_KEYS[button.dataset.key];
