// The report's pictures lie in a folder beside it.
import { data } from "data.js";
import { $, loadImage } from "elements.js";
import { start } from "page.js";

// The reverse of report.py's _packed.
function unpacked([wording, texts, places]) {
  const [title, version, remark, labels, kinds] = data.wordings[wording];
  const shapes = kinds.map(([kind, part], at) => ({ kind, part, bounds: places[at][0], packed: places[at][1] }));
  return { title, version, remark, shapes, readouts: labels.map((label, at) => [label, texts[at]]) };
}

start({
  measurements: (row) => (row.measurements ?? []).map(unpacked),
  defaults: { map: "1" },
  hasFilm: (row) => Boolean(row.size),
  hasKnee: (row) => Boolean(row.size && !row.reason),
  hasMap: (row) => Boolean(row.size && !row.reason),
  picture(row, kind) {
    const ending = { knee: `-${row.index}`, map: `-${row.index}-map` }[kind] ?? "";
    return loadImage(`${data.pictures}/${row.key}${ending}.jpg`, `The picture is missing; keep ${data.pictures} beside the report.`);
  },
  described(row) {
    $("blur-note").hidden = !row.size;
    $("silhouette").hidden = row.reason_code !== "no_knee";
    $("band").hidden = !$("silhouette").hidden;
  },
});
