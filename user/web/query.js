// The agent's form, and the addresses that ask it for another range.

import { byId, fill } from "./dom.js";

/** @import { Clock } from "./clock.js" */
/** @import { Query } from "./payload.js" */
/** @import { Profile } from "./profile.js" */

/** @typedef {Record<string, string>} Fields */

const RANGE_PREFIXES = /** @type {const} */ ({ range: "", before: "before-", axis: "overview-" });

/**
 * The fields that ask for exactly this range, in any zone and on any day.
 * @param {keyof typeof RANGE_PREFIXES} which
 * @param {number[] | null} ends in milliseconds since 1970, with 0 for an open one
 * @returns {Fields}
 */
export function rangeFields(which, ends) {
  const [since, until] = (ends ?? [0, 0]).map((ms) => (ms ? `@${Math.round(ms) / 1000}` : ""));
  return { [`${RANGE_PREFIXES[which]}since`]: since, [`${RANGE_PREFIXES[which]}until`]: until };
}

/** @param {Fields} fields */
function searchOf(fields) {
  return `?${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

export class Agent {
  #form = /** @type {HTMLFormElement} */ (byId("query"));
  #keptView;

  /**
   * @param {Query} query
   * @param {Clock} clock
   * @param {(sameRange: boolean) => string} keptView the fragment that the next page gets
   */
  constructor(query, clock, keptView) {
    this.query = query;
    this.clock = clock;
    this.#keptView = keptView;
    this.#fillForm();
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      const typed = /** @type {Fields} */ (Object.fromEntries(new FormData(this.#form)));
      this.#go(searchOf({ ...typed, zone: clock.zone }) + keptView(false));
    };
    addEventListener("pageshow", () => (byId("loading").hidden = true));
    // "15m" would be another range by the time that the address is opened again.
    if (query.range) history.replaceState(null, "", searchOf(this.#fields()) + location.hash);
  }

  #fillForm() {
    const { typed, services, message, before } = this.query;
    const form = this.#form;
    const names = new Set([...services, typed.service].filter(Boolean));
    form.service.append(...[...names].sort().map((name) => new Option(name, name)));
    form.service.value = typed.service;
    for (const input of form.querySelectorAll("input")) {
      const text = typed[input.name];
      const ms = /^@\d{1,10}(\.\d*)?$/.test(text) && Math.round(1000 * Number(text.slice(1)));
      input.value = ms ? this.clock.exact(ms).replace(".000", "") : text;
    }
    fill(byId("zone"), this.clock.zone);
    fill(
      byId("query-problem"),
      message.join("\n").replace(/^./, (first) => first.toUpperCase()),
    );
    this.offerComparison(Boolean(before || typed["before-since"] || typed["before-until"]));
    form.hidden = false;
  }

  /** @param {boolean} offered */
  offerComparison(offered) {
    const fields = /** @type {HTMLFieldSetElement} */ (byId("query-before"));
    fields.hidden = fields.disabled = !offered;
    byId("compare").ariaPressed = String(offered);
  }

  /** @returns {Fields} */
  #fields() {
    const { typed, range, before, axis } = this.query;
    return {
      ...rangeFields("range", range),
      ...rangeFields("before", before),
      ...rangeFields("axis", axis),
      service: typed.service,
    };
  }

  /**
   * Loads the page for what is asked now, with these fields changed.
   * @param {Fields} change
   */
  load(change) {
    const sameRange = Object.keys(change).every((key) => key.startsWith(RANGE_PREFIXES.axis));
    this.#go(searchOf({ ...this.#fields(), ...change }) + this.#keptView(sameRange));
  }

  /** @param {string} address */
  #go(address) {
    const url = new URL(address, location.href);
    // A browser does not load an address that differs from the present one only after its "#".
    byId("loading").hidden = url.search === location.search;
    location.assign(url);
  }
}

/**
 * Why the agent's page has no samples, and what the store holds.
 * @param {Query} query
 * @param {Profile} profile
 */
export function explainEmptiness({ range, store, windows, typed }, { clock, pauses }) {
  if (!store) return "The agent has stored nothing yet. Load again when a window has ended.";
  const covers = `The store covers ${clock.span(store)} ${clock.zone}.`;
  if (!range) return covers;
  if (range[1] <= store[0]) return `This range ends before the oldest profile. ${covers}`;
  if (range[0] >= store[1]) return `This range starts after the newest profile. ${covers}`;
  if (!windows) return `The agent was not recording during this range. ${covers}`;
  const hint = pauses.length ? " It has pauses, which their tab lists." : "";
  return `No CPU time in this range${typed.service && ` for ${typed.service}`}.${hint} ${covers}`;
}
