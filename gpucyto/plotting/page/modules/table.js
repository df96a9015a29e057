// A table that sorts by any column.

import { add } from "dom";

/**
 * A column has a `title`, a `value(row)` to sort by, and optionally `text(row)`, `onClick(row)` and `largestFirst`.
 * `order` is {column, sign}, and is changed in place. Rows with no value come last.
 */
export function drawTable(table, columns, rows, order, { most = Infinity, classOf = () => "" } = {}) {
  table.replaceChildren();
  const header = add(add(table, "thead"), "tr");
  columns.forEach((column, at) => {
    const cell = add(header, "th", column.isText ? { class: "text" } : {});
    if (order.column === at) cell.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
    add(cell, "button", {}, column.title).onclick = () => {
      order.sign = order.column === at ? -order.sign : column.largestFirst ? -1 : 1;
      order.column = at;
      drawTable(table, columns, rows, order, { most, classOf });
      table.querySelectorAll("thead button")[at].focus();
    };
  });

  const body = add(table, "tbody");
  for (const row of sorted(rows, columns[order.column]?.value, order.sign).slice(0, most)) {
    const line = add(body, "tr", { class: classOf(row) });
    for (const { value, text = value, onClick, isText } of columns) {
      const cell = add(line, "td", isText ? { class: "text" } : {}, onClick ? "" : text(row));
      if (onClick) add(cell, "button", { class: "link" }, text(row)).onclick = () => onClick(row, line);
    }
  }
}

export const collator = new Intl.Collator("en", { numeric: true });

function sorted(rows, value, sign) {
  if (!value) return rows;
  const isKnown = (row) => value(row) !== null && value(row) !== "";
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  const known = rows.filter(isKnown).sort((first, second) => sign * compare(value(first), value(second)));
  return [...known, ...rows.filter((row) => !isKnown(row))];
}
