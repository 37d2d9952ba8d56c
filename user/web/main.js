// Connects the parts. Each change of the view runs render(), whose steps repeat their work only
// when what they depend on has changed.

import { Controls, showLegend, showMatched, tabsOf } from "./controls.js";
import { Details } from "./details.js";
import { byId, fill } from "./dom.js";
import { findFacets } from "./facets.js";
import { Flame } from "./flame.js";
import { keepFocus } from "./focus.js";
import { showFunctions } from "./functions.js";
import { showHeader } from "./header.js";
import { listenToKeys } from "./keys.js";
import { Overview } from "./overview.js";
import { Palette } from "./palette.js";
import { showPauses } from "./pauses.js";
import { decodePayload } from "./payload.js";
import { Profile } from "./profile.js";
import { Agent, explainEmptiness, rangeFields } from "./query.js";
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
  #showTimeline = remember((...input) => this.timeline.show(...input));
  /** @type {Overview["show"]} */
  #showOverview = remember((...input) => this.overview?.show(...input));
  /** @type {(selected: Selected, label: string, pauseId: string) => void} */
  #showDetails = remember((selected, label, pauseId) => {
    const func = this.profile.symbols.funcByLabel.get(label);
    const pause = this.profile.pauses.find(({ id }) => id === pauseId);
    if (pause) this.details.showPause(selected, pause);
    else if (func) this.details.showFunc(selected, func);
    else this.details.showOverview(selected, this.#rows(selected));
  });

  currentView = () => this.view;

  /** @type {Update} */
  update = (change, amends) => {
    const { info, samples, counts } = this.profile;
    const sum = (/** @type {Float64Array} */ all) => all.reduce((a, b) => a + b, 0);
    // A long range comes without the time of each sample, so only the agent can narrow it.
    if (change.range && this.agent && sum(samples.counts) < sum(counts)) {
      const ends = [Math.floor(change.range[0]), Math.ceil(change.range[1])];
      return this.agent.load(
        rangeFields(
          "range",
          ends.map((ms) => info.start_ms + ms),
        ),
      );
    }
    this.view = { ...this.view, ...change };
    const fragment = viewToFragment(this.view, this.defaults);
    if (amends) history.replaceState(null, "", fragment);
    else if (fragment !== (location.hash || "#")) history.pushState(null, "", fragment);
    this.render();
  };

  /**
   * What the agent's next page keeps of this view.
   * @param {boolean} sameRange
   */
  #keptView = (sameRange) => {
    const { theme, search, invert, fold } = this.view;
    const kept = sameRange ? this.view : { ...this.defaults, theme, search, invert, fold };
    return viewToFragment(kept, this.defaults);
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
    const { query } = payload;
    if (query) {
      // With no range asked for, the user has yet to find one.
      const opening = !location.search && !location.hash;
      this.agent = new Agent(query, this.profile.clock, this.#keptView);
      this.overview = query.overview && new Overview(this.agent, query.overview);
      if (opening) {
        this.view.services = true;
        history.replaceState(null, "", viewToFragment(this.view, this.defaults));
      }
    }
    const unexplained = !query || this.profile.firstBefore > 0;
    fill(
      byId("flame-empty"),
      unexplained ? "No samples here." : explainEmptiness(query, this.profile),
    );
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
    keepFocus(this.view.tab, () => this.#draw());
  }

  #draw() {
    const { profile, view, update } = this;
    const palette = this.#palette(view.theme || (this.#systemDark.matches ? "dark" : "light"));
    const filtered = this.#filtered(profile, this.facets, view.filters);
    const selected = this.#selected(profile, filtered, view.range);
    const matches = this.#matches(profile, view.search);

    this.controls.show(view);
    this.#showLegend(selected, this.currentView, update);
    this.#showMatched(selected, matches);
    this.#showOverview(view.services, palette);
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
