// Zooming, moving and selecting with a mouse, a trackpad or fingers.

import { drag, select as wrap, zoom, zoomIdentity, zoomTransform } from "d3";
import { byId, set } from "dom";
import { allNodes } from "run";
import { showTooltip } from "tooltip";
import { circles, onScreen, setZoom, tree } from "tree";
import { addNodes, select, toggle } from "view";

const CLICK_DISTANCE = 4; // pixels that a click may slip

// Whether a drag moves the tree or selects is settled when it starts, so Shift may be let go at any time.
const zooming = zoom()
  .scaleExtent([0.5, 100])
  .clickDistance(CLICK_DISTANCE)
  .filter((event) => event.type === "wheel" || !(event.shiftKey || event.button))
  .on("zoom", ({ transform }) => {
    showTooltip(null);
    setZoom(transform);
  });

const boxing = drag()
  .container(tree)
  .clickDistance(CLICK_DISTANCE)
  .filter((event) => event.shiftKey && !event.button)
  .on("drag", (event) => set(byId("box"), boxOf(event)))
  .on("end", (event) => {
    const { x, y, width, height } = boxOf(event);
    set(byId("box"), { width: 0, height: 0 });
    if (Math.hypot(width, height) <= CLICK_DISTANCE) return;
    const isInside = ([nodeX, nodeY]) => nodeX >= x && nodeX <= x + width && nodeY >= y && nodeY <= y + height;
    addNodes(allNodes.filter((node) => isInside(onScreen(node))));
  });

function boxOf({ subject, x, y }) {
  return {
    x: Math.min(subject.x, x),
    y: Math.min(subject.y, y),
    width: Math.abs(x - subject.x),
    height: Math.abs(y - subject.y),
  };
}

export const zoomBy = (factor) => zooming.scaleBy(wrap(tree), factor);

export function moveBy(x, y) {
  const { k } = zoomTransform(tree);
  zooming.translateBy(wrap(tree), x / k, y / k);
}

export const fit = () => zooming.transform(wrap(tree), zoomIdentity);

const nodeAt = (event) => (circles.includes(event.target) ? circles.indexOf(event.target) : null);

wrap(tree).call(zooming).call(boxing).on("dblclick.zoom", null);
tree.onpointermove = (event) => showTooltip(nodeAt(event));
tree.onpointerleave = () => showTooltip(null);
tree.addEventListener("pointerdown", () => tree.focus({ focusVisible: false }));
tree.onclick = (event) => {
  const node = nodeAt(event);
  if (node === null) return; // a click that misses must not cost a selection
  if (event.shiftKey) toggle(node);
  else select([node]);
};
byId("reset-zoom").onclick = fit;
