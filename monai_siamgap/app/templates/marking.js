// Drawing a box around a knee that the locator missed.
import { act, say } from "calls.js";
import { toggleFilm } from "detail.js";
import { $, element } from "elements.js";
import { current } from "list.js";
import { goTo } from "queue.js";
import { drag } from "stage.js";
import { placed } from "viewer.js";

export const canDraw = (row) => Boolean(row.is_knee && (row.reason || row.drawn_on));

export function setDrawing(wanted) {
  $("stage").classList.toggle("drawing", wanted);
  document.querySelector("[data-key=b]").ariaPressed = wanted;
}

export function toggleDrawing() {
  if (!canDraw(current())) return;
  const wanted = !$("stage").classList.contains("drawing");
  if (wanted && $("stage").dataset.state !== "film") toggleFilm();
  setDrawing(wanted);
  say(wanted ? "Drag a square a little wider than the knee, with the joint just below its middle." : "");
}

export function dragBox(event) {
  const [row, sheet] = [current(), $("stage").querySelector(".sheet")];
  const { x, y, width, height } = sheet.getBoundingClientRect();
  const share = (length) => Math.max(0, Math.min(length, 1));
  const edges = (now) => {
    const across = [event, now].map((it) => share((it.clientX - x) / width));
    const down = [event, now].map((it) => share((it.clientY - y) / height));
    return [Math.min(...across), Math.min(...down), Math.max(...across), Math.max(...down)];
  };
  const outline = sheet.appendChild(element("i", ""));
  drag(event, (now) => outline.replaceChildren(placed(edges(now))), async (last) => {
    if (last.type === "pointerup") {
      say("Grading the box…");
      const size = sheet.firstChild.filmSize;
      await act(`/knees/${row.id}/box`, edges(last).map((edge, at) => edge * size[at % 2]), (drawn) => {
        goTo(drawn);
        say("Give your grade to keep this box, or draw it again.");
      });
    }
    outline.remove();
  });
}
