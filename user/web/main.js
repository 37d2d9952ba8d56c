// Connects the parts. Each change of the view runs render(), whose steps repeat their work only
// when what they depend on has changed.

import { Controls, showLegend, showMatched, tabsOf } from "./controls.js";
import { Details } from "./details.js";
import { byId } from "./dom.js";
import { findFacets } from "./facets.js";
import { Flame } from "./flame.js";
import { showFunctions } from "./functions.js";
import { showHeader } from "./header.js";
import { listenToKeys } from "./keys.js";
import { Palette } from "./palette.js";
import { showPauses } from "./pauses.js";
import { decodePayload } from "./payload.js";
import { Profile } from "./profile.js";
import { findMatches } from "./search.js";
import { applyFilters, applyRange } from "./selection.js";
import { markRow } from "./table.js";
import { Timeline } from "./timeline.js";
import { countFunctions } from "./totals.js";
import { Tree } from "./tree.js";
import { remember } from "./util.js";
import { SWITCHES, defaultView, viewFromFragment, viewToFragment } from "./view.js";

/** @import { Payload } from "./payload.js" */
/** @import { Selected } from "./selection.js" */
/** @import { Update, View } from "./view.js" */

class Page {
  #systemDark = matchMedia("(prefers-color-scheme: dark)");
  #filtered = remember(applyFilters);
  #selected = remember(applyRange);
  #matches = remember(findMatches);
  #rows = remember(countFunctions);
  #showLegend = remember(showLegend);
  #showMatched = remember(showMatched);
  #showFunctions = remember(showFunctions);
  #showPauses = remember(showPauses);
  #palette = remember((/** @type {string} */ theme) => {
    document.documentElement.dataset.theme = theme;
    return new Palette();
  });
  /** @type {(selected: Selected, ...switches: boolean[]) => Tree} */
  #tree = remember((selected) => new Tree(selected, this.view));
  /** @type {Timeline["show"]} */
  #showTimeline = remember((...scene) => this.timeline.show(...scene));
  /** @type {(selected: Selected, label: string, pauseId: string) => void} */
  #showDetails = remember((selected, label, pauseId) => {
    const func = this.profile.symbols.funcByLabel.get(label);
    const pause = pauseId && this.profile.pauses[Number(pauseId)];
    if (pause) this.details.showPause(selected, pause);
    else if (func) this.details.showFunc(selected, func);
    else this.details.showOverview(selected, this.#rows(selected));
  });

  currentView = () => this.view;

  /** @type {Update} */
  update = (change) => {
    this.view = { ...this.view, ...change };
    const fragment = viewToFragment(this.view, this.defaults);
    // Back undoes a step, but not each letter of a search.
    if ("search" in change) history.replaceState(null, "", fragment);
    else if (fragment !== (location.hash || "#")) history.pushState(null, "", fragment);
    this.render();
  };

  /** @param {Payload} payload */
  constructor(payload) {
    this.profile = new Profile(payload);
    this.facets = findFacets(this.profile);
    this.defaults = defaultView(payload);
    /** @type {View} */
    this.view = this.#viewInAddress();
    this.controls = new Controls(this.profile, this.facets, this.currentView, this.update);
    this.timeline = new Timeline(this.profile, this.update);
    this.flame = new Flame(this.update);
    this.details = new Details(this.update);
    showHeader(payload, this.profile);
    listenToKeys(this.flame, this.currentView, this.update);
    this.#systemDark.onchange = () => this.render();
    addEventListener("popstate", () => {
      this.view = this.#viewInAddress();
      this.render();
    });
  }

  #viewInAddress() {
    const view = viewFromFragment(location.hash, this.defaults);
    if (!tabsOf(this.profile).includes(view.tab)) view.tab = "flame";
    if (this.profile.before) view.lines = false;
    else view.earlier = false;
    if (!this.profile.samples.length && !this.profile.pauses.length) view.range = null;
    return view;
  }

  render() {
    const { profile, view, update } = this;
    const palette = this.#palette(view.theme || (this.#systemDark.matches ? "dark" : "light"));
    const filtered = this.#filtered(profile, this.facets, view.filters);
    const selected = this.#selected(profile, filtered, view.range);
    const matches = this.#matches(profile, view.search);

    this.controls.show(view);
    this.#showLegend(selected, this.currentView, update);
    this.#showMatched(selected, matches);
    this.#showTimeline(filtered, view.magnified, palette);
    this.timeline.showRange(view.range);
    this.#showDetails(selected, view.func, view.pause);
    if (view.tab === "functions") {
      this.#showFunctions(selected, this.#rows(selected), matches, view.sort, update);
      markRow(byId("functions"), view.func);
    } else if (view.tab === "pauses") {
      this.#showPauses(selected, matches, view.sort, update);
      markRow(byId("pauses"), view.pause);
    } else {
      const tree = this.#tree(selected, ...SWITCHES.map((key) => view[key]));
      this.flame.show({ tree, zoomed: tree.follow(view.zoom), matches, palette });
    }
  }
}

try {
  const page = new Page(await decodePayload(byId("payload").textContent ?? ""));
  document.body.ariaBusy = "false";
  page.render();
} catch (error) {
  document.body.ariaBusy = "true";
  byId("notice").textContent =
    `This profile cannot be shown (${error}). If the file was changed on its way here, ` +
    "get a fresh copy; if the browser dates from before 2023, use a newer one.";
}
