// The window: level and contrast are relative to each picture's own, and stay from knee to knee. Inverting does not.
import { $, all } from "elements.js";
import { current } from "list.js";
import { drag } from "stage.js";

let invertedRow = null;

export function paint(canvas, row) {
  const inverted = invertedRow === row;
  const setting = [$("level").value, $("contrast").value, inverted].join();
  if (canvas.setting === setting) return canvas;
  const [low, high] = canvas.window;
  const centre = low + (high - low) * (0.5 + $("level").value / 200);
  const width = Math.max(high - low, 1) / 8 ** ($("contrast").value / 100);
  const colours = new Uint32Array(65536);
  for (let grey = 0; grey < colours.length; grey++) {
    const shown = Math.round(255 * Math.max(0, Math.min((grey - centre) / width + 0.5, 1)));
    colours[grey] = 0xff000000 | (0x010101 * (inverted ? 255 - shown : shown));
  }
  const image = new ImageData(canvas.width, canvas.height);
  const [pixels, { greys }] = [new Uint32Array(image.data.buffer), canvas];
  for (let at = 0; at < pixels.length; at++) pixels[at] = colours[greys[at]];
  canvas.getContext("2d").putImageData(image, 0, 0);
  return Object.assign(canvas, { setting });
}

function repaint() {
  for (const canvas of all("#detail canvas")) paint(canvas, current());
}

export function invert() {
  invertedRow = invertedRow === current() ? null : current();
  repaint();
}

export function dragWindow(event) {
  const [level, contrast] = [$("level").value - event.clientY / 3, $("contrast").value - event.clientX / 3];
  drag(event, (now) => {
    [$("level").value, $("contrast").value] = [level + now.clientY / 3, contrast + now.clientX / 3];
    repaint();
  });
}

$("level").oninput = $("contrast").oninput = repaint;
$("stage").oncontextmenu = (event) => event.preventDefault();
$("fit").addEventListener("click", () => {
  $("level").value = $("contrast").value = 0;
  invertedRow = null;
  repaint();
});
