// The ways to colour nodes. Each gives its title, its scale, and for any node a value or the reason that it has none.

import { tinted } from "colors";
import { comparisons, standingTests } from "comparisons";
import { fixed, percent, probability, rounded, signed } from "format";
import { colorOfGroup, groupsByNode } from "groups";
import { namedGroups } from "names";
import { ALL, allNodes, cellsOfNodes, percentIn, rawValue, run } from "run";
import { view } from "view";

export const scaleName = (marker) => run.transforms[run.markers[marker].transform].name;
export const digitsOf = (marker) => run.markers[marker].digits;

/** With no more digits than the stored medians hold. */
export function rawText(marker, value) {
  const step = rawValue(marker, run.markers[marker].step) - rawValue(marker, 0);
  const unit = 10 ** Math.ceil(Math.log10(step));
  return rounded(Math.round(rawValue(marker, value) / unit) * unit + 0, run.rawDigits);
}

const sampleName = () => (view.sample === ALL ? "all samples" : run.samples[view.sample]);
const withRaw = (marker, value, raw) =>
  fixed(value, digitsOf(marker)) + (Number.isFinite(rawValue(marker, raw)) ? ` (raw ${rawText(marker, raw)})` : "");

export function referenceName() {
  if (view.sample === ALL) return "each sample's reference";
  return run.samples[run.references[view.sample]] ?? "no reference";
}

/** Where an outline holds several populations, each has a shade of its colour. */
function byPopulation() {
  const groups = groupsByNode();
  const colors = new Map();
  for (const outlined of namedGroups()) {
    const inside = [...new Set(outlined.nodes.map((node) => groups.get(node)))];
    for (const node of outlined.nodes)
      colors.set(node, tinted(colorOfGroup(outlined), 1 - (0.6 * inside.indexOf(groups.get(node))) / inside.length));
  }
  return {
    title: `Populations, ${sampleName()}`,
    colors,
    valueOf: (node) => (colors.has(node) ? 0 : NaN),
    lacking: () => "in no group",
    describe: () => "",
  };
}

function byMedian({ marker, sample }) {
  const { name, limits } = run.markers[marker];
  const valueOf = (node) => cellsOfNodes[node].median(marker, sample);
  return {
    title: `${name}, ${sampleName()}`,
    unit: `median (${scaleName(marker)})`,
    limits,
    ramp: run.ramps.median,
    valueOf,
    lacking: (node) => (cellsOfNodes[node].events[sample] ? `${name} was not measured` : "no events"),
    describe: (node) => `${name} median: ${withRaw(marker, valueOf(node), cellsOfNodes[node].rawMedian(marker, sample))}`,
  };
}

function byPercent({ sample }) {
  const valueOf = (node) => percentIn([node], sample) || NaN;
  return {
    title: `Share of events, ${sampleName()}`,
    unit: "percent of events",
    limits: [0, Math.max(...allNodes.map((node) => valueOf(node) || 0)) || 100],
    ramp: run.ramps.median,
    valueOf,
    lacking: () => "no events",
    describe: () => "",
  };
}

function byChange({ marker, sample }) {
  const { name, changeLimits } = run.markers[marker];
  const changeOf = (node) => cellsOfNodes[node].change(marker, sample);
  return {
    title: `${name}, ${sampleName()} against ${referenceName()}`,
    unit: `difference of medians (${scaleName(marker)})`,
    limits: changeLimits,
    ramp: run.ramps.change,
    valueOf: (node) => changeOf(node).difference,
    lacking(node) {
      if (run.references[sample] < 0) return "this sample has no reference";
      const cells = cellsOfNodes[node];
      const isUnmeasured = cells.events[sample] && Number.isNaN(cells.median(marker, sample));
      return isUnmeasured ? `${name} was not measured` : `under ${run.leastEvents} events on a side`;
    },
    describe(node) {
      const { own, reference, difference, raws } = changeOf(node);
      const [rawOwn, rawReference] = raws();
      return [
        `${name}, difference of medians: ${signed(difference, digitsOf(marker))}`,
        `${withRaw(marker, own, rawOwn)}, against ${withRaw(marker, reference, rawReference)} in ${referenceName()}`,
      ].join("\n");
    },
  };
}

/** `marker` is null for the tests of abundance. A node shows the test of its own population, and not of a parent. */
function byTest(comparison, marker) {
  const measure = marker === null ? 0 : comparison.measures.findIndex((each) => each.marker === marker);
  const isOwn = (test) => test.measure === measure && comparison.rows[test.row].isLeaf !== false;
  const standing = standingTests(comparison).tests.filter(isOwn);
  const ofNode = new Map(standing.flatMap((test) => comparison.rows[test.row].nodes.map((node) => [node, test])));
  const effectOf = (test) => (test && test.q !== null ? test.effect : NaN);
  const least = marker === null ? 1 : run.leastChange;
  const reach = standing.reduce((most, test) => Math.max(most, Math.abs(effectOf(test)) || 0), least);
  const name = marker === null ? "Abundance" : run.markers[marker].name;
  const side = (value) => (marker === null ? percent(value) : fixed(value, digitsOf(marker)));
  return {
    title: `${name}: ${comparison.title}`,
    unit: marker === null ? "log2 ratio" : `difference of medians (${scaleName(marker)})`,
    limits: [-reach, reach],
    ramp: run.ramps.change,
    valueOf: (node) => effectOf(ofNode.get(node)),
    lacking(node) {
      if (measure < 0) return `${name} was not tested`;
      return ofNode.has(node) ? "too few events to test" : "not tested as it is grouped now";
    },
    describe(node) {
      const test = ofNode.get(node);
      return `${name} in ${test.name}: ${signed(test.effect)}, q = ${probability(test.q)}\n${side(test.after)}, against ${side(test.before)}`;
    },
  };
}

const hasReferences = run.references.some((reference) => reference >= 0);
const hasTests = comparisons.length > 0;

export const COLORINGS = {
  population: { name: "population", make: byPopulation, isOffered: true },
  median: { name: "median", usesMarker: true, make: byMedian, isOffered: true },
  percent: { name: "share of events", make: byPercent, isOffered: true },
  change: { name: "change from reference", usesMarker: true, make: byChange, isOffered: hasReferences },
  abundanceTest: {
    name: "tested change in abundance",
    make: ({ comparison }) => byTest(comparisons[comparison], null),
    isOffered: hasTests,
  },
  markerTest: {
    name: "tested change in a marker",
    usesMarker: true,
    make: ({ comparison, marker }) => byTest(comparisons[comparison], marker),
    isOffered: hasTests,
  },
};

export const currentColoring = () => COLORINGS[view.coloring].make(view);
