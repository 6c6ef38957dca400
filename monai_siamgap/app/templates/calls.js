// Asking the server, and telling the reader what came of it.
import { addRows, data, indexRow } from "data.js";
import { $ } from "elements.js";

let busy = false;

export async function call(path, body) {
  const headers = { "Content-Type": "application/json", "X-Session": data.session };
  const answer = await fetch(path, body && { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. Start siamgap again, and repeat this.");
  });
  if (answer.ok) return answer;
  const { error } = await answer.json().catch(() => ({}));
  throw new Error(error ?? `The server refused this (${answer.status}); reload the page.`);
}

export function say(text, failed = false) {
  Object.assign($("status"), { textContent: text, className: failed ? "failed" : "soft" });
}

// One action at a time. The page changes only once the server has answered, and gives then() the row concerned.
// It is true if the action was done.
export async function act(path, body, then) {
  if (busy) return say("That was ignored, since the last step is still being saved.", true);
  busy = true;
  try {
    const rows = await (await call(path, body)).json();
    rows.forEach(takeRow);
    say("");
    const { id, drawn_on, removed, undone } = rows[0];
    then(data.rows.find((it) => it.id === (removed ? drawn_on : id)), undone);
    return true;
  } catch (error) {
    say(`Not done. ${error.message}`, true);
  } finally {
    busy = false;
  }
}

function takeRow(fresh) {
  const placeOf = (id) => data.rows.findIndex((it) => it.id === id);
  const at = placeOf(fresh.id);
  if (fresh.removed) data.rows.splice(at, at < 0 ? 0 : 1);
  else if (at >= 0) addRows([fresh]);
  else if (fresh.drawn_on) {
    data.rows.splice(placeOf(fresh.drawn_on) + 1, 0, fresh);
    indexRow(fresh);
  }
}

// An error stays only until the reader's next move.
for (const type of ["keydown", "pointerup"]) {
  addEventListener(type, (event) => event.repeat || ($("status").matches(".failed") && say("")), true);
}
