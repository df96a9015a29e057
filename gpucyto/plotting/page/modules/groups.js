// The named groups: each change can be undone, and this browser keeps them.

import { notify } from "dom";
import { plural } from "format";
import { allNodes, levelOf, nodeCount, pathOf, run } from "run";
import { change } from "view";

const KEY = `gpucyto groups ${run.key}`;
const KEPT_STEPS = 20; // that can be undone after a reload
const RUNS_OWN = run.levels
  .filter((level) => level.isLeaf)
  .map((level) => ({
    name: level.name,
    nodes: level.nodes,
    color: run.names.places.findIndex(([name]) => pathOf(level).some((above) => above.name === name)), // its outline's
  }));

let groups = recalled(KEY)?.[0] ?? RUNS_OWN; // never changed in place, so that the earlier lists stay as they were
const earlier = recalled(`${KEY} earlier`) ?? [];
const undone = [];

export const allGroups = () => groups;
export const canUndo = () => earlier.length > 0;
export const canRedo = () => undone.length > 0;
export const colorOfGroup = (group) => run.groupColors[group.color % run.groupColors.length];
export const groupsByNode = () => new Map(groups.flatMap((group) => group.nodes.map((node) => [node, group])));

export const ownLevel = (nodes) => run.levels[levelOf(nodes)];

/**
 * What a level of the run's hierarchy is called now, or null if its cells are no longer one thing. A population must
 * still be one group. A parent must still consist of whole groups, and none of them may have taken its name.
 */
export function currentName({ name, nodes, isLeaf }) {
  const members = new Set(nodes);
  const inside = groups.filter((group) => group.nodes.some((node) => members.has(node)));
  const covered = inside.flatMap((group) => group.nodes);
  if (covered.length !== nodes.length || covered.some((node) => !members.has(node))) return null;
  if (inside.length === 1 && (isLeaf || !ownLevel(nodes)?.isLeaf)) return inside[0].name;
  return isLeaf || groups.some((group) => group.name === name) ? null : name;
}

export function titleOf(nodes) {
  const what = nodes.length === 1 ? `Node ${nodes[0] + 1}` : plural(nodes.length, "node");
  const byNode = groupsByNode();
  const [group, ...others] = new Set(nodes.map((node) => byNode.get(node)));
  if (group && !others.length)
    return group.nodes.length === nodes.length ? `${group.name} (${what.toLowerCase()})` : `${what} of ${group.name}`;
  const name = ownLevel(nodes) && currentName(ownLevel(nodes));
  return name ? `${name} (${what})` : what;
}

/** Put nodes in the group of this name, and say which groups lost them. */
export function nameNodes(nodes, name) {
  const taken = new Set(nodes);
  const losses = groups
    .filter((group) => group.name !== name)
    .map((group) => [group.name, group.nodes.filter((node) => taken.has(node)).length])
    .filter(([, count]) => count)
    .map(([loser, count]) => `${plural(count, "node")} from ${loser}`);
  const existing = groups.find((group) => group.name === name) ?? { name, nodes: [], color: freeColor(groups) };
  const grown = { ...existing, nodes: [...new Set([...existing.nodes, ...nodes])] };
  const others = without(groups, taken, existing);
  const list = groups.includes(existing)
    ? others.map((group) => (group === existing ? grown : group))
    : [...others, grown];
  const lost = losses.length > 3 ? `nodes from ${losses.length} other groups` : losses.join(", ");
  commit(list, losses.length ? `${name} took ${lost}. Undo gives them back.` : "");
}

export function ungroup(nodes) {
  commit(without(groups, new Set(nodes)));
}

export function rename(group, name) {
  if (!name || name === group.name) return change();
  if (groups.some((other) => other.name === name)) {
    notify(`Another group is called ${name}. To join the two, select this one and give it that name.`);
    return change();
  }
  commit(groups.map((other) => (other === group ? { ...group, name } : other)));
}

export function remove(group) {
  commit(
    groups.filter((other) => other !== group),
    `Removed ${group.name}. Undo brings it back.`,
  );
}

/** Each population's nodes that are in no group become a new group, under a name that is not in use. */
export function suggest() {
  const grouped = groupsByNode();
  const list = [...groups];
  for (const suggested of new Set(run.suggested)) {
    const nodes = allNodes.filter((node) => run.suggested[node] === suggested && !grouped.has(node));
    let name = suggested;
    for (let number = 2; list.some((group) => group.name === name); number++) name = `${suggested} (${number})`;
    if (nodes.length) list.push({ name, nodes, color: freeColor(list) });
  }
  if (list.length > groups.length) commit(list);
  else notify("Every node is in a group already.");
}

/** `named` is a Map from names to nodes. A name that is in use keeps its colour. */
export function replaceAll(named, notice) {
  const kept = groups.filter((group) => named.has(group.name));
  const list = [];
  for (const [name, nodes] of named) {
    const color = kept.find((group) => group.name === name)?.color ?? freeColor([...kept, ...list]);
    list.push({ name, nodes, color });
  }
  commit(list, notice);
}

export const restore = () => commit(RUNS_OWN, "These are the run's own groups again. Undo brings yours back.");

export function undo() {
  if (!canUndo()) return;
  undone.push(groups);
  adopt(earlier.pop());
}

export function redo() {
  if (!canRedo()) return;
  earlier.push(groups);
  adopt(undone.pop());
}

function without(list, nodes, spared = null) {
  return list
    .map((group) => (group === spared ? group : { ...group, nodes: group.nodes.filter((node) => !nodes.has(node)) }))
    .filter((group) => group.nodes.length);
}

function freeColor(list) {
  const used = new Set(list.map((group) => group.color));
  let color = 0;
  while (used.has(color)) color++;
  return color;
}

function commit(list, notice = "") {
  earlier.push(groups);
  undone.length = 0;
  adopt(list, notice);
}

function adopt(list, notice = "") {
  groups = list;
  notify(notice);
  try {
    localStorage.setItem(KEY, JSON.stringify(groups));
    localStorage.setItem(`${KEY} earlier`, JSON.stringify(earlier.slice(-KEPT_STEPS)));
  } catch {
    notify("This browser cannot keep your groups. Download them before you leave.");
    window.onbeforeunload = (event) => event.preventDefault();
  }
  change();
}

/** Lists of groups. `KEY` holds one. */
function recalled(key) {
  try {
    const kept = JSON.parse(localStorage.getItem(key));
    const lists = key === KEY ? [kept] : kept;
    return lists.flat().every((group) => group.name && group.nodes.every((node) => node < nodeCount)) ? lists : null;
  } catch {
    return null; // nothing has been kept, or the browser keeps nothing
  }
}

// Another tab of this tree has changed the groups.
window.addEventListener("storage", (event) => {
  if (event.key !== KEY) return;
  earlier.push(groups);
  groups = recalled(KEY)?.[0] ?? groups;
  change();
});
