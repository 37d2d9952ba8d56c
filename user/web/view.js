// All that the user has chosen, which the URL's fragment keeps.

/** @import { Payload } from "./payload.js" */
/** @import { Span } from "./selection.js" */
/** @import { Shape } from "./tree.js" */

/**
 * @typedef {object} Choices
 * @property {string} tab
 * @property {string} theme "light", "dark", or empty for the system's
 * @property {string} search
 * @property {string} func the label of the function in the side panel
 * @property {string} pause or the id of the pause there
 * @property {string} sort a column's key, after "-" for descending
 * @property {string[]} zoom
 * @property {boolean} services the agent's overview has a lane for each
 * @property {Span | null} range
 * @property {Span | null} magnified the part of the time that the timeline shows
 * @property {Record<string, string>} filters
 */

/** @typedef {Choices & Shape} View */

/**
 * Back undoes each update, but one that `amends` the last takes its place.
 * @typedef {(change: Partial<View>, amends?: boolean) => void} Update
 */

const TEXTS = /** @type {const} */ (["tab", "theme", "search", "func", "pause", "sort"]);
export const SWITCHES = /** @type {const} */ ([
  "invert",
  "lines",
  "fold",
  "processes",
  "threads",
  "earlier",
]);
const FLAGS = /** @type {const} */ ([...SWITCHES, "services"]);
const SPANS = /** @type {const} */ (["range", "magnified"]);
export const SHORTEST_SPAN = 0.01;
const FILTER_PREFIX = "only.";

/**
 * @param {Payload} payload
 * @returns {View}
 */
export function defaultView({ before }) {
  return {
    ...{ tab: "flame", theme: "", search: "", func: "", pause: "", sort: "" },
    ...{
      zoom: [],
      range: null,
      magnified: null,
      filters: {},
      invert: false,
      fold: false,
      earlier: false,
      services: false,
    },
    ...{ lines: !before, processes: false, threads: false },
  };
}

/**
 * @param {View} view
 * @param {View} defaults
 */
export function viewToFragment(view, defaults) {
  const fields = new URLSearchParams();
  for (const key of TEXTS) if (view[key] !== defaults[key]) fields.set(key, view[key]);
  for (const key of FLAGS) if (view[key] !== defaults[key]) fields.set(key, view[key] ? "1" : "0");
  for (const [key, value] of Object.entries(view.filters)) fields.set(FILTER_PREFIX + key, value);
  for (const key of SPANS) {
    if (view[key]) fields.set(key, view[key].map((ms) => ms.toFixed(3)).join("~"));
  }
  if (view.zoom.length) fields.set("zoom", view.zoom.join("."));
  return `#${fields}`;
}

/**
 * What makes no sense is left at its default.
 * @param {string} fragment
 * @param {View} defaults
 * @returns {View}
 */
export function viewFromFragment(fragment, defaults) {
  const fields = new URLSearchParams(fragment.slice(1));
  const view = { ...defaults };
  for (const key of TEXTS) view[key] = fields.get(key) ?? view[key];
  for (const key of FLAGS) if (fields.has(key)) view[key] = fields.get(key) === "1";
  view.filters = Object.fromEntries(
    [...fields]
      .filter(([key]) => key.startsWith(FILTER_PREFIX))
      .map(([key, value]) => [key.slice(FILTER_PREFIX.length), value]),
  );
  for (const key of SPANS) {
    const [from, to] = (fields.get(key) ?? "").split("~").map(Number);
    if (to - from >= SHORTEST_SPAN && to - from < Infinity) view[key] = [from, to];
  }
  view.zoom = fields.get("zoom")?.split(".") ?? [];
  return view;
}
