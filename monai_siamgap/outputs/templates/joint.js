// A knee's joint space: its outline and calipers over the picture, and its widths. outlines.py says how they are packed.
const COMPARTMENTS = ["medial", "lateral"];
const TICK = 4; // half the width of a caliper's jaws, in the crop's pixels

// A picture shows the standard crop, unless it comes with a box of its own on the film.
function jointOn({ crop, bounds, heights, calipers }, shown = crop) {
  const across = (x) => (100 * (crop[0] + (x / data.cropSize) * (crop[2] - crop[0]) - shown[0])) / (shown[2] - shown[0]);
  const down = (y) => (100 * (crop[1] + (y / data.cropSize) * (crop[3] - crop[1]) - shown[1])) / (shown[3] - shown[1]);
  const at = (x, y) => `${across(x)},${down(y)}`;
  const [left, top, right, bottom] = bounds;
  const points = [...atob(heights)].map((height, index, { length }) => {
    const along = Math.min(index, length - 1 - index) / (length / 2 - 1);
    return at(left + along * (right - left), top + (height.charCodeAt(0) / 255) * (bottom - top));
  });
  const drawing = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  const draw = (kind, d) => drawing.append(shape("path", { class: "halo", d }), shape("path", { class: kind, d }));
  draw("outline", `M${points.join(" ")}Z`);
  const layer = element("span", "joint", drawing);
  for (const [index, name] of calipers.length ? COMPARTMENTS.entries() : []) {
    const [x0, y0, x1, y1] = calipers.slice(4 * index);
    const jaw = (x, y) => `M${at(x - TICK, y)} ${at(x + TICK, y)}`;
    draw(`caliper ${name}`, `M${at(x0, y0)} ${at(x1, y1)}${jaw(x0, y0)}${jaw(x1, y1)}`);
    Object.assign(layer.appendChild(element("b", "", name)).style, { left: `${across(x1)}%`, top: `${down(y1)}%` });
  }
  return layer;
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) made.setAttribute(name, attributes[name]);
  return made;
}

function describeWidths(row) {
  $("measures").hidden = row.grade == null;
  const measured = COMPARTMENTS.filter((name) => row[`jsw_${name}_pct`] != null);
  $("widths").replaceChildren(...measured.map((name) => {
    const [mm, share] = [row[`jsw_${name}_mm`], `${row[`jsw_${name}_pct`].toFixed(1)}\u00a0%`];
    return element("span", "", `${name} `, element("b", "", mm == null ? share : `${mm.toFixed(1)}\u00a0mm`), mm == null ? "" : ` (${share})`);
  }));
  const unmeasured = row.drawn_on ? "The joint space is not measured in a drawn box." : "These results have no joint space widths.";
  $("basis").textContent = [
    measured.length && "Minimum widths; % is of the tibial plateau's width.",
    data.remarks[row.basis] ?? (!measured.length && unmeasured),
  ].filter(Boolean).join(" ");
}

function toggleJoint() {
  if ($("joint-switch").hidden) return;
  place.joint = place.joint ? "" : "1";
  savePlace();
  showPlace();
}

$("joint").onchange = VIEWER_KEYS.j = toggleJoint;
