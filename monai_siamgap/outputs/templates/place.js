// The reader's place lives in the address, so that Reload and Back keep it. The controls only ever follow it.
import { $, all } from "elements.js";
import { host } from "host.js";

export const place = {};
export const usualPlace = () => ({
  show: "all", search: "", grade: "", side: "", sort: "", down: "", row: "", map: "", shapes: "1", ...host.defaults,
});

export function readPlace() {
  const [given, usual] = [new URLSearchParams(location.hash.slice(1)), usualPlace()];
  const offered = {
    show: all("[data-show]").map((it) => it.dataset.show),
    sort: all("[data-sort]").map((it) => it.dataset.sort),
    grade: all("#grade option").map((it) => it.value),
    side: all("#side option").map((it) => it.value),
  };
  for (const name in usual) {
    const value = given.get(name);
    place[name] = value !== null && (offered[name]?.includes(value) ?? true) ? value : usual[name];
  }
}

export function savePlace(isStep = false) {
  const usual = usualPlace();
  const hash = new URLSearchParams(Object.entries(place).filter(([name, value]) => value !== usual[name]));
  history[isStep ? "pushState" : "replaceState"](null, "", `#${hash}`);
}

export function showPlace() {
  for (const name of ["search", "grade", "side"]) if ($(name).value !== place[name]) $(name).value = place[name];
  $("map").checked = Boolean(place.map);
  $("shapes").checked = $("stage").classList.toggle("with-shapes", Boolean(place.shapes));
  for (const it of all("[data-show]")) it.ariaPressed = it.dataset.show === place.show;
  for (const it of all("[data-sort]")) {
    it.parentNode.ariaSort = it.dataset.sort !== place.sort ? null : place.down ? "descending" : "ascending";
  }
}
