// The reader's place lives in the address, so that Reload and Back keep it. The controls only ever follow it.
const place = {};
const usualPlace = () => ({
  show: "all", search: "", grade: "", side: "", sort: "", down: "", row: "", map: "", joint: "1", ...host.defaults,
});

function restorePlace() {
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
  arrange();
}

function savePlace(isStep = false) {
  const usual = usualPlace();
  const hash = new URLSearchParams(Object.entries(place).filter(([name, value]) => value !== usual[name]));
  history[isStep ? "pushState" : "replaceState"](null, "", `#${hash}`);
}

// A new filter or order is a step for Back. Further letters of a search are not.
function change(changes, isStep = true) {
  Object.assign(place, { row: "" }, changes);
  savePlace(isStep);
  arrange();
}

function showPlace() {
  for (const name of ["search", "grade", "side"]) if ($(name).value !== place[name]) $(name).value = place[name];
  $("map").checked = Boolean(place.map);
  $("joint").checked = $("stage").classList.toggle("outlined", Boolean(place.joint));
  for (const it of all("[data-show]")) it.ariaPressed = it.dataset.show === place.show;
  for (const it of all("[data-sort]")) {
    it.parentNode.ariaSort = it.dataset.sort !== place.sort ? null : place.down ? "descending" : "ascending";
  }
}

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
let pointerUsed = false;
for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (pointerUsed = type === "pointerdown"));
$("search").oninput = () => change({ search: $("search").value }, !place.search);
$("map").onchange = () => change({ map: $("map").checked ? "1" : "", row: place.row }, false);
$("filters").onsubmit = (event) => {
  event.preventDefault();
  $("search").blur();
};
window.onpopstate = restorePlace;
window.onpageshow = showPlace;
