// A knee's measurements, in the words that its row gives.
import { $, element } from "elements.js";
import { host } from "host.js";
import { stressShapes } from "shapes.js";

export function describeMeasurements(row) {
  const measurements = host.measurements(row);
  $("measurements").hidden = !measurements.length;
  $("measurements").replaceChildren(...measurements.map(lineOf));
}

// Pointing at a line brings out its shapes. Its remark is folded to one line.
function lineOf({ title, version, readouts, remark, shapes }, at) {
  const values = readouts.map(([label, text]) => element("span", "", label && `${label} `, element("b", "", text)));
  const name = element("p", "", title);
  if (version) name.title = `Version ${version}`;
  const folded = remark && element("details", "remark", element("summary", "", remark));
  const line = element("div", "measurement", name, element("p", "readouts", ...values), folded);
  if (!shapes.length) return line;
  line.tabIndex = 0;
  for (const type of ["pointerenter", "focusin"]) line.addEventListener(type, () => stressShapes(at));
  for (const type of ["pointerleave", "focusout"]) line.addEventListener(type, () => stressShapes());
  return line;
}
