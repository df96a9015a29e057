// The first page: what was compared and found, the batches, and the samples with their flags.

import { comparisons, isFound, standingTests } from "comparisons";
import { add, byId, emptied } from "dom";
import { plural, probability, rounded, signed, whole } from "format";
import { allGroups } from "groups";
import { showPanel } from "navigation";
import { ALL, run } from "run";
import { drawTable } from "table";
import { openTest } from "tests";
import { change, onView } from "view";

const MOST_FINDINGS = 4; // of each kind: abundance, markers and positive cells
const FIRST_SAMPLES = 100; // thousands of rows take a second to lay out

let drawnFor = null;

function drawFindings() {
  if (drawnFor === allGroups()) return;
  drawnFor = allGroups();
  const findings = emptied("findings");
  comparisons.forEach((comparison, at) => {
    if (comparisons[at - 1]?.rows !== comparison.rows) {
      add(findings, "h2", {}, "What was compared");
      add(findings, "p", {}, `${comparison.model}.`);
      for (const note of standingTests(comparison).lost ? [] : comparison.notes) add(findings, "p", { class: "note" }, note);
    }
    drawLargest(findings, comparison);
  });
}

function drawLargest(findings, comparison) {
  const { tests, lost } = standingTests(comparison);
  const found = tests.filter(isFound).sort((first, second) => Math.abs(second.effect) - Math.abs(first.effect));
  const made = tests.filter((test) => test.q !== null).length;
  add(findings, "h3", {}, `${comparison.title}: ${whole(found.length)} of ${plural(made, "test")} have q < ${run.foundBelow}`);
  if (lost) add(findings, "p", { class: "flag" }, `The tests of ${plural(lost, "population")} that you changed are hidden.`);
  const list = add(findings, "ul");
  const isOfShare = (test) => comparison.measures[test.measure].marker === null;
  const kinds = Map.groupBy(found, (test) => comparison.measures[test.measure].unit);
  for (const test of [...kinds.values()].flatMap((own) => own.slice(0, MOST_FINDINGS))) {
    const size = isOfShare(test) ? `${rounded(2 ** test.effect, 2)} times as much` : signed(test.effect);
    const item = add(list, "li");
    add(item, "button", { class: "link" }, `${test.name}, ${comparison.measures[test.measure].name}`).onclick = () => {
      showPanel("tests");
      openTest(comparison, test);
    };
    item.append(`: ${size}, q = ${probability(test.q)}`);
  }
}

function drawBatches() {
  const columns = [
    { title: "batch", value: (batch) => batch.name, isText: true },
    { title: "samples", value: (batch) => batch.samples },
    { title: "moved furthest by alignment", value: (batch) => batch.moved || "not aligned", isText: true },
  ];
  drawTable(byId("batches"), columns, run.batches, {});
}

function drawSamples(most) {
  const { flags, ...numbers } = run.diagnostics;
  const ofText = (title, values) => ({ title, value: (sample) => values[sample], isText: true });
  const ofNumbers = ([title, values]) => ({
    title,
    value: (sample) => values[sample],
    text: (sample) => (Number.isInteger(values[sample]) ? whole(values[sample]) : rounded(values[sample] ?? NaN, 2)),
    largestFirst: true,
  });
  function showSample(sample) {
    showPanel("details");
    change({ sample });
  }
  const columns = [
    { ...ofText("sample", run.samples), onClick: showSample },
    ofText("flags", flags),
    ...Object.entries(numbers).map(ofNumbers),
    ...Object.entries(run.design).map(([title, values]) => ofText(title, values)),
  ];
  const flagged = flags.filter(Boolean).length;
  const order = flagged ? { column: 1, sign: 1 } : {};
  drawTable(byId("samples"), columns, [...run.samples.keys()], order, {
    most,
    classOf: (sample) => (flags[sample] ? "flag" : ""),
  });
  byId("all-samples").hidden = ALL <= most;
  byId("flagged").textContent = `${plural(ALL, "sample")}, ${flagged ? whole(flagged) : "none"} of them flagged.`;
}

if (run.batches.length) drawBatches();
drawSamples(FIRST_SAMPLES);
byId("all-samples").onclick = () => drawSamples(Infinity);
window.addEventListener("beforeprint", () => drawSamples(Infinity));
onView(drawFindings);
