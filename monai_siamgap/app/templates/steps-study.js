// The summary, the calibration and the downloads.
import { $, all, element } from "elements.js";
import { address, ask, showLines, state, work } from "steps-state.js";

export const calibrate = () => work("Calibrating…", () => ask("calibration", {}));

export const summarize = () => work("Making the summary…", async () => {
  $("summary-page").hidden = true;
  await ask("summary", {});
  const frame = Object.assign($("summary-page").cloneNode(), { src: address("summary/summary.html"), hidden: false });
  $("summary-page").replaceWith(frame); // a new frame adds no step for Back
});

export const download = (name) => work(`Preparing ${name}…`, async () => {
  const href = URL.createObjectURL(await (await ask(`downloads/${name}`)).blob());
  Object.assign(element("a", ""), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});

let shown;

export function showCalibration() {
  const { bundle } = state.choices;
  $("calibrated").hidden = !bundle;
  if (!bundle || shown === bundle.folder) return;
  shown = bundle.folder;
  $("gain").textContent = bundle.applied
    ? "The gain is more than chance, and the new bundle is on your readers' scale"
    : "Nothing was gained beyond chance, so the new bundle grades exactly as before";
  $("metrics").replaceChildren(...bundle.metrics.map((row) => element("tr", "", ...row.map((cell) => element("td", "", cell)))));
  $("bundle").textContent = `${state.study}/${bundle.folder}`;
  showLines("bundle-notes", bundle.notes);
}

for (const button of all("[data-download]")) button.onclick = () => download(button.dataset.download);
