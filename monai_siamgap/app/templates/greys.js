// Films arrive as 16-bit greys. The next few knees are fetched and painted ahead, so that they show at once.
import { call } from "calls.js";
import { element } from "elements.js";
import { host } from "host.js";
import { paint } from "windowing.js";

const AHEAD = 3, KEPT = 10;
const fetched = new Map();
const whenIdle = window.requestIdleCallback ?? ((then) => setTimeout(then, 50)); // Safari has none
let latestTurn = 0;

export function canvasOf(row, kind) {
  const path = `/knees/${row.id}/pixels/${kind}`;
  const canvas = fetched.get(path) ?? fetchCanvas(path);
  fetched.delete(path);
  fetched.set(path, canvas);
  if (fetched.size > KEPT) fetched.delete(fetched.keys().next().value);
  canvas.catch(() => fetched.delete(path));
  return canvas.then((it) => paint(it, row));
}

async function fetchCanvas(path) {
  const answer = await call(path);
  const greys = new Uint16Array(await answer.arrayBuffer());
  return Object.assign(element("canvas", ""), JSON.parse(answer.headers.get("X-Picture")), { greys });
}

// One after another, which leaves the browser's connections free for saving.
export async function preload(rows) {
  const turn = ++latestTurn;
  for (const row of rows.slice(0, AHEAD)) {
    for (const kind of !host.hasKnee(row) ? ["film"] : row.is_crop ? ["knee"] : ["knee", "small"]) {
      await new Promise((resolve) => whenIdle(resolve, { timeout: 100 }));
      if (turn !== latestTurn) return;
      await canvasOf(row, kind).catch(() => {}); // its own turn shows the reason
    }
  }
}
