// The tree by keyboard: arrows go from node to node, and the tooltip reads out each.

import { fit, moveBy, zoomBy } from "pointer";
import { allNodes, nodeCount } from "run";
import { showTooltip } from "tooltip";
import { circles, onScreen, places, tree } from "tree";
import { onView, select, toggle, view } from "view";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MARGIN = 60; // pixels: a node that is reached nearer to the edge is brought into view

let current = 0;

function nearestToward([across, down]) {
  const costOf = (node) => {
    const [x, y] = places[node].map((value, axis) => value - places[current][axis]);
    const ahead = x * across + y * down;
    return ahead > 0 ? ahead + 2 * Math.abs(x * down - y * across) : Infinity;
  };
  return allNodes.reduce((best, node) => (costOf(node) < costOf(best) ? node : best), current);
}

function reach(node) {
  circles[current].classList.remove("reached");
  current = node;
  circles[current].classList.add("reached");
  const [x, y] = onScreen(node);
  const inside = (value, size) => Math.min(Math.max(value, MARGIN), size - MARGIN);
  moveBy(inside(x, tree.clientWidth) - x, inside(y, tree.clientHeight) - y);
  showTooltip(node);
}

const ACTIONS = {
  Enter: (event) => (event.shiftKey ? toggle(current) : select([current])),
  " ": () => toggle(current),
  Escape: () => select([]),
  PageDown: () => reach((current + 1) % nodeCount),
  PageUp: () => reach((current + nodeCount - 1) % nodeCount),
  "+": () => zoomBy(1.3),
  "=": () => zoomBy(1.3),
  "-": () => zoomBy(1 / 1.3),
  0: fit,
};

// The keys go on from the node that was selected last, wherever that was done.
let selected = view.selected;
onView(() => {
  const added = view.selected.length === 1 ? view.selected[0] : view.selected.findLast((node) => !selected.includes(node));
  if (view.selected !== selected && added !== undefined) {
    circles[current].classList.remove("reached");
    current = added;
  }
  selected = view.selected;
});

tree.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !(event.key in ARROWS || event.key in ACTIONS)) return;
  event.preventDefault();
  ACTIONS[event.key]?.(event);
  reach(event.key in ARROWS ? nearestToward(ARROWS[event.key]) : current);
};
tree.onkeyup = ({ key }) => key === "Tab" && reach(current);
tree.onblur = () => {
  circles[current].classList.remove("reached");
  showTooltip(null);
};
