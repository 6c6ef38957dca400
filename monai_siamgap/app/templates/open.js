// The reading page with its steps: their controls, and following the server.
import "review.js";
import { $, all } from "elements.js";
import { choose, goTo, showSteps, step } from "steps.js";
import { addFilms } from "steps-films.js";
import { addTable } from "steps-labels.js";
import { isGrading, refresh, state } from "steps-state.js";

const add = (sources) => addFilms(sources, goTo);

function onDrop(event) {
  event.preventDefault(); // or the browser would leave the page for the file
  document.body.classList.remove("dragged-over");
  const { files, items } = event.dataTransfer;
  if (files.length && step === "labels") addTable(files[0]);
  else if (files.length) add([...items].filter((it) => it.kind === "file").map((it) => it.webkitGetAsEntry() ?? it.getAsFile()));
}

async function follow() {
  await refresh();
  setTimeout(follow, isGrading() ? 400 : 2000);
}

for (const button of all("[data-step]")) button.onclick = () => goTo(button.dataset.step);
for (const [button, input] of [["choose-films", "film-files"], ["choose-folder", "film-folder"]]) {
  $(button)?.addEventListener("click", () => $(input).click());
  $(input).onchange = () => {
    const files = [...$(input).files];
    $(input).value = "";
    if (files.length) add(files);
  };
}
$("see-grades").onclick = () => choose({});
$("end-blind").onclick = () => choose({ ends_blind: true });
$("blind").onsubmit = (event) => {
  event.preventDefault();
  choose({ sample: $("sample-size").valueAsNumber });
};
window.ondrop = onDrop;
window.ondragleave = () => document.body.classList.remove("dragged-over");
window.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragged-over");
};
// No key may grade a knee that is not on screen.
addEventListener("keydown", (event) => step !== "knees" && event.stopPropagation(), true);
document.addEventListener("steps", showSteps);
document.addEventListener("progress", ({ detail }) => {
  state.progress = [detail.read, detail.total];
  showSteps();
});
goTo(step);
follow();
