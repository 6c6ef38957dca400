// The report's pictures lie in a folder beside it.
import { data } from "data.js";
import { $, loadImage } from "elements.js";
import { start } from "page.js";

start({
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
