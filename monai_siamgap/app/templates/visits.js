// All of a knee's visits in one picture, at one scale: by millimetres where all have them, or else by the knee's box.
import { data } from "data.js";
import { $, element } from "elements.js";
import { canvasOf } from "greys.js";
import { goTo, unshowable } from "queue.js";

export async function visitsOf(row) {
  const visits = data.rows.filter((it) => it.group === row.group);
  const found = await Promise.allSettled(visits.map((it) => canvasOf(it, "knee")));
  const [own, canvases] = [found[visits.indexOf(row)], found.map((it) => it.value).filter(Boolean)];
  if (own.reason) throw own.reason;
  const inMillimetres = canvases.every((it) => it.mm);
  const widthOf = (canvas) => (inMillimetres ? canvas.mm : 1);
  const side = Math.max(...canvases.map((it) => widthOf(it) / Math.min(it.shape, 1)));
  const cells = visits.map((visit, at) => {
    const canvas = found[at].value;
    if (!canvas) unshowable.add(visit);
    const words = visit.verdict ? `${visit.letter}: ${visit.verdict.replace(/^\d/, "KL-$&")}` : visit.letter;
    const cell = element("span", visit === row ? "chosen" : "", canvas ?? element("span", "message", found[at].reason.message));
    if (canvas) canvas.style.cssText = `width: ${(100 * widthOf(canvas)) / side}%; aspect-ratio: ${canvas.shape}`;
    cell.append(element("b", "", words));
    cell.onpointerdown = (event) => {
      if (visit === row || event.button || event.shiftKey) return;
      event.stopPropagation();
      goTo(visit);
    };
    return cell;
  });
  const columns = visits.length <= 3 ? visits.length : Math.ceil(Math.sqrt(visits.length));
  const scale = element("small", "", inMillimetres ? "At one scale in millimetres" : "At one scale by the knee's box");
  const picture = element("span", "visits", ...cells, scale);
  picture.style.setProperty("--columns", columns);
  return Object.assign(picture, { shape: columns / Math.ceil(visits.length / columns) });
}

// Zooming and panning move all visits alike.
new MutationObserver(() => {
  const picture = $("stage").querySelector(".visits");
  if (!picture) return;
  const { a: scale, e: x, f: y } = new DOMMatrix(picture.parentNode.style.transform);
  const cell = picture.firstChild;
  const [across, down] = [cell.offsetWidth / picture.offsetWidth, cell.offsetHeight / picture.offsetHeight];
  $("viewer").style.setProperty("--each", `translate(${x * across}px, ${y * down}px) scale(${scale})`);
}).observe($("stage"), { subtree: true, attributeFilter: ["style"] });
