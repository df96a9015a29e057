// The populations as a heatmap whose parents fold and unfold. Groups that the user has made come last.

import { digitsOf } from "coloring";
import { colorOf } from "colors";
import { add, byId, emptied } from "dom";
import { fixed, percent, whole } from "format";
import { allGroups, currentName } from "groups";
import { showPanel } from "navigation";
import { ALL, Cells, pathOf, percentIn, run } from "run";
import { onView, select } from "view";

const MOST_ROWS = 300;
const MOST_UNFOLDED = 30; // with more populations, the page opens on the first two levels

const markers = [...run.markers.keys()].filter((marker) => run.markers[marker].kind === "tree");
const isLong = run.levels.filter((level) => level.isLeaf).length > MOST_UNFOLDED;
const topCount = run.levels.filter((level) => level.parent < 0).length;
const folded = new Set(run.levels.filter((level) => isLong && !level.isLeaf && (level.parent >= 0 || topCount > 6)));

let rows = [];
let drawnFor = null;

function currentRows() {
  const own = run.levels.map((level) => ({ ...level, level, name: currentName(level) })).filter(({ name }) => name);
  const added = allGroups().filter((group) => !own.some(({ name }) => name === group.name));
  return [...own, ...added].slice(0, MOST_ROWS).map((row) => {
    const cells = new Cells(row.nodes);
    const parents = row.level ? pathOf(row.level).slice(0, -1).filter(currentName) : [];
    return { ...row, parents, events: cells.events[ALL], medians: markers.map((marker) => cells.median(marker, ALL)) };
  });
}

/** Doublets and other tiny populations do not stretch a marker's scale. */
function limitsOf(column) {
  const large = rows.filter(({ nodes }) => percentIn(nodes, ALL) >= run.tinyPercent);
  const known = large.map(({ medians }) => medians[column]).filter(Number.isFinite);
  const low = Math.min(run.background, ...known);
  return [low, Math.max(low + 2 * run.leastChange, ...known)];
}

function draw() {
  const table = emptied("populations");
  const header = add(add(table, "thead"), "tr");
  add(header, "th", {}, rows.length ? "population" : "There are no groups.");
  if (!rows.length) return;
  for (const marker of markers) add(add(header, "th", { class: "marker" }), "span", {}, run.markers[marker].name);
  for (const title of ["samples", "events", "share", "stability"]) add(header, "th", {}, title);
  const limits = markers.map((_, column) => limitsOf(column));
  const body = add(table, "tbody");
  for (const row of rows) drawRow(body, row, limits);
}

function drawRow(body, { name, nodes, level, parents, medians, events, samples, stability }, limits) {
  const line = add(body, "tr", { class: parents.some((parent) => folded.has(parent)) ? "folded" : "" });
  const first = add(line, "td", { style: `padding-left: ${1.3 + parents.length}em` });
  if (level && !level.isLeaf) {
    const look = { class: "fold", "aria-label": `Below ${name}`, "aria-expanded": !folded.has(level) };
    add(first, "button", look).onclick = () => toggle(level, line.sectionRowIndex);
  }
  add(first, "button", { class: "link" }, name).onclick = () => {
    showPanel(run.cells ? "cells" : "details");
    select(nodes);
  };
  markers.forEach((marker, column) => {
    const title = `${run.markers[marker].name}: ${fixed(medians[column], digitsOf(marker))}`;
    add(line, "td", { class: "heat", title }).style.background = colorOf(medians[column], limits[column], run.ramps.median);
  });
  for (const text of [fixed(samples ?? NaN, 1), whole(events), percent(percentIn(nodes, ALL)), fixed(stability ?? NaN)])
    add(line, "td", {}, text);
}

function toggle(level, row) {
  if (!folded.delete(level)) folded.add(level);
  draw();
  byId("populations").tBodies[0].rows[row].querySelector(".fold").focus();
}

byId("unfold").hidden = run.levels.every((level) => level.isLeaf);
byId("unfold").onclick = () => {
  folded.clear();
  draw();
};
byId("heat-key").style.background = `linear-gradient(to right, ${run.ramps.median})`;
onView(() => {
  if (byId("overview").hidden || drawnFor === allGroups()) return;
  drawnFor = allGroups();
  rows = currentRows();
  draw();
});
