// A value of each sample as a point, side by side or by a column of the design. Lines join a subject's conditions.

import { comparisons } from "comparisons";
import { scaleLinear } from "d3";
import { add } from "dom";
import { rounded } from "format";
import { run } from "run";
import { collator } from "table";
import { change, view } from "view";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [390, 150, 48, 20, 20];
const MOST_LEVELS = 12;
const GOLDEN = 0.618; // multiples of it spread evenly, however many there are

/** In the order of the comparison, or else of the alphabet. */
function levelsOf(column) {
  const own = [...new Set(run.design[column])].filter(Boolean).sort(collator.compare);
  const tested = comparisons[view.comparison]?.by === column ? comparisons[view.comparison].levels : [];
  return [...new Set([...tested, ...own])];
}

/** The columns that samples can be grouped by, the conditions first. */
export const groupings = Object.keys(run.design)
  .filter((column) => levelsOf(column).length > 1 && levelsOf(column).length <= MOST_LEVELS)
  .sort((first, second) => levelsOf(first).length - levelsOf(second).length);

export function drawPoints(chart, values, column) {
  chart.replaceChildren();
  chart.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  const known = values.filter(Number.isFinite);
  const y = scaleLinear([Math.min(0, ...known), Math.max(0, ...known) || 1], [HEIGHT - BOTTOM, TOP]).nice(3);
  for (const tick of y.ticks(3)) {
    add(chart, "line", { x1: LEFT, x2: WIDTH, y1: y(tick), y2: y(tick), stroke: "#e4e4e4" });
    add(chart, "text", { x: LEFT - 4, y: y(tick) + 4, "text-anchor": "end" }, rounded(tick));
  }
  const comparison = comparisons[view.comparison];
  const coloredBy = comparison?.by ?? groupings[0];
  const conditions = coloredBy ? levelsOf(coloredBy) : [];
  const conditionOf = (sample) => conditions.indexOf(run.design[coloredBy]?.[sample]);
  const within = (sample) => (column === coloredBy ? (sample * GOLDEN) % 1 : (conditionOf(sample) + 0.5) / conditions.length);
  const xs = column ? byLevel(chart, column, within) : bySample(chart);
  const points = values.map((value, sample) => [xs[sample], y(value)]);
  const drawn = [...values.keys()].filter((sample) => points[sample].every(Number.isFinite));

  if (comparison?.by === column) joinSubjects(chart, comparison, points, conditionOf);
  for (const sample of drawn) {
    const [[cx, cy], flags] = [points[sample], run.diagnostics.flags[sample]];
    const look = { r: values.length > 200 ? 1.5 : 3.5, fill: colorOfCondition(conditionOf(sample)), cursor: "pointer" };
    const point = add(chart, "circle", { cx, cy, ...look, ...(sample === view.sample && { stroke: "#000", "stroke-width": 2 }) });
    add(point, "title", {}, `${run.samples[sample]}: ${rounded(values[sample])}${flags && ` (flagged: ${flags})`}`);
    point.onclick = () => change({ sample });
    if (flags) add(chart, "text", { x: cx + 4, y: cy + 4, fill: "#b02a1a", class: "flagged" }, "!");
  }
  const key = add(chart, "text", { x: LEFT, y: 10 });
  if (column !== coloredBy) conditions.forEach((name, at) => add(key, "tspan", { fill: colorOfCondition(at) }, `● ${name} `));
  if (drawn.some((sample) => run.diagnostics.flags[sample])) add(key, "tspan", { fill: "#b02a1a" }, "! flagged");
}

const colorOfCondition = (condition) => (condition < 0 ? "#777" : run.groupColors[condition % run.groupColors.length]);

/** Through the mean of a subject's samples in each condition. */
function joinSubjects(chart, { samples, subjects }, points, conditionOf) {
  const known = [...samples.keys()].filter((at) => points[samples[at]].every(Number.isFinite));
  for (const own of Map.groupBy(known, (at) => subjects[at]).values()) {
    const units = [...Map.groupBy(own, (at) => conditionOf(samples[at]))].sort(([first], [second]) => first - second);
    const middle = ([, unit]) => [0, 1].map((axis) => unit.reduce((sum, at) => sum + points[samples[at]][axis], 0) / unit.length);
    if (units.length > 1) add(chart, "path", { d: `M${units.map(middle).join("L")}`, stroke: "#bbb", fill: "none" });
  }
}

/** `within(sample)` is its place in its level, from 0 to 1. */
function byLevel(chart, column, within) {
  const levels = levelsOf(column);
  const width = (WIDTH - LEFT) / levels.length;
  const middle = (level) => LEFT + width * (levels.indexOf(level) + 0.5);
  const room = Math.floor(width / 6);
  for (const level of levels) {
    const shown = level.length > room ? `…${level.slice(1 - room)}` : level; // numbered names differ at their ends
    add(add(chart, "text", { x: middle(level), y: HEIGHT - 4, "text-anchor": "middle" }, shown), "title", {}, level);
  }
  return run.design[column].map((level, sample) => (level ? middle(level) + 0.4 * width * (within(sample) - 0.5) : NaN));
}

function bySample(chart) {
  add(chart, "text", { x: (LEFT + WIDTH) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, "the samples, in order");
  return run.samples.map((_, sample) => LEFT + ((WIDTH - LEFT) * (sample + 0.5)) / run.samples.length);
}
