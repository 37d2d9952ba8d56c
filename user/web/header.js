// What was recorded, how, and what was lost.

import { byId, element, fill } from "./dom.js";
import { plural, timeSpan } from "./units.js";

/** @import { Clock } from "./clock.js" */
/** @import { Payload, RawProfile } from "./payload.js" */
/** @import { Profile } from "./profile.js" */

/** @type {Record<string, string>} */
const MODES = {
  cpu: "CPU time",
  wall: "Wall time",
  offcpu: "Time off the CPU",
  gil: "Time waiting for the GIL",
  pauses: "Time in pauses",
};

/**
 * @param {RawProfile} info
 * @param {Clock} clock
 * @param {number} samples
 * @param {(string | false)[]} more
 */
function describeRecording(info, clock, samples, more) {
  const { mode, period_ns, duration_us, start_ms, tally, unit, overflow } = info;
  const sampled = mode !== "pauses";
  const [taken, ...losses] = tally.split("; ");
  if (overflow) losses.push(`${overflow} without a stack, as the profile was full`);
  const facts = [
    period_ns > 0 &&
      MODES[mode] + (sampled ? ` at ${Number((1e9 / period_ns).toFixed(1))} Hz` : ""),
    sampled && (unit ? `${samples.toLocaleString("en-US")} ${unit}` : plural(samples, "sample")),
    duration_us > 0 && `over ${timeSpan(duration_us / 1000)}`,
    ...more,
    start_ms > 0 && `${clock.text(start_ms)} ${clock.zone}`,
    !losses.length && (tally.endsWith("none lost") ? "nothing lost" : tally),
  ];
  return [
    ...facts.map((fact) => (fact ? element("span", {}, fact) : null)),
    ...losses.map((loss) => element("span", { className: "loss", title: taken }, loss)),
  ];
}

/**
 * A pid means nothing to whoever is sent the page, so a few commands are named too.
 * @param {RawProfile} info
 */
function titleOf({ title, labels }) {
  const commands = [...new Set(labels.map(({ command }) => String(command ?? "")))].filter(Boolean);
  if (commands.length > 3 || commands.some((command) => title.includes(command))) return title;
  return [commands.join(", "), title].filter(Boolean).join(" · ");
}

/** @param {Float64Array} counts */
function sum(counts) {
  return counts.reduce((a, b) => a + b, 0);
}

/**
 * @param {Payload} payload
 * @param {Profile} profile
 */
export function showHeader({ version, query }, profile) {
  const { info, before, counts, firstBefore, threads, pauses, samples, clock } = profile;
  const title =
    (query && (query.typed.service || "All services")) ||
    [before && titleOf(before), titleOf(info)].filter(Boolean).join(" → ") ||
    (before ? "Comparison" : "Profile");
  document.title = `${title} · pybpf`;
  Object.assign(byId("title"), { textContent: title, title });
  byId("version").textContent = `pybpf ${version}`;

  const total = sum(counts.subarray(0, firstBefore));
  if (before) {
    /** @type {(side: string, raw: RawProfile, count: number) => HTMLElement} */
    const line = (side, raw, count) =>
      element("p", {}, element("b", {}, side), ...describeRecording(raw, clock, count, []));
    const earlier = sum(counts.subarray(firstBefore));
    return fill(byId("facts"), line("Before", before, earlier), line("After", info, total));
  }
  const processCount = new Set(threads.map(({ process }) => process).filter(Boolean)).size;
  const threadCount = new Set(threads.filter(({ name }) => name).map(({ key }) => key)).size;
  const untimed = samples.length > 0 ? total - sum(samples.counts) : 0;
  const facts = describeRecording(info, clock, total, [
    processCount > 1 && `${processCount} processes`,
    threadCount > 0 && plural(threadCount, "thread"),
    pauses.length > 0 && plural(pauses.length, "pause"),
  ]);
  const gap =
    untimed > 0 && element("span", "loss", `${plural(untimed, "sample")} not on the timeline`);
  fill(byId("facts"), element("p", {}, ...facts, gap));
}
