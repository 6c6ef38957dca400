// Films and folders that are dropped or chosen go to the server one by one. Each that is not added is listed.
import { $ } from "elements.js";
import { ask, changed, counted, recall, refresh, remember, sentence, showLines, state, work } from "steps-state.js";

export const lastDrop = recall("drop") ?? { added: 0, known: 0, refused: [] };
const promised = (call) => new Promise((resolve, reject) => call(resolve, reject));

// Each file as its name, and the file itself if the browser can read it.
async function* below(entry) {
  try {
    if (entry.isFile) return yield [entry.fullPath, await promised(entry.file.bind(entry))];
    const folder = entry.createReader();
    for (let batch; (batch = await promised(folder.readEntries.bind(folder))).length; ) {
      for (const inner of batch) yield* below(inner);
    }
  } catch {
    yield [entry.fullPath, null];
  }
}

async function send(name, file) {
  if (!file) throw new Error("the browser cannot read it");
  if (file.size > state.most_bytes) throw new Error(`the file is larger than ${state.most_bytes / 1e6} MB`);
  return (await (await ask(`films?name=${encodeURIComponent(name.toWellFormed())}`, file)).json()).is_new;
}

function add(sources, then) {
  return work("Adding films…", async () => {
    remember("drop", Object.assign(lastDrop, { added: 0, known: 0, refused: [], isSeen: false, isCut: true }));
    window.onbeforeunload = (event) => event.preventDefault();
    for (const source of sources) {
      for await (const [name, file] of source instanceof File ? [[source.webkitRelativePath || source.name, source]] : below(source)) {
        await send(name, file).then(
          (isNew) => (lastDrop[isNew ? "added" : "known"] += 1),
          (error) => lastDrop.refused.push([name.replace(/^\//, ""), sentence(error.message)]),
        );
        state.work = `Adding films: ${lastDrop.added} so far. Keep this tab open.`;
        changed();
      }
    }
    window.onbeforeunload = null;
    remember("drop", Object.assign(lastDrop, { isCut: false }));
    if (!lastDrop.added) return then("films");
    await ask("grade", {});
    await refresh();
    then("knees");
  });
}

// then() gets the step to go to.
export function addFilms(sources, then) {
  if (state.most_bytes) return add(sources, then);
  state.fault = state.films ? `Put further films into ${state.films}.` : "These results were made by another command or in another place, so they take no dropped films.";
  changed();
}

export function showFilms() {
  const { added, known, refused } = lastDrop;
  const parts = [added && `${counted(added, "file")} added.`, known && `${counted(known, "file")} here already.`];
  if (state.grading.not_images) parts.push(`Not images, and listed in not_images.csv: ${state.grading.not_images}.`);
  $("added").textContent = parts.filter(Boolean).join(" ");
  if (!state.work && !lastDrop.isSeen) remember("drop", Object.assign(lastDrop, { isSeen: true }));
  showLines("not-added", refused.map(([name, why]) => `Not added: ${name}. ${why}`));
}
