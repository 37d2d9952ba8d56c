// Finding frames by their text.

import { placeOf } from "./profile.js";
import { addEntry } from "./selection.js";

/** @import { Profile } from "./profile.js" */
/** @import { Amount, Selected } from "./selection.js" */

/**
 * @typedef {object} Matches
 * @property {Uint8Array} frames
 * @property {Uint8Array} funcs
 * @property {boolean} invalid
 */

/**
 * "/…/" is a regular expression, "is:native" a category, and all else plain text in either case.
 * @param {string} query
 * @returns {(text: string, category: string) => boolean}
 */
function compileQuery(query) {
  if (query.startsWith("is:")) return (_, category) => category === query.slice(3);
  if (/^\/.+\/$/.test(query)) {
    const pattern = new RegExp(query.slice(1, -1));
    return (text) => pattern.test(text);
  }
  const lower = query.toLowerCase();
  return (text) => text.toLowerCase().includes(lower);
}

/**
 * @param {Profile} profile
 * @param {string} query
 * @returns {Matches | null}
 */
export function findMatches({ symbols }, query) {
  if (!query) return null;
  const frames = new Uint8Array(symbols.frames.length);
  const funcs = new Uint8Array(symbols.funcs.length);
  let test;
  try {
    test = compileQuery(query);
  } catch {
    return { frames, funcs, invalid: true };
  }
  for (const frame of symbols.frames) {
    const { id, name, file } = frame.func;
    if (test(file ? `${name} (${placeOf(frame)})` : name, frame.category)) {
      frames[frame.id] = funcs[id] = 1;
    }
  }
  return { frames, funcs, invalid: false };
}

/**
 * The samples with a match anywhere in their stack, each counted once.
 * @param {Selected} selected
 * @param {Matches} matches
 * @returns {Amount}
 */
export function countMatches({ profile, counts }, { frames }) {
  const { stacks, starts } = profile;
  const amount = { count: 0, before: 0 };
  for (let entry = 0; entry < counts.length; entry++) {
    let at = starts[entry];
    while (at < starts[entry + 1] && !frames[stacks[at]]) at++;
    if (at < starts[entry + 1]) addEntry(amount, profile, counts, entry);
  }
  return amount;
}
