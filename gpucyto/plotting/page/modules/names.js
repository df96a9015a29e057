// The groups' names on the tree. Largest first, each takes the nearest place that is clear of nodes and other names.
// A line joins it to one of its own nodes. All is in pixels, so zooming in makes room for names that had none.

import { darkened } from "colors";
import { add, emptied } from "dom";
import { allGroups, colorOfGroup } from "groups";

const MOST_NAMES = 60;
const FONT = "600 12px Helvetica, Arial, sans-serif";
const HEIGHT = 15;
const LONGEST = 40; // characters
const CELL = 4; // of the grid of taken places
const GAPS = [8, 18, 32, 50, 75, 110, 160];
const DIRECTIONS = [...Array(16).keys()].map((at) => [Math.cos((at * Math.PI) / 8), Math.sin((at * Math.PI) / 8)]);
const CROSSING_COST = 3; // for each pixel that a line runs over a node or a name

const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });

class Grid {
  constructor([left, top, right, bottom]) {
    Object.assign(this, { left, top, right, bottom, columns: Math.ceil(right / CELL) + 1 });
    this.taken = new Uint8Array(this.columns * (Math.ceil(bottom / CELL) + 1));
  }

  holds(x, y) {
    return x >= this.left && x <= this.right && y >= this.top && y <= this.bottom;
  }

  *cells([left, top, right, bottom]) {
    for (let row = Math.floor(Math.max(top, this.top) / CELL); row * CELL <= Math.min(bottom, this.bottom); row++) {
      for (
        let column = Math.floor(Math.max(left, this.left) / CELL);
        column * CELL <= Math.min(right, this.right);
        column++
      ) {
        yield row * this.columns + column;
      }
    }
  }

  take(box) {
    for (const cell of this.cells(box)) this.taken[cell] = 1;
  }

  isFree(box) {
    if (!this.holds(box[0], box[1]) || !this.holds(box[2], box[3])) return false;
    for (const cell of this.cells(box)) if (this.taken[cell]) return false;
    return true;
  }

  isTakenAt([x, y]) {
    return this.taken[Math.floor(y / CELL) * this.columns + Math.floor(x / CELL)];
  }
}

/** `discs` has each node's [x, y, radius], and `frame` is [left, top, right, bottom]. */
export function drawNames(discs, frame, inGrey) {
  const names = emptied("names");
  const grid = new Grid(frame);
  for (const [x, y, radius] of discs) grid.take([x - radius, y - radius, x + radius, y + radius]);
  const shown = allGroups()
    .map((group) => ({ group, own: group.nodes.map((node) => discs[node]).filter(([x, y]) => grid.holds(x, y)) }))
    .filter(({ own }) => own.length)
    .sort((first, second) => area(second.own) - area(first.own));

  for (const { group, own } of shown.slice(0, MOST_NAMES)) {
    const name = group.name.length > LONGEST ? `${group.name.slice(0, LONGEST - 1)}…` : group.name;
    const place = bestPlace(own, ruler.measureText(name).width + 6, grid);
    if (!place) continue;
    grid.take(place.box);
    for (const [x, y] of place.line) grid.take([x, y, x, y]);
    const ink = inGrey ? "#333" : darkened(colorOfGroup(group));
    add(names, "path", { d: `M${place.line[0]}L${place.line.at(-1)}`, stroke: ink, "stroke-width": 0.8 });
    add(names, "circle", { cx: place.line[0][0], cy: place.line[0][1], r: 1.6, fill: ink });
    add(names, "text", { x: place.box[0] + 3, y: place.box[3] - 4, fill: ink, "font-weight": 600 }, name);
  }
}

function bestPlace(own, width, grid) {
  let best = null;
  for (const [across, down] of DIRECTIONS) {
    const reach = ([x, y, radius]) => x * across + y * down + radius;
    const [x, y, radius] = own.reduce((furthest, disc) => (reach(disc) > reach(furthest) ? disc : furthest));
    const at = (distance) => [x + (radius + distance) * across, y + (radius + distance) * down];
    for (const gap of GAPS) {
      const [endX, endY] = at(gap);
      const left = endX - width * (0.5 - 0.5 * Math.sign(Math.round(across * 2)));
      const top = endY - HEIGHT * (0.5 - 0.5 * Math.sign(Math.round(down * 2)));
      const box = [left, top, left + width, top + HEIGHT];
      if (!grid.isFree(box)) continue;
      const line = [...Array((gap / 2 + 1) | 0).keys()].map((step) => at(2 * step));
      const cost = gap + CROSSING_COST * 2 * line.filter((point) => grid.isTakenAt(point)).length;
      if (!best || cost < best.cost) best = { box, line, cost };
      break;
    }
  }
  return best;
}

const area = (discs) => discs.reduce((sum, [, , radius]) => sum + radius * radius, 0);
