// How a share changed between the two profiles of a comparison. The rule for noise is that of
// aggregate/diff.c, repeated because filters and zooming make counts that the writer never saw.

/** @import { Amount, Whole } from "./selection.js" */

const FEWEST_SAMPLES = 10;

/**
 * @typedef {object} Rule
 * @property {string} basis "shares"; or "amounts" or "rates", as parts of the earlier total
 * @property {number} scale from the later profile's counts to the earlier's
 * @property {boolean} sampled the counts are samples, and so have noise
 */

/**
 * @typedef {object} Change
 * @property {number} before
 * @property {number} after
 * @property {number} delta
 * @property {boolean} noise sampling alone could have made this difference
 */

/**
 * How many standard errors two Poisson counts are apart, by their likelihood ratio.
 * @param {Amount} amount
 * @param {number} scale
 */
function countsApart({ before, count }, scale) {
  const expected = (before + count) / (1 + scale);
  const term = (/** @type {number} */ n, /** @type {number} */ mean) => n && n * Math.log(n / mean);
  return Math.sqrt(Math.max(2 * (term(before, expected * scale) + term(count, expected)), 0));
}

/**
 * @param {Amount} amount
 * @param {Whole} total
 * @returns {Change}
 */
export function changeOf(amount, total) {
  const { basis, scale, sampled } = total.rule;
  const absolute = basis !== "shares";
  const both = amount.before + amount.count;
  const pooled = both / (total.before + total.count);
  const before = amount.before / total.before || 0;
  const after = amount.count / (absolute && total.before ? total.before / scale : total.count) || 0;
  const delta = after - before;
  const apart = absolute
    ? countsApart(amount, scale)
    : Math.abs(delta) / Math.sqrt(pooled * (1 - pooled) * (1 / total.before + 1 / total.count));
  // There is room for many small functions, and the luckiest of many strays further.
  const deviations = Math.max(3, Math.sqrt(2 * Math.log(20 / pooled)));
  const clear = both >= FEWEST_SAMPLES && apart > deviations;
  return { before, after, delta, noise: sampled ? !clear : !delta };
}
