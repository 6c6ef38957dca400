// A picture in a frame, with its knees' boxes or its measurements' shapes.
import { data } from "data.js";
import { $, element } from "elements.js";
import { host } from "host.js";
import { hasShapes, shapesOn } from "shapes.js";
import { applyZoom } from "stage.js";

// The frame is emptied at once, so that no picture ever stands under another film's name.
export async function showIn(frame, row, kind) {
  const waiting = element("span", "message", "Loading…");
  frame.replaceChildren(waiting);
  frame.dataset.state = "loading";
  let content, state;
  try {
    const picture = await host.picture(row, kind);
    const isFilm = kind === "film" || kind === "small";
    Object.assign(picture, { role: "img", ariaLabel: isFilm ? "The film" : "The knee", draggable: false });
    content = element("span", "sheet", picture, ...(isFilm ? boxesOn(row, picture.filmSize ?? row.size) : []));
    const box = picture.box ?? row.crop_box;
    if (!isFilm && box && hasShapes(row) && frame === $("stage")) content.append(shapesOn(row, box));
    content.style.setProperty("--shape", picture.shape ?? picture.naturalWidth / picture.naturalHeight);
    state = kind;
  } catch (error) {
    [content, state] = [element("span", "message", error.message), "failed"];
  }
  if (!waiting.isConnected) return;
  frame.replaceChildren(content);
  frame.dataset.state = state;
  if (frame === $("stage")) applyZoom();
}

function boxesOn(row, [width, height]) {
  return data.rows.filter((it) => it.key === row.key && it.x0 != null).map((it) => {
    const label = [it.side, host.boxLabel(it, row) ?? (it.grade == null ? it.label : `KL-${it.grade}`)].filter(Boolean).join(" ");
    const box = placed([it.x0 / width, it.y0 / height, it.x1 / width, it.y1 / height], label && element("b", "", label));
    box.classList.toggle("chosen", it === row);
    box.classList.toggle("leftward", it.x0 + it.x1 < width); // two knees' labels grow away from each other
    box.classList.toggle("topmost", it.y0 < 0.12 * height); // there is no room for a label above it
    return box;
  });
}

export function placed([x0, y0, x1, y1], ...children) {
  const box = element("i", "box", ...children);
  box.style.cssText = `left: ${100 * x0}%; top: ${100 * y0}%; width: ${100 * (x1 - x0)}%; height: ${100 * (y1 - y0)}%`;
  return box;
}
