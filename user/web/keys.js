// The keyboard. The help in page.html lists these keys.

import { byId } from "./dom.js";

/** @import { Flame } from "./flame.js" */
/** @import { Update, View } from "./view.js" */

/** @type {Record<string, string>} */
const BUTTON_OF_KEY = {
  1: "tab-flame",
  2: "tab-functions",
  3: "tab-pauses",
  i: "invert",
  l: "lines",
  f: "fold",
  p: "processes",
  t: "threads",
  b: "earlier",
  m: "magnify",
  d: "theme",
  "?": "show-help",
};

/**
 * Escape undoes one kind of narrowing at a time.
 * @param {View} view
 * @returns {Partial<View>}
 */
function widen(view) {
  if (view.zoom.length || view.func || view.pause) return { zoom: [], func: "", pause: "" };
  if (view.search) return { search: "" };
  return view.range || view.magnified ? { range: null, magnified: null } : { filters: {} };
}

/**
 * @param {Flame} flame
 * @param {() => View} view
 * @param {Update} update
 */
export function listenToKeys(flame, view, update) {
  /** @param {KeyboardEvent} event */
  function handle({ key, target, ctrlKey, metaKey, altKey }) {
    if (!(target instanceof HTMLElement) || target.closest("dialog, form") || altKey) return false;
    const search = /** @type {HTMLInputElement} */ (byId("search"));
    if (target === search) {
      if (key !== "Enter" && key !== "Escape") return false;
      search.blur();
      if (key === "Escape") update({ search: "" });
      else if (view().tab === "flame") flame.press("n");
    } else if (ctrlKey || metaKey ? key === "f" : key === "/") {
      search.focus();
      search.select();
    } else if (ctrlKey || metaKey || target.matches("select")) {
      return false;
    } else if (key === "Escape") {
      update(widen(view()));
    } else if (Object.hasOwn(BUTTON_OF_KEY, key)) {
      if (!byId(BUTTON_OF_KEY[key]).hidden) byId(BUTTON_OF_KEY[key]).click();
    } else {
      const pressesButton = key === "Enter" && target.matches("button");
      if (pressesButton || view().tab !== "flame" || !flame.press(key)) return false;
      byId("flame").focus({ preventScroll: true });
    }
    return true;
  }
  addEventListener("keydown", (event) => {
    if (handle(event)) event.preventDefault();
  });
}
