// Numbers, as people read them.

/** @import { Change } from "./change.js" */
/** @import { Profile } from "./profile.js" */

const GROUPED = new Intl.NumberFormat("en-US");

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${GROUPED.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} share */
export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${(100 * share || 0).toFixed(1)}%`;
}

/** @param {Change} change */
export function points({ delta }) {
  return `${delta < 0 ? "−" : "+"}${Math.abs(100 * delta).toFixed(1)}`;
}

/** @param {Change} change */
export function describeChange(change) {
  const verdict = `${points(change)} points${change.noise ? ", within noise" : ""}`;
  return `${percent(change.before)} → ${percent(change.after)} (${verdict})`;
}

/** @param {number} ms */
export function timeSpan(ms) {
  /** @type {[number, string][]} */
  const units = [
    [3600e3, "h"],
    [60e3, "min"],
    [1e3, "s"],
    [1, "ms"],
  ];
  const [size, unit] = units.find(([size]) => ms >= (size > 1e3 ? 2 * size : size)) ?? [1e-3, "µs"];
  return ms ? `${Number((ms / size).toPrecision(3))} ${unit}` : "0";
}

/**
 * In powers of 1000, as in the text tables.
 * @param {number} bytes
 */
function byteSize(bytes) {
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), 4);
  return `${rounded / 1000 ** power} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/**
 * A time on the timeline.
 * @param {number} ms
 */
export function instant(ms) {
  return `${(ms / 1000).toFixed(3)} s`;
}

/**
 * The same with the time of day, for finding it in a log.
 * @param {Profile} profile
 * @param {number} ms
 */
export function moment({ info, clock }, ms) {
  return instant(ms) + (info.start_ms ? ` (${clock.exact(info.start_ms + ms)})` : "");
}

/**
 * A count as time, where it is known what one stands for.
 * @param {Profile} profile
 * @param {number} count
 */
export function shortAmount({ period, info }, count) {
  if (info.unit.endsWith("/bytes")) return byteSize(count);
  if (info.unit.endsWith("/nanoseconds")) return timeSpan(count / 1e6);
  return period ? timeSpan(count * period) : GROUPED.format(count);
}

/**
 * @param {Profile} profile
 * @param {number} count
 */
export function longAmount(profile, count) {
  const { period, info } = profile;
  if (info.mode === "pauses" || info.unit) return shortAmount(profile, count);
  return plural(count, "sample") + (period ? `, ${timeSpan(count * period)}` : "");
}
