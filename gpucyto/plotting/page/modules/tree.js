// Drawing the tree. The look is in attributes and not in styles, so that an exported figure has it too.

import { currentColoring } from "coloring";
import { colorOf, tinted } from "colors";
import { zoomIdentity } from "d3";
import { add, byId, emptied, set } from "dom";
import { colorOfGroup } from "groups";
import { BOTTOM_ROOM, TOP_ROOM, drawLegend } from "legend";
import { drawNames, namedGroups } from "names";
import { ALL, allNodes, radiusOf, run } from "run";
import { onView, view } from "view";

export const tree = byId("tree");
export const places = run.positions.map(([x, y]) => [x, -y]);

const bounds = [0, 1].map((axis) => {
  const reaches = allNodes.flatMap((node) => [-1, 1].map((side) => places[node][axis] + side * radiusOf(node, ALL)));
  const ends = run.names?.frame.map((corner) => (axis ? -corner[1] : corner[0])) ?? reaches;
  return [Math.min(...ends), Math.max(...ends)];
});
const outlineGap = 0.008 * Math.max(...bounds.map(([low, high]) => high - low));

let zoomed = zoomIdentity;
let scene = zoomIdentity; // from the layout to the screen: the fit, and then the zoom
let outlined = null;

for (const [parent, child, isWeak] of run.edges) {
  const [[x1, y1], [x2, y2]] = [places[parent], places[child]];
  const line = add(byId("edges"), "line", { x1, y1, x2, y2, stroke: "#666" });
  if (isWeak) line.classList.add("weak");
}
export const circles = places.map(([cx, cy], node) => add(byId("nodes"), "circle", { cx, cy, "data-node": node + 1 }));

export const onScreen = (node) => scene.apply(places[node]);

export function setZoom(transform) {
  zoomed = transform;
  drawFrame();
}

function draw() {
  if (!tree.clientWidth || document.body.classList.contains("printing")) return;
  set(tree, { viewBox: `0 0 ${tree.clientWidth} ${tree.clientHeight}` }); // so that paper of any size gets it whole
  const coloring = currentColoring();
  const values = allNodes.map(coloring.valueOf);
  const selected = new Set(view.selected);
  circles.forEach((circle, node) => {
    const fill = coloring.colors?.get(node) ?? colorOf(values[node], coloring.limits ?? [], coloring.ramp);
    set(circle, { r: radiusOf(node, view.sample), fill, stroke: selected.has(node) ? "#ff6a00" : "#333" });
    circle.classList.toggle("selected", selected.has(node));
  });
  drawOutlines(coloring.ramp === run.ramps.change);
  drawLegend(coloring, values, tree.clientWidth, tree.clientHeight);
  drawFrame();
}

/** Beside red and blue changes they are grey, or they would be taken for changes too. */
function drawOutlines(inGrey) {
  if (outlined?.groups === namedGroups() && outlined.inGrey === inGrey) return;
  outlined = { groups: namedGroups(), inGrey };
  const outlines = emptied("outlines");
  for (const group of namedGroups()) {
    const color = inGrey ? "#999999" : colorOfGroup(group);
    drawShape(outlines, group.nodes, 1.2 * outlineGap, color); // which shows only as a border
    drawShape(outlines, group.nodes, outlineGap, tinted(color, inGrey ? 0.05 : 0.18));
  }
}

/** A disc around each node, and a band along each edge between two of them. */
function drawShape(parent, nodes, gap, color) {
  const members = new Set(nodes);
  const shape = add(parent, "g", { fill: color, "stroke-linecap": "round" });
  const outer = (node) => radiusOf(node, ALL) + gap;
  for (const node of nodes) add(shape, "circle", { cx: places[node][0], cy: places[node][1], r: outer(node) });
  for (const [first, second] of run.edges.filter((ends) => members.has(ends[0]) && members.has(ends[1]))) {
    const width = 2 * Math.min(outer(first), outer(second));
    add(shape, "path", { d: `M${places[first]}L${places[second]}`, stroke: color, "stroke-width": width });
  }
}

/** All that depends on the zoom. Lines keep their width on the screen. */
function drawFrame() {
  const [width, height] = [tree.clientWidth, tree.clientHeight];
  if (!width) return;
  const room = [width - 20, Math.max(height - TOP_ROOM - BOTTOM_ROOM - 10, height / 2)];
  const scale = Math.min(...bounds.map(([low, high], axis) => room[axis] / (high - low)));
  const [middleX, middleY] = bounds.map(([low, high]) => (low + high) / 2);
  scene = zoomed
    .translate(width / 2, (height + TOP_ROOM - BOTTOM_ROOM) / 2)
    .scale(scale)
    .translate(-middleX, -middleY);

  const pixel = 1 / scene.k;
  set(byId("scene"), { transform: scene, "stroke-width": 0.6 * pixel });
  for (const line of byId("edges").querySelectorAll(".weak"))
    set(line, { "stroke-dasharray": `${2 * pixel} ${3 * pixel}` });
  for (const circle of circles) {
    if (circle.classList.contains("selected")) circle.setAttribute("stroke-width", 2.5 * pixel);
    else circle.removeAttribute("stroke-width");
  }
  drawNames(scene, [width, height], outlined?.inGrey);
}

onView(draw);
new ResizeObserver(draw).observe(tree.parentElement);
