// A lane for each thread: what kind of code it ran when, and its pauses. Dragging picks a range.

import { CATEGORIES } from "./category.js";
import { byId, element, fill, hideTooltip, prepareCanvas, showTooltip, swatch } from "./dom.js";
import { PAUSE_KINDS, choosePause, culpritOf } from "./pauses.js";
import { instant, plural, timeSpan } from "./units.js";
import { intern } from "./util.js";

/** @import { Palette } from "./palette.js" */
/** @import { Pause, Profile, Thread } from "./profile.js" */
/** @import { Filtered, Span } from "./selection.js" */
/** @import { Update } from "./view.js" */

const LANE = 24;
const PAUSE_STRIP = 6;
const COLUMN = 3;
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
 * @param {number} columns
 */
function fillColumns(profile, lane, columns) {
  const { samples, duration, period } = profile;
  const parts = new Float32Array(columns * CATEGORY_KEYS.length);
  for (const i of lane.samples) {
    const category = CATEGORY_KEYS.indexOf(profile.leafCategory(samples.entries[i]));
    const end = (samples.ends[i] / duration) * columns;
    const start = end - (period ? ((samples.counts[i] * period) / duration) * columns : 1);
    for (let column = Math.max(0, Math.floor(start)); column < Math.min(end, columns); column++) {
      const inside = Math.min(end, column + 1) - Math.max(start, column);
      parts[column * CATEGORY_KEYS.length + category] += inside;
    }
  }
  return parts;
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

export class Timeline {
  #track = byId("track");
  #canvas = /** @type {HTMLCanvasElement} */ (byId("track-canvas"));
  /** @type {Lane[]} */ #lanes = [];
  /** @type {Palette | undefined} */ #palette;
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
   * @param {Palette} palette
   */
  show(filtered, palette) {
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
    const [left, right] = range.map((time) => 100 * Math.min(time / this.#profile.duration, 1));
    Object.assign(brush.style, { left: `${left}%`, width: `${right - left}%` });
  }

  /** @param {number} x */
  #timeAt(x) {
    return Math.max(0, Math.min(x / this.#track.clientWidth, 1)) * this.#profile.duration;
  }

  /**
   * @param {PointerEvent} event
   * @returns {Span | null}
   */
  #dragged({ offsetX }) {
    const start = this.#dragStart;
    if (start === null || Math.abs(offsetX - start) < SHORTEST_DRAG) return null;
    return [this.#timeAt(Math.min(start, offsetX)), this.#timeAt(Math.max(start, offsetX))];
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
      showTooltip(event, instant(this.#timeAt(event.offsetX)));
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
    this.#lanes.forEach((lane, i) => {
      context.fillStyle = palette.get("sunken");
      context.fillRect(0, i * LANE, width, LANE - 2);
      this.#drawSamples(context, palette, lane, (i + 1) * LANE - 2);
      this.#drawPauses(context, palette, lane, i * LANE);
    });

    const { duration } = this.#profile;
    const step = tickStep(duration, width / 80);
    const ticks = Array.from(
      { length: Math.ceil((duration * (1 - 45 / width)) / step) },
      (_, i) => {
        const tick = element("span", {}, timeSpan(i * step));
        tick.style.left = `${(width * i * step) / duration}px`;
        return tick;
      },
    );
    fill(byId("axis"), ...ticks);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Palette} palette
   * @param {Lane} lane
   * @param {number} bottom
   */
  #drawSamples(context, palette, lane, bottom) {
    const columns = Math.ceil(this.#track.clientWidth / COLUMN);
    const width = this.#track.clientWidth / columns;
    const height = LANE - 2 - (this.#profile.pauses.length ? PAUSE_STRIP : 0);
    const all = fillColumns(this.#profile, lane, columns);
    for (let column = 0; column < columns; column++) {
      const parts = all.subarray(
        column * CATEGORY_KEYS.length,
        (column + 1) * CATEGORY_KEYS.length,
      );
      const scale =
        height /
        Math.max(
          1,
          parts.reduce((a, b) => a + b),
        );
      const [left, right] = [column, column + 1].map((edge) => Math.round(edge * width));
      let y = bottom;
      parts.forEach((part, category) => {
        if (!part) return;
        context.fillStyle = palette.get(CATEGORY_KEYS[category]);
        context.fillRect(left, (y -= part * scale), right - left, part * scale);
      });
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Palette} palette
   * @param {Lane} lane
   * @param {number} top
   */
  #drawPauses(context, palette, lane, top) {
    const scale = this.#track.clientWidth / this.#profile.duration;
    for (const { kind, time, duration } of [...lane.pauses].sort(
      (a, b) => b.duration - a.duration,
    )) {
      context.fillStyle = palette.get(`pause-${kind}`);
      context.fillRect(time * scale, top, Math.max(duration * scale, 2), PAUSE_STRIP - 1);
    }
  }
}
