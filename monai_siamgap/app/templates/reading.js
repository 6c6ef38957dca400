// Reading: keys give a verdict, which is saved before the next unread knee comes.
import { listCalipers, toggleMarker } from "calipers.js";
import { act, say } from "calls.js";
import { data, shortName } from "data.js";
import { $, all, element } from "elements.js";
import { preload } from "greys.js";
import { current, list, select } from "list.js";
import { hasBeenSeen, isOnScreen, lookAt } from "looking.js";
import { canDraw, discardBox, toggleDrawing } from "marking.js";
import { goTo, progress, upcoming } from "queue.js";
import { setTool } from "tools.js";
import { invert } from "windowing.js";

const VERDICT_KEYS = { 0: "0", 1: "1", 2: "2", 3: "3", 4: "4", p: "replaced", x: "unreadable" };
const SIDES = { R: "right", L: "left" };
const state = { lastOfAll: null, isWarned: false, count: "", savingSide: null };
export const spelled = (verdict) => (verdict.length > 1 ? verdict : `KL-${verdict}`);

async function give(verdict) {
  const row = current();
  if (!isOnScreen()) return say("Not saved, since the knee is not on screen.", true);
  if (!hasBeenSeen()) return say("Not saved, since this knee had only just appeared. Give its grade again.", true);
  if (row === state.lastOfAll) return say(`Not saved: you have just given ${spelled(row.verdict)}. U takes that back.`, true);
  if (state.savingSide && !(await state.savingSide)) return; // a grade that follows its side at once waits for it
  act(`/knees/${row.id}/reading`, { verdict, replaces: row.verdict }, () => {
    const next = current() === row ? upcoming()[0] : current();
    goTo(next ?? row);
    state.lastOfAll = next ? null : row;
    say(`Saved ${spelled(verdict)} for ${shortName(row)}${row.side && !row.blind ? `, ${SIDES[row.side]} knee` : ""}.`);
  });
}

function setSide(side) {
  if (!hasBeenSeen()) return say("Not saved, since the knee was not on screen yet.", true);
  state.savingSide = act(`/knees/${current().id}/side/${side}`, {}, (row) => {
    goTo(current() ?? row);
    const isTwice = row.key && data.rows.some((it) => it.key === row.key && it.id !== row.id && it.side === side);
    const twice = isTwice ? " So is this film's other knee: set its side too, or a study gives neither of them one." : "";
    say(`Saved ${shortName(row)} as a ${SIDES[side]} knee.${twice}`);
  }).finally(() => (state.savingSide = null));
}

function undo() {
  act("/undo", {}, (row, undone) => {
    state.lastOfAll = null;
    goTo(row);
    say(`Undone: ${undone}${row ? ` for ${shortName(row)}` : ""}.`);
  });
}

function reveal() {
  if (state.isWarned) return act(`/knees/${current().id}/reveal`, {}, goTo);
  $("final").returnValue = "";
  $("final").onclose = () => (state.isWarned = Boolean($("final").returnValue)) && reveal();
  $("final").showModal();
}

// Each key's action, and the rows for which it is offered.
const isReadable = (row) => row.is_knee && data.mode !== "hidden";
const step = (by) => ({ action: () => select(list.at + by), isFor: () => data.mode === "pairs" });
const ACTIONS = {
  ...Object.fromEntries(Object.entries(VERDICT_KEYS).map(([key, it]) => [key, { action: () => give(it), isFor: isReadable }])),
  r: { action: () => setSide("R"), isFor: isReadable },
  l: { action: () => setSide("L"), isFor: isReadable },
  u: { action: undo, isFor: () => data.mode !== "hidden" },
  i: { action: invert, isFor: (row) => row.is_knee },
  b: { action: toggleDrawing, isFor: canDraw },
  d: { action: discardBox, isFor: (row) => row.drawn_on },
  m: { action: toggleMarker, isFor: (row) => row.takes_marker },
  a: { action: reveal, isFor: (row) => data.mode === "sample" && row.blind && row.verdict },
  arrowleft: step(-1),
  arrowright: step(1),
};
const offered = Object.entries(ACTIONS).filter(([key]) => data.mode === "pairs" || !key.startsWith("arrow"));
export const READING_KEYS = Object.fromEntries(offered.map(([key, it]) => [key, () => current() && it.isFor(current()) && it.action()]));
READING_KEYS.u = READING_KEYS.backspace = undo;
READING_KEYS.delete = READING_KEYS.d;
for (const button of all("[data-key]")) button.onclick = (event) => event.detail > 1 || READING_KEYS[button.dataset.key]();

function hintFor(row) {
  if (!isReadable(row) || row.verdict || row.x0 != null || row.group) return "";
  const own = row.blind ? "grade it" : "press B and draw a box around it";
  return `If this film shows a frontal knee${row.blind ? " that has no box" : ""}, ${own}. If not, as on a lateral view, press X.`;
}

export function showReading(row) {
  const { read, total } = progress();
  const count = `${read} of ${total}${data.sample ? "" : " in the queue"} read by ${data.reader}.`;
  $("progress").textContent = total ? (read === total ? "That is all: " : "") + count : "";
  if (state.count && state.count !== count) document.dispatchEvent(new CustomEvent("progress", { detail: { read, total } }));
  state.count = count;
  if (!row) return;
  if (lookAt(row)) {
    state.lastOfAll = null;
    setTool();
    say("");
  }
  for (const button of all("[data-key]")) {
    const key = button.dataset.key;
    if (!button.dataset.toolOf) button.ariaPressed = VERDICT_KEYS[key] === row.verdict || key.toUpperCase() === row.side;
    button.hidden = !ACTIONS[key].isFor(row);
  }
  $("hint").textContent = hintFor(row);
  $("readers").replaceChildren(...(row.readers ?? []).map(([name, it]) => element("p", "", element("bdi", "", name), element("b", "", spelled(it)))));
  listCalipers(row);
  preload(upcoming());
}
