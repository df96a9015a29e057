// The tests, with one entry for each condition of each comparison. A test is shown only while its cells are a group.

import { allGroups, currentName } from "groups";
import { Cells, run, unpack } from "run";

const FEWEST_SUBJECTS = 3;

async function entriesOf({ conditions, ...model }) {
  for (const measure of model.measures) measure.values &&= await unpack(measure.values, Float32Array); // [sample, row]
  return conditions.map(([condition, columns]) => {
    const names = Object.keys(columns);
    const tests = columns.row.map((_, at) => Object.fromEntries(names.map((name) => [name, columns[name][at]])));
    const title = model.reference ? `${condition} against ${model.reference}` : condition;
    return { ...model, condition, title, tests };
  });
}

export const comparisons = (await Promise.all(run.comparisons.map(entriesOf))).flat();

const named = new WeakMap(); // from a list of groups to what each comparison shows under them

/** The tests that hold for the groups as they are now, each with its present `name`, and how many rows do not. */
export function standingTests(comparison) {
  if (!named.has(allGroups())) named.set(allGroups(), new Map());
  const known = named.get(allGroups());
  if (!known.has(comparison)) {
    const names = comparison.rows.map((row) => (row.isNode ? row.name : currentName(row)));
    const tests = comparison.tests.filter(({ row }) => names[row]).map((test) => ({ ...test, name: names[test.row] }));
    known.set(comparison, { tests, lost: names.filter((name) => !name).length });
  }
  return known.get(comparison);
}

export const isFound = (test) => test.q !== null && test.q < run.foundBelow;

export function whyUntested(test) {
  if (Math.min(test.n_reference, test.n_condition) < FEWEST_SUBJECTS) return "too few subjects have enough cells";
  return test.effect === null ? "cannot be estimated" : "the values do not vary";
}

/** What a test was made on, for each of the run's samples. One that took no part has NaN. */
export function valuesOf(comparison, { row, measure }) {
  const { marker, values } = comparison.measures[measure];
  const cells = new Cells(comparison.rows[row].nodes);
  const median = (sample) => (cells.events[sample] >= comparison.leastEvents ? cells.median(marker, sample) : NaN);
  const found = run.samples.map(() => NaN);
  comparison.samples.forEach((sample, at) => {
    found[sample] = marker === null ? values[at * comparison.rows.length + row] : median(sample);
  });
  return found;
}
