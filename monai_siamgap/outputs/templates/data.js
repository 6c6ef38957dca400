// What Python gives the page, and its rows made ready for searching and sorting.
import { $ } from "elements.js";

export const data = JSON.parse($("data").textContent);
export const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function commonFolder(rows) {
  let common = rows[0]?.file.match(/.*[/\\]/s)?.[0] ?? "";
  for (const row of rows) while (!row.file.startsWith(common)) common = common.replace(/[^/\\]*[/\\]$/, "");
  return common;
}

export let folder = commonFolder(data.rows);
export const shortName = (row) => row.file.slice(folder.length);

export function indexRow(row) {
  row.plain = plain(row.file);
  row.confidence = row[`p_kl${row.grade}`] ?? null;
  row.note = row.reason ? row.label : row.unwritten?.length ? "incomplete" : row.second_look ? "second look" : "";
}

// A row of a known id is replaced in place, so that it stays the chosen one. arrange() then shows them.
export function addRows(rows) {
  const known = new Map(data.rows.map((row) => [row.id, row]));
  for (const fresh of rows) {
    const row = known.get(fresh.id) ?? fresh;
    if (!known.has(row.id)) data.rows.push(row);
    for (const name in row) if (!(name in fresh)) delete row[name];
    known.set(row.id, Object.assign(row, fresh));
    indexRow(row);
  }
  folder = commonFolder(data.rows);
}

data.rows.forEach(indexRow);
