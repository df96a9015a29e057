// The table of a comparison's tests. A row opens its data, and shows its population and its marker on the tree.

import { comparisons, isFound, standingTests, valuesOf, whyUntested } from "comparisons";
import { byId } from "dom";
import { plural, probability, signed, whole } from "format";
import { drawPoints } from "points";
import { run } from "run";
import { drawTable } from "table";
import { change, onView, select, view } from "view";

const MOST_ROWS = 500;
const order = { column: 4, sign: 1 };

let opened = null; // the comparison, row and measure whose data is shown
let drawn = null;

export function openTest(comparison, { row, measure }) {
  const { marker } = comparison.measures[measure];
  const coloring = marker !== null ? { coloring: "markerTest", marker } : { coloring: measure ? "population" : "abundanceTest" };
  opened = { comparison, row, measure };
  select(comparison.rows[row].nodes, { comparison: comparisons.indexOf(comparison), ...coloring });
}

const isOpened = (comparison, test) =>
  opened?.comparison === comparison && opened.row === test.row && opened.measure === test.measure;

function columnsOf(comparison) {
  function open(test, line) {
    byId("test-table").querySelector(".chosen")?.classList.remove("chosen");
    line.classList.add("chosen");
    openTest(comparison, test);
  }
  const size = (test) => (test.effect === null ? null : Math.abs(test.effect));
  const fewest = (test) => Math.min(test.n_reference, test.n_condition);
  return [
    { title: comparison.rows[0].isNode ? "node" : "population", value: (test) => test.name, onClick: open, isText: true },
    { title: "tested", value: (test) => comparison.measures[test.measure].name, isText: true },
    { title: "effect", value: size, text: (test) => signed(test.effect), largestFirst: true },
    { title: "subjects", value: fewest, text: (test) => `${test.n_condition} : ${test.n_reference}`, largestFirst: true },
    { title: "q", value: (test) => test.q, text: (test) => (test.q === null ? whyUntested(test) : probability(test.q)) },
  ];
}

function drawList() {
  const comparison = comparisons[view.comparison];
  const standing = standingTests(comparison);
  const [kind, words] = [byId("test-kind").value, byId("test-name").value.trim().toLowerCase()];
  const tests = standing.tests.filter(
    (test) =>
      (kind === "all" || kind === String(test.measure)) &&
      test.name.toLowerCase().includes(words) &&
      Math.abs(test.effect) >= Number(byId("test-effect").value) &&
      (isFound(test) || !byId("test-found").checked),
  );
  drawTable(byId("test-table"), columnsOf(comparison), tests, order, {
    most: MOST_ROWS,
    classOf: (test) => [isFound(test) && "found", isOpened(comparison, test) && "chosen"].filter(Boolean).join(" "),
  });
  const made = tests.filter((test) => test.q !== null);
  byId("test-note").textContent =
    `${whole(made.filter(isFound).length)} of ${plural(made.length, "test")} have q < ${run.foundBelow}. ` +
    `An effect is a log2 ratio of shares, or a difference of transformed medians.` +
    (tests.length > MOST_ROWS ? ` The first ${MOST_ROWS} are shown.` : "");
  byId("tests-lost").hidden = !standing.lost;
  byId("lost-count").textContent = plural(standing.lost, "population");
}

function drawData(comparison) {
  const test = standingTests(comparison).tests.find((each) => isOpened(comparison, each));
  byId("test-data").hidden = !test;
  if (!test) return;
  const { name, unit } = comparison.measures[test.measure];
  const result = `${signed(test.effect)} (95% interval ${signed(test.low)} to ${signed(test.high)}), p = ${probability(test.p)}`;
  byId("test-title").textContent = `${name} in ${test.name}`;
  byId("test-result").textContent = `${test.q === null ? `Not tested: ${whyUntested(test)}` : result}. Below: ${unit}.`;
  drawPoints(byId("test-points"), valuesOf(comparison, test), comparison.by);
}

function draw() {
  const comparison = comparisons[view.comparison];
  byId("comparison").value = view.comparison;
  if (drawn?.comparison !== comparison) {
    const options = comparison.measures.map(({ name }, at) => new Option(name, at));
    byId("test-kind").replaceChildren(new Option("all tests", "all"), ...options);
  }
  if (drawn?.standing !== standingTests(comparison)) drawList(); // only then, so that the focus stays
  drawn = { comparison, standing: standingTests(comparison) };
  drawData(comparison);
}

if (comparisons.length) {
  comparisons.forEach(({ title }, at) => byId("comparison").add(new Option(title, at)));
  byId("comparison").onchange = ({ target }) => change({ comparison: Number(target.value) });
  for (const id of ["test-kind", "test-name", "test-effect", "test-found"]) byId(id).oninput = drawList;
  onView(draw);
}
