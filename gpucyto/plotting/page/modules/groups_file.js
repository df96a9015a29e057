// Groups as a table of node and group, which `gpucyto apply --groups` reads.

import { dsvFormat } from "d3";
import { nodeCount, run } from "run";

const SEPARATORS = [",", ";", "\t", "|"];
const HEADERS = [
  ["node", "cluster"],
  ["group", "name", "bubble"],
];
const FORMULA = /^(?=[-=+@])(?![-+]?[\d.]+$)/; // a leading apostrophe keeps a spreadsheet from running such a name
const BYTE_ORDER_MARK = "\ufeff"; // without it, Excel garbles accents

export function toCsv(groups) {
  const rows = groups.flatMap(({ name, nodes }) => nodes.map((node) => [node + 1, name.replace(FORMULA, "'"), run.tree]));
  rows.sort(([first], [second]) => first - second);
  return `${BYTE_ORDER_MARK}${dsvFormat(",").formatRows([["node", "group", "tree"], ...rows])}\n`;
}

/** A Map from names to nodes. Throws an Error that names the line. */
export function fromCsv(text) {
  if (text.includes("\ufffd")) throw new Error('it is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8"');
  for (const separator of SEPARATORS) {
    const rows = dsvFormat(separator).parseRows(text, (cells) => cells.map((cell) => cell.trim()));
    const header = rows.findIndex((cells) => !columnsOf(cells).includes(-1));
    if (header >= 0) return readRows(rows, header);
  }
  throw new Error("it needs the columns node and group");
}

function columnsOf(cells) {
  const headers = cells.map((cell) => cell.toLowerCase());
  return HEADERS.map((names) => names.map((name) => headers.indexOf(name)).find((column) => column >= 0) ?? -1);
}

function readRows(rows, header) {
  const columns = columnsOf(rows[header]);
  const treeColumn = rows[header].findIndex((cell) => cell.toLowerCase() === "tree");
  if (rows.slice(header + 1).some((cells) => cells[treeColumn] && cells[treeColumn].toLowerCase() !== run.tree)) {
    throw new Error("it is for another tree, in which the same numbers are other nodes");
  }
  const names = new Map();
  rows.forEach((cells, at) => {
    const [number, written] = columns.map((column) => cells[column] ?? "");
    if (at <= header || !written) return;
    const node = Number(number.replace(",", ".")) - 1;
    const name = written.startsWith("'") && FORMULA.test(written.slice(1)) ? written.slice(1) : written;
    if (!Number.isInteger(node) || node < 0 || node >= nodeCount) {
      throw new Error(`in line ${at + 1}, "${number}" is not a node from 1 to ${nodeCount}`);
    }
    if ((names.get(node) ?? name) !== name) throw new Error(`line ${at + 1} puts node ${number} in a second group`);
    names.set(node, name);
  });
  if (!names.size) throw new Error("it puts no node in a group");
  const named = new Map();
  for (const [node, name] of names) named.set(name, [...(named.get(name) ?? []), node]);
  return named;
}
