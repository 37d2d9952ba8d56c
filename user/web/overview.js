// The top of the agent's page: CPU by service on a clock axis, with deaths and new versions marked.

import { byId, element, fill, hideTooltip, prepareCanvas, showTooltip } from "./dom.js";
import { rangeFields } from "./query.js";
import { plural, timeSpan } from "./units.js";

/** @import { Palette } from "./palette.js" */
/** @import { Mark, Series, Summary } from "./payload.js" */
/** @import { Agent } from "./query.js" */

const FIRST_LANE = 44;
const SERVICE_LANE = 16;
const CLOCK_TICK_ROOM = 90;
const CLICK_REACH = 3;
// Each lane has its own scale, but for this floor, in millicores: an idle service should look idle.
const LOWEST_SCALE = 200;
const AROUND_PEAK = 30e3;
const BEFORE_DEATH = 30e3;
const AROUND_DEPLOY = 15 * 60e3;

/**
 * @typedef {object} Strip one series, and where it is drawn
 * @property {Series} series
 * @property {number} top
 * @property {number} height
 */

/** @param {number} millicores */
function cores(millicores) {
  return `${Number((millicores / 1000).toPrecision(2))} CPU`;
}

/** @param {Series} series */
function highestPeak({ peak }) {
  return Math.max(...peak, 0);
}

export class Overview {
  #track = byId("overview-track");
  #canvas = /** @type {HTMLCanvasElement} */ (byId("overview-canvas"));
  /** @type {Strip[]} */ #strips = [];
  /** @type {Palette | undefined} */ #palette;
  /** @type {{x: number, strip: Strip} | null} */ #pressed = null;
  #agent;
  #summary;

  /**
   * @param {Agent} agent
   * @param {Summary} summary
   */
  constructor(agent, summary) {
    this.#agent = agent;
    this.#summary = summary;
    byId("overview").hidden = false;
    new ResizeObserver(() => this.#draw()).observe(this.#track);
    this.#canvas.onpointerdown = (event) => {
      if (event.button) return;
      this.#pressed = { x: event.offsetX, strip: this.#stripAt(event) };
      this.#canvas.setPointerCapture(event.pointerId);
    };
    this.#canvas.onpointermove = (event) => this.#move(event);
    this.#canvas.onpointerup = (event) => this.#release(event);
    this.#canvas.onpointerleave = hideTooltip;
    this.#canvas.onpointercancel = () => {
      this.#pressed = null;
      this.#shade("overview-drag", null);
    };
    this.#connectButtons();
    this.#shade("overview-range", agent.query.range);
    this.#shade("overview-before", agent.query.before);
    const { pending, services_left_out, marks_left_out } = summary;
    const notes = [
      pending && `${plural(pending, "older window")} not summarised yet.`,
      services_left_out && `${plural(services_left_out, "quieter service")} only in the sum.`,
      marks_left_out && `${plural(marks_left_out, "mark")} left out: zoom in.`,
    ];
    fill(byId("overview-note"), notes.filter(Boolean).join(" "));
  }

  #connectButtons() {
    const agent = this.#agent;
    const { range, before } = agent.query;
    for (const button of byId("overview-spans").querySelectorAll("button")) {
      button.onclick = () => agent.load({ "overview-since": button.value, "overview-until": "" });
    }
    byId("overview-zoom").hidden = byId("compare").hidden = !range;
    if (!range) return;
    byId("overview-zoom").onclick = () => {
      const ends = [...range, ...(before ?? [])];
      const [from, to] = [Math.min(...ends) || this.#summary.start_ms, Math.max(...ends)];
      agent.load(rangeFields("axis", [from - (to - from) / 2, to + (to - from) / 2]));
    };
    byId("compare").onclick = () => {
      if (before) agent.load(rangeFields("before", null));
      else agent.offerComparison(byId("compare").ariaPressed !== "true");
    };
  }

  /**
   * @param {boolean} eachService
   * @param {Palette} palette
   */
  show(eachService, palette) {
    const { all, services } = this.#summary;
    const { service } = this.#agent.query.typed;
    const chosen = services.find(({ name }) => name === service);
    const several = services.length > 1;
    const shown = eachService && several ? [all, ...services] : [chosen ?? all];
    this.#palette = palette;
    this.#strips = shown.map((series, i) => ({
      series,
      top: i && FIRST_LANE + (i - 1) * SERVICE_LANE,
      height: i ? SERVICE_LANE : FIRST_LANE,
    }));
    byId("services").hidden = !several;
    fill(byId("overview-names"), ...this.#strips.map((strip) => this.#nameOf(strip)));
    const marks = this.#summary.marks.filter((mark) => this.#stripOf(mark));
    fill(byId("overview-marks"), ...marks.map((mark) => this.#buttonOf(mark)));
    this.#draw();
  }

  /** @param {Strip} strip */
  #nameOf({ series, height }) {
    const { name } = series;
    const button = element(
      "button",
      {
        title: name,
        ariaPressed: String(name === this.#agent.query.typed.service),
        onclick: () => this.#agent.load({ service: name }),
      },
      element("span", "name", name || "All services"),
      element("span", "place", `peak ${cores(highestPeak(series))}`),
    );
    button.style.height = `${height}px`;
    return button;
  }

  /** @param {Mark} mark */
  #stripOf({ service }) {
    const named = (/** @type {string} */ name) => this.#strips.find((s) => s.series.name === name);
    return named(service) ?? named("");
  }

  /** @param {Mark} mark */
  #buttonOf(mark) {
    const { kind, service, time_ms, text } = mark;
    const when = this.#agent.clock.text(time_ms);
    const title =
      kind === "death"
        ? `A process of ${service} died at ${when}${text && ` (${text})`}. Show its last seconds.`
        : `${service} started version ${text} at ${when}. Compare before and after.`;
    const onclick = () => this.#agent.load({ service, ...this.#rangesAround(mark) });
    const button = element("button", { className: kind, title, ariaLabel: title, onclick });
    button.style.left = `${100 * this.#across(time_ms)}%`;
    button.style.top = `${this.#stripOf(mark)?.top}px`;
    return button;
  }

  /**
   * The window in which a version appears may hold both, so neither side has it.
   * @param {Mark} mark
   */
  #rangesAround({ kind, service, time_ms, end_ms }) {
    if (kind === "death") {
      const last = [time_ms - BEFORE_DEATH, time_ms + 1000];
      return { ...rangeFields("range", last), ...rangeFields("before", null) };
    }
    const deploys = this.#summary.marks.filter((m) => m.kind === kind && m.service === service);
    const earlier = deploys.map((m) => m.end_ms).filter((ms) => ms < time_ms);
    const later = deploys.map((m) => m.time_ms).filter((ms) => ms > end_ms);
    return {
      ...rangeFields("before", [Math.max(time_ms - AROUND_DEPLOY, ...earlier), time_ms]),
      ...rangeFields("range", [end_ms, Math.min(end_ms + AROUND_DEPLOY, ...later)]),
    };
  }

  /**
   * Where a time is on the track, from 0 to 1.
   * @param {number} ms
   */
  #across(ms) {
    const { start_ms, step_ms, recorded } = this.#summary;
    return Math.max(0, Math.min((ms - start_ms) / (step_ms * recorded.length), 1));
  }

  /** @param {number} x */
  #timeAt(x) {
    const { start_ms, step_ms, recorded } = this.#summary;
    const part = Math.max(0, Math.min(x / this.#track.clientWidth, 1));
    return start_ms + part * step_ms * recorded.length;
  }

  /**
   * @param {string} id
   * @param {number[] | null} range
   */
  #shade(id, range) {
    const [left, right] = (range ?? [0, 0]).map((ms) => 100 * this.#across(ms));
    byId(id).hidden = right === 0 || left === 100;
    Object.assign(byId(id).style, { right: `${100 - right}%`, width: `${right - left}%` });
  }

  /** @param {PointerEvent} event */
  #stripAt({ offsetY }) {
    return this.#strips.findLast(({ top }) => top <= offsetY) ?? this.#strips[0];
  }

  /**
   * The recorded column with the highest peak near the pointer, as a spike is one pixel wide.
   * @param {Series} series
   * @param {number} x
   */
  #columnNear({ peak }, x) {
    const { recorded } = this.#summary;
    const width = this.#track.clientWidth / recorded.length;
    const near = [...recorded.keys()].filter(
      (i) => recorded[i] && Math.abs((i + 0.5) * width - x) <= CLICK_REACH + width / 2,
    );
    return near.sort((a, b) => peak[b] - peak[a]).at(0);
  }

  /**
   * @param {Series} series
   * @param {number} column
   */
  #peakTime({ peak_at }, column) {
    const { start_ms, step_ms } = this.#summary;
    return start_ms + column * step_ms + peak_at[column];
  }

  /** @param {PointerEvent} event */
  #dragged({ offsetX }) {
    if (!this.#pressed || Math.abs(offsetX - this.#pressed.x) <= CLICK_REACH) return null;
    const [from, to] = [this.#pressed.x, offsetX].sort((a, b) => a - b).map((x) => this.#timeAt(x));
    return [Math.floor(from / 1000) * 1000, Math.ceil(to / 1000) * 1000];
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const { clock } = this.#agent;
    const range = this.#dragged(event);
    const { series } = this.#stripAt(event);
    const column = this.#columnNear(series, event.offsetX);
    this.#shade("overview-drag", range);
    if (range) return showTooltip(event, `${clock.span(range)} (${timeSpan(range[1] - range[0])})`);
    if (column === undefined) {
      return showTooltip(event, `Nothing recorded at ${clock.text(this.#timeAt(event.offsetX))}`);
    }
    const [mean, peak] = [series.mean[column], series.peak[column]].map(cores);
    showTooltip(
      event,
      element("div", "name", series.name || "All services"),
      element("div", {}, `${peak} at ${clock.text(this.#peakTime(series, column))}`),
      mean !== peak && element("div", "place", `${mean} over ${timeSpan(this.#summary.step_ms)}`),
    );
  }

  /** @param {PointerEvent} event */
  #release(event) {
    if (!this.#pressed) return;
    const { series } = this.#pressed.strip;
    const column = this.#columnNear(series, event.offsetX);
    const peak = column !== undefined && this.#peakTime(series, column);
    const range = this.#dragged(event) ?? (peak && [peak - AROUND_PEAK, peak + AROUND_PEAK]);
    const first = this.#agent.query.range;
    this.#pressed = null;
    if (!range) return;
    if (first && (event.shiftKey || byId("compare").ariaPressed === "true")) {
      const [before, after] = [first, range].sort((a, b) => a[0] - b[0]);
      const service = this.#agent.query.typed.service || series.name;
      this.#agent.load({
        service,
        ...rangeFields("before", before),
        ...rangeFields("range", after),
      });
    } else {
      this.#agent.load({ service: series.name, ...rangeFields("range", range) });
    }
  }

  #draw() {
    const width = this.#track.clientWidth;
    const last = this.#strips.at(-1);
    if (!width || !last || !this.#palette) return;
    const context = prepareCanvas(this.#canvas, width, last.top + last.height);
    for (const strip of this.#strips) this.#drawStrip(context, this.#palette, strip);
    const room = CLOCK_TICK_ROOM;
    const ticks = this.#agent.clock.ticks(this.#timeAt(0), this.#timeAt(width), width / room);
    const labels = ticks.map(([ms, text]) => {
      const label = element("span", {}, text);
      label.style.left = `${width * this.#across(ms)}px`;
      return this.#across(ms) * width < width - 0.7 * room && label;
    });
    fill(byId("overview-axis"), ...labels);
  }

  /**
   * A mean over many minutes would hide a short spike, so the peak stands behind it.
   * @param {CanvasRenderingContext2D} context
   * @param {Palette} palette
   * @param {Strip} strip
   */
  #drawStrip(context, palette, { series, top, height }) {
    const full = Math.max(highestPeak(series), LOWEST_SCALE);
    const { recorded } = this.#summary;
    const width = this.#track.clientWidth / recorded.length;
    const room = height - 2;
    /** @type {[string, (column: number) => number][]} */
    const layers = [
      ["sunken", () => room],
      ["peak", (column) => Math.ceil((room * series.peak[column]) / full)],
      ["mean", (column) => Math.round((room * series.mean[column]) / full)],
    ];
    for (const [colour, heightOf] of layers) {
      context.fillStyle = palette.get(colour);
      recorded.forEach((present, column) => {
        const [left, right] = [column, column + 1].map((edge) => Math.round(edge * width));
        const size = (present && heightOf(column)) || 0;
        context.fillRect(left, top + room - size, Math.max(right - left, 1), size);
      });
    }
  }
}
