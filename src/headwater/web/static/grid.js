// Choose a range of partitions by dragging or with the keyboard. The server previews it.

import { visitForm } from "./live.js";

let anchor = null;
let head = null;
let dragging = false;

const cellAt = (target) => target?.closest?.(".cell[data-key]");
const gridOf = (cell) => cell.closest("[data-grid]");
const cellsOf = (parent) => [...parent.querySelectorAll(".cell[data-key]")];
const rowOf = (cell) => cell.closest("[data-row]");

/** In a grid with a row for each job or key, a range is a rectangle. In a calendar it is a run. */
function range() {
  const rows = [...gridOf(anchor).querySelectorAll("[data-row]")];
  const span = (one, other) => [Math.min(one, other), Math.max(one, other)];
  const [top, bottom] = span(rows.indexOf(rowOf(anchor)), rows.indexOf(rowOf(head)));
  const [low, high] = span(anchor.dataset.at, head.dataset.at);
  const chosen = rows.slice(top, bottom + 1);
  const cells = (rows.length ? chosen : [gridOf(anchor)]).flatMap(cellsOf);
  return { rows: chosen, cells: cells.filter(({ dataset }) => dataset.at >= low && dataset.at <= high) };
}

function clear() {
  for (const cell of document.querySelectorAll("[data-ui-chosen]")) cell.removeAttribute("data-ui-chosen");
  document.body.removeAttribute("data-ui-choosing");
}

function paint() {
  clear();
  document.body.toggleAttribute("data-ui-choosing", true);
  for (const cell of range().cells) cell.toggleAttribute("data-ui-chosen", true);
}

async function preview() {
  const { rows, cells } = range();
  const form = document.getElementById("range");
  const ends = cells.toSorted((one, other) => one.dataset.at - other.dataset.at);
  form.elements.from.value = ends[0].dataset.key;
  form.elements.to.value = ends.at(-1).dataset.key;
  const jobs = rows.map((row) => row.dataset.job).filter(Boolean);
  if (jobs.length) form.elements.selection.value = jobs.join(" ");
  await visitForm(form);
  if (!dragging) clear();
}

/** Return the nearest cell in a direction, whatever shape the grid has. */
function neighbour(cell, key) {
  const cells = cellsOf(gridOf(cell));
  if (key === "Home" || key === "End") return cells.at(key === "Home" ? 0 : -1);
  if (key === "ArrowLeft") return cells[cells.indexOf(cell) - 1];
  if (key === "ArrowRight") return cells[cells.indexOf(cell) + 1];
  const from = cell.getBoundingClientRect();
  const way = key === "ArrowUp" ? -1 : 1;
  const distance = (other) => {
    const to = other.getBoundingClientRect();
    const along = (to.top - from.top) * way;
    return along > 1 ? along + 4 * Math.abs(to.left - from.left) : Infinity;
  };
  const distances = cells.map(distance);
  const least = Math.min(...distances);
  return least === Infinity ? undefined : cells[distances.indexOf(least)];
}

document.addEventListener("pointerdown", (event) => {
  const cell = cellAt(event.target);
  if (!cell || event.button !== 0) return;
  const extend = event.shiftKey && anchor?.isConnected && gridOf(anchor) === gridOf(cell);
  anchor = extend ? anchor : cell;
  head = cell;
  dragging = true;
  paint();
});

document.addEventListener("pointermove", (event) => {
  const cell = dragging && cellAt(document.elementFromPoint(event.clientX, event.clientY));
  if (!cell || cell === head || gridOf(cell) !== gridOf(anchor)) return;
  head = cell;
  paint();
});

for (const type of ["pointerup", "pointercancel"]) {
  document.addEventListener(type, () => {
    if (!dragging) return;
    dragging = false;
    if (type === "pointerup") preview();
    else clear();
  });
}

document.addEventListener("keydown", (event) => {
  const cell = cellAt(event.target);
  if (!cell) return;
  if (event.key === "Enter" || event.key === " ") {
    if (head !== cell) anchor = head = cell;
    preview();
  } else if (/^(Arrow|Home|End)/.test(event.key)) {
    const next = neighbour(cell, event.key) ?? cell;
    anchor = event.shiftKey ? (head === cell ? anchor : cell) : next;
    head = next;
    next.focus();
    paint();
  } else {
    return;
  }
  event.preventDefault();
});

// The newest partitions matter most, and they are on the right.
for (const scroller of document.querySelectorAll(".strips")) scroller.scrollLeft = scroller.scrollWidth;
