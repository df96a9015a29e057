// The first page: the run's populations, and its samples with their flags.

import { digitsOf } from "coloring";
import { colorOf } from "colors";
import { add, byId } from "dom";
import { fixed, percent, plural, rounded, whole } from "format";
import { ALL, Cells, percentIn, run } from "run";
import { drawTable } from "table";
import { change, select } from "view";

const MOST_POPULATIONS = 200;

function drawPopulations(showTree) {
  const table = byId("populations");
  const markers = [...run.markers.keys()].filter((marker) => run.markers[marker].kind === "tree");
  const header = add(add(table, "thead"), "tr");
  add(header, "th", {}, run.populations.length ? "population" : "The run has no groups.");
  if (!run.populations.length) return;
  for (const marker of markers) add(header, "th", { class: "marker" }, run.markers[marker].name);
  for (const title of ["events", "share", "stability"]) add(header, "th", {}, title);

  const rows = run.populations.map((population) => ({ ...population, cells: new Cells(population.nodes) }));
  rows.sort((first, second) => second.cells.events[ALL] - first.cells.events[ALL]);
  const shown = rows.slice(0, MOST_POPULATIONS);
  const medians = shown.map(({ cells }) => markers.map((marker) => cells.median(marker, ALL)));
  const limits = markers.map((_, column) => {
    const known = medians.map((row) => row[column]).filter(Number.isFinite);
    const low = Math.min(run.background, ...known);
    return [low, Math.max(low + 2 * run.leastChange, ...known)];
  });
  const body = add(table, "tbody");
  shown.forEach(({ name, nodes, stability, cells }, at) => {
    const row = add(body, "tr");
    add(add(row, "td"), "button", { class: "link" }, name).onclick = () => showTree(() => select(nodes));
    markers.forEach((marker, column) => {
      const title = `${run.markers[marker].name}: ${fixed(medians[at][column], digitsOf(marker))}`;
      add(row, "td", { class: "heat", title }).style.background = colorOf(
        medians[at][column],
        limits[column],
        run.ramps.median,
      );
    });
    for (const text of [whole(cells.events[ALL]), percent(percentIn(nodes, ALL)), fixed(stability ?? NaN)])
      add(row, "td", {}, text);
  });
}

function drawSamples(showTree) {
  const { flags, ...numbers } = run.diagnostics;
  const ofText = (title, values) => ({ title, value: (sample) => values[sample], isText: true });
  const ofNumbers = ([title, values]) => ({
    title,
    value: (sample) => values[sample],
    text: (sample) => (Number.isInteger(values[sample]) ? whole(values[sample]) : rounded(values[sample] ?? NaN, 2)),
    largestFirst: true,
  });
  const columns = [
    { ...ofText("sample", run.samples), onClick: (sample) => showTree(() => change({ sample })) },
    ofText("flags", flags),
    ...Object.entries(numbers).map(ofNumbers),
    ...Object.entries(run.design).map(([title, values]) => ofText(title, values)),
  ];
  const flagged = flags.filter(Boolean).length;
  const order = flagged ? { column: 1, sign: 1 } : {};
  drawTable(byId("samples"), columns, [...run.samples.keys()], order, {
    classOf: (sample) => (flags[sample] ? "flag" : ""),
  });
  byId("flagged").textContent = `${plural(ALL, "sample")}, ${flagged ? whole(flagged) : "none"} of them flagged.`;
}

/** `showTree(action)` goes to the tree's page, and then acts. */
export function drawOverview(showTree) {
  drawPopulations(showTree);
  drawSamples(showTree);
}
