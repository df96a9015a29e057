// The controls that name, list, load and download groups.

import { add, byId, download, emptied, notify } from "dom";
import { percent, plural } from "format";
import * as groups from "groups";
import { fromCsv, toCsv } from "groups_file";
import { percentIn } from "run";
import { change, onView, select, view } from "view";

const tidy = (name) => name.trim().replace(/\s+/g, " ");
const DOUBLE_CLICK = 600; // milliseconds

let listed = null;
let lastClick = null;

/** The second half of a double click would hit the row that has moved up. Not every browser counts it as one. */
const once = (action) => (click) => {
  const isSamePlace = click.detail && lastClick && Math.abs(click.clientY - lastClick.clientY) < 5;
  const isSecond = isSamePlace && click.timeStamp - lastClick.timeStamp < DOUBLE_CLICK;
  lastClick = click;
  if (!isSecond) action();
};

function draw() {
  byId("undo").disabled = !groups.canUndo();
  byId("redo").disabled = !groups.canRedo();
  byId("download").disabled = !groups.allGroups().length;
  const grouped = groups.groupsByNode();
  byId("ungroup").disabled = !view.selected.some((node) => grouped.has(node));
  if (listed?.groups === groups.allGroups() && listed.sample === view.sample) return; // so that the focus stays
  listed = { groups: groups.allGroups(), sample: view.sample };
  emptied("group-names");
  emptied("group-list");
  groups.allGroups().forEach(drawGroup);
}

function drawGroup(group) {
  add(byId("group-names"), "option", { value: group.name });
  const item = add(byId("group-list"), "li");
  item.style.borderColor = groups.colorOfGroup(group);
  const link = add(item, "button", { class: "link" }, group.name);
  link.onclick = () => select(group.nodes);
  add(
    item,
    "span",
    { class: "note" },
    `${plural(group.nodes.length, "node")}, ${percent(percentIn(group.nodes, view.sample))}`,
  );
  add(item, "button", { "aria-label": `Rename ${group.name}` }, "Rename").onclick = () => edit(link, group);
  add(item, "button", { "aria-label": `Remove ${group.name}` }, "×").onclick = once(() => groups.remove(group));
}

function edit(link, group) {
  const input = Object.assign(document.createElement("input"), { value: group.name, ariaLabel: "New name" });
  function finish(name) {
    input.onblur = listed = null;
    groups.rename(group, name);
  }
  input.onblur = () => finish(tidy(input.value));
  input.onkeydown = ({ key }) => {
    if (key === "Enter" || key === "Escape") finish(key === "Enter" ? tidy(input.value) : "");
  };
  link.replaceWith(input);
  input.focus();
  input.select();
}

byId("naming").onsubmit = (event) => {
  event.preventDefault();
  const name = tidy(byId("group-name").value);
  if (!name) return;
  byId("group-name").value = "";
  groups.nameNodes(view.selected, name);
  change({ isNamed: true });
};

byId("file").onchange = async ({ target }) => {
  const [file] = target.files;
  try {
    const named = fromCsv(await file.text());
    groups.replaceAll(named, `Loaded ${plural(named.size, "group")} from ${file.name}.`);
  } catch (error) {
    notify(`${file.name} was not loaded: ${error.message}.`);
  }
  target.value = "";
};

document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z" || event.target.matches("input")) return;
  if (event.shiftKey) groups.redo();
  else groups.undo();
});

byId("load").onclick = () => byId("file").click();
byId("download").onclick = () => download("groups.csv", new Blob([toCsv(groups.allGroups())], { type: "text/csv" }));
byId("ungroup").onclick = () => groups.ungroup(view.selected);
byId("suggest").onclick = groups.suggest;
byId("restore").onclick = groups.restore;
byId("undo").onclick = groups.undo;
byId("redo").onclick = groups.redo;
onView(draw);
