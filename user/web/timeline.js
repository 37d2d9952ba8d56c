// A lane for each thread: what kind of code it ran when, and its pauses. Dragging picks a range.

import { CATEGORIES } from "./category.js";
import { byId, element, fill, hideTooltip, prepareCanvas, showTooltip, swatch } from "./dom.js";
import { PAUSE_KINDS, choosePause, culpritOf } from "./pauses.js";
import { instant, moment, plural, timeSpan } from "./units.js";
import { intern } from "./util.js";
import { SHORTEST_SPAN } from "./view.js";

/** @import { Palette } from "./palette.js" */
/** @import { Pause, Profile, Thread } from "./profile.js" */
/** @import { Filtered, Span } from "./selection.js" */
/** @import { Update } from "./view.js" */

const LANE = 24;
const PAUSE_STRIP = 6;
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
 */

/**
 * The busiest first.
 * @param {Profile} profile
 * @param {Filtered} filtered
 */
function findLanes({ samples, threads, entryLabels, period }, { counts, pauses }) {
  /** @type {Map<string, Lane>} */
  const lanes = new Map();
  const laneOf = threads.map((thread) =>
    intern(lanes, thread.key, () => ({ thread, samples: [], pauses: [], busy: 0 })),
  );
  for (let i = 0; i < samples.length; i++) {
    if (!counts[samples.entries[i]]) continue;
    const lane = laneOf[entryLabels[samples.entries[i]]];
    lane.samples.push(i);
    lane.busy += samples.counts[i] * (period || 1);
  }
  for (const pause of pauses) laneOf[pause.labels].pauses.push(pause);
  const used = [...lanes.values()].filter((lane) => lane.busy || lane.pauses.length);
  return used.sort((a, b) => b.busy - a.busy);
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
    const names = this.#lanes.map(({ thread: { name, process } }) =>
      element(
        "div",
        { title: `${name}\n${process}` },
        name || process || "all threads",
        severalProcesses && name && element("span", "place", ` ${process}`),
      ),
    );
    const rest = lanes.length - names.length;
    fill(byId("lane-names"), ...names, rest > 0 && element("div", {}, plural(rest, "more thread")));
    const kinds = Object.entries(PAUSE_KINDS).filter(([kind]) =>
      filtered.pauses.some((pause) => pause.kind === kind),
    );
    fill(
      byId("pause-legend"),
      ...kinds.map(([kind, name]) => element("span", {}, swatch(`pause-${kind}`), name)),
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
   * The shortest one there, since a stall may well hold a collection.
   * @param {PointerEvent} event
   */
  #pauseAt({ offsetX, offsetY }) {
    const [from, to] = [this.#timeAt(offsetX - 2), this.#timeAt(offsetX + 2)];
    const pauses = this.#lanes[Math.floor(offsetY / LANE)]?.pauses ?? [];
    const near = pauses.filter(({ time, duration }) => time <= to && time + duration >= from);
    return near.sort((a, b) => a.duration - b.duration).at(0);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const range = this.#dragged(event);
    const pause = this.#pauseAt(event);
    if (range) {
      this.#shade(range);
      showTooltip(event, `${range.map(instant).join(" – ")} (${timeSpan(range[1] - range[0])})`);
    } else if (pause) {
      showTooltip(
        event,
        element("div", "name", `${PAUSE_KINDS[pause.kind]} of ${timeSpan(pause.duration)}`),
        element("div", "place", `at ${instant(pause.time)}`),
        culpritOf(pause)?.func.label,
      );
    } else {
      showTooltip(event, moment(this.#profile, this.#timeAt(event.offsetX)));
    }
  }

  /** @param {PointerEvent} event */
  #release(event) {
    if (this.#dragStart === null) return;
    const range = this.#dragged(event);
    const pause = !range && this.#pauseAt(event);
    this.#dragStart = null;
    this.#update(pause ? choosePause(pause) : { range, pause: "" });
  }

  #draw() {
    const width = this.#track.clientWidth;
    const palette = this.#palette;
    if (!width || !palette) return;
    const context = prepareCanvas(this.#canvas, width, this.#lanes.length * LANE);
    const columns = this.#lanes.map((lane) =>
      fillColumns(this.#profile, lane, this.#shown, Math.ceil(width / COLUMN)),
    );
    const busiest = columns.flat().reduce((most, parts) => Math.max(most, sumOfParts(parts)), 0);
    const peak = Math.min(Math.ceil(20 * busiest) / 20, 1) || 1;
    const scaled = peak < 1 && this.#profile.period > 0;
    fill(byId("lane-scale"), scaled && `A full lane is ${Math.round(100 * peak)}% of the time.`);
    this.#lanes.forEach((lane, i) => {
      context.fillStyle = palette.get("sunken");
      context.fillRect(0, i * LANE, width, LANE - 2);
      this.#drawSamples(context, palette, columns[i], peak, (i + 1) * LANE - 2);
      this.#drawPauses(context, palette, lane, i * LANE);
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
   * @param {number} top
   */
  #drawPauses(context, palette, lane, top) {
    const width = this.#track.clientWidth;
    for (const { kind, time, duration } of [...lane.pauses].sort(
      (a, b) => b.duration - a.duration,
    )) {
      if (time > this.#shown[1] || time + duration < this.#shown[0]) continue;
      const [left, right] = [time, time + duration].map((edge) => this.#across(edge) * width);
      context.fillStyle = palette.get(`pause-${kind}`);
      context.fillRect(left, top, Math.max(right - left, 2), PAUSE_STRIP - 1);
    }
  }
}
