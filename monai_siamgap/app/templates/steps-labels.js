// The label table, and what each of its columns means.
import { $, all, element } from "elements.js";
import { ask, counted, sentence, showLines, state, work } from "steps-state.js";

const ROLES = {
  file: "File", patient: "Patient", accession: "Accession number", side: "Side", date: "Date", visit: "Visit",
  grade_right: "Right knee's grade", grade_left: "Left knee's grade", consensus: "Consensus grade", reader: "Reader", grade: "Grade",
};
const READING = "Reading the table…";
let shown;

export const addTable = (file) => work(READING, () => ask(`table?name=${encodeURIComponent(file.name.toWellFormed())}`, file));

// An option's value is that of --column, or empty.
function roleList(table, role, words, first, chosen = "") {
  const list = element("select", "", ...first, ...table.headers.map((header) => new Option(header, `${role}=${header}`)));
  return element("label", "", words, Object.assign(list, { id: `role-${words.replace(/\W+/g, "-").toLowerCase()}`, value: chosen }));
}

function roleLists(table, role) {
  const [chosen, ...further] = table.options.columns.filter((column) => column.startsWith(`${role}=`));
  const found = chosen || table.error ? "" : `: ${table.roles[role]?.join(", ") ?? "none"}`;
  const lists = [roleList(table, role, ROLES[role], [new Option(`Automatic${found}`, ""), new Option("None", `${role}=`)], chosen)];
  if (role !== "grade" || !chosen || chosen === "grade=") return lists;
  const others = [...further, ""].map((it, at) => roleList(table, role, `Grade of reader ${at + 2}`, [new Option("None", "")], it));
  return [...lists, ...others];
}

export function showLabels() {
  const { table } = state.choices;
  $("table-options").inert = Boolean(state.work);
  if (state.work || shown === JSON.stringify(table ?? null)) return;
  shown = JSON.stringify(table ?? null);
  $("table-name").textContent = table?.name ?? "A label table";
  $("choose-table").textContent = table ? "Choose another table" : "Choose a table";
  $("table-options").hidden = $("remove-table").hidden = !table;
  $("table-outcome").className = table?.error ? "failed" : "";
  showLines("table-notes", table?.notes ?? []);
  if (!table) {
    $("table-outcome").textContent = "Drop a CSV or Excel file here. Each row names a file or a patient, and gives grades, a side, a visit or a group.";
    return;
  }
  $("table-outcome").textContent = table.error ? sentence(table.error) : `It has ${counted(table.rows, "row")}.`;
  $("roles").replaceChildren(...Object.keys(ROLES).flatMap((role) => roleLists(table, role)));
  $("by").replaceChildren(new Option("No groups", ""), ...table.headers.map((header) => new Option(header, header)));
  $("by").value = table.options.by;
  $("project").value = table.options.project;
  $("project-field").hidden = !(table.roles.project || table.options.project || table.error.includes("--project"));
  $("random-labels").checked = table.options.random_labels;
}

$("table-options").onsubmit = (event) => event.preventDefault();
$("table-options").onchange = async ({ target: { id } }) => {
  const columns = all("#roles select").map((list) => list.value).filter(Boolean);
  const options = { columns, by: $("by").value, project: $("project").value.trim(), random_labels: $("random-labels").checked };
  shown = undefined;
  await work(READING, () => ask("table/options", options));
  $(id)?.focus();
};
$("choose-table").onclick = () => $("table-file").click();
$("remove-table").onclick = () => work("Removing the table…", () => ask("table/remove", {}));
$("table-file").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = "";
  if (file) addTable(file);
};
