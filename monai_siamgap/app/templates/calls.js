// Asking the server, and telling the reader what came of it.
import { data, indexRow } from "data.js";
import { $ } from "elements.js";

let busy = false;

export async function call(path, body) {
  const headers = { "Content-Type": "application/json", "X-Session": data.session };
  const answer = await fetch(path, body && { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. Start siamgap review again, and repeat this.");
  });
  if (answer.ok) return answer;
  const { error } = await answer.json().catch(() => ({}));
  throw new Error(error ?? `The server refused this (${answer.status}); reload the page.`);
}

export function say(text, failed = false) {
  Object.assign($("status"), { textContent: text, className: failed ? "failed" : "" });
}

// One action at a time. The page changes only once the server has answered, and gives then() the row concerned.
export async function act(path, body, then) {
  if (busy) return say("That key was ignored, since the last one is still being saved.", true);
  busy = true;
  try {
    const rows = await (await call(path, body)).json();
    say("");
    then(rows.map(takeRow)[0]);
  } catch (error) {
    say(`Not done. ${error.message}`, true);
  } finally {
    busy = false;
  }
}

function takeRow(fresh) {
  const row = data.rows.find((it) => it.id === fresh.id);
  if (row) Object.assign(row, { blind: false, side_source: "", chosenSide: "" }, fresh);
  else data.rows.splice(data.rows.findIndex((it) => it.id === fresh.drawn_on) + 1, 0, fresh);
  indexRow(row ?? fresh);
  return row ?? fresh;
}
