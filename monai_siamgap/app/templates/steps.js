// Which step the user is at, and what comes next: one sentence, and at most one primary button and one other.
import { data } from "data.js";
import { $, all } from "elements.js";
import { lookAgain } from "looking.js";
import { lastDrop, showFilms } from "steps-films.js";
import { showLabels } from "steps-labels.js";
import { ask, counted, isGrading, recall, remember, sentence, showLines, state, work } from "steps-state.js";
import { calibrate, download, showCalibration, summarize } from "steps-study.js";

const hasFilms = () => state.has_results || state.grading.phase !== "idle";
const isOpen = (name) => name === "films" || (name === "knees" ? hasFilms() : state.mode === "grades" && state.has_results && !isGrading());
const to = (words, name) => [words, () => goTo(name)];
const grade = (words) => [words, () => work("Looking for films…", () => ask("grade", {}))];
const ENDING = ["End blind reading", () => $("ending").showModal()];

export let step = [recall("step"), "knees", "films"].find((name) => name && isOpen(name));
export const choose = (choice) => work("One moment…", () => ask("choice", choice));

export function goTo(name) {
  if (name !== step) lookAgain();
  remember("step", (step = name));
  state.fault = "";
  if (name === "summary") summarize();
  showSteps();
}

function whileReading() {
  const [read, total] = state.progress;
  if (state.mode === "undecided") return ["No grade has been shown yet. Choose how to begin."];
  if (state.mode === "grades") return ["Look through the knees. The keys 0 to 4 save your own grade.", to("Go on to labels", "labels")];
  if (read < total && data.mode === "adjudicate") return ["The readers disagree on these knees. Settle each with the keys 0 to 4.", null, ENDING];
  if (read < total) return ["Grade each knee with the keys 0 to 4. The summary and the downloads wait until then.", null, ENDING];
  const finality = data.mode === "sample" ? " Seeing the grades makes your readings final." : "";
  const done = total ? `You have read them all.${finality}` : "There is no knee for you to read here.";
  return [done, ["See the grades", () => choose({})]];
}

const NEXT = {
  films() {
    if (!hasFilms()) return ["Start with some frontal knee radiographs.", ["Choose films", () => $("film-files").click()]];
    if (state.films && !state.most_bytes) return ["Only new and changed films are graded again.", grade("Grade added films")];
    return [state.has_results ? "The films are graded." : "", to("Go on to the knees", "knees")];
  },
  knees: whileReading,
  labels() {
    const { table } = state.choices;
    if (table?.error) return ["The table cannot be used yet. Choose its columns below, or remove it."];
    return [table ? "Check the columns, and go on." : "Add your own table if you have one, or go on without.", to("Make the summary", "summary")];
  },
  summary: () => ["Next you can fit the model to your readers, or go straight to the downloads.", to("Go on to calibration", "calibration"), to("Downloads", "downloads")],
  calibration: () => state.choices.bundle
    ? ["The bundle is written.", to("Go on to the downloads", "downloads"), ["Calibrate again", calibrate]]
    : ["Calibrate if enough knees have been read, or skip this.", ["Calibrate", calibrate], to("Skip", "downloads")],
  downloads: () => ["That is all. Everything is saved, and you can close this tab.", ["Download the report", () => download("report.zip")]],
};

function next() {
  const { phase, done, total } = state.grading;
  const [later, other] = state.mode === "blind" ? [" Your blind sample is drawn when all are graded.", ENDING] : ["", null];
  if (state.work) return [state.work];
  if (phase === "loading") return [`Getting ready to grade…${later}`, null, other];
  if (phase === "grading") return [`Graded ${done} of ${counted(total, "file")}.${later}`, null, other];
  if (phase === "waiting") return [`Some films wait to be graded.${later}`, grade("Grade them"), other];
  if (phase === "failed" && (step === "films" || step === "knees")) return [`Grading has stopped.${later}`, grade("Try again"), other];
  return NEXT[step]();
}

function cautions() {
  const lines = [...state.grading.notes, ...(step === "knees" ? state.notes.map(sentence) : [])];
  if (step === "summary" && !state.work && !state.fault) lines.push(...(state.choices.summary?.notes ?? []));
  if (state.has_results && !state.is_finished && !state.films) lines.push("These results are unfinished; the command that made them continues them.");
  if (lastDrop.isCut && !state.work) lines.push("Your last drop was broken off, so some of its files are missing. Drop them all again; none is added twice.");
  if (step === "knees" && lastDrop.refused.length && !lastDrop.isSeen) lines.push(`${counted(lastDrop.refused.length, "file")} of your last drop could not be added. The step Films says why.`);
  return lines;
}

function say(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text; // or a screen reader would repeat it
}

export function showSteps() {
  if (!isOpen(step)) step = hasFilms() ? "knees" : "films";
  const [words, primary, other] = next();
  const fault = state.fault || state.isLost || (state.grading.error && sentence(state.grading.error));
  document.body.dataset.at = step;
  document.body.classList.toggle("grading", isGrading());
  document.querySelector("main").hidden = !data.rows.length;
  for (const it of all("[data-step]")) Object.assign(it, { disabled: !isOpen(it.dataset.step), ariaCurrent: it.dataset.step === step ? "step" : null });
  for (const it of all("[data-panel]")) it.hidden = it.dataset.panel !== step;
  for (const [id, button] of [["onward", primary], ["other", other]]) {
    Object.assign($(id), { hidden: !button, onclick: button?.[1] });
    say(id, button?.[0] ?? "");
  }
  say("sentence", words);
  say("where", state.results);
  say("fault", fault);
  $("fault").hidden = !fault;
  $("choice").hidden = step !== "knees" || state.mode !== "undecided" || (state.grading.phase === "failed" && !state.has_results);
  $("graded").hidden = !(isGrading() || state.work);
  if (state.grading.phase === "grading" && !state.work) $("graded").value = state.grading.done / (state.grading.total || 1);
  else $("graded").removeAttribute("value");
  showLines("cautions", cautions());
  ({ films: showFilms, labels: showLabels, calibration: showCalibration })[step]?.();
}
