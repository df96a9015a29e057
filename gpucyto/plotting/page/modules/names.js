// The groups' names on the tree. The run's own go where Python has found room for them, which zooming in only widens.
// One that has no such place, or whose place is out of sight, stands on its own group.

import { darkened } from "colors";
import { add, emptied, set } from "dom";
import { allGroups, colorOfGroup, currentName, ownLevel } from "groups";
import { ALL, pathOf, radiusOf, run } from "run";

const FONT_SIZES = [7, 13]; // pixels

const placed = (run.names?.places ?? []).map(([name, place], color) => ({
  level: run.levels.find((level) => level.name === name),
  place,
  color,
}));

let known = null;

/** What is outlined and named. Where populations are many, that is their lineages, and what the user has changed. */
export function namedGroups() {
  if (known?.groups === allGroups()) return known.named;
  const standing = placed
    .map(({ level, place, color }) => ({ level, place, color, nodes: level.nodes, name: currentName(level) }))
    .filter(({ name }) => name);
  function isCovered(group) {
    const own = ownLevel(group.nodes);
    const isUnchanged = own?.name === group.name;
    return standing.some(({ name, level }) => name === group.name || (isUnchanged && pathOf(own).includes(level)));
  }
  known = { groups: allGroups(), named: [...standing, ...allGroups().filter((group) => !isCovered(group))] };
  return known.named;
}

/** `scene` goes from the layout to a screen of this `size`. */
export function drawNames(scene, size, inGrey) {
  const names = emptied("names");
  const height = Math.min(Math.max(scene.k * (run.names?.fontSize ?? Infinity), FONT_SIZES[0]), FONT_SIZES[1]);
  const onScreen = ([x, y]) => scene.apply([x, -y]);
  const isInSight = (point) => onScreen(point).every((value, axis) => value >= 0 && value <= size[axis]);
  for (const group of namedGroups()) {
    const hasRoom = group.place && isInSight(group.place.center);
    const place = hasRoom ? group.place : onLargestNode(group.nodes.filter((node) => isInSight(run.positions[node])));
    if (!place) continue;
    const [anchor, start, [x, y]] = [place.anchor, place.start, place.center].map(onScreen);
    const ink = inGrey ? "#333" : darkened(colorOfGroup(group));
    add(names, "path", { d: `M${anchor}L${start}`, stroke: ink, "stroke-width": 0.8 });
    add(names, "circle", { cx: anchor[0], cy: anchor[1], r: 1.6, fill: ink });
    const side = Math.abs(x - start[0]) < 1 ? "middle" : x > start[0] ? "start" : "end"; // a new name grows outwards
    const text = add(names, "text", { fill: ink, "font-size": height, "font-weight": 600, "text-anchor": side });
    if (!hasRoom) set(text, { stroke: "#fff", "stroke-width": 2.5, "paint-order": "stroke" });
    wrapped(group.name).forEach((line, at, lines) => {
      add(text, "tspan", { x: side === "middle" ? x : start[0], y: y + height * (1.15 * (at - lines.length / 2) + 0.9) }, line);
    });
  }
}

function onLargestNode(nodes) {
  if (!nodes.length) return null;
  const middle = run.positions[nodes.reduce((best, node) => (radiusOf(node, ALL) > radiusOf(best, ALL) ? node : best))];
  return { anchor: middle, start: middle, center: middle };
}

const wrapped = (name) => name.match(new RegExp(String.raw`\S(.{0,${(run.names?.longestLine ?? 22) - 1}}|\S*)( |$)`, "g")) ?? [];
