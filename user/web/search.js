// Finding frames by their text.

import { CATEGORIES } from "./category.js";
import { placeOf } from "./profile.js";
import { addEntry } from "./selection.js";

/** @import { Profile } from "./profile.js" */
/** @import { Amount, Selected } from "./selection.js" */

/**
 * @typedef {object} Matches
 * @property {Uint8Array} frames
 * @property {Uint8Array} funcs
 * @property {string} problem why the query means nothing, if it does not
 * @property {string} category the one that was asked for, if any
 */

/**
 * The category that "is:native" names, by its key or by its name in the legend.
 * @param {string} word
 */
function categoryNamed(word) {
  const named = (/** @type {string[]} */ [key, name]) =>
    [key, name.toLowerCase()].includes(word.trim().toLowerCase());
  return Object.entries(CATEGORIES).find(named)?.[0] ?? "";
}

/**
 * "/…/" is a regular expression, and all else plain text in either case.
 * @param {string} query
 * @returns {(text: string) => boolean}
 */
function compileQuery(query) {
  const regex = /^\/(.+)\/(i?)$/.exec(query);
  if (regex) {
    const pattern = new RegExp(regex[1], regex[2]);
    return (text) => pattern.test(text);
  }
  const lower = query.toLowerCase();
  return (text) => text.toLowerCase().includes(lower);
}

/**
 * @param {Profile} profile
 * @param {string} typed
 * @returns {Matches | null}
 */
export function findMatches({ symbols }, typed) {
  const query = typed.trim();
  if (!query) return null;
  const frames = new Uint8Array(symbols.frames.length);
  const funcs = new Uint8Array(symbols.funcs.length);
  const kind = /^is:(.*)/i.exec(query);
  const category = kind ? categoryNamed(kind[1]) : "";
  if (kind && !category) return { frames, funcs, category, problem: "no such kind" };
  let test;
  try {
    test = compileQuery(query);
  } catch {
    return { frames, funcs, category, problem: "invalid pattern" };
  }
  for (const frame of symbols.frames) {
    const { id, name, file } = frame.func;
    if (kind ? frame.category === category : test(file ? `${name} (${placeOf(frame)})` : name)) {
      frames[frame.id] = funcs[id] = 1;
    }
  }
  return { frames, funcs, category, problem: "" };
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
