// What Python gives the page, and its rows made ready for searching and sorting.
import { $ } from "elements.js";

export const data = JSON.parse($("data").textContent);
export const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function commonFolder(rows) {
  let common = rows[0]?.file.match(/.*[/\\]/s)?.[0] ?? "";
  for (const row of rows) while (!row.file.startsWith(common)) common = common.replace(/[^/\\]*[/\\]$/, "");
  return common;
}

export const folder = commonFolder(data.rows);
export const shortName = (row) => row.file.slice(folder.length);

export function indexRow(row) {
  row.plain = plain(row.file);
  row.confidence = row[`p_kl${row.grade}`] ?? null;
  row.note = row.reason ? row.label : row.unwritten?.length ? "incomplete" : row.second_look ? "second look" : "";
}

data.rows.forEach(indexRow);
