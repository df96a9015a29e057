// The selection's percent of each sample: a point for each, side by side or by condition.

import { scaleLinear } from "d3";
import { add, byId, emptied } from "dom";
import { percent, rounded } from "format";
import { percentIn, run } from "run";
import { change, view } from "view";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [390, 130, 44, 8, 20];
const MOST_LEVELS = 12;
const GOLDEN = 0.618; // multiples of it spread evenly, however many there are

const levelsOf = (column) => [...new Set(run.design[column])].filter(Boolean);
const columns = Object.keys(run.design).filter(
  (column) => levelsOf(column).length > 1 && levelsOf(column).length <= MOST_LEVELS,
);
columns.sort((first, second) => levelsOf(first).length - levelsOf(second).length);
for (const column of columns) byId("split").add(new Option(column, column));
byId("split").add(new Option("sample", ""));
if (columns.includes(run.comparisons[0]?.by)) byId("split").value = run.comparisons[0].by;

export function drawAbundance(nodes) {
  const chart = emptied("abundance");
  chart.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  const percents = run.samples.map((_, sample) => percentIn(nodes, sample));
  const y = scaleLinear([0, Math.max(...percents.filter(Number.isFinite)) || 1], [HEIGHT - BOTTOM, TOP]).nice(3);
  for (const tick of y.ticks(3)) {
    add(chart, "line", { x1: LEFT, x2: WIDTH, y1: y(tick), y2: y(tick), stroke: "#e4e4e4" });
    add(chart, "text", { x: LEFT - 4, y: y(tick) + 4, "text-anchor": "end" }, `${rounded(tick)}%`);
  }
  const column = byId("split").value;
  const xs = column ? byLevel(chart, column) : bySample(chart);
  const points = percents.map((value, sample) => [xs[sample], y(value)]);
  const isDrawn = (sample) => points[sample].every(Number.isFinite);

  const comparison = run.comparisons[view.comparison];
  for (const pair of comparison?.by === column ? comparison.pairs : []) {
    if (pair.every(isDrawn)) add(chart, "path", { d: `M${points[pair[0]]}L${points[pair[1]]}`, stroke: "#bbb" });
  }
  points.forEach(([cx, cy], sample) => {
    if (!isDrawn(sample)) return;
    const fill = sample === view.sample ? "#ff6a00" : "#1a56a0";
    const point = add(chart, "circle", { cx, cy, r: percents.length > 200 ? 1.5 : 3.5, fill, cursor: "pointer" });
    add(point, "title", {}, `${run.samples[sample]}: ${percent(percents[sample])}`);
    point.onclick = () => change({ sample });
  });
}

function byLevel(chart, column) {
  const levels = levelsOf(column);
  const reference = run.comparisons.find(({ by }) => by === column)?.reference;
  levels.sort((first, second) => (second === reference) - (first === reference));
  const width = (WIDTH - LEFT) / levels.length;
  const middle = (level) => LEFT + width * (levels.indexOf(level) + 0.5);
  for (const level of levels) {
    const room = Math.floor(width / 6);
    const text = add(
      chart,
      "text",
      { x: middle(level), y: HEIGHT - 4, "text-anchor": "middle" },
      level.length > room ? `${level.slice(0, room - 1)}…` : level,
    );
    add(text, "title", {}, level);
  }
  return run.design[column].map((level, sample) =>
    level ? middle(level) + 0.35 * width * (((sample * GOLDEN) % 1) - 0.5) : NaN,
  );
}

function bySample(chart) {
  add(chart, "text", { x: (LEFT + WIDTH) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, "the samples, in order");
  return run.samples.map((_, sample) => LEFT + ((WIDTH - LEFT) * (sample + 0.5)) / run.samples.length);
}
