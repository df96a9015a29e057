// Starts the page. Each module that is imported for its effect wires up its own part.

import "cells";
import "controls";
import "details";
import "export";
import "groups_panel";
import "hierarchy";
import "keyboard";
import "overview";
import "printing";
import "tests";
import { byId } from "dom";
import { followAddress, showPanel } from "navigation";
import { unpackTheRest } from "run";
import { change, onView, view } from "view";

// A selection on the tree brings its details forward, unless its cells are being looked at.
let selected = view.selected;
onView(() => {
  const isNew = view.selected !== selected && view.selected.length;
  selected = view.selected;
  if (isNew && document.activeElement.id === "tree" && byId("cells")?.hidden !== false) showPanel("details");
});

followAddress();
document.body.dataset.shown = true;
await unpackTheRest();
change();
document.body.dataset.ready = true;
