// Except in print, only one page of rows is in the document, so its size does not grow with the cohort.
import { data, folder, plain, shortName } from "data.js";
import { describe } from "detail.js";
import { $, element, percent } from "elements.js";
import { host } from "host.js";
import { place, savePlace, showPlace } from "place.js";

const PAGE = 20;
export const list = { shown: [], at: 0, printing: false };
const collator = new Intl.Collator("en", { numeric: true });
export const current = () => list.shown[list.at];

function compare(one, other) {
  const [a, b] = [one[place.sort] ?? "", other[place.sort] ?? ""];
  if (a === "" || b === "") return (a === "") - (b === "");
  return (place.down ? -1 : 1) * (typeof a === "string" ? collator.compare(a, b) : a - b);
}

export function arrange() {
  Object.assign(place, host.fixed);
  const wanted = plain(place.search).trim();
  const tests = [
    { all: () => true, uncertain: (row) => row.second_look, refused: (row) => row.reason, ...host.shows }[place.show],
    (row) => row.plain.includes(wanted),
    (row) => !place.grade || (place.grade === "oa" ? row.grade >= 2 : String(row.grade) === place.grade),
    (row) => !place.side || (row.side || "none") === place.side,
  ];
  list.shown = data.rows.filter((row) => tests.every((test) => test(row)));
  if (place.sort) list.shown.sort(compare);
  showPlace();
  const at = list.shown.findIndex((row) => row.id === place.row);
  $("folder").textContent = folder && `In ${folder}`;
  select(at >= 0 ? at : (host.first?.() ?? list.shown.findIndex((row) => !row.reason)), false, true);
}

export function select(at, reveal = false, keepPictures = false) {
  const before = list.at;
  list.at = Math.max(0, Math.min(at, list.shown.length - 1));
  place.row = current()?.id ?? "";
  savePlace();
  drawList();
  $("detail").hidden = !current();
  if (!current()) return;
  describe(current(), keepPictures);
  const isStacked = getComputedStyle($("detail").parentNode).flexDirection !== "row";
  const wanted = isStacked ? reveal && $("heading") : (reveal || list.at !== before) && $("rows").querySelector("[aria-selected=true]");
  if (wanted) wanted.scrollIntoView({ block: "nearest" });
}

export function drawList() {
  const start = list.printing ? 0 : list.at - (list.at % PAGE);
  const page = list.shown.slice(start, list.printing ? undefined : start + PAGE);
  $("rows").replaceChildren();
  page.forEach((row, offset) => $("rows").append(line(row, start + offset)));
  const filtered = list.shown.length < data.rows.length ? `, filtered from ${data.rows.length}` : "";
  $("range").textContent = page.length ? `${start + 1} to ${start + page.length} of ${list.shown.length}${filtered}` : "No rows";
  $("previous").disabled = start === 0;
  $("next").disabled = start + PAGE >= list.shown.length;
}

function line(row, at) {
  const path = shortName(row);
  const chip = row.note && element("span", `chip ${row.reason ? "refused" : "uncertain"}`, row.note);
  const note = list.printing && row.reason ? row.reason : chip;
  const cells = [
    [element("bdi", "", ...path.split(/(?<=[/\\])/).flatMap((part) => [part, element("wbr", "")]))],
    [row.side],
    [row.grade == null ? "" : element("span", `chip kl${row.grade}`, `KL-${row.grade}`)],
    [percent(row.confidence)],
    [percent(row.p_oa)],
    [note, ...host.chips(row)],
  ];
  const made = element("tr", "", ...cells.map((cell) => element("td", "", ...cell)));
  return Object.assign(made, { ariaSelected: at === list.at, title: row.reason ?? "", onclick: () => select(at, true) });
}

$("previous").onclick = () => select(list.at - (list.at % PAGE) - PAGE);
$("next").onclick = () => select(list.at - (list.at % PAGE) + PAGE);
