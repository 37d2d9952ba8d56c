// How a share changed between the two profiles of a comparison. The rule for noise is that of
// aggregate/diff.c, repeated because filters and zooming make counts that the writer never saw.

/** @import { Amount, Whole } from "./selection.js" */
/** @import { FuncTotals } from "./totals.js" */

const FEWEST_SAMPLES = 10;

/**
 * @typedef {object} Rule
 * @property {boolean} absolute compare amounts, as parts of the earlier total, and not shares
 * @property {number} scale from the later profile's counts to the earlier's
 * @property {number} deviations how many are noise; 0 where counts are not samples
 */

/**
 * @typedef {object} Change
 * @property {number} before
 * @property {number} after
 * @property {number} delta
 * @property {boolean} noise sampling alone could have made this difference
 */

/**
 * The more functions are compared, the further the luckiest one strays.
 * @param {FuncTotals[]} rows
 */
export function noiseDeviations(rows) {
  const compared = rows.filter(({ total }) => total.before + total.count >= FEWEST_SAMPLES).length;
  return Math.max(3, Math.sqrt(2 * Math.log(20 * Math.max(compared, 1))));
}

/**
 * @param {Amount} amount
 * @param {Whole} total
 * @returns {Change}
 */
export function changeOf(amount, total) {
  const { absolute, scale, deviations } = total.rule;
  const both = amount.before + amount.count;
  const pooled = both / (total.before + total.count);
  const variance = absolute
    ? (both * scale) / total.before ** 2
    : pooled * (1 - pooled) * (1 / total.before + 1 / total.count);
  const before = amount.before / total.before || 0;
  const after = amount.count / (absolute && total.before ? total.before / scale : total.count) || 0;
  const delta = after - before;
  const clear = Math.abs(delta) > deviations * Math.sqrt(variance);
  return { before, after, delta, noise: !clear || (deviations > 0 && both < FEWEST_SAMPLES) };
}
