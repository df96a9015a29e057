// The menus above the tree.

import { COLORINGS } from "coloring";
import { add, byId } from "dom";
import { ALL, run } from "run";
import { change, onView, view } from "view";

const KINDS = { tree: "Built the tree", other: "Other antibodies", technical: "Technical channels" };

for (const [key, { name, isOffered }] of Object.entries(COLORINGS)) {
  if (isOffered) byId("coloring").add(new Option(name, key));
}
for (const [kind, label] of Object.entries(KINDS)) {
  const markers = [...run.markers.keys()].filter((marker) => run.markers[marker].kind === kind);
  const section = markers.length && add(byId("marker"), "optgroup", { label });
  for (const marker of markers) section.append(new Option(run.markers[marker].name, marker));
}
byId("sample").add(new Option("all samples", ALL));
run.samples.forEach((name, sample) => byId("sample").add(new Option(name, sample)));

byId("coloring").onchange = ({ target }) => change({ coloring: target.value });
byId("sample").onchange = ({ target }) => change({ sample: Number(target.value) });
byId("marker").onchange = ({ target }) =>
  change({ marker: Number(target.value), coloring: COLORINGS[view.coloring].usesMarker ? view.coloring : "median" });

onView(() => {
  for (const id of ["coloring", "marker", "sample"]) byId(id).value = view[id];
  if (!COLORINGS[view.coloring].usesMarker) byId("marker").value = "";
});
