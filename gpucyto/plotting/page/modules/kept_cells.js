// The cells that the run kept. A value is a step from 0 to `run.cells.steps`, and a larger one was not measured.

import { ALL, allNodes, eventsIn, run, unpack } from "run";

const kept = run.cells;
export const nodeOfCell = kept ? await unpack(kept.nodes, Int32Array) : [];
const values = kept && (await unpack(kept.values, Uint8Array)); // [column, cell]
const places = kept?.umap && (await unpack(kept.umap, Int16Array)); // [axis, cell]

const rowOf = (table, row) => table.subarray(row * nodeOfCell.length, (row + 1) * nodeOfCell.length);
export const stepsOf = (column) => rowOf(values, column);
export const umap = places && [0, 1].map((axis) => rowOf(places, axis));

// Small nodes have more than their share of cells, so each counts for as many events as it stands for.
const cellsByNode = Map.groupBy(nodeOfCell.keys(), (cell) => nodeOfCell[cell]);
const weights = allNodes.map((node) => eventsIn([node], ALL) / cellsByNode.get(node)?.length);

export const cellsIn = (nodes) => nodes.flatMap((node) => cellsByNode.get(node) ?? []);

/** The share of the events at each step. */
export function histogram(cells, column) {
  const steps = stepsOf(column);
  const heights = new Array(kept.steps + 2).fill(0);
  for (const cell of cells) heights[steps[cell]] += weights[nodeOfCell[cell]];
  heights.pop();
  const total = heights.reduce((sum, height) => sum + height) || 1;
  return heights.map((height) => height / total);
}
