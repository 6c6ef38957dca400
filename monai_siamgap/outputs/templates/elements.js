// File names and all other text go into the document as text, never as markup.
const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse($("data").textContent);
const SIDES = { R: "Right", L: "Left" };

// What the report and review each do in their own way; they give it to start().
const host = { defaults: {}, fixed: {}, shows: {}, chips: () => [], described() {}, keys: {} };

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function percent(p) {
  if (p == null) return "";
  return p >= 0.995 ? ">99 %" : p < 0.005 ? "<1 %" : `${Math.round(100 * p)} %`;
}

function loadImage(src, complaint) {
  return new Promise((resolve, reject) => {
    const image = Object.assign(new Image(), { src, onload: () => resolve(image), onerror: () => reject(new Error(complaint)) });
  });
}

function start(own) {
  Object.assign(host, own);
  document.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("select")) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && list.shown[list.at + step]) select(list.at + step, true);
    else if (step || event.target.matches("#search")) return; // at the list's ends, an arrow scrolls the page
    else if (!event.repeat) {
      const action = { ...VIEWER_KEYS, ...host.keys }[event.key.toLowerCase()];
      if (!action) return;
      action();
    }
    event.preventDefault();
  };
  indexRows();
  restorePlace();
}
