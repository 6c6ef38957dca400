// Reading: keys give a verdict, which is saved before the next unread knee comes.
const VERDICT_KEYS = { 0: "0", 1: "1", 2: "2", 3: "3", 4: "4", p: "replaced", x: "unreadable" };
const spelled = (verdict) => (verdict.length > 1 ? verdict : `KL-${verdict}`);
const isQueued = (row) => Boolean(row.is_knee && !row.drawn_on && (data.sample || row.reason || row.second_look));
const unshowable = new Set();

// A refused row is also done once a box on its film is read. In a sample, only its own reading counts.
function unread(rows) {
  const boxed = new Set(list.rows.filter((row) => row.drawn_on && row.verdict && !data.sample).map((row) => row.key));
  return rows.filter((row) => row.is_knee && !row.drawn_on && !row.verdict && !(row.reason && boxed.has(row.key)));
}

// A sample is read from its start, so that a knee which was skipped comes back at once.
function upcoming() {
  const rows = data.sample ? list.rows : [...list.shown.slice(list.at), ...list.shown.slice(0, list.at)];
  return unread(rows).filter((row) => row !== current() && !unshowable.has(row));
}

function goTo(row) {
  if (list.shown.includes(row)) return select(list.shown.indexOf(row), true);
  place.row = row.id;
  arrange();
  if (current() !== row) change({ ...usualPlace(), show: "all", row: row.id });
}

function give(verdict) {
  const row = current();
  if (!row.is_knee) return say("This file could not be read, so it has no knee to grade.", true);
  if (["loading", "failed"].includes($("stage").dataset.state)) return say("Not saved, since the knee is not on screen.", true);
  act(`/knees/${row.id}/reading`, { verdict, side: row.chosenSide ?? "" }, () => {
    goTo(current() === row ? (upcoming()[0] ?? row) : (current() ?? row));
    say(`Saved ${spelled(verdict)} for ${row.file.slice(list.folder.length)}.`);
  });
}

function setSide(side) {
  const row = current();
  if (row.verdict) return act(`/knees/${row.id}/reading`, { verdict: row.verdict, side }, goTo);
  if (!row.is_knee) return;
  goTo(Object.assign(row, { side, chosenSide: side, side_source: "you" }));
  say("The side is saved with your grade.");
}

function showReading(row) {
  const queue = list.rows.filter(isQueued);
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
const KEYS = Object.fromEntries(Object.entries(ON_A_ROW).map(([key, action]) => [key, () => current() && action()]));
KEYS.u = KEYS.backspace = () => act("/undo", {}, (row) => {
  goTo(row);
  say("The last reading is taken back.");
});
for (const button of all("[data-key]")) button.onclick = KEYS[button.dataset.key];

start({
  defaults: { show: data.sample ? "all" : "queue" },
  fixed: data.sample ? { search: "", grade: "", side: "", sort: "" } : {},
  shows: {
    queue: (row) => isQueued(row) || row.drawn_on,
    refused: (row) => row.reason || row.drawn_on,
    read: (row) => row.verdict,
  },
  keys: KEYS,
  first: () => list.shown.indexOf(unread(list.shown)[0]),
  chips: (row) => [
    row.drawn_on ? element("span", "chip refused", "drawn box") : "",
    row.verdict ? element("span", "chip read", `you: ${spelled(row.verdict)}`) : "",
  ],
  hasFilm: (row) => row.is_knee,
  hasKnee: (row) => row.x0 != null,
  hasMap: (row) => Boolean(row.has_map),
  picture(row, kind) {
    if (kind === "map") return loadImage(`/knees/${row.id}/map`, "The report's Grad-CAM picture is missing.");
    const canvas = canvasOf(row, kind);
    canvas.then(() => unshowable.delete(row), () => unshowable.add(row));
    return canvas;
  },
  drags(event) {
    if (event.button === 2 || event.shiftKey) dragWindow(event);
    else if ($("stage").matches(".drawing[data-state=film]")) dragBox(event);
    else return false;
    return true;
  },
  described: showReading,
});
showReading(current());
