// A knee's measurements, in the words that its row gives.
import { $, element } from "elements.js";

export function describeMeasurements(row) {
  $("measurements").hidden = !row.measurements?.length;
  $("measurements").replaceChildren(...(row.measurements ?? []).map(paragraphsOf));
}

function paragraphsOf({ title, version, readouts, remark }) {
  const values = readouts.map(([label, text]) => element("span", "", label && `${label} `, element("b", "", text)));
  const line = element("p", "readouts", element("span", "", title), ...values);
  if (version) line.title = `Version ${version}`;
  return element("div", "measurement", line, remark && element("p", "remark", remark));
}
