// The controls that filter and sort the list.
import { $, all } from "elements.js";
import { arrange } from "list.js";
import { place, readPlace, savePlace, showPlace } from "place.js";

export function restorePlace() {
  readPlace();
  arrange();
}

// A new filter or order is a step for Back. Further letters of a search are not.
export function change(changes, isStep = true) {
  Object.assign(place, { row: "" }, changes);
  savePlace(isStep);
  arrange();
}

for (const it of all("[data-show]")) it.onclick = () => change({ show: it.dataset.show });
for (const it of all("[data-sort]")) {
  it.onclick = () => change({ sort: it.dataset.sort, down: place.sort === it.dataset.sort && !place.down ? "1" : "", row: place.row });
}
for (const name of ["grade", "side"]) $(name).onchange = () => change({ [name]: $(name).value });
$("search").oninput = () => change({ search: $("search").value }, !place.search);
$("map").onchange = () => change({ map: $("map").checked ? "1" : "", row: place.row }, false);
$("filters").onsubmit = (event) => {
  event.preventDefault();
  $("search").blur();
};
window.onpopstate = restorePlace;
window.onpageshow = showPlace;
