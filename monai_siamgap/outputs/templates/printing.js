// Paper has every row that the filters let through, says which filters those are, and has nothing folded.
import { $, all } from "elements.js";
import { drawList, list } from "list.js";
import { place } from "place.js";

let unfolded = [];

function filtersInWords() {
  const chosen = [
    place.show !== "all" && all("[data-show][aria-pressed=true]")[0].textContent,
    ...["grade", "side"].map((name) => place[name] && $(name).selectedOptions[0].textContent),
    place.search && `File contains “${place.search}”`,
  ];
  return `Filter: ${chosen.filter(Boolean).join("; ") || "none"}`;
}

export function setPrinting(printing) {
  if (printing === list.printing) return;
  list.printing = printing;
  if (printing) unfolded = all("details:not([open]):has(> .more)");
  for (const it of unfolded) it.open = printing;
  $("filter-words").textContent = filtersInWords();
  drawList();
}
