// The panel of the chosen row.
import { data } from "data.js";
import { $, element, percent } from "elements.js";
import { host } from "host.js";
import { describeMeasurements } from "measurements.js";
import { place } from "place.js";
import { hasShapes } from "shapes.js";
import { zoomBy } from "stage.js";
import { showIn } from "viewer.js";

const SIDES = { R: "Right", L: "Left" };
const panel = { row: null, wholeFilm: false, pictured: "" };

export function describe(row, keepPictures = false) {
  if (panel.row !== row) {
    Object.assign(panel, { row, wholeFilm: false });
    zoomBy(0);
  }
  const grade = row.grade == null ? "No grade" : `The model gives KL-${row.grade}, ${data.names[row.grade]}`;
  const answer = host.verdict(row) || (row.blind ? "Your grade?" : grade);
  $("verdict").textContent = (row.side ? `${SIDES[row.side]} knee: ` : "") + answer;
  $("name").textContent = row.file + (row.side_source ? ` (side by ${row.side_source})` : "");
  $("remark").textContent = [
    row.reason && `Refused: ${row.reason}.`,
    row.second_look && "The model is not sure of this grade: take a second look.",
    row.side_conflict && "The fibula contradicts the side that the file gives: check it.",
    row.remark,
    ...(row.unwritten ?? []).map((why) => `This file has ${why}.`),
  ].filter(Boolean).join(" ");
  $("remark").hidden = !$("remark").textContent;
  $("answer").hidden = row.grade == null;
  const known = data.names.map((_, grade) => grade).filter((grade) => row[`p_kl${grade}`] != null);
  $("probabilities").replaceChildren(...known.map((grade) => bar(grade, row[`p_kl${grade}`])));
  const questions = [["KL-2 or above", row.p_oa], ["KL-2 rather than KL-0", row.p_early_oa]];
  const answered = questions.filter(([, p]) => p != null);
  $("questions").replaceChildren(...answered.map(([q, p]) => element("span", "", `${q} `, element("b", "", percent(p)))));
  const pictured = JSON.stringify([row, place.map]);
  if (!keepPictures || pictured !== panel.pictured) {
    describeMeasurements(row);
    showPictures(row);
  }
  panel.pictured = pictured;
  host.described(row);
}

function showPictures(row) {
  const isFilm = panel.wholeFilm || !host.hasKnee(row);
  const isMap = !isFilm && host.hasMap(row) && Boolean(place.map);
  $("viewer").hidden = !host.hasFilm(row);
  $("film-view").hidden = !host.hasKnee(row) || row.is_crop;
  $("map-switch").hidden = isFilm || !host.hasMap(row);
  $("shapes-switch").hidden = isFilm || !hasShapes(row);
  $("legend").hidden = !isMap;
  $("inset-name").textContent = isFilm ? "The knee (F)" : "The whole film (F)";
  for (const id of ["stage", "inset"]) {
    $(id).replaceChildren();
    $(id).dataset.state = "";
  }
  if (!$("viewer").hidden) showIn($("stage"), row, isFilm ? "film" : isMap ? "map" : "knee");
  if (!$("film-view").hidden) showIn($("inset"), row, isFilm ? "knee" : "small");
}

function bar(grade, p) {
  const fill = element("i", `kl${grade}`);
  fill.style.width = `${100 * p}%`;
  const label = element("span", "", `KL-${grade} `, element("small", "", data.names[grade]));
  return element("div", "bar", label, element("div", "", fill), element("span", "", percent(p)));
}

export function toggleFilm() {
  if (!panel.row || $("film-view").hidden) return;
  panel.wholeFilm = !panel.wholeFilm;
  zoomBy(0);
  showPictures(panel.row);
}

$("film-view").onclick = toggleFilm;
