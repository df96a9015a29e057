// What is being looked at: the colouring, the marker, the sample and the selected nodes.

import { ALL } from "run";

export const view = { coloring: "median", marker: 0, sample: ALL, comparison: 0, selected: [], isBuilding: false };

const listeners = [];

export const onView = (listener) => listeners.push(listener);

export function change(changes = {}) {
  Object.assign(view, changes);
  for (const listener of listeners) listener();
}

export function select(nodes, more = {}) {
  change({ selected: [...new Set(nodes)], isBuilding: false, ...more });
}

export function toggle(node) {
  const others = view.selected.filter((each) => each !== node);
  select(others.length < view.selected.length ? others : [...others, node], { isBuilding: true });
}

/** A box adds to a selection that is being built with Shift, and replaces one that a plain click made. */
export function addBox(nodes) {
  select([...(view.isBuilding ? view.selected : []), ...nodes], { isBuilding: true });
}
