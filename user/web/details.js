// The side panel: one function, one pause, or else the functions to look at first.

import { changeOf } from "./change.js";
import { byId, element, fill, funcName, swatch, withBar } from "./dom.js";
import { otherLabels } from "./facets.js";
import { changeLabel } from "./functions.js";
import { colourOfKind, describePause, nameOfKind } from "./pauses.js";
import { placeOf } from "./profile.js";
import { addEntry, sumCounts } from "./selection.js";
import { sourceListing } from "./source.js";
import { countNeighbours } from "./totals.js";
import { describeChange, longAmount, moment, percent, timeSpan } from "./units.js";
import { intern, remember } from "./util.js";

/** @import { Child } from "./dom.js" */
/** @import { Func, Pause } from "./profile.js" */
/** @import { Amount, Selected } from "./selection.js" */
/** @import { FuncTotals, Totals } from "./totals.js" */
/** @import { Update } from "./view.js" */

const MOST_IN_OVERVIEW = 10;
const MOST_NEIGHBOURS = 30;

/** How much is shown of what came before an event that has no length, in milliseconds. */
const LEAD_UP = 5000;

/** @typedef {[Func, Amount][]} Ranking */

/**
 * Charges each sample to the innermost application frame in its stack.
 * @param {Selected} selected
 * @returns {Ranking}
 */
function chargeApplication({ profile, counts }) {
  const { stacks, starts, symbols } = profile;
  /** @type {Map<Func, Amount>} */
  const amounts = new Map();
  for (let entry = 0; entry < counts.length; entry++) {
    for (let at = starts[entry + 1] - 1; counts[entry] && at >= starts[entry]; at--) {
      const { func } = symbols.frames[stacks[at]];
      if (func.category !== "application") continue;
      const amount = intern(amounts, func, () => ({ count: 0, before: 0 }));
      addEntry(amount, profile, counts, entry);
      break;
    }
  }
  return [...amounts];
}

/**
 * A thread may double its work and keep its shape, which shares of that thread alone would hide.
 * @param {Selected} selected
 */
function describeFiltered({ profile, counts, chosen }) {
  if (counts === profile.counts) return "";
  const change = describeChange(changeOf(chosen, sumCounts(profile, profile.counts)));
  const only = !chosen.before ? "later" : !chosen.count && "earlier";
  if (!chosen.before && !chosen.count) return "No samples pass these filters.";
  if (only) return `Only the ${only} profile has such samples: ${change} of the whole.`;
  return `These samples are ${change} of the whole. All else is in percent of them.`;
}

export class Details {
  #panel = byId("details");
  #charged = remember(chargeApplication);
  #update;

  /** @param {Update} update */
  constructor(update) {
    this.#update = update;
  }

  /**
   * @param {Selected} selected
   * @param {FuncTotals[]} rows
   */
  showOverview(selected, rows) {
    if (selected.profile.before) return this.#showChanges(selected, rows);
    /** @type {Ranking} */
    const own = rows.map((row) => [row.func, row.self]);
    const hot = own.filter(([, amount]) => amount.count);
    const charged = this.#charged(selected);
    const differs = hot.some(([func]) => func.category !== "application");
    const title =
      selected.profile.info.mode === "pauses" ? "Longest in pauses" : "Hottest functions";
    this.#show(
      differs &&
        this.#ranking(
          selected,
          "Your code",
          "with the libraries it calls",
          charged,
          MOST_IN_OVERVIEW,
        ),
      this.#ranking(selected, title, "by their own time", hot, MOST_IN_OVERVIEW),
    );
  }

  /**
   * Callers inherit the changes of their callees, so they are listed only where none stands out.
   * @param {Selected} selected
   * @param {FuncTotals[]} rows
   */
  #showChanges(selected, rows) {
    const lists = Object.entries({ Grew: 1, Shrank: -1 }).map(([title, sign]) => {
      for (const key of /** @type {const} */ (["self", "total"])) {
        /** @type {Ranking} */
        const all = rows.map((row) => [row.func, row[key]]);
        const moved = all.filter(([, amount]) => {
          const { delta, noise } = changeOf(amount, selected.total);
          return !noise && Math.sign(delta) === sign;
        });
        const note = key === "self" ? "by itself, in points" : "with its callees, in points";
        if (moved.length) return this.#ranking(selected, title, note, moved, MOST_IN_OVERVIEW);
      }
      return null;
    });
    const note = describeFiltered(selected);
    const verdict = note ? "No change beyond noise among them." : "No change beyond noise.";
    this.#show(
      Boolean(note) && element("p", "note", note),
      ...lists,
      !lists.some(Boolean) && element("p", "empty", verdict),
    );
  }

  /**
   * @param {Selected} selected
   * @param {Func} func
   */
  showFunc(selected, func) {
    const { profile, total } = selected;
    const { own, callers, callees, lines } = countNeighbours(selected, func);
    /** @param {Amount} amount */
    const figure = (amount) =>
      profile.before
        ? describeChange(changeOf(amount, total))
        : `${percent(amount.count / total.count)} · ${longAmount(profile, amount.count)}`;
    /** @type {(title: string, funcs: Map<Func, Totals>) => Child} */
    const neighbours = (title, funcs) => {
      /** @type {Ranking} */
      const ranking = [...funcs].map(([other, totals]) => [other, totals.total]);
      return this.#ranking(selected, title, "", ranking, MOST_NEIGHBOURS);
    };
    this.#show(
      this.#heading(func.category, func.name, func.path),
      facts({ Total: figure(own.total), Self: figure(own.self) }),
      lines.size > 0 && section("Lines", "", sourceListing(selected, func, lines)),
      neighbours("Callers", callers),
      neighbours("Callees", callees),
    );
  }

  /**
   * @param {Selected} selected
   * @param {Pause} pause
   */
  showPause({ profile }, pause) {
    const { kind, time, duration, labels, frames, attributes } = pause;
    const { name, process } = profile.threads[labels];
    const others = otherLabels(profile.labels[labels]);
    const stack = frames.map((frame) =>
      this.#link(frame.func, funcName(frame.func, placeOf(frame))),
    );
    const start = duration ? time : Math.max(time - LEAD_UP, 0);
    const onclick = () => this.#update({ range: [start, time + duration], tab: "flame", zoom: [] });
    this.#show(
      this.#heading(colourOfKind(kind), describePause(pause), ""),
      facts({
        At: moment(profile, time),
        Thread: name,
        Process: process,
        ...Object.fromEntries([...Object.entries(attributes), ...others].map(spellFact)),
      }),
      element(
        "button",
        { className: "more", onclick },
        `Show what ran ${duration ? "meanwhile" : "before"}`,
      ),
      section("Stack", "innermost first", ...stack.reverse()),
    );
  }

  /** @param {Child[]} children */
  #show(...children) {
    this.#panel.scrollTop = 0;
    fill(this.#panel, ...children);
  }

  /**
   * @param {string} colour
   * @param {string} title
   * @param {string} place
   */
  #heading(colour, title, place) {
    const onclick = () => this.#update({ func: "", pause: "" });
    return element(
      "header",
      {},
      element("button", { className: "close", ariaLabel: "Close", onclick }, "×"),
      element("h2", {}, swatch(colour), title),
      element("div", "place", place),
    );
  }

  /**
   * @param {Func} func
   * @param {Child[]} children
   */
  #link(func, ...children) {
    const onclick = () => this.#update({ func: func.label, pause: "" });
    return element("button", { className: "row", onclick }, ...children);
  }

  /**
   * @param {Selected} selected
   * @param {string} title
   * @param {string} note
   * @param {Ranking} ranking
   * @param {number} most
   */
  #ranking({ profile, total }, title, note, ranking, most) {
    const rows = ranking.map(([func, amount]) => {
      const change = changeOf(amount, total);
      return { func, change, size: profile.before ? Math.abs(change.delta) : change.after };
    });
    rows.sort((a, b) => b.size - a.size);
    const links = rows.slice(0, most).map(({ func, change, size }) => {
      const figure = element(
        "span",
        "number",
        profile.before ? changeLabel(change) : percent(size),
      );
      return withBar(this.#link(func, figure, funcName(func)), size / rows[0].size);
    });
    return links.length > 0 && section(title, note, ...links);
  }
}

/**
 * @param {string} title
 * @param {string} note
 * @param {Child[]} children
 */
function section(title, note, ...children) {
  const heading = element("h3", {}, title, " ", element("span", "place", note));
  return element("section", { ariaLabel: title }, heading, ...children);
}

/** @param {(string | number)[]} fact a key and its value */
function spellFact([key, value]) {
  const name = nameOfKind(String(key).replace(/_ns$/, ""));
  return [name, String(key).endsWith("_ns") ? timeSpan(Number(value) / 1e6) : String(value)];
}

/** @param {Record<string, string>} values */
function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value);
  const pairs = known.map(([key, value]) => [element("dt", {}, key), element("dd", {}, value)]);
  return element("dl", {}, ...pairs.flat());
}
