// Starts the page. Each module that is imported for its effect wires up its own part.

import "controls";
import "details";
import "export";
import "groups_panel";
import "keyboard";
import "tests";
import { tabs } from "dom";
import { drawOverview } from "overview";
import { run } from "run";
import { change, onView, view } from "view";

const showPanel = tabs("panels");
const showPage = tabs("pages", (page) => {
  history.replaceState(null, "", page === "explorer" ? "#tree" : "#");
  change();
});

// A selection on the tree brings its details forward. One made in a panel leaves that panel open.
let selected = view.selected;
onView(() => {
  if (view.selected !== selected && view.selected.length && document.activeElement.id === "tree") showPanel("details");
  selected = view.selected;
});

drawOverview((action) => {
  showPage("explorer");
  showPanel("details");
  action();
});
showPanel(run.comparisons.length ? "tests" : "groups");
showPage(location.hash === "#tree" ? "explorer" : "overview");
document.body.dataset.ready = true;
