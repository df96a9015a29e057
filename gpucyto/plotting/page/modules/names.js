// The groups' names on the tree. Those of the run's own groups go where Python has placed them, and keep their distance
// on the screen from the node that they point to. A group that the user has made is named on its largest node.

import { darkened } from "colors";
import { add, emptied, set } from "dom";
import { allGroups, colorOfGroup } from "groups";
import { ALL, populationOf, radiusOf, run } from "run";

const FONT_SIZES = [8, 13]; // pixels

/** `scene` goes from the layout to the screen, and `fit` is its scale before any zoom. */
export function drawNames(scene, fit, inGrey) {
  const names = emptied("names");
  const size = Math.min(Math.max(fit * (run.names?.fontSize ?? Infinity), FONT_SIZES[0]), FONT_SIZES[1]);
  for (const group of allGroups()) {
    const population = populationOf(group.nodes);
    const place = population < 0 ? onLargestNode(group.nodes) : run.names.places[population];
    if (!place) continue;
    const anchor = scene.apply([place.anchor[0], -place.anchor[1]]);
    const beside = ([x, y]) => [anchor[0] + fit * (x - place.anchor[0]), anchor[1] - fit * (y - place.anchor[1])];
    const [[x, y], start] = [beside(place.center), beside(place.start)];
    const ink = inGrey ? "#333" : darkened(colorOfGroup(group));
    add(names, "path", { d: `M${anchor}L${start}`, stroke: ink, "stroke-width": 0.8 });
    add(names, "circle", { cx: anchor[0], cy: anchor[1], r: 1.6, fill: ink });
    const side = Math.abs(x - start[0]) < 1 ? "middle" : x > start[0] ? "start" : "end"; // a new name grows outwards
    const text = add(names, "text", { fill: ink, "font-size": size, "font-weight": 600, "text-anchor": side });
    if (population < 0) set(text, { stroke: "#fff", "stroke-width": 2.5, "paint-order": "stroke" });
    wrapped(group.name).forEach((line, at, lines) => {
      add(text, "tspan", { x: side === "middle" ? x : start[0], y: y + size * (1.15 * (at - lines.length / 2) + 0.9) }, line);
    });
  }
}

function onLargestNode(nodes) {
  const largest = nodes.reduce((best, node) => (radiusOf(node, ALL) > radiusOf(best, ALL) ? node : best));
  const [x, y] = run.positions[largest];
  return { anchor: [x, y], start: [x, y], center: [x, y + radiusOf(largest, ALL)] };
}

const wrapped = (name) => name.match(new RegExp(String.raw`\S(.{0,${(run.names?.longestLine ?? 22) - 1}}|\S*)( |$)`, "g")) ?? [];
