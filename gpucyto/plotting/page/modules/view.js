// What is being looked at: the colouring, the marker, the sample and the selected nodes.

import { ALL, run } from "run";

export const view = {
  coloring: run.levels.length ? "population" : "median",
  marker: 0,
  sample: ALL,
  comparison: 0,
  selected: [],
  isNamed: false, // the selection has just been given a name, so adding to it starts another
};

const listeners = [];

export const onView = (listener) => listeners.push(listener);

export function change(changes = {}) {
  Object.assign(view, changes);
  for (const listener of listeners) listener();
}

export function select(nodes, more = {}) {
  change({ selected: [...new Set(nodes)], isNamed: false, ...more });
}

const unfinished = () => (view.isNamed ? [] : view.selected);

export const addNodes = (nodes) => select([...unfinished(), ...nodes]);

export function toggle(node) {
  if (unfinished().includes(node)) select(view.selected.filter((each) => each !== node));
  else addNodes([node]);
}
