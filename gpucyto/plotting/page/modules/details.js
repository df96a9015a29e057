// The selected nodes: their events, their abundance across samples, and their markers.

import { digitsOf, rawText, referenceName } from "coloring";
import { colorOf } from "colors";
import { comparisons } from "comparisons";
import { add, byId, emptied } from "dom";
import { fixed, percent, plural, signed } from "format";
import { titleOf } from "groups";
import { drawPoints, groupings } from "points";
import { ALL, Cells, percentIn, run } from "run";
import { change, onView, view } from "view";

function draw() {
  const nodes = view.selected;
  byId("selection-title").textContent = nodes.length ? titleOf(nodes) : "Select nodes on the tree, or a group.";
  byId("selection-body").hidden = !nodes.length;
  if (!nodes.length) return;
  const cells = new Cells(nodes);
  const owner = view.sample === ALL ? "all samples" : run.samples[view.sample];
  byId("selection-size").textContent =
    `${plural(cells.events[view.sample], "event")}, ${percent(percentIn(nodes, view.sample))} of ${owner}`;
  const percents = run.samples.map((_, sample) => percentIn(nodes, sample));
  drawPoints(byId("abundance"), percents, byId("split").value);
  drawProfile(cells);
}

function drawProfile(cells) {
  const showsChange = view.coloring === "change";
  const table = emptied("profile");
  const header = add(add(table, "thead"), "tr");
  const titles = showsChange ? ["difference", "", "raw", "raw in reference"] : ["median", "", "raw"];
  for (const title of ["", ...titles]) add(header, "th", {}, title);
  const body = add(table, "tbody");
  run.markers.forEach(({ name, kind }, marker) => {
    if (kind === "technical" && !byId("technical").checked) return;
    const row = add(body, "tr", marker === view.marker ? { class: "chosen" } : {});
    add(add(row, "th"), "button", { class: "link" }, name).onclick = () => showOnTree(marker);
    (showsChange ? drawChange : drawMedian)(row, cells, marker);
  });

  const isExact = view.sample !== ALL && cells.row !== null;
  const averaged = [view.sample === ALL && "samples", cells.row === null && "nodes"].filter(Boolean).join(" and ");
  const what = showsChange ? `Transformed medians, less those in ${referenceName()}.` : "Transformed medians.";
  const how = isExact ? "" : ` Averaged over the ${averaged}, by their events.`;
  byId("profile-note").textContent = `${what}${how} Raw is the median on the linear scale.`;
}

function drawMedian(row, cells, marker) {
  const { limits } = run.markers[marker];
  const median = cells.median(marker, view.sample);
  add(row, "td", {}, fixed(median, digitsOf(marker)));
  drawBar(add(row, "td", { class: "bar" }), limits[0], median, limits, run.ramps.median);
  add(row, "td", {}, rawText(marker, cells.rawMedian(marker, view.sample)));
}

function drawChange(row, cells, marker) {
  const { raws, difference } = cells.change(marker, view.sample);
  add(row, "td", {}, signed(difference, digitsOf(marker)));
  drawBar(add(row, "td", { class: "bar signed" }), 0, difference, run.markers[marker].changeLimits, run.ramps.change);
  for (const median of raws()) add(row, "td", {}, rawText(marker, median));
}

function drawBar(cell, start, value, [low, high], ramp) {
  if (!Number.isFinite(value)) return;
  const place = (at) => 100 * Math.min(Math.max((at - low) / (high - low), 0), 1);
  const [left, right] = [place(Math.min(start, value)), place(Math.max(start, value))];
  Object.assign(add(cell, "div").style, {
    left: `${left}%`,
    width: `${right - left}%`,
    background: colorOf(value, [low, high], ramp),
  });
}

function showOnTree(marker) {
  change({ marker, coloring: view.coloring === "change" ? "change" : "median" });
}

for (const column of groupings) byId("split").add(new Option(column, column));
byId("split").add(new Option("sample", ""));
if (groupings.includes(comparisons[0]?.by)) byId("split").value = comparisons[0].by;
byId("technical-choice").hidden = !run.markers.some(({ kind }) => kind === "technical");
byId("technical").onchange = byId("split").onchange = draw;
onView(draw);
