// The table of functions.

import { changeOf } from "./change.js";
import { byId, element, funcName, withBar } from "./dom.js";
import { showTable } from "./table.js";
import { percent, points, shortAmount } from "./units.js";

/** @import { Change } from "./change.js" */
/** @import { Matches } from "./search.js" */
/** @import { Selected } from "./selection.js" */
/** @import { Column } from "./table.js" */
/** @import { FuncTotals } from "./totals.js" */
/** @import { Update } from "./view.js" */

/** @param {Change} change */
export function changeLabel(change) {
  if (!change.noise) return element("span", change.delta > 0 ? "grew" : "shrank", points(change));
  const title = "Within sampling noise";
  return element("span", { className: "noise", title }, `≈ ${points(change)}`);
}

/**
 * @param {Selected} selected
 * @param {"self" | "total"} key
 * @param {string} title
 * @returns {Column<FuncTotals>[]}
 */
function amountColumns({ profile, total }, key, title) {
  /** @type {Column<FuncTotals>} */
  const share = {
    key,
    title,
    value: (row) => row[key].count,
    cell(row) {
      const { before, after } = changeOf(row[key], total);
      const aside = profile.before ? `${percent(before)} →` : shortAmount(profile, row[key].count);
      const figure = element("span", "share", percent(after));
      return withBar(element("td", "number", element("span", "aside", aside), " ", figure), after);
    },
  };
  /** @type {Column<FuncTotals>} */
  const change = {
    key: `${key}-change`,
    title: `Δ ${title}`,
    value: (row) => changeOf(row[key], total).delta,
    cell: (row) => element("td", "number", changeLabel(changeOf(row[key], total))),
  };
  return profile.before ? [change, share] : [share];
}

/**
 * @param {Selected} selected
 * @param {FuncTotals[]} rows
 * @param {Matches | null} matches
 * @param {string} sort
 * @param {Update} update
 */
export function showFunctions(selected, rows, matches, sort, update) {
  showTable(byId("functions"), {
    columns: [
      ...amountColumns(selected, "self", "Self"),
      ...amountColumns(selected, "total", "Total"),
      {
        key: "function",
        title: "Function",
        text: true,
        value: ({ func }) => func.label.toLowerCase(),
        cell: ({ func }) => element("td", {}, funcName(func)),
      },
    ],
    rows: matches ? rows.filter(({ func }) => matches.funcs[func.id]) : rows,
    sort,
    onSort: (sort) => update({ sort }),
    onChoose: ({ func }) => update({ func: func.label, pause: "" }),
    identify: ({ func }) => func.label,
  });
}
