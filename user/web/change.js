// How a share changed between the two profiles of a comparison. The rule for noise is that of
// aggregate/diff.c, repeated because filters and zooming make counts that the writer never saw.

/** @import { Amount, Whole } from "./selection.js" */

const FEWEST_SAMPLES = 10;

/**
 * @typedef {object} Rule
 * @property {boolean} absolute compare amounts, as parts of the earlier total, and not shares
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
 * @param {Amount} amount
 * @param {Whole} total
 * @returns {Change}
 */
export function changeOf(amount, total) {
  const { absolute, scale, sampled } = total.rule;
  const both = amount.before + amount.count;
  const pooled = both / (total.before + total.count);
  const variance = absolute
    ? (both * scale) / total.before ** 2
    : pooled * (1 - pooled) * (1 / total.before + 1 / total.count);
  const before = amount.before / total.before || 0;
  const after = amount.count / (absolute && total.before ? total.before / scale : total.count) || 0;
  const delta = after - before;
  // There is room for many small functions, and the luckiest of many strays further.
  const deviations = Math.max(3, Math.sqrt(2 * Math.log(20 / pooled)));
  const clear = both >= FEWEST_SAMPLES && Math.abs(delta) > deviations * Math.sqrt(variance);
  return { before, after, delta, noise: sampled ? !clear : !delta };
}
