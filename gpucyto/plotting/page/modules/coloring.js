// The ways to colour nodes. Each gives its title, its scale, and for any node a value or the reason that it has none.

import { fixed, percent, probability, rounded, signed } from "format";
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
const withRaw = (marker, value) =>
  fixed(value, digitsOf(marker)) + (Number.isFinite(rawValue(marker, value)) ? ` (raw ${rawText(marker, value)})` : "");

export function referenceName() {
  if (view.sample === ALL) return "each sample's reference";
  return run.samples[run.references[view.sample]] ?? "no reference";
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
    describe: (node) => `${name} median: ${withRaw(marker, valueOf(node))}`,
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
      const { own, reference, difference } = changeOf(node);
      return [
        `${name}, difference of medians: ${signed(difference, digitsOf(marker))}`,
        `${withRaw(marker, own)}, against ${withRaw(marker, reference)} in ${referenceName()}`,
      ].join("\n");
    },
  };
}

/** `marker` is null for the tests of abundance. */
function byTest(comparison, marker) {
  const tests = comparison.tests.filter((test) => test.marker === marker && test.q !== null);
  const ofNode = new Map(tests.flatMap((test) => comparison.rows[test.row].nodes.map((node) => [node, test])));
  const least = marker === null ? 1 : run.leastChange;
  const reach = tests.reduce((most, test) => Math.max(most, Math.abs(test.effect)), least);
  const name = marker === null ? "Abundance" : run.markers[marker].name;
  const unit = marker === null ? "log2 ratio of shares" : `difference of medians (${scaleName(marker)})`;
  const side = (value) => (marker === null ? percent(value) : withRaw(marker, value));
  return {
    title: `${name}: ${comparison.title}`,
    unit,
    limits: [-reach, reach],
    ramp: run.ramps.change,
    valueOf: (node) => ofNode.get(node)?.effect ?? NaN,
    lacking: () => (tests.length ? "too few events to test" : `${name} was not tested`),
    describe(node) {
      const test = ofNode.get(node);
      return [
        `${name} in ${comparison.rows[test.row].name}: ${signed(test.effect)}, q = ${probability(test.q)}`,
        `${side(test.condition)} in ${comparison.condition}, against ${side(test.reference)} in ${comparison.reference}`,
      ].join("\n");
    },
  };
}

const hasReferences = run.references.some((reference) => reference >= 0);
const hasTests = run.comparisons.length > 0;

export const COLORINGS = {
  median: { name: "median", usesMarker: true, make: byMedian, isOffered: true },
  percent: { name: "share of events", make: byPercent, isOffered: true },
  change: { name: "change from reference", usesMarker: true, make: byChange, isOffered: hasReferences },
  abundanceTest: {
    name: "tested change in abundance",
    make: ({ comparison }) => byTest(run.comparisons[comparison], null),
    isOffered: hasTests,
  },
  markerTest: {
    name: "tested change in a marker",
    usesMarker: true,
    make: ({ comparison, marker }) => byTest(run.comparisons[comparison], marker),
    isOffered: hasTests,
  },
};

export const currentColoring = () => COLORINGS[view.coloring].make(view);
