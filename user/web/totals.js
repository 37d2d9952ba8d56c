// Counts by function, and by the callers, callees and lines of one function.

import { addEntry } from "./selection.js";
import { intern } from "./util.js";

/** @import { Frame, Func } from "./profile.js" */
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
 * For each frame, the totals that it shares with the frames of the same key.
 * @template K
 * @param {Frame[]} frames
 * @param {(frame: Frame) => K} keyOf
 */
function groupFrames(frames, keyOf) {
  /** @type {Map<K, Totals>} */
  const groups = new Map();
  /** @type {(Totals | null)[]} */
  const known = new Array(frames.length).fill(null);
  /** @param {number} id */
  const of = (id) => (known[id] ??= intern(groups, keyOf(frames[id]), newTotals));
  return { groups, of };
}

/**
 * This runs at each zoom, over every frame of every stack.
 * @param {Selected} selected
 * @param {Func} func
 */
export function countNeighbours(selected, func) {
  const { stacks, starts, symbols, firstBefore } = selected.profile;
  const wanted = Uint8Array.from(symbols.frames, (frame) => Number(frame.func === func));
  const own = newTotals();
  const callers = groupFrames(symbols.frames, (frame) => frame.func);
  const callees = groupFrames(symbols.frames, (frame) => frame.func);
  const lines = groupFrames(symbols.frames, (frame) => frame.line);

  /** @param {number} entry */
  function visit(entry) {
    const start = starts[entry];
    const last = starts[entry + 1] - 1;
    for (let at = start; at <= last; at++) {
      if (!wanted[stacks[at]]) continue;
      addFrame(own, selected, entry, at === last);
      // The lines of the earlier profile may have moved since.
      if (entry < firstBefore) addFrame(lines.of(stacks[at]), selected, entry, at === last);
      if (at > start) addFrame(callers.of(stacks[at - 1]), selected, entry, false);
      if (at < last) addFrame(callees.of(stacks[at + 1]), selected, entry, false);
    }
  }
  for (let entry = 0; entry < selected.counts.length; entry++) {
    if (selected.counts[entry]) visit(entry);
  }
  lines.groups.delete(0);
  return { own, callers: callers.groups, callees: callees.groups, lines: lines.groups };
}
