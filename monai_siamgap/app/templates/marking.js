// Drawing a box around a knee that the locator missed.
import { act, say } from "calls.js";
import { element } from "elements.js";
import { current } from "list.js";
import { goTo } from "queue.js";
import { drag } from "stage.js";
import { isDragged, shownPicture, toggleTool } from "tools.js";
import { placed } from "viewer.js";

export const canDraw = (row) => Boolean(row.is_knee && (row.reason || row.drawn_on));

export function toggleDrawing() {
  toggleTool("box", "Drag a square a little wider than the knee, with the joint just below its middle.");
}

export function dragBox(event) {
  const [row, { sheet, box, pointOf }] = [current(), shownPicture()];
  const edges = (now) => {
    const [[x0, y0], [x1, y1]] = [event, now].map(pointOf);
    return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  };
  const outline = sheet.appendChild(element("i", ""));
  drag(event, (now) => outline.replaceChildren(placed(edges(now).map((edge, at) => edge / box[2 + (at % 2)]))), async (last) => {
    if (isDragged(event, last)) {
      say("Grading the box…");
      await act(`/knees/${row.id}/box`, edges(last), (drawn) => {
        goTo(drawn);
        say("Give your grade to keep this box, or press B to draw it again.");
      });
    }
    outline.remove();
  });
}

export function discardBox() {
  act(`/knees/${current().id}/discard`, {}, (row) => {
    goTo(row);
    say("The box is removed.");
  });
}
