// A picture in a frame, with its knees' boxes. The large frame, the stage, can be zoomed and panned.
const zoom = { scale: 1, x: 0, y: 0 };
const VIEWER_KEYS = {
  "+": () => zoomBy(1.5), "=": () => zoomBy(1.5), "-": () => zoomBy(1 / 1.5),
  e: () => enlarge(), escape: () => enlarge(false), f: () => $("film-view").hidden || $("film-view").click(),
};

// The frame is emptied at once, so that no picture ever stands under another film's name.
async function showIn(frame, row, kind) {
  const waiting = element("span", "message", "Loading…");
  frame.replaceChildren(waiting);
  frame.dataset.state = "loading";
  let content, state;
  try {
    const picture = await host.picture(row, kind);
    const isFilm = kind === "film" || kind === "small";
    Object.assign(picture, { role: "img", ariaLabel: isFilm ? "The film" : "The knee", draggable: false });
    content = element("span", "sheet", picture, ...(isFilm ? boxesOn(row, picture.filmSize ?? row.size) : []));
    if (!isFilm && row.outline && frame === $("stage")) content.append(jointOn(row.outline, picture.box));
    content.style.setProperty("--shape", picture.shape ?? picture.naturalWidth / picture.naturalHeight);
    state = kind;
  } catch (error) {
    [content, state] = [element("span", "message", error.message), "failed"];
  }
  if (!waiting.isConnected) return;
  frame.replaceChildren(content);
  frame.dataset.state = state;
  if (frame === $("stage")) applyZoom();
}

function boxesOn(row, [width, height]) {
  return list.rows.filter((it) => it.key === row.key && it.x0 != null).map((it) => {
    const label = [it.side, it.grade == null ? it.label : `KL-${it.grade}`].filter(Boolean).join(" ");
    const box = placed([it.x0 / width, it.y0 / height, it.x1 / width, it.y1 / height], label && element("b", "", label));
    box.classList.toggle("chosen", it === row);
    return box;
  });
}

function placed([x0, y0, x1, y1], ...children) {
  const box = element("i", "box", ...children);
  box.style.cssText = `left: ${100 * x0}%; top: ${100 * y0}%; width: ${100 * (x1 - x0)}%; height: ${100 * (y1 - y0)}%`;
  return box;
}

function applyZoom() {
  const sheet = $("stage").querySelector(".sheet");
  if (!sheet) return;
  const within = (offset, length) => Math.max(-length, Math.min(offset, length));
  zoom.x = within(zoom.x, (sheet.offsetWidth * (zoom.scale - 1)) / 2);
  zoom.y = within(zoom.y, (sheet.offsetHeight * (zoom.scale - 1)) / 2);
  sheet.style.transform = `translate(${zoom.x}px, ${zoom.y}px) scale(${zoom.scale})`;
  sheet.style.setProperty("--zoom", zoom.scale);
}

// The point at x, y from the stage's centre stays where it is.
function zoomBy(factor, x = 0, y = 0) {
  const grown = Math.max(1, Math.min(zoom.scale * factor, 16)) / zoom.scale;
  Object.assign(zoom, { scale: zoom.scale * grown, x: x + (zoom.x - x) * grown, y: y + (zoom.y - y) * grown });
  applyZoom();
}

function enlarge(wanted) {
  $("enlarge").textContent = $("detail").classList.toggle("enlarged", wanted) ? "Close" : "Enlarge";
  applyZoom();
}

function drag(event, moved, ended) {
  const stage = $("stage");
  stage.setPointerCapture(event.pointerId);
  stage.onpointermove = moved;
  stage.onpointerup = stage.onpointercancel = (last) => {
    stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
    ended?.(last);
  };
}

$("stage").onpointerdown = (event) => {
  if (host.drags?.(event)) return;
  const [x, y] = [zoom.x - event.clientX, zoom.y - event.clientY];
  drag(event, (now) => {
    Object.assign(zoom, { x: x + now.clientX, y: y + now.clientY });
    applyZoom();
  });
};
$("stage").addEventListener("wheel", (event) => {
  if (event.deltaY > 0 && zoom.scale === 1) return; // nothing to zoom out of: the page scrolls
  event.preventDefault();
  const { x, y, width, height } = $("stage").getBoundingClientRect();
  zoomBy(Math.exp(-event.deltaY / 400), event.clientX - x - width / 2, event.clientY - y - height / 2);
}, { passive: false });
$("stage").ondblclick = $("enlarge").onclick = () => enlarge();
$("zoom-in").onclick = VIEWER_KEYS["+"];
$("zoom-out").onclick = VIEWER_KEYS["-"];
$("fit").addEventListener("click", () => zoomBy(0));
