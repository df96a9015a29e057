// The selection's cells on two markers or in the UMAP, over those of its parent, and a histogram of each marker.

import { scaleName } from "coloring";
import { scaleLinear } from "d3";
import { add, byId, emptied } from "dom";
import { rounded } from "format";
import { colorOfGroup, currentName, groupsByNode, ownLevel, titleOf } from "groups";
import { cellsIn, histogram, nodeOfCell, stepsOf, umap } from "kept_cells";
import { allNodes, pathOf, run } from "run";
import { onView, view } from "view";

const [SIZE, LEFT, BOTTOM] = [360, 36, 32];
const [CHOSEN, OTHERS, CUT] = ["#1a56a0", "#b5b5b5", "#b02a1a"];
const SHARPNESS = 2; // canvas pixels for each unit
const MERGED = 3; // steps to a bar of a histogram

const nameOf = (column) => run.markers[run.cells.markers[column]].name;
let suggestedFor = null;

function draw() {
  if (byId("cells").hidden) return;
  const nodes = view.selected;
  const level = ownLevel(nodes);
  const parent = byId("against").value === "parent" ? parentOf(nodes, level) : null;
  const chosen = cellsIn(nodes);
  const others = cellsIn((parent?.nodes ?? allNodes).filter((node) => !nodes.includes(node)));
  const cuts = (level ? pathOf(level).reverse() : []).flatMap((each) => each.cuts);
  const shapes = run.cells.markers.map((_, column) => [others, chosen].map((cells) => histogram(cells, column)));
  if (suggestedFor !== nodes) suggestAxes(shapes, level?.cuts ?? []);
  suggestedFor = nodes;

  const among = parent ? currentName(parent) : "all cells";
  byId("cells-title").textContent = nodes.length ? `${titleOf(nodes)} among ${among}` : "All cells";
  const columns = ["cells-x", "cells-y"].map((id) => Number(byId(id).value));
  drawAxes(columns, cuts);
  drawDots(byId("dots"), columns.map(stepsOf), run.cells.steps, others, chosen);
  if (umap) drawDots(byId("umap"), umap, run.cells.umapSteps, cellsIn(allNodes), chosen);
  drawHistograms(shapes, columns, cuts);
}

/** The smallest population that holds the nodes and more, and that the user has not changed. */
function parentOf(nodes, level) {
  const holds = (each) => each.nodes.length > nodes.length && nodes.every((node) => each.nodes.includes(node));
  return nodes.length ? run.levels.findLast((each) => each !== level && holds(each) && currentName(each)) : null;
}

/** The markers of the cell type's cuts, and then those whose histograms overlap least with the other cells'. */
function suggestAxes(shapes, cuts) {
  function distance([others, chosen]) {
    let [gap, widest] = [0, 0];
    chosen.forEach((height, step) => (widest = Math.max(widest, Math.abs((gap += height - others[step])))));
    return widest;
  }
  const columns = [...shapes.keys()].filter((column) => run.markers[run.cells.markers[column]].kind === "tree");
  if (view.selected.length) columns.sort((first, second) => distance(shapes[second]) - distance(shapes[first]));
  const [x, y = x] = new Set([...cuts.map(({ marker }) => run.cells.markers.indexOf(marker)), ...columns]);
  byId("cells-x").value = x;
  byId("cells-y").value = y;
}

const cutsOn = (column, cuts) => cuts.filter(({ marker }) => marker === run.cells.markers[column]);

function drawAxes([across, up], cuts) {
  const frame = emptied("cell-axes");
  const x = scaleLinear(run.cells.limits[across], [LEFT, SIZE]);
  const y = scaleLinear(run.cells.limits[up], [SIZE - BOTTOM, 0]);
  const label = (column) => `${nameOf(column)} (${scaleName(run.cells.markers[column])})`;
  add(frame, "path", { d: `M${LEFT},0V${SIZE - BOTTOM}H${SIZE}`, stroke: "#333", fill: "none" });
  for (const tick of x.ticks(5)) add(frame, "text", { x: x(tick), y: SIZE - BOTTOM + 13 }, rounded(tick));
  for (const tick of y.ticks(5)) add(frame, "text", { x: LEFT - 3, y: y(tick) + 4, "text-anchor": "end" }, rounded(tick));
  add(frame, "text", { x: (LEFT + SIZE) / 2, y: SIZE - 3 }, label(across));
  add(frame, "text", { transform: `translate(10 ${(SIZE - BOTTOM) / 2}) rotate(-90)` }, label(up));
  const look = { stroke: CUT, "stroke-dasharray": "4 3", class: "cut" };
  for (const { value } of cutsOn(across, cuts)) add(frame, "path", { d: `M${x(value)},0V${SIZE - BOTTOM}`, ...look });
  for (const { value } of cutsOn(up, cuts)) add(frame, "path", { d: `M${LEFT},${y(value)}H${SIZE}`, ...look });
}

/** A dot lies anywhere within its rounded step, or all would stand in rows. With none chosen, groups give the colours. */
function drawDots(canvas, [xs, ys], steps, others, chosen) {
  canvas.width = canvas.height = SHARPNESS * SIZE;
  const pen = canvas.getContext("2d");
  pen.scale(SHARPNESS, SHARPNESS);
  const groups = groupsByNode();
  const colors = allNodes.map((node) => (!view.selected.length && groups.has(node) ? colorOfGroup(groups.get(node)) : OTHERS));
  function dot(cell, color, size) {
    if (xs[cell] > steps || ys[cell] > steps) return;
    const [across, up] = [xs[cell] + ((cell * 0.7549) % 1), ys[cell] + ((cell * 0.5698) % 1)].map((step) => step / (steps + 1));
    pen.fillStyle = color;
    pen.fillRect(LEFT + across * (SIZE - LEFT) - size / 2, (1 - up) * (SIZE - BOTTOM) - size / 2, size, size);
  }
  for (const cell of others) dot(cell, colors[nodeOfCell[cell]], others.length > 3000 ? 1 : 2);
  for (const cell of chosen) dot(cell, CHOSEN, chosen.length > 3000 ? 1 : 2);
}

function drawHistograms(shapes, columns, cuts) {
  const grid = emptied("histograms");
  shapes.forEach((pair, column) => {
    const button = add(grid, "button", { class: columns.includes(column) ? "chosen" : "" }, nameOf(column));
    const chart = button.appendChild(byId("histogram").content.firstElementChild.cloneNode());
    add(chart, "path", { d: outline(pair[0]), fill: "#d4d4d4" });
    add(chart, "path", { d: outline(pair[1]), fill: `${CHOSEN}44`, stroke: CHOSEN });
    const x = scaleLinear(run.cells.limits[column], [0, 100]);
    for (const { value } of cutsOn(column, cuts)) add(chart, "path", { d: `M${x(value)},0V30`, stroke: CUT });
    button.onclick = ({ shiftKey }) => {
      byId(shiftKey ? "cells-y" : "cells-x").value = column;
      draw();
      grid.children[column].focus();
    };
  });
}

/** In a box of 100 by 30. Heights are square roots, or the zeros of a mass cytometer would flatten all else. */
function outline(heights) {
  const bars = new Array(Math.ceil(heights.length / MERGED)).fill(0);
  heights.forEach((height, step) => (bars[Math.floor(step / MERGED)] += height));
  const highest = Math.max(...bars) || 1;
  const corners = bars.map((bar, at) => [(100 * (at + 0.5)) / bars.length, 30 - 29 * Math.sqrt(bar / highest)]);
  return `M0,30L${corners.join("L")}L100,30`;
}

if (run.cells) {
  for (const id of ["cells-x", "cells-y"]) {
    for (const column of run.cells.markers.keys()) byId(id).add(new Option(nameOf(column), column));
  }
  for (const id of ["cells-x", "cells-y", "against"]) byId(id).onchange = draw;
  onView(draw);
}
