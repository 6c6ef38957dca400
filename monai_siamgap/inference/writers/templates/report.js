// Only one page of rows and one knee's pictures are in the document, so its size does not grow with the cohort.
// File names go in as text, never as markup.
const PAGE = 20;
const $ = (id) => document.getElementById(id);
const { rows, grades, names, pictures } = JSON.parse($("data").textContent);
const view = { show: "all", sort: null, direction: 1, at: 0, rows };
const collator = new Intl.Collator("en", { numeric: true });

for (const row of rows) {
  row.confidence = row[`p_kl${row.grade}`] ?? null;
  row.note = row.reason ? "refused" : row.unwritten.length ? "incomplete" : row.uncertain ? "second look" : "";
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function percent(p) {
  if (p === null) return "";
  return p >= 0.995 ? ">99 %" : p < 0.005 ? "<1 %" : `${Math.round(100 * p)} %`;
}

function compare(one, other) {
  const [a, b] = [one[view.sort], other[view.sort]];
  const empty = (value) => value === null || value === "";
  if (empty(a) || empty(b)) return empty(a) - empty(b);
  return view.direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
}

function arrange() {
  const wanted = $("search").value.toLowerCase();
  const shown = { all: () => true, uncertain: (row) => row.uncertain, refused: (row) => row.reason }[view.show];
  view.rows = rows.filter((row) => shown(row) && row.file.toLowerCase().includes(wanted));
  if (view.sort) view.rows.sort(compare);
  select(0);
}

function select(at) {
  view.at = Math.max(0, Math.min(at, view.rows.length - 1));
  const start = view.at - (view.at % PAGE);
  const page = view.rows.slice(start, start + PAGE);
  $("rows").replaceChildren(...page.map((row, offset) => line(row, start + offset)));
  $("range").textContent = page.length ? `${start + 1} to ${start + page.length} of ${view.rows.length}` : "No rows";
  $("previous").disabled = start === 0;
  $("next").disabled = start + PAGE >= view.rows.length;
  $("detail").hidden = !page.length;
  if (page.length) describe(view.rows[view.at]);
}

function line(row, at) {
  const cells = [
    element("bdi", "", row.file),
    row.side,
    row.reason ? "" : element("span", `chip kl${row.grade}`, `KL-${row.grade}`),
    percent(row.confidence),
    percent(row.p_oa),
    row.note && element("span", `chip ${row.reason ? "refused" : "uncertain"}`, row.note),
  ];
  const made = element("tr", "", ...cells.map((cell) => element("td", "", cell)));
  return Object.assign(made, { ariaSelected: at === view.at, title: row.reason, onclick: () => select(at) });
}

function describe(row) {
  const knee = { R: "Right knee: ", L: "Left knee: " }[row.side] ?? "";
  $("verdict").textContent = knee + (row.reason ? "No grade" : `KL-${row.grade}, ${names[row.grade]}`);
  $("name").textContent = row.file + (row.side ? ` (side by ${row.side_source})` : "");
  const remarks = row.reason ? [`Refused: ${row.reason}.`] : row.uncertain ? ["Two grades are close: take a second look."] : [];
  $("remark").textContent = [...remarks, ...row.unwritten.map((why) => `This file has ${why}.`)].join(" ");
  $("remark").hidden = !row.note;
  $("views").hidden = $("veil").hidden = !row.size;
  $("box").hidden = row.x0 === null;
  if (row.size) {
    const [across, down] = row.size.map((length) => (pixels) => `${(100 * pixels) / length}%`);
    $("film").src = `${pictures}/${row.key}.jpg`;
    Object.assign($("box").style, {
      left: across(row.x0), top: down(row.y0), width: across(row.x1 - row.x0), height: down(row.y1 - row.y0),
    });
  }
  for (const id of ["crop-view", "probabilities", "questions"]) $(id).hidden = Boolean(row.reason);
  if (row.reason) return;
  if (row.size) $("crop").src = `${pictures}/${row.key}-${row.index}${$("map").checked ? "-map" : ""}.jpg`;
  $("probabilities").replaceChildren(...grades.map((grade) => bar(grade, row[`p_kl${grade}`])));
  const questions = [["KL-2 or above", row.p_oa], ["KL-2 rather than KL-0", row.p_early_oa]];
  $("questions").textContent = questions.filter(([, p]) => p !== null).map(([q, p]) => `${q}: ${percent(p)}`).join(" · ");
}

function bar(grade, p) {
  const fill = element("i", `kl${grade}`);
  fill.style.width = `${100 * p}%`;
  const label = element("span", "", `KL-${grade} `, element("small", "", names[grade]));
  return element("div", "bar", label, element("div", "", fill), element("span", "", percent(p)));
}

for (const button of document.querySelectorAll("[data-show]")) {
  button.onclick = () => {
    for (const other of button.parentNode.children) other.ariaPressed = other === button;
    view.show = button.dataset.show;
    arrange();
  };
}
for (const button of document.querySelectorAll("[data-sort]")) {
  button.onclick = () => {
    view.direction = view.sort === button.dataset.sort ? -view.direction : 1;
    view.sort = button.dataset.sort;
    for (const heading of document.querySelectorAll("th")) heading.ariaSort = null;
    button.parentNode.ariaSort = view.direction > 0 ? "ascending" : "descending";
    arrange();
  };
}
$("search").oninput = arrange;
$("map").onchange = () => select(view.at);
$("previous").onclick = () => select(view.at - (view.at % PAGE) - PAGE);
$("next").onclick = () => select(view.at - (view.at % PAGE) + PAGE);
document.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  select(view.at + step);
};
arrange();
