// What the server last said of the steps, and asking it to do something.
import { addRows, data } from "data.js";
import { $, element } from "elements.js";
import { arrange } from "list.js";
import { tool } from "tools.js";

export const state = { ...data.state, work: "", fault: "", isLost: false };
export const isGrading = () => ["loading", "grading"].includes(state.grading.phase);
export const changed = () => document.dispatchEvent(new Event("steps"));
export const address = (path) => `/steps/${data.token}/${path}`;
export const sentence = (text) => text.replace(/\.?$/, ".").replace(/^[a-z]+ /, (it) => it[0].toUpperCase() + it.slice(1));
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// What this tab keeps over a reload.
export const recall = (key) => JSON.parse(sessionStorage.getItem(`${data.token} ${key}`));
export const remember = (key, value) => sessionStorage.setItem(`${data.token} ${key}`, JSON.stringify(value));

export function showLines(id, lines) {
  if ($(id).textContent !== lines.join("")) $(id).replaceChildren(...lines.map((line) => element("p", "", line)));
  $(id).hidden = !lines.length;
}

// With a body, which is a file or goes as JSON, it is a POST.
export async function ask(path, body) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  const request = body && { method: "POST", headers, body: isFile ? body : JSON.stringify(body) };
  const answer = await fetch(address(path), request).catch(() => {
    throw new Error("The server does not answer. Start siamgap again, and repeat this.");
  });
  if (answer.ok) return answer;
  const { error } = await answer.json().catch(() => ({}));
  throw new Error(error ?? `The server could not do this (${answer.status}).`);
}

let isStale = isGrading(); // the counts above the list come with the page
let latest = Promise.resolve();

async function fetchState() {
  const known = data.rows.filter((row) => !row.drawn_on).length;
  const { rows, ...fresh } = await (await ask(`state?view=${data.state.view}&known=${known}`)).json();
  Object.assign(state, fresh, { isLost: false, fault: state.isLost ? "" : state.fault });
  if (rows.length) {
    addRows(rows);
    arrange();
  }
  isStale ||= isGrading() || rows.length > 0;
  const isOver = isStale && state.mode === "grades" && state.has_results && state.grading.phase === "idle";
  const isNewView = state.view !== data.state.view;
  if (state.work || tool() || document.querySelector("dialog:modal") || !(isNewView || isOver)) return;
  if (isNewView) history.replaceState(null, "", "#"); // a sample starts at its own first knee
  location.reload();
}

export function refresh() {
  latest = latest.then(fetchState).catch((error) => (state.isLost = error.message));
  return latest.then(changed);
}

// One piece of work at a time, of which the page tells in these words.
export async function work(words, action) {
  if (state.work) {
    state.fault = "That was not done, since the page is busy. Repeat it in a moment.";
    return changed();
  }
  Object.assign(state, { work: words, fault: "" });
  changed();
  try {
    await action();
  } catch (error) {
    state.fault = sentence(error.message);
  }
  await refresh();
  state.work = "";
  await refresh();
}
