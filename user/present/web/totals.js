// Counts by function, and by the callers, callees and lines of one function.

import { addEntry } from "./selection.js";
import { intern } from "./util.js";

/** @import { Func } from "./profile.js" */
/** @import { Amount, Selected } from "./selection.js" */

/**
 * @typedef {object} Totals A recursive function counts once for each sample.
 * @property {Amount} self
 * @property {Amount} total
 * @property {number} lastEntry
 */

/** @typedef {Totals & {func: Func}} FuncTotals */

/** @returns {Totals} */
function newTotals() {
  return { self: { count: 0, before: 0 }, total: { count: 0, before: 0 }, lastEntry: -1 };
}

/**
 * @param {Totals} totals
 * @param {Selected} selected
 * @param {number} entry
 * @param {boolean} leaf
 */
function addFrame(totals, { profile, counts }, entry, leaf) {
  if (totals.lastEntry !== entry) addEntry(totals.total, profile, counts, entry);
  if (leaf) addEntry(totals.self, profile, counts, entry);
  totals.lastEntry = entry;
}

/**
 * @param {Selected} selected
 * @returns {FuncTotals[]}
 */
export function countFunctions(selected) {
  const { stacks, starts, symbols } = selected.profile;
  const rows = symbols.funcs.map((func) => {
    const { self, total, lastEntry } = newTotals();
    return { self, total, lastEntry, func };
  });
  const rowOfFrame = symbols.frames.map((frame) => rows[frame.func.id]);
  for (let entry = 0; entry < selected.counts.length; entry++) {
    if (!selected.counts[entry]) continue;
    for (let at = starts[entry], end = starts[entry + 1]; at < end; at++) {
      addFrame(rowOfFrame[stacks[at]], selected, entry, at === end - 1);
    }
  }
  return rows.filter((row) => row.lastEntry >= 0);
}

/**
 * @param {Selected} selected
 * @param {Func} func
 */
export function countNeighbours(selected, func) {
  const { stacks, starts, symbols, firstBefore } = selected.profile;
  const { frames } = symbols;
  const wanted = Uint8Array.from(frames, (frame) => Number(frame.func === func));
  const own = newTotals();
  /** @type {Map<Func, Totals>} */ const callers = new Map();
  /** @type {Map<Func, Totals>} */ const callees = new Map();
  /** @type {Map<number, Totals>} */ const lines = new Map();

  for (let entry = 0; entry < selected.counts.length; entry++) {
    if (!selected.counts[entry]) continue;
    const [start, last] = [starts[entry], starts[entry + 1] - 1];
    for (let at = start; at <= last; at++) {
      if (!wanted[stacks[at]]) continue;
      const { line } = frames[stacks[at]];
      addFrame(own, selected, entry, at === last);
      // The lines of the earlier profile may have moved since.
      if (line && entry < firstBefore) {
        addFrame(intern(lines, line, newTotals), selected, entry, at === last);
      }
      if (at > start) {
        addFrame(intern(callers, frames[stacks[at - 1]].func, newTotals), selected, entry, false);
      }
      if (at < last) {
        addFrame(intern(callees, frames[stacks[at + 1]].func, newTotals), selected, entry, false);
      }
    }
  }
  return { own, callers, callees, lines };
}
