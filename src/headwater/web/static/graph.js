// Pan, zoom and search on the graph that the server has laid out.

const MIN_SCALE = 0.08;
const MAX_SCALE = 2;
const READABLE_SCALE = 0.55;
const MARGIN_PX = 36;
const DRAG_PX = 4;
const KEY_STEP_PX = 80;

const view = { x: 0, y: 0, scale: 1 };
const pointers = new Map();
let shape = null;
let travelled = 0;

const canvas = () => document.getElementById("canvas");
const scene = () => document.getElementById("scene");
const nodes = () => [...document.querySelectorAll(".node")];

function move(dx, dy) {
  view.x += dx;
  view.y += dy;
  scene().style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

function zoom(factor, clientX, clientY) {
  const box = canvas().getBoundingClientRect();
  const x = clientX === undefined ? box.width / 2 : clientX - box.left;
  const y = clientY === undefined ? box.height / 2 : clientY - box.top;
  const ratio = Math.min(MAX_SCALE, Math.max(MIN_SCALE, view.scale * factor)) / view.scale;
  view.scale *= ratio;
  move((x - view.x) * (1 - ratio), (y - view.y) * (1 - ratio));
}

function fit(least = MIN_SCALE) {
  const box = canvas().getBoundingClientRect();
  const { width, height } = scene().dataset;
  const whole = Math.min((box.width - 2 * MARGIN_PX) / width, (box.height - 2 * MARGIN_PX) / height);
  view.scale = Math.min(1, Math.max(least, whole));
  view.x = Math.max(MARGIN_PX, (box.width - width * view.scale) / 2);
  view.y = Math.max(MARGIN_PX, (box.height - height * view.scale) / 2);
  move(0, 0);
}

function reveal(node) {
  if (!node) return;
  const box = canvas().getBoundingClientRect();
  const at = node.getBoundingClientRect();
  const off = (low, high) =>
    at[low] >= box[low] && at[high] <= box[high] ? 0 : (box[low] + box[high] - at[low] - at[high]) / 2;
  move(off("left", "right"), off("top", "bottom"));
}

function search() {
  const text = document.getElementById("graph-search").value.trim().toLowerCase();
  const found = nodes().filter((node) => node.dataset.name.toLowerCase().includes(text));
  // Text that matches no name may be a selection in the making, so nothing is dimmed for it.
  for (const node of nodes()) node.toggleAttribute("data-ui-dim", found.length > 0);
  for (const node of found) node.removeAttribute("data-ui-dim");
  if (text) reveal(found[0]);
}

function arrange() {
  if (!scene()) return;
  const chosen = document.querySelector(".node[aria-current]");
  if (shape !== scene().dataset.shape) {
    shape = scene().dataset.shape;
    for (const node of nodes()) node.removeAttribute("data-ui-dim");
    fit(READABLE_SCALE);
    reveal(chosen ?? document.querySelector(".node[data-centre]"));
  } else if (chosen && !chosen.hasAttribute("data-ui-shown")) {
    reveal(chosen);
  }
  for (const node of nodes()) node.toggleAttribute("data-ui-shown", node === chosen);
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

const COMMANDS = {
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: () => fit(),
  ArrowLeft: () => move(KEY_STEP_PX, 0),
  ArrowRight: () => move(-KEY_STEP_PX, 0),
  ArrowUp: () => move(0, KEY_STEP_PX),
  ArrowDown: () => move(0, -KEY_STEP_PX),
};

function onCanvas(type, handle, options) {
  const listener = (event) => event.target.closest?.("#canvas") && handle(event);
  document.addEventListener(type, listener, options);
}

onCanvas("pointerdown", (event) => {
  if (event.button !== 0) return;
  pointers.set(event.pointerId, event);
  travelled = 0;
});
onCanvas("dragstart", (event) => event.preventDefault());
onCanvas("click", (event) => event.detail && travelled > DRAG_PX && event.preventDefault(), true);
onCanvas("dblclick", (event) => {
  const node = event.target.closest(".node");
  if (node) location.assign(node.dataset.page);
});
onCanvas("focusin", (event) => event.target.matches(".node:focus-visible") && reveal(event.target));
onCanvas(
  "wheel",
  (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.0015)), event.clientX, event.clientY);
  },
  { passive: false },
);
onCanvas("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !COMMANDS[event.key]) return;
  event.preventDefault();
  COMMANDS[event.key]();
});
document.addEventListener("pointermove", drag);
for (const type of ["pointerup", "pointercancel"]) {
  document.addEventListener(type, (event) => pointers.delete(event.pointerId));
}
document.addEventListener("click", (event) => {
  COMMANDS[event.target.closest("[data-zoom]")?.dataset.zoom]?.();
});
document.addEventListener("input", (event) => event.target.id === "graph-search" && search());
document.addEventListener("drawn", arrange);
arrange();
