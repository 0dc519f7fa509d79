// Choose a range of partitions by dragging or with the keyboard. The server previews it.

import { preview } from "./range.js";

const CLEAR_PX = 24;

// The two ends are places and not elements, since turning a page gives the elements other cells.
let anchor = null;
let head = null;
let dragging = false;
const jobsSeen = new Map(); // by row, on every page of the anchor's grid that has been in view

const cellAt = (target) => target?.closest?.(".cell[data-key]");
const gridOf = (cell) => cell.closest("[data-grid]");
const cellsOf = (parent) => [...parent.querySelectorAll(".cell[data-key]")];
const anchorGrid = () => [...document.querySelectorAll("[data-grid]")].find((each) => each.dataset.grid === anchor?.grid);
const isAt = (place, cell) => JSON.stringify(place) === JSON.stringify(placeOf(cell));

function placeOf(cell) {
  const { row = 0, name } = cell.closest("[data-row]")?.dataset ?? {};
  const { key, at } = cell.dataset;
  return { grid: gridOf(cell).dataset.grid, row: Number(row), at: Number(at), key, name };
}

function noteJobs() {
  for (const { dataset } of anchorGrid()?.querySelectorAll("[data-job]") ?? []) {
    jobsSeen.set(Number(dataset.row), dataset.job);
  }
}

/** Move the end of the range to a cell, and unless it is extended, its start too. */
function choose(cell, extend) {
  head = placeOf(cell);
  if (!extend || anchor?.grid !== head.grid) {
    anchor = head;
    jobsSeen.clear();
  }
  noteJobs();
  paint();
}

const ends = (along) => [anchor, head].toSorted((one, other) => one[along] - other[along]);
const within = (along, number) => ends(along)[0][along] <= number && number <= ends(along)[1][along];

function clear() {
  for (const cell of document.querySelectorAll("[data-ui-chosen]")) cell.removeAttribute("data-ui-chosen");
  document.body.removeAttribute("data-ui-choosing");
}

/** In a grid with a row for each job or key, a range is a rectangle. In a calendar it is a run. */
function paint() {
  clear();
  document.body.toggleAttribute("data-ui-choosing", true);
  for (const cell of cellsOf(anchorGrid())) {
    const { row, at } = placeOf(cell);
    cell.toggleAttribute("data-ui-chosen", within("row", row) && within("at", at));
  }
}

async function previewRange() {
  const rows = ends("row");
  const [from, to] = ends("at").map(({ key, name }, side) => (name ? `${key.split("|")[0]}|${rows[side].name}` : key));
  const seen = [...jobsSeen].filter(([row]) => within("row", row)).toSorted(([one], [other]) => one - other);
  // Spaces and commas part the terms of a selection, so among several a name has "?" for its own.
  const jobs = seen.map(([, job]) => (seen.length > 1 ? job.replaceAll(/[\s,]/g, "?") : job));
  const extend = document.getElementById("extend");
  if (extend) extend.checked = false;
  await preview(jobs.length ? { from, to, selection: jobs.join(" ") } : { from, to });
  if (dragging) return;
  clear();
  uncover();
}

/** The form rises over the foot of the window, where the cell that was just chosen may be. */
function uncover() {
  const cell = anchorGrid() && cellsOf(anchorGrid()).find((each) => isAt(head, each));
  const parts = ["range", "range-preview"].map((id) => document.getElementById(id));
  const cover = parts.find((each) => /sticky|fixed/.test(getComputedStyle(each).position));
  if (!cell || !cover) return;
  scrollBy(0, Math.max(cell.getBoundingClientRect().bottom + CLEAR_PX - cover.getBoundingClientRect().top, 0));
}

const extendsRange = (event) => event.shiftKey || document.getElementById("extend")?.checked;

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

document.addEventListener("drawn", noteJobs);

document.addEventListener("pointerdown", (event) => {
  const cell = cellAt(event.target);
  if (!cell || event.button !== 0) return;
  dragging = { anchor, head, jobs: [...jobsSeen] };
  choose(cell, extendsRange(event));
});

document.addEventListener("pointermove", (event) => {
  const cell = dragging && cellAt(document.elementFromPoint(event.clientX, event.clientY));
  if (cell && !isAt(head, cell) && placeOf(cell).grid === anchor.grid) choose(cell, true);
});

document.addEventListener("pointerup", () => {
  if (!dragging) return;
  dragging = false;
  previewRange();
});

// A finger that scrolls the grid chooses nothing, and leaves the range as it was.
document.addEventListener("pointercancel", () => {
  if (!dragging) return;
  ({ anchor, head } = dragging);
  jobsSeen.clear();
  for (const [row, job] of dragging.jobs) jobsSeen.set(row, job);
  dragging = false;
  clear();
});

document.addEventListener("keydown", (event) => {
  const cell = cellAt(event.target);
  if (!cell) return;
  if (event.key === "Enter" || event.key === " ") {
    if (!isAt(head, cell)) choose(cell, extendsRange(event));
    previewRange();
  } else if (/^(Arrow|Home|End)/.test(event.key)) {
    const next = neighbour(cell, event.key) ?? cell;
    const keeps = document.getElementById("extend")?.checked;
    if (event.shiftKey && !keeps && !isAt(head, cell)) choose(cell, false);
    next.focus();
    choose(next, extendsRange(event));
  } else {
    return;
  }
  event.preventDefault();
});

// The newest partitions matter most, and they are on the right.
for (const scroller of document.querySelectorAll(".strips")) scroller.scrollLeft = scroller.scrollWidth;
