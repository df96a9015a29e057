// The table of a comparison's tests. A row shows its population and its marker on the tree.

import { byId } from "dom";
import { probability, signed, whole } from "format";
import { run } from "run";
import { drawTable } from "table";
import { change, select, view } from "view";

const MOST_ROWS = 500;
const order = { column: 4, sign: 1 };

const markerName = (test) => (test.marker === null ? "abundance" : run.markers[test.marker].name);

function draw() {
  const comparison = run.comparisons[view.comparison];
  const kind = byId("test-kind").value;
  const tests = comparison.tests.filter((test) => kind === "all" || kind === String(test.marker));
  const isFound = (test) => test.q !== null && test.q < run.foundBelow;
  function show(test, line) {
    byId("test-table").querySelector(".chosen")?.classList.remove("chosen");
    line.classList.add("chosen");
    const coloring =
      test.marker === null ? { coloring: "abundanceTest" } : { coloring: "markerTest", marker: test.marker };
    select(comparison.rows[test.row].nodes, coloring);
  }
  const columns = [
    { title: comparison.key, value: (test) => comparison.rows[test.row].name, onClick: show, isText: true },
    { title: "tested", value: markerName, isText: true },
    { title: "effect", value: (test) => test.effect, text: (test) => signed(test.effect), largestFirst: true },
    { title: "p", value: (test) => test.p, text: (test) => probability(test.p) },
    { title: "q", value: (test) => test.q, text: (test) => probability(test.q) },
  ];
  drawTable(byId("test-table"), columns, tests, order, {
    most: MOST_ROWS,
    classOf: (test) => (isFound(test) ? "found" : ""),
  });
  byId("test-note").textContent =
    `${whole(tests.filter(isFound).length)} of ${whole(tests.filter((test) => test.q !== null).length)} tests have q < ${run.foundBelow}. ` +
    `An effect is from ${comparison.reference} to ${comparison.condition}: a log2 ratio of shares, or a difference of transformed medians.` +
    (tests.length > MOST_ROWS ? ` The first ${MOST_ROWS} are shown.` : "");
}

function offerKinds() {
  const markers = new Set(run.comparisons[view.comparison].tests.map((test) => test.marker));
  const options = [...markers].map((marker) => new Option(markerName({ marker }), String(marker)));
  byId("test-kind").replaceChildren(new Option("all tests", "all"), ...options);
  draw();
}

if (run.comparisons.length) {
  run.comparisons.forEach(({ title }, at) => byId("comparison").add(new Option(title, at)));
  byId("comparison").onchange = ({ target }) => {
    change({ comparison: Number(target.value) });
    offerKinds();
  };
  byId("test-kind").onchange = draw;
  offerKinds();
}
