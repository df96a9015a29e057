// The tree's title, colour bar and keys.

import { NO_VALUE } from "colors";
import { scaleLinear } from "d3";
import { add, emptied } from "dom";
import { rounded } from "format";
import { run } from "run";

export const TOP_ROOM = 28; // pixels
export const BOTTOM_ROOM = 50;

const BAR_WIDTH = 240;
const KEYS_WIDTH = 280; // in a narrow window, the keys go above the bar
const LEFT = 24;

export function drawLegend(coloring, values, width, height) {
  const legend = emptied("legend");
  add(legend, "rect", { width, height: TOP_ROOM, fill: "white" });
  add(legend, "text", { id: "title", x: width / 2, y: 19, "text-anchor": "middle", "font-size": Math.min(15, (1.9 * width) / coloring.title.length) }, coloring.title);
  const strip = add(legend, "g", { transform: `translate(0 ${height - BOTTOM_ROOM})` });
  add(strip, "rect", { width, height: BOTTOM_ROOM, fill: "white" });
  if (coloring.ramp) drawBar(strip, coloring, values);

  const left = coloring.ramp ? LEFT + BAR_WIDTH + 70 : LEFT;
  const keys = add(strip, "g", { id: "keys", transform: left + KEYS_WIDTH > width ? `translate(${LEFT} -44)` : `translate(${left} 10)` });
  const reasons = new Set(values.flatMap((value, node) => (Number.isFinite(value) ? [] : [coloring.lacking(node)])));
  add(keys, "text", { x: 22, y: 4 }, "A node's area follows its share of the events.");
  if (run.edges.some(([, , isWeak]) => isWeak)) {
    add(keys, "line", { x1: 0, x2: 16, y1: 16, y2: 16, stroke: "#666", "stroke-dasharray": "2 3" });
    add(keys, "text", { x: 22, y: 20 }, "a weak edge: the two nodes hardly touch");
  }
  if (reasons.size) {
    add(keys, "circle", { cx: 8, cy: 32, r: 5, fill: NO_VALUE, stroke: "#333", "stroke-width": 0.6 });
    add(keys, "text", { x: 22, y: 36 }, [...reasons].join(", or "));
  }
}

/** An end that some nodes lie beyond is pointed. */
function drawBar(strip, { limits, ramp, unit }, values) {
  const x = scaleLinear(limits, [LEFT, LEFT + BAR_WIDTH]);
  const step = BAR_WIDTH / ramp.length;
  const slack = 0.005 * (limits[1] - limits[0]); // for the rounding of the values
  add(strip, "text", { id: "unit", x: LEFT, y: 14 }, unit);
  ramp.forEach((fill, at) => add(strip, "rect", { x: LEFT + at * step, y: 20, width: step + 0.5, height: 10, fill }));
  if (values.some((value) => value < limits[0] - slack))
    add(strip, "path", { d: `M${LEFT},20v10l-9,-5z`, fill: ramp[0] });
  if (values.some((value) => value > limits[1] + slack))
    add(strip, "path", { d: `M${x(limits[1])},20v10l9,-5z`, fill: ramp.at(-1) });
  for (const tick of x.ticks(5)) {
    add(strip, "line", { x1: x(tick), x2: x(tick), y1: 30, y2: 34, stroke: "#333" });
    add(strip, "text", { x: x(tick), y: 45, "text-anchor": "middle", "font-size": 11 }, rounded(tick));
  }
}
