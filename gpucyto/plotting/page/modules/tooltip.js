// The numbers of the node under the pointer, or of the one that the keyboard has reached.

import { currentColoring } from "coloring";
import { byId } from "dom";
import { percent, plural } from "format";
import { groupsByNode } from "groups";
import { eventsIn, percentIn } from "run";
import { onScreen, tree } from "tree";
import { onView, view } from "view";

const tooltip = byId("tooltip");
let shown = null;

/** Null hides it. */
export function showTooltip(node) {
  shown = node;
  tooltip.hidden = node === null;
  if (node === null) return;
  const coloring = currentColoring();
  const group = groupsByNode().get(node);
  const lines = [
    `Node ${node + 1}${group ? `, ${group.name}` : ""}`,
    `${plural(eventsIn([node], view.sample), "event")} (${percent(percentIn([node], view.sample))})`,
    Number.isFinite(coloring.valueOf(node)) ? coloring.describe(node) : `No value: ${coloring.lacking(node)}`,
  ];
  tooltip.textContent = lines.join("\n").trim();
  const frame = tree.getBoundingClientRect();
  const [x, y] = onScreen(node);
  tooltip.style.left = `${Math.max(Math.min(frame.left + x + 14, innerWidth - tooltip.offsetWidth), 0)}px`;
  tooltip.style.top = `${Math.min(frame.top + y + 14, innerHeight - tooltip.offsetHeight)}px`;
}

onView(() => showTooltip(shown));
