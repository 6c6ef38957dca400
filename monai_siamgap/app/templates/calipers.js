// Moving a caliper's ends, rejecting its width, and measuring a marker.
import { act, say } from "calls.js";
import { $, element } from "elements.js";
import { current } from "list.js";
import { goTo } from "queue.js";
import { shapesOn } from "shapes.js";
import { drag } from "stage.js";
import { isDragged, setTool, shownPicture, toggleTool } from "tools.js";

function save(row, caliper, words) {
  return act(`/knees/${row.id}/caliper`, caliper, () => {
    setTool();
    goTo(current() ?? row);
    const readout = row.measurements.flatMap((it) => it.readouts).find(([label]) => label === caliper.part);
    say(caliper.action === "moved" && readout ? `${words} It measures ${readout[1]}.` : words);
  });
}

// Shows the line whose ends are endsAt(pointer) while it is dragged, and then hands its ends on.
function dragLine(event, endsAt, then) {
  const { sheet, box } = shownPicture();
  const preview = sheet.appendChild(element("span", "dragged"));
  const lineOf = (bounds) => ({ measurements: [{ shapes: [{ kind: "caliper", bounds, packed: btoa("\0\0\xff\xff") }] }] });
  drag(event, (now) => preview.replaceChildren(shapesOn(lineOf(endsAt(now)), box)), async (last) => {
    if (isDragged(event, last)) await then(endsAt(last));
    preview.remove();
  });
}

// A handle stands beside its end, so that it hides no margin, and the ends of a closed joint can be told apart.
function handleOf(row, { measurement, part, ends }, at, { box, pointOf }) {
  const handle = element("i", `handle ${at ? "below" : "above"}`);
  const [left, down] = ends[at].map((it, axis) => (100 * (it - box[axis])) / (box[axis + 2] - box[axis]));
  handle.style.cssText = `left: ${left}%; top: ${down}%`;
  handle.title = `Drag this end of the ${part} caliper`;
  handle.onpointerdown = (event) => {
    if (event.button || event.shiftKey) return;
    event.stopPropagation();
    const start = pointOf(event);
    const endsAt = (now) => ends.with(at, ends[at].map((it, axis) => it + pointOf(now)[axis] - start[axis])).flat();
    dragLine(event, endsAt, (moved) => save(row, { action: "moved", measurement, part, ends: moved }, `Saved your ${part} caliper.`));
  };
  return handle;
}

new MutationObserver(() => {
  const [row, picture] = [current(), shownPicture()];
  if (!picture || $("stage").dataset.state !== "knee") return;
  const kept = (row?.calipers ?? []).filter((it) => it.action !== "rejected");
  picture.sheet.append(...kept.flatMap((it) => [0, 1].map((at) => handleOf(row, it, at, picture))));
}).observe($("stage"), { childList: true });

export function listCalipers(row) {
  $("calipers").replaceChildren(...(row.calipers ?? []).map(({ measurement, part, action }) => {
    const button = element("button", "", action ? `reset ${part}` : `reject ${part}`);
    const words = action ? `The ${part} width is the model's again.` : `The ${part} width is rejected.`;
    button.onclick = (event) => event.detail > 1 || save(row, { action: action ? "" : "rejected", measurement, part }, words);
    return Object.assign(button, { ariaPressed: Boolean(action) });
  }));
}

export function toggleMarker() {
  toggleTool("marker", "Drag a line from one end of the marker to the other.");
}

// The dialog stays until the length is accepted: typed again without it, the length would be a grade.
export function dragMarker(event) {
  const [row, { pointOf }] = [current(), shownPicture()];
  dragLine(event, (now) => [event, now].flatMap(pointOf), (ends) => {
    $("marker").onsubmit = async (submitted) => {
      if (!submitted.submitter.value) return;
      submitted.preventDefault();
      const marker = { action: "marker", ends, mm: $("marker-mm").valueAsNumber };
      if (await save(row, marker, "The widths now have millimetres, by your marker.")) return $("marker").close();
      $("marker-fault").textContent = $("status").textContent;
      $("marker-mm").select();
    };
    $("marker-fault").textContent = "";
    $("marker").showModal();
    $("marker-mm").select();
    return new Promise((resolve) => ($("marker").onclose = resolve));
  });
}
