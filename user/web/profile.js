// The profile as the page uses it. In a comparison it holds the stacks of both sides.

import { categoryOf, shortenFile } from "./category.js";
import { Clock } from "./clock.js";
import { hashText, intern } from "./util.js";

/** @import { Category } from "./category.js" */
/** @import { Labels, Payload, RawFrame, RawProfile } from "./payload.js" */

const ROOTS = new Set(["process", "thread", "interpreter"]);
const FLAG_JIT = 1;
const FLAG_INLINED = 2;

/**
 * @typedef {object} Func
 * @property {number} id
 * @property {string} name
 * @property {string} file
 * @property {string} path
 * @property {string} label unique, and as folded text spells it
 * @property {string} library its package, where it is a library's
 * @property {string} marker what it stands for, where it is no code: "wait", "task" and so on
 * @property {string} subject a marker's reason or name
 * @property {string} root "process", "thread" or "interpreter" where it marks one
 * @property {number} firstLine
 * @property {Category} category
 */

/**
 * @typedef {object} Frame
 * @property {number} id
 * @property {Func} func
 * @property {number} line
 * @property {string} note how a JIT ran it
 * @property {Category} category
 * @property {number} lineless the frame that differs from this one only in having no line
 */

/**
 * @typedef {object} Thread
 * @property {string} key
 * @property {string} name
 * @property {string} process
 */

/**
 * @typedef {object} Pause
 * @property {string} id which does not depend on what else the page holds
 * @property {string} kind
 * @property {Labels} attributes
 * @property {number} time in milliseconds, like every time in the page
 * @property {number} duration
 * @property {number} labels
 * @property {Frame[]} frames root first
 */

/** Frames and functions, each kept once. */
class Symbols {
  /** @type {Frame[]} */ frames = [];
  /** @type {Func[]} */ funcs = [];
  /** @type {Map<string, Func>} */ funcByLabel = new Map();
  /** @type {Map<string, Frame>} */ #frameByKey = new Map();

  /** @param {RawFrame} raw */
  add(raw) {
    const [name, given, whole, line, firstLine, kind, flags, library, marker = "", subject = ""] =
      raw;
    const label = kind === "kernel" ? `${name}_[k]` : given ? `${name} (${given})` : name;
    const func = intern(this.funcByLabel, label, () => {
      const category = categoryOf(raw);
      const file = category === "library" ? shortenFile(given) : given;
      const path = whole || given;
      const meaning = { marker, subject, root: ROOTS.has(marker) ? marker : "", category };
      const id = this.funcs.length;
      return (this.funcs[id] = { id, name, file, path, label, library, firstLine, ...meaning });
    });
    return this.#frame(func, line, flags);
  }

  /**
   * @param {string} marker
   * @param {string} [subject]
   */
  marker(marker, subject = "") {
    const name = `[${subject ? `${marker} ${subject}` : marker}]`;
    return this.add([name, "", "", 0, 0, "marker", 0, "", marker, subject]);
  }

  /**
   * @param {Func} func
   * @param {number} line
   * @param {number} flags
   * @returns {Frame}
   */
  #frame(func, line, flags) {
    return intern(this.#frameByKey, `${func.id} ${line} ${flags}`, () => {
      const lineless = line ? this.#frame(func, 0, flags).id : this.frames.length;
      const note = flags & FLAG_INLINED ? "inlined" : flags & FLAG_JIT ? "compiled" : "";
      const category = note ? "jit" : func.category;
      const id = this.frames.length;
      return (this.frames[id] = { id, func, line, note, category, lineless });
    });
  }
}

/**
 * @param {Labels} labels
 * @param {boolean} byName leave ids out, since two recordings never share them
 * @returns {Thread}
 */
function threadOf({ pid, tid, thread, command }, byName) {
  return {
    key: `${pid ?? ""}/${tid ?? thread ?? ""}`,
    name: [thread, !byName && tid].filter(Boolean).join(" "),
    process: [command, !byName && pid].filter(Boolean).join(" "),
  };
}

/**
 * What a zoom calls a frame in the address. Its number would change with the samples around it.
 * @param {Frame} frame
 */
export function keyOfFrame({ func, line, note }) {
  return hashText(`${func.label} ${line} ${note}`).toString(36);
}

/** @param {Payload} payload */
function ruleOf({ profile, before, basis }) {
  const rates = (before?.period_ns && profile.period_ns / before.period_ns) || 1;
  const lengths = before && basis === "rates" ? before.duration_us / profile.duration_us : 1;
  return { basis: before ? basis : "shares", scale: rates * lengths, sampled: !profile.unit };
}

/**
 * A profile of nothing but pauses is shown as one count for each of their microseconds.
 * @param {RawProfile} raw
 * @returns {RawProfile}
 */
function weighPauses(raw) {
  const entries = [];
  const samples = [];
  let time = 0;
  for (const [id, { labels, time_us, duration_us, frames }] of raw.pauses.entries()) {
    entries.push(labels, duration_us, 0, frames.length, ...frames);
    samples.push(time_us + duration_us - time, id, duration_us);
    time = time_us + duration_us;
  }
  return { ...raw, mode: "pauses", period_ns: 1000, entries, samples };
}

/** @param {RawProfile[]} sides */
function measureEntries(sides) {
  let count = 0;
  let frames = 0;
  for (const { entries } of sides) {
    for (let at = 0; at < entries.length; at += 4 + entries[at + 3], count++) {
      frames += entries[at + 2] + entries[at + 3];
    }
  }
  return { count, frames };
}

/** @param {RawProfile} raw */
function readSamples({ samples }) {
  const length = samples.length / 3;
  const [ends, counts] = [new Float64Array(length), new Float64Array(length)];
  const entries = new Int32Array(length);
  for (let i = 0, time = 0; i < length; i++) {
    time += samples[3 * i];
    ends[i] = time / 1000;
    entries[i] = samples[3 * i + 1];
    counts[i] = samples[3 * i + 2];
  }
  return { length, ends, entries, counts };
}

export class Profile {
  /** @type {Labels[]} */ labels = [];
  /** @type {Pause[]} */ pauses = [];
  entryCount = 0;

  /** @param {Payload} payload */
  constructor(payload) {
    const { profile, before, sources, query } = payload;
    // The agent's page always shows what it sampled, and a range may well have only pauses.
    const onlyPauses = !query && !profile.entries.length && profile.pauses.length > 0;
    this.query = query;
    this.clock = new Clock(profile.start_ms || Date.now());
    this.info = onlyPauses ? weighPauses(profile) : profile;
    this.before = before;
    /** @type {Symbols} */
    this.symbols = new Symbols();
    /** @type {import("./change.js").Rule} */
    this.rule = ruleOf(payload);
    this.sources = sources && new Map(sources);
    this.period = this.info.period_ns / 1e6;

    const size = measureEntries(before ? [this.info, before] : [this.info]);
    /** The frames of entry i, root first, lie from starts[i] to starts[i + 1]. */
    this.stacks = new Int32Array(size.frames);
    this.starts = new Int32Array(size.count + 1);
    this.entryLabels = new Int32Array(size.count);
    this.counts = new Float64Array(size.count);

    const frames = this.#addEntries(this.info);
    /** The entries from here on are those of the earlier profile. */
    this.firstBefore = this.entryCount;
    if (before) this.#addEntries(before);

    this.samples = readSamples(this.info);
    this.pauses = profile.pauses.map((pause) => ({
      id: [pause.kind, profile.labels[pause.labels].tid, pause.time_us, pause.duration_us].join(
        ".",
      ),
      kind: pause.kind,
      attributes: pause.attributes ?? {},
      time: pause.time_us / 1000,
      duration: pause.duration_us / 1000,
      labels: pause.labels,
      frames: pause.frames.map((frame) => frames[frame]),
    }));
    this.duration = Math.max(
      profile.duration_us / 1000,
      this.samples.ends.reduce((a, b) => Math.max(a, b), 0),
      this.pauses.reduce((end, pause) => Math.max(end, pause.time + pause.duration), 0),
    );
    this.threads = this.labels.map((labels) => threadOf(labels, Boolean(before)));
    const present = new Set(this.symbols.funcs.map((func) => func.root));
    /** The frames that split the graph, unless the stacks came with such frames. */
    this.roots = this.threads.map(({ name, process }) => ({
      process: process && !present.has("process") ? this.symbols.marker("process", process).id : -1,
      thread: name && !present.has("thread") ? this.symbols.marker("thread", name).id : -1,
    }));
  }

  /** @param {RawProfile} raw */
  #addEntries({ frames: rawFrames, labels, entries }) {
    const frames = rawFrames.map((frame) => this.symbols.add(frame));
    const ids = Int32Array.from(frames, (frame) => frame.id);
    const { stacks, starts } = this;
    for (let at = 0, previous = 0; at < entries.length; ) {
      const entry = this.entryCount++;
      this.entryLabels[entry] = this.labels.length + entries[at++];
      this.counts[entry] = entries[at++];
      let end = starts[entry];
      for (let shared = entries[at++]; shared > 0; shared--) stacks[end++] = stacks[previous++];
      for (let fresh = entries[at++]; fresh > 0; fresh--) stacks[end++] = ids[entries[at++]];
      starts[entry + 1] = end;
      previous = starts[entry];
    }
    this.labels = this.labels.concat(labels);
    return frames;
  }

  /** @param {number} entry */
  leafCategory(entry) {
    const end = this.starts[entry + 1];
    return end > this.starts[entry] ? this.symbols.frames[this.stacks[end - 1]].category : "marker";
  }
}

/**
 * "file.py:42", or as much of that as is known.
 * @param {Frame} frame
 */
export function placeOf({ func, line }) {
  return line ? `${func.file}:${line}` : func.file;
}
