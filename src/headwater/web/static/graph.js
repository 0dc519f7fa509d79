// The pointer and the keys on the graph that the server has laid out.

import { centre, centreOnMinimap, fit, move, reveal, zoom } from "./graph-camera.js";
import { startSearch } from "./graph-search.js";

const DRAG_PX = 4;
const KEY_STEP_PX = 80;
const WHEEL_LINE_PX = 16;

const pointers = new Map();
let travelled = 0;
let shown = {}; // of the last drawing
let pressed = null; // the shape that was last clicked, and where it was on the screen

const scene = () => document.getElementById("scene");
const shapes = () => [...document.querySelectorAll(".shape")];
const chosen = () => document.querySelector(".node[aria-current]");
const place = (shape) => shape.querySelector(".box").getBoundingClientRect();

/** After each drawing, keep what was clicked under the pointer, and bring what is new into view. */
function arrange() {
  if (!scene()) return;
  const { subject, fingerprint } = scene().dataset;
  const before = shown;
  shown = { subject, fingerprint, chosen: chosen()?.dataset.name, ids: new Set(shapes().map((each) => each.id)) };
  const anchor = pressed && document.getElementById(pressed.id);
  const moved = fingerprint !== before.fingerprint;
  if (subject !== before.subject || (moved && !anchor)) {
    fit();
    const first = chosen() ?? document.querySelector(".node[data-centre]");
    if (first) centre(first);
  } else if (moved) {
    move(pressed.left - place(anchor).left, pressed.top - place(anchor).top);
    reveal(anchor, ...shapes().filter((each) => !before.ids.has(each.id)));
    reveal(anchor);
  } else {
    move(0, 0);
    if (shown.chosen !== before.chosen) reveal(chosen()?.parentNode);
  }
  if (moved || shown.chosen !== before.chosen) {
    pressed = null;
    light(null);
  }
}

function light(shape) {
  for (const arrow of document.querySelectorAll("#arrows .arrow")) {
    arrow.toggleAttribute("data-ui-lit", [arrow.dataset.from, arrow.dataset.to].includes(shape?.id));
  }
}

function drag(event) {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  const other = [...pointers.values()].find((each) => each !== last);
  const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
  pointers.set(event.pointerId, event);
  travelled += Math.hypot(dx, dy);
  if (!other) return move(dx, dy);
  const apart = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
  zoom(apart(event) / apart(last), other.clientX, other.clientY);
}

function wheel(event) {
  event.preventDefault();
  const unit = event.deltaMode ? WHEEL_LINE_PX : 1;
  const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(-Math.max(-25, Math.min(25, dy)) / 100), event.clientX, event.clientY);
  else if (event.shiftKey) move(-dx - dy, 0);
  else move(-dx, -dy);
}

// Links in SVG have no click().
const follow = (link) => link?.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));

function expand(side) {
  const shape = document.activeElement.closest(".shape") ?? (chosen() ?? document.querySelector("[data-centre]"))?.parentNode;
  follow(shape?.querySelector(`[data-side=${side}]`));
}

const COMMANDS = {
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: fit,
  ArrowLeft: () => move(KEY_STEP_PX, 0),
  ArrowRight: () => move(-KEY_STEP_PX, 0),
  ArrowUp: () => move(0, KEY_STEP_PX),
  ArrowDown: () => move(0, -KEY_STEP_PX),
  "[": () => expand("up"),
  "]": () => expand("down"),
  s: () => document.getElementById("graph-search").select(),
  Escape: () => follow(document.getElementById("close-panel")),
};

function on(selector, type, handle, options) {
  document.addEventListener(type, (event) => event.target.closest?.(selector) && handle(event), options);
}

on("#canvas", "pointerdown", (event) => {
  if (event.button !== 0) return;
  pointers.set(event.pointerId, event);
  travelled = 0;
});
on("#canvas", "dragstart", (event) => event.preventDefault());
on(
  "#canvas",
  "click",
  (event) => {
    if (event.detail && travelled > DRAG_PX) return event.preventDefault();
    const shape = event.target.closest(".shape");
    pressed = shape && { id: shape.id, left: place(shape).left, top: place(shape).top };
  },
  true,
);
on(".node", "dblclick", (event) => location.assign(event.target.closest(".node").dataset.page));
on("#canvas", "pointerover", (event) => light(event.target.closest(".shape")));
on("#canvas", "focusin", (event) => event.target.matches("a:focus-visible") && reveal(event.target));
on("#canvas", "wheel", wheel, { passive: false });
on("#minimap", "pointerdown", centreOnMinimap);
on("#minimap", "pointermove", (event) => event.buttons && !pointers.size && centreOnMinimap(event));
on("[data-zoom]", "click", (event) => COMMANDS[event.target.closest("[data-zoom]").dataset.zoom]());
document.addEventListener("keydown", (event) => {
  // AltGr, which some keyboards need for the brackets, is reported as Ctrl with Alt.
  const modified = event.metaKey || (event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph");
  const scrolling = event.key.startsWith("Arrow") && event.target.closest("#panel");
  const typing = event.target.closest("input, textarea, select, dialog");
  if (!scene() || modified || scrolling || typing || !COMMANDS[event.key]) return;
  event.preventDefault();
  COMMANDS[event.key]();
});
document.addEventListener("pointermove", drag);
for (const type of ["pointerup", "pointercancel"]) {
  document.addEventListener(type, (event) => pointers.delete(event.pointerId));
}
document.addEventListener("drawn", arrange);
addEventListener("resize", arrange);
startSearch();
arrange();
