// The run's numbers. Nodes and samples are indexed from 0, and nodes are shown from 1.

import { byId } from "dom";

export const run = JSON.parse(byId("data").textContent);
export const nodeCount = run.positions.length;
export const allNodes = [...Array(nodeCount).keys()];
export const ALL = run.samples.length; // in place of a sample: all of them together

const MISSING = -32768;

/** Numbers are stored a byte plane at a time, deflated, in base64. */
async function planesOf(text) {
  const stream = new Response(Uint8Array.fromBase64(text)).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

export async function unpack(text, Type) {
  const planes = await planesOf(text);
  const bytes = new Uint8Array(planes.length);
  const width = Type.BYTES_PER_ELEMENT;
  const count = planes.length / width;
  for (let plane = 0; plane < width; plane++) {
    for (let at = 0; at < count; at++) bytes[at * width + plane] = planes[plane * count + at];
  }
  return new Type(bytes.buffer);
}

const counts = await unpack(run.counts, Int32Array); // [sample or ALL, node]
const radii = await unpack(run.radii, Int16Array); // the same, in thousandths
// Each marker's [sample, row], and for changes with ALL too. They are large and mostly never read, so they stay planes.
const tablesOf = (name) => Promise.all(run.markers.map((marker) => planesOf(marker[name])));
const medians = await tablesOf("medians");
let [rawShifts, changes] = [[], []];

/** The first view needs neither of these, and in a large run they take a second. */
export async function unpackTheRest() {
  [rawShifts, changes] = await Promise.all(["rawShifts", "changes"].map(tablesOf));
}
const rowCount = nodeCount + run.levels.length; // the nodes, and then the run's hierarchy

export const radiusOf = (node, sample) => radii[sample * nodeCount + node] / 1000;

export function eventsIn(nodes, sample) {
  let events = 0;
  for (const node of nodes) events += counts[sample * nodeCount + node];
  return events;
}

export const percentIn = (nodes, sample) => (100 * eventsIn(nodes, sample)) / run.totals[sample];

/** The place in the run's hierarchy of the lowest level that has just these nodes, or -1. */
export function levelOf(nodes) {
  const chosen = new Set(nodes);
  return run.levels.findLastIndex((own) => own.nodes.length === chosen.size && own.nodes.every((node) => chosen.has(node)));
}

/** The levels from the top of the hierarchy down to this one. */
export const pathOf = (level) => (level ? [...pathOf(run.levels[level.parent]), level] : []);

/** Some nodes taken together. If they are one of the run's own groups, its medians are those of its events. */
export class Cells {
  constructor(nodes) {
    const level = nodes.length > 1 ? levelOf(nodes) : -1;
    this.nodes = nodes;
    this.row = nodes.length === 1 ? nodes[0] : level >= 0 ? nodeCount + level : null;
    this.events = Array.from(run.totals, (_, sample) => eventsIn(nodes, sample));
  }

  /** The transformed median. Over several samples, or nodes that are no group, a mean of medians by their events. */
  median(marker, sample) {
    if (sample === ALL)
      return weightedMean(run.samples.keys(), (each) => [this.median(marker, each), this.events[each]]);
    return this.#value(medians, marker, sample);
  }

  /** The same of the raw median, still on the transformed scale. `rawValue` takes it back. */
  rawMedian(marker, sample) {
    if (sample === ALL)
      return weightedMean(run.samples.keys(), (each) => [this.rawMedian(marker, each), this.events[each]]);
    return this.median(marker, sample) + this.#value(rawShifts, marker, sample);
  }

  /** The difference from the reference's median, and the two medians that it lies between. */
  change(marker, sample) {
    const difference = this.#value(changes, marker, sample);
    const compared = (sample === ALL ? [...run.samples.keys()] : [sample]).filter((each) =>
      Number.isFinite(this.#value(changes, marker, each)),
    );
    const own = weightedMean(compared, (each) => [this.median(marker, each), this.events[each]]);
    const raw = (sampleOf) => weightedMean(compared, (each) => [this.rawMedian(marker, sampleOf(each)), this.events[each]]);
    return { own, reference: own - difference, difference, raws: () => [raw((each) => each), raw((each) => run.references[each])] };
  }

  #value(table, marker, sample) {
    if (this.row !== null) return stored(table, marker, sample, this.row);
    return weightedMean(this.nodes, (node) => [stored(table, marker, sample, node), counts[sample * nodeCount + node]]);
  }
}

export const cellsOfNodes = allNodes.map((node) => new Cells([node]));

function stored(table, marker, sample, row) {
  const planes = table[marker];
  const at = sample * rowCount + row;
  if (!planes?.length) return NaN; // not unpacked yet, or the changes of a run with no references
  const steps = ((planes[planes.length / 2 + at] << 24) >> 16) | planes[at];
  return steps === MISSING ? NaN : steps * run.markers[marker].step;
}

function weightedMean(items, valueAndWeight) {
  let sum = 0;
  let weights = 0;
  for (const item of items) {
    const [value, weight] = valueAndWeight(item);
    if (Number.isFinite(value)) {
      sum += value * weight;
      weights += weight;
    }
  }
  return sum / weights;
}

/** A transformed value back on the linear scale, or NaN if the marker was not transformed. */
export function rawValue(marker, value) {
  const { cofactor, knots } = run.transforms[run.markers[marker].transform];
  if (!cofactor || !Number.isFinite(value)) return NaN;
  if (!knots) return cofactor * Math.sinh(value);
  const [values, arcsinhs] = knots;
  const after = Math.max(
    values.findIndex((knot) => knot > value),
    1,
  );
  const share = (value - values[after - 1]) / (values[after] - values[after - 1]);
  return cofactor * Math.sinh(arcsinhs[after - 1] + share * (arcsinhs[after] - arcsinhs[after - 1]));
}
