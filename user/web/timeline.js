// A lane for each thread: what kind of code it ran when, and its pauses. Dragging picks a range.

import { CATEGORIES } from "./category.js";
import { byId, element, fill, hideTooltip, prepareCanvas, showTooltip, swatch } from "./dom.js";
import { choosePause, colourOfKind, blamedFrameOf, describePause, nameOfKind } from "./pauses.js";
import { instant, moment, plural, timeSpan } from "./units.js";
import { intern } from "./util.js";
import { SHORTEST_SPAN } from "./view.js";

/** @import { Palette } from "./palette.js" */
/** @import { Pause, Profile, Thread } from "./profile.js" */
/** @import { Filtered, Span } from "./selection.js" */
/** @import { Update } from "./view.js" */

const LANE = 24;
const PAUSE_STRIP = 6;
const MOST_STRIPS = 8;
const COLUMN = 3;
const TICK_ROOM = 70;
const MOST_LANES = 200;
const SHORTEST_DRAG = 4;
const CATEGORY_KEYS = Object.keys(CATEGORIES);

/**
 * @typedef {object} Lane
 * @property {Thread} thread
 * @property {number[]} samples
 * @property {Pause[]} pauses
 * @property {number} busy
 * @property {Pause[][]} strips the pauses again, in rows where they do not overlap
 * @property {number} top
 * @property {number} height
 */

/**
 * Puts each pause in the first strip that has room, so that one lies below those that contain it.
 * @param {Pause[]} pauses
 */
function stackPauses(pauses) {
  /** @type {Pause[][]} */
  const strips = [];
  const fits = (/** @type {Pause} */ last, /** @type {Pause} */ next) =>
    last.time + last.duration <= next.time;
  for (const pause of [...pauses].sort((a, b) => a.time - b.time || b.duration - a.duration)) {
    const free = strips.findIndex((strip) => fits(strip[strip.length - 1], pause));
    (strips[free >= 0 ? free : Math.min(strips.length, MOST_STRIPS - 1)] ??= []).push(pause);
  }
  return strips;
}

/**
 * The busiest first.
 * @param {Profile} profile
 * @param {Filtered} filtered
 */
function findLanes({ samples, threads, entryLabels, period }, { counts, pauses }) {
  /** @type {Map<string, Lane>} */
  const lanes = new Map();
  const laneOf = threads.map((thread) =>
    intern(lanes, thread.key, () => ({
      thread,
      samples: [],
      pauses: [],
      busy: 0,
      strips: [],
      top: 0,
      height: 0,
    })),
  );
  for (let i = 0; i < samples.length; i++) {
    if (!counts[samples.entries[i]]) continue;
    const lane = laneOf[entryLabels[samples.entries[i]]];
    lane.samples.push(i);
    lane.busy += samples.counts[i] * (period || 1);
  }
  for (const pause of pauses) laneOf[pause.labels].pauses.push(pause);
  const used = [...lanes.values()].filter((lane) => lane.busy || lane.pauses.length);
  let top = 0;
  for (const lane of used.sort((a, b) => b.busy - a.busy)) {
    lane.strips = stackPauses(lane.pauses);
    lane.top = top;
    top += lane.height = LANE + Math.max(lane.strips.length - 1, 0) * PAUSE_STRIP;
  }
  return used;
}

/**
 * For each column and category, the part of the column's time that the lane spent there.
 * @param {Profile} profile
 * @param {Lane} lane
 * @param {Span} shown
 * @param {number} columns
 */
function fillColumns(profile, lane, [from, to], columns) {
  const { samples, period } = profile;
  const scale = columns / (to - from);
  const parts = new Float32Array(columns * CATEGORY_KEYS.length);
  for (const i of lane.samples) {
    const category = CATEGORY_KEYS.indexOf(profile.leafCategory(samples.entries[i]));
    const end = (samples.ends[i] - from) * scale;
    const start = end - (period ? samples.counts[i] * period * scale : 1);
    for (let column = Math.max(0, Math.floor(start)); column < Math.min(end, columns); column++) {
      const inside = Math.min(end, column + 1) - Math.max(start, column);
      parts[column * CATEGORY_KEYS.length + category] += inside;
    }
  }
  const size = CATEGORY_KEYS.length;
  return Array.from({ length: columns }, (_, i) => parts.subarray(i * size, (i + 1) * size));
}

/** @param {Float32Array} parts */
function sumOfParts(parts) {
  return parts.reduce((a, b) => a + b);
}

/**
 * A round step that gives at most so many ticks.
 * @param {number} duration
 * @param {number} most
 */
function tickStep(duration, most) {
  const least = duration / Math.max(most, 1);
  const unit = [3600e3, 60e3].find((size) => least > size / 2) ?? 1;
  const power = unit * 10 ** Math.floor(Math.log10(least / unit));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * @param {number} time
 * @param {number} step
 */
function tickLabel(time, step) {
  const [size, unit] = step >= 3600e3 ? [3600e3, "h"] : step >= 60e3 ? [60e3, "min"] : [1e3, "s"];
  return `${Number((time / size).toFixed(6))} ${unit}`;
}

export class Timeline {
  #track = byId("track");
  #canvas = /** @type {HTMLCanvasElement} */ (byId("track-canvas"));
  /** @type {Lane[]} */ #lanes = [];
  /** @type {Palette | undefined} */ #palette;
  /** @type {Span} */ #shown = [0, 0];
  /** @type {Span | null} */ #range = null;
  /** @type {number | null} */ #dragStart = null;
  /** @type {Pause | undefined} */ #chosen;
  #profile;
  #update;

  /**
   * @param {Profile} profile
   * @param {Update} update
   */
  constructor(profile, update) {
    this.#profile = profile;
    this.#update = update;
    byId("timeline").hidden =
      !profile.duration || !(profile.samples.length + profile.pauses.length);
    new ResizeObserver(() => this.#draw()).observe(this.#track);
    this.#canvas.onpointerdown = (event) => {
      if (event.button) return;
      this.#dragStart = event.offsetX;
      this.#canvas.setPointerCapture(event.pointerId);
    };
    this.#canvas.onpointermove = (event) => this.#move(event);
    this.#canvas.onpointerup = (event) => this.#release(event);
    this.#canvas.onpointerleave = hideTooltip;
    this.#canvas.onpointercancel = () => {
      this.#dragStart = null;
      this.#shade(this.#range);
    };
  }

  /**
   * @param {Filtered} filtered
   * @param {Span | null} magnified
   * @param {Palette} palette
   */
  show(filtered, magnified, palette) {
    this.#shown = magnified ?? [0, this.#profile.duration];
    const lanes = findLanes(this.#profile, filtered);
    const severalProcesses = new Set(lanes.map((lane) => lane.thread.process)).size > 1;
    this.#lanes = lanes.slice(0, MOST_LANES);
    this.#palette = palette;
    const names = this.#lanes.map(({ thread: { name, process }, height }) => {
      const label = element(
        "div",
        { title: `${name}\n${process}` },
        name || process || "all threads",
        severalProcesses && name && element("span", "place", ` ${process}`),
      );
      label.style.height = `${height}px`;
      return label;
    });
    const rest = lanes.length - names.length;
    fill(byId("lane-names"), ...names, rest > 0 && element("div", {}, plural(rest, "more thread")));
    const kinds = [...new Set(filtered.pauses.map(({ kind }) => kind))].sort();
    fill(
      byId("pause-legend"),
      ...kinds.map((kind) => element("span", {}, swatch(colourOfKind(kind)), nameOfKind(kind))),
    );
    this.#draw();
  }

  /** @param {Span | null} range */
  showRange(range) {
    this.#shade((this.#range = range));
  }

  /** @param {Span | null} range */
  #shade(range) {
    const brush = byId("brush");
    brush.hidden = !range;
    if (!range) return;
    const [left, right] = range.map((time) => 100 * this.#across(time));
    Object.assign(brush.style, { left: `${left}%`, width: `${right - left}%` });
  }

  /**
   * Where a time is on the track, from 0 to 1.
   * @param {number} time
   */
  #across(time) {
    const [from, to] = this.#shown;
    return Math.max(0, Math.min((time - from) / (to - from), 1));
  }

  /** @param {number} x */
  #timeAt(x) {
    const [from, to] = this.#shown;
    return from + Math.max(0, Math.min(x / this.#track.clientWidth, 1)) * (to - from);
  }

  /**
   * @param {PointerEvent} event
   * @returns {Span | null}
   */
  #dragged({ offsetX }) {
    const start = this.#dragStart;
    if (start === null || Math.abs(offsetX - start) < SHORTEST_DRAG) return null;
    const [from, to] = [start, offsetX].sort((a, b) => a - b).map((x) => this.#timeAt(x));
    return to - from < SHORTEST_SPAN ? null : [from, to];
  }

  /**
   * Those in the strip under the pointer, or else all at that time in the lane. Shortest first.
   * @param {PointerEvent} event
   */
  #pausesAt({ offsetX, offsetY }) {
    const [from, to] = [this.#timeAt(offsetX - 2), this.#timeAt(offsetX + 2)];
    const lane = this.#lanes.findLast(({ top }) => top <= offsetY);
    if (!lane) return [];
    const near = (/** @type {Pause[]} */ pauses) =>
      pauses.filter(({ time, duration }) => time <= to && time + duration >= from);
    const inStrip = near(lane.strips[Math.floor((offsetY - lane.top) / PAUSE_STRIP)] ?? []);
    return (inStrip.length ? inStrip : near(lane.pauses)).sort((a, b) => a.duration - b.duration);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const range = this.#dragged(event);
    const [pause, ...more] = this.#pausesAt(event);
    if (range) {
      this.#shade(range);
      showTooltip(event, `${range.map(instant).join(" – ")} (${timeSpan(range[1] - range[0])})`);
    } else if (pause) {
      showTooltip(
        event,
        element("div", "name", describePause(pause)),
        element("div", "place", `at ${instant(pause.time)}`),
        blamedFrameOf(pause)?.func.label,
        more.length > 0 && element("div", "place", `Click again for ${more.length} more here`),
      );
    } else {
      showTooltip(event, moment(this.#profile, this.#timeAt(event.offsetX)));
    }
  }

  /** @param {PointerEvent} event */
  #release(event) {
    if (this.#dragStart === null) return;
    const range = this.#dragged(event);
    const pauses = range ? [] : this.#pausesAt(event);
    const next = pauses.findIndex((pause) => pause === this.#chosen) + 1;
    const pause = (this.#chosen = pauses[next] ?? pauses[0]);
    this.#dragStart = null;
    this.#update(pause ? choosePause(pause) : { range, pause: "" });
  }

  #draw() {
    const width = this.#track.clientWidth;
    const palette = this.#palette;
    if (!width || !palette) return;
    const height = this.#lanes.reduce((sum, lane) => sum + lane.height, 0);
    const context = prepareCanvas(this.#canvas, width, height);
    const columns = this.#lanes.map((lane) =>
      fillColumns(this.#profile, lane, this.#shown, Math.ceil(width / COLUMN)),
    );
    const busiest = columns.flat().reduce((most, parts) => Math.max(most, sumOfParts(parts)), 0);
    const peak = Math.min(Math.ceil(20 * busiest) / 20, 1) || 1;
    const scaled = peak < 1 && this.#profile.period > 0;
    fill(byId("lane-scale"), scaled && `A full lane is ${Math.round(100 * peak)}% of the time.`);
    this.#lanes.forEach((lane, i) => {
      context.fillStyle = palette.get("sunken");
      context.fillRect(0, lane.top, width, lane.height - 2);
      this.#drawSamples(context, palette, columns[i], peak, lane.top + lane.height - 2);
      this.#drawPauses(context, palette, lane);
    });
    this.#drawAxis(width);
  }

  /** @param {number} width */
  #drawAxis(width) {
    const [from, to] = this.#shown;
    const step = tickStep(to - from, width / TICK_ROOM);
    const first = Math.ceil(from / step);
    const count = Math.ceil(this.#timeAt(width - TICK_ROOM / 2) / step) - first;
    const ticks = Array.from({ length: Math.min(count, width / TICK_ROOM + 1) }, (_, i) => {
      const tick = element("span", {}, tickLabel((first + i) * step, step));
      tick.style.left = `${width * this.#across((first + i) * step)}px`;
      return tick;
    });
    fill(byId("axis"), ...ticks);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Palette} palette
   * @param {Float32Array[]} columns
   * @param {number} peak the sum of a column that fills the lane
   * @param {number} bottom
   */
  #drawSamples(context, palette, columns, peak, bottom) {
    const width = this.#track.clientWidth / columns.length;
    const height = LANE - 2 - (this.#profile.pauses.length ? PAUSE_STRIP : 0);
    columns.forEach((parts, column) => {
      const scale = height / Math.max(peak, sumOfParts(parts));
      const [left, right] = [column, column + 1].map((edge) => Math.round(edge * width));
      let y = bottom;
      parts.forEach((part, category) => {
        if (!part) return;
        context.fillStyle = palette.get(CATEGORY_KEYS[category]);
        context.fillRect(left, (y -= part * scale), right - left, part * scale);
      });
    });
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Palette} palette
   * @param {Lane} lane
   */
  #drawPauses(context, palette, { strips, top }) {
    const width = this.#track.clientWidth;
    for (const [row, strip] of strips.entries()) {
      for (const { kind, time, duration } of strip) {
        if (time > this.#shown[1] || time + duration < this.#shown[0]) continue;
        const [left, right] = [time, time + duration].map((edge) => this.#across(edge) * width);
        const size = Math.max(right - left, 2);
        context.fillStyle = palette.get(colourOfKind(kind));
        context.fillRect(Math.min(left, width - 2), top + row * PAUSE_STRIP, size, PAUSE_STRIP - 1);
      }
    }
  }
}
