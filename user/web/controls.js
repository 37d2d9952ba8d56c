// The toolbar and the legend.

import { CATEGORIES } from "./category.js";
import { changeOf } from "./change.js";
import { byId, element, fill, swatch } from "./dom.js";
import { countMatches } from "./search.js";
import { countCategories } from "./selection.js";
import { describeChange, instant, percent } from "./units.js";
import { SWITCHES } from "./view.js";

/** @import { Category } from "./category.js" */
/** @import { Facets } from "./facets.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Matches } from "./search.js" */
/** @import { Selected } from "./selection.js" */
/** @import { Update, View } from "./view.js" */

const MOST_CHOICES = 5000;
const NATURAL = new Intl.Collator("en", { numeric: true });

/**
 * @param {Profile} profile
 * @returns {string[]}
 */
export function tabsOf(profile) {
  return ["flame", "functions", ...(profile.pauses.length ? ["pauses"] : [])];
}

export class Controls {
  #search = /** @type {HTMLInputElement} */ (byId("search"));
  /** @type {Map<string, HTMLSelectElement>} */ #filters = new Map();

  /**
   * @param {Profile} profile
   * @param {Facets} facets
   * @param {() => View} view
   * @param {Update} update
   */
  constructor(profile, facets, view, update) {
    for (const tab of tabsOf(profile)) {
      Object.assign(byId(`tab-${tab}`), { hidden: false, onclick: () => update({ tab }) });
    }
    const offered = {
      invert: true,
      lines: !profile.before && profile.symbols.frames.some((frame) => frame.line),
      fold: profile.symbols.funcs.some((func) => func.library),
      processes: facets.has("process") && profile.roots.some((root) => root.process >= 0),
      threads: facets.has("thread") && profile.roots.some((root) => root.thread >= 0),
      earlier: Boolean(profile.before),
    };
    for (const key of SWITCHES) {
      byId(key).hidden = !offered[key] && !view()[key];
      byId(key).onclick = () => update({ [key]: !view()[key], zoom: [] });
    }
    for (const [key, choices] of facets) {
      const values = [...choices.keys()].slice(0, MOST_CHOICES).sort(NATURAL.compare);
      const options = values.map((value) => new Option(value, value));
      const select = element(
        "select",
        { ariaLabel: key },
        new Option(`Any ${key}`, ""),
        ...options,
      );
      select.onchange = () => {
        const chosen = [...this.#filters].filter(([, { value }]) => value);
        update({ filters: Object.fromEntries(chosen.map(([name, { value }]) => [name, value])) });
      };
      this.#filters.set(key, select);
    }
    fill(byId("filters"), ...this.#filters.values());
    this.#listenToSearch(view, update);
    byId("services").onclick = () => update({ services: !view().services });
    byId("range").onclick = () => update({ range: null, magnified: null });
    byId("magnify").onclick = () => update({ magnified: view().range });
    byId("unzoom").onclick = () => update({ zoom: [], func: "" });
    byId("theme").onclick = () => {
      const dark = getComputedStyle(document.documentElement).colorScheme === "dark";
      update({ theme: dark ? "light" : "dark" });
    };
    byId("show-help").onclick = () => /** @type {HTMLDialogElement} */ (byId("help")).showModal();
  }

  /**
   * Back undoes a search in one step, however many letters it has.
   * @param {() => View} view
   * @param {Update} update
   */
  #listenToSearch(view, update) {
    /** @type {View | null} */
    let typedInto = null;
    this.#search.oninput = () => {
      update({ search: this.#search.value }, view() === typedInto);
      typedInto = view();
    };
    this.#search.onblur = () => (typedInto = null);
  }

  /** @param {View} view */
  show(view) {
    byId("services").ariaPressed = String(view.services);
    for (const tab of ["flame", "functions", "pauses"]) {
      byId(`tab-${tab}`).ariaSelected = String(tab === view.tab);
      byId(tab).hidden = tab !== view.tab;
    }
    for (const key of SWITCHES) byId(key).ariaPressed = String(view[key]);
    for (const [key, select] of this.#filters) {
      select.value = view.filters[key] ?? "";
      select.selectedIndex = Math.max(select.selectedIndex, 0);
      select.classList.toggle("set", Boolean(select.value));
    }
    if (this.#search.value !== view.search) this.#search.value = view.search;
    byId("switches").hidden = byId("status").hidden = view.tab !== "flame";
    byId("unzoom").hidden = !view.zoom.length || view.tab !== "flame";
    byId("drag-hint").hidden = Boolean(view.range || view.magnified);
    byId("range").hidden = !view.range && !view.magnified;
    byId("range").textContent = `${view.range?.map(instant).join(" – ") ?? "Magnified"} ×`;
    byId("magnify").hidden = !view.range || String(view.range) === String(view.magnified);
  }
}

/**
 * @param {Selected} selected
 * @param {Matches | null} matches
 */
export function showMatched(selected, matches) {
  const output = byId("matched");
  if (!matches || matches.problem) return fill(output, matches?.problem);
  const change = changeOf(countMatches(selected, matches), selected.total);
  if (selected.profile.before) return fill(output, describeChange(change));
  if (!matches.category) return fill(output, `${percent(change.after)} matched`);
  const own = countCategories(selected).get(/** @type {Category} */ (matches.category)) ?? 0;
  fill(output, `${percent(own / selected.total.count)} self · ${percent(change.after)} total`);
}

/**
 * @param {Selected} selected
 * @param {() => View} view
 * @param {Update} update
 */
export function showLegend(selected, view, update) {
  const { profile, total } = selected;
  if (profile.before) {
    const keys = Object.entries({ grew: "Grew", shrank: "Shrank", marker: "Within noise" });
    return fill(
      byId("legend"),
      ...keys.map(([key, name]) => element("span", {}, swatch(key), name)),
      total.rule.basis === "amounts" && element("span", "place", "100% is the earlier total"),
      total.rule.basis === "rates" && element("span", "place", "100% is the earlier rate"),
    );
  }
  const counts = countCategories(selected);
  const present = new Set(profile.symbols.frames.map((frame) => frame.category));
  const keys = /** @type {Category[]} */ (Object.keys(CATEGORIES));
  const items = keys
    .filter((key) => (key === "marker" ? counts.get(key) : present.has(key)))
    .map((key) => {
      const onclick = () => update({ search: view().search === `is:${key}` ? "" : `is:${key}` });
      const share = element("span", "place", ` ${percent((counts.get(key) ?? 0) / total.count)}`);
      const title = "The share of samples that end in such a frame. Click to highlight them.";
      const button = element("button", { onclick, title }, swatch(key), CATEGORIES[key], share);
      button.dataset.key = `legend ${key}`;
      return button;
    });
  fill(byId("legend"), items.length > 0 && element("span", "place", "Self:"), ...items);
}
