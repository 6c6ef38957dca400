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

let pointerUsed = false;
for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (pointerUsed = type === "pointerdown"));

for (const it of all("[data-show]")) it.onclick = () => change({ show: it.dataset.show });
for (const it of all("[data-sort]")) {
  it.onclick = () => change({ sort: it.dataset.sort, down: place.sort === it.dataset.sort && !place.down ? "1" : "" });
}
for (const name of ["grade", "side"]) {
  $(name).onchange = () => {
    change({ [name]: $(name).value });
    if (pointerUsed) $(name).blur(); // or the next key would change the filter
  };
}
$("search").oninput = () => change({ search: $("search").value }, !place.search);
$("map").onchange = () => change({ map: $("map").checked ? "1" : "", row: place.row }, false);
$("filters").onsubmit = (event) => {
  event.preventDefault();
  $("search").blur();
};
window.onpopstate = restorePlace;
window.onpageshow = showPlace;
