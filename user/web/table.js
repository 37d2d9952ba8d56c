// A sortable table that shows a long list a part at a time.

import { element, fill } from "./dom.js";
import { stepFocus } from "./focus.js";
import { plural } from "./units.js";

const PAGE = 200;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {boolean} [text] left-aligned, and sorted upwards at first
 * @property {(row: Row) => number | string} value to sort by
 * @property {(row: Row) => HTMLTableCellElement} cell
 */

/**
 * @template Row
 * @typedef {object} Table
 * @property {Column<Row>[]} columns the first sorts it unless `sort` names another
 * @property {Row[]} rows
 * @property {string} sort
 * @property {(sort: string) => void} onSort
 * @property {(row: Row) => void} onChoose
 * @property {(row: Row) => string} identify
 */

/**
 * @template Row
 * @param {HTMLElement} container
 * @param {Table<Row>} table
 */
export function showTable(container, { columns, rows, sort, onSort, onChoose, identify }) {
  const named = columns.find(({ key }) => key === sort.replace(/^-/, ""));
  const sorter = named ?? columns[0];
  const direction = named && !sort.startsWith("-") ? 1 : -1;
  const sorted = rows.map((row) => ({ row, value: sorter.value(row) }));
  sorted.sort((a, b) => (a.value > b.value ? direction : a.value < b.value ? -direction : 0));

  const headings = columns.map((column) => {
    const ascend = column === sorter ? direction < 0 : column.text;
    const onclick = () => onSort(ascend ? column.key : `-${column.key}`);
    const ariaSort = column !== sorter ? null : direction > 0 ? "ascending" : "descending";
    const className = `${column.key} ${column.text ? "text" : "number"}`;
    const button = element("button", { onclick }, column.title);
    button.dataset.key = `heading ${column.key}`;
    return element("th", { className, ariaSort }, button);
  });

  const body = element("tbody");
  // Only one row is a stop for Tab. The arrows reach the others.
  body.addEventListener("focusin", ({ target }) => {
    for (const line of body.rows) line.tabIndex = line === target ? 0 : -1;
  });
  /** @type {(column: Column<Row>, row: Row) => HTMLElement} */
  const cellOf = (column, row) => {
    const cell = column.cell(row);
    cell.classList.add(column.key);
    return cell;
  };
  const more = element("button", { className: "more", onclick: extend });
  function extend() {
    for (const { row } of sorted.slice(body.rows.length, body.rows.length + PAGE)) {
      const tabIndex = body.rows.length ? -1 : 0;
      const line = element("tr", { tabIndex }, ...columns.map((column) => cellOf(column, row)));
      line.dataset.key = line.dataset.id = identify(row);
      line.onclick = () => onChoose(row);
      line.onkeydown = (event) => {
        if (event.key === "Enter") onChoose(row);
        else if (!line.nextSibling && event.key.endsWith("Down")) extend();
      };
      body.append(line);
    }
    more.hidden = body.rows.length === sorted.length;
    more.textContent = `Show more of ${plural(sorted.length, "row")}`;
  }
  extend();

  const head = element("thead", {}, element("tr", {}, ...headings));
  const empty = !rows.length && element("p", "empty", "Nothing matches.");
  fill(container, element("table", {}, head, body), more, empty);
}

/**
 * @param {HTMLElement} container
 * @param {string} id
 */
export function markRow(container, id) {
  for (const row of container.querySelectorAll("tr")) {
    row.classList.toggle("chosen", row.dataset.id === id);
  }
}

/**
 * Returns whether the key moves between rows.
 * @param {HTMLElement} container
 * @param {string} key
 */
export function pressInTable(container, key) {
  return Boolean(stepFocus(key, [...(container.querySelector("tbody")?.rows ?? [])]));
}
