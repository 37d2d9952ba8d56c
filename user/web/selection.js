// Which samples are in view, once the filters and the range of time are applied.

import { hasChoice } from "./facets.js";

/** @import { Category } from "./category.js" */
/** @import { Facets } from "./facets.js" */
/** @import { Pause, Profile } from "./profile.js" */

/** @typedef {[from: number, to: number]} Span */

/**
 * @typedef {object} Filtered
 * @property {Float64Array} counts by entry; 0 for those left out
 * @property {Pause[]} pauses
 */

/**
 * @typedef {object} Amount
 * @property {number} count
 * @property {number} before the count in the earlier profile of a comparison
 */

/** @typedef {Amount & {rule: import("./change.js").Rule}} Whole */

/**
 * `chosen` is the sum of the counts. `total` is what percentages are of, which is the same unless
 * the filters leave one side of a comparison empty.
 * @typedef {Filtered & {profile: Profile, chosen: Whole, total: Whole}} Selected
 */

/**
 * @param {Profile} profile
 * @param {Facets} facets
 * @param {Record<string, string>} filters
 * @returns {Filtered}
 */
export function applyFilters(profile, facets, filters) {
  const { stacks, starts, entryLabels } = profile;
  let { counts, pauses } = profile;
  for (const [key, value] of Object.entries(filters)) {
    const choice = facets.get(key)?.get(value);
    if (!choice) continue;
    counts = counts.map((count, i) =>
      hasChoice(choice, entryLabels[i], () => stacks.subarray(starts[i], starts[i + 1]))
        ? count
        : 0,
    );
    pauses = pauses.filter(({ labels, frames }) =>
      hasChoice(choice, labels, () => frames.map((frame) => frame.id)),
    );
  }
  return { counts, pauses };
}

/**
 * A sample that stands for many periods, as a long wait does, counts for those inside the range.
 * @param {Profile} profile
 * @param {Filtered} filtered
 * @param {Span} range
 */
function countRange({ samples, period }, filtered, [from, to]) {
  const counts = new Float64Array(filtered.counts.length);
  for (let i = 0; i < samples.length; i++) {
    const [entry, end, count] = [samples.entries[i], samples.ends[i], samples.counts[i]];
    if (!filtered.counts[entry]) continue;
    if (period) {
      const inside = Math.min(end, to) - Math.max(end - count * period, from);
      if (inside > 0) counts[entry] += Math.round(inside / period);
    } else if (end > from && end <= to) {
      counts[entry] += count;
    }
  }
  return counts;
}

/**
 * @param {Profile} profile
 * @param {Filtered} filtered
 * @param {Span | null} range
 * @returns {Selected}
 */
export function applyRange(profile, filtered, range) {
  let { counts, pauses } = filtered;
  if (range) {
    if (profile.samples.length) counts = countRange(profile, filtered, range);
    pauses = pauses.filter(({ time, duration }) => time < range[1] && time + duration >= range[0]);
  }
  const chosen = sumCounts(profile, counts);
  const oneSided = profile.before && !(chosen.before && chosen.count);
  const total = oneSided ? sumCounts(profile, profile.counts) : chosen;
  return { profile, counts, pauses, chosen, total };
}

/**
 * @param {Profile} profile
 * @param {Float64Array} counts
 * @returns {Whole}
 */
export function sumCounts(profile, counts) {
  const total = { count: 0, before: 0, rule: profile.rule };
  counts.forEach((_, entry) => addEntry(total, profile, counts, entry));
  return total;
}

/**
 * @param {Amount} amount
 * @param {Profile} profile
 * @param {Float64Array} counts
 * @param {number} entry
 */
export function addEntry(amount, profile, counts, entry) {
  if (entry < profile.firstBefore) amount.count += counts[entry];
  else amount.before += counts[entry];
}

/**
 * The count of each category, by the frame that was running.
 * @param {Selected} selected
 */
export function countCategories({ profile, counts }) {
  /** @type {Map<Category, number>} */
  const sums = new Map();
  for (let entry = 0; entry < profile.firstBefore; entry++) {
    const category = profile.leafCategory(entry);
    sums.set(category, (sums.get(category) ?? 0) + counts[entry]);
  }
  return sums;
}
