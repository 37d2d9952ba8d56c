// The keyboard. The help in page.html lists these keys.

import { byId } from "./dom.js";
import { focusPanel, stepFocus } from "./focus.js";
import { pressInTable } from "./table.js";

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
  o: "services",
  c: "compare",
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
 * Goes to the side panel, which then shows the box or row that the keyboard was on; or comes back.
 * @param {HTMLElement} target
 * @param {Flame} flame
 * @param {string} tab
 */
function toggleSidePanel(target, flame, tab) {
  if (byId("details").contains(target)) return focusPanel(tab);
  if (tab === "flame") flame.chooseCursor();
  else if (target.matches("tr")) target.click();
  byId("details").focus();
}

/**
 * Returns whether the key means anything in the panel that it is for.
 * @param {string} key
 * @param {HTMLElement} target
 * @param {Flame} flame
 * @param {string} tab
 */
function pressInPanel(key, target, flame, tab) {
  if (key === "Enter" && target.matches("button")) return false;
  const links = byId("details").contains(target) && byId("details").querySelectorAll("button");
  if (links && stepFocus(key, [...links])) return true;
  if (tab !== "flame") return pressInTable(byId(tab), key);
  if (!flame.press(key)) return false;
  byId("flame").focus({ preventScroll: true });
  flame.revealCursor();
  return true;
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
      if (key === "Escape") update({ search: "" });
      focusPanel(view().tab);
      if (key === "Enter" && view().tab === "flame") pressInPanel("n", target, flame, "flame");
    } else if (ctrlKey || metaKey ? key === "f" : key === "/") {
      search.focus();
      search.select();
    } else if (ctrlKey || metaKey || target.matches("select")) {
      return false;
    } else if (key === "Escape") {
      update(widen(view()));
    } else if (key === "s") {
      toggleSidePanel(target, flame, view().tab);
    } else if (Object.hasOwn(BUTTON_OF_KEY, key)) {
      if (!byId(BUTTON_OF_KEY[key]).closest("[hidden]")) byId(BUTTON_OF_KEY[key]).click();
      if (BUTTON_OF_KEY[key].startsWith("tab-")) focusPanel(view().tab);
    } else {
      return pressInPanel(key, target, flame, view().tab);
    }
    return true;
  }
  addEventListener("keydown", (event) => {
    if (handle(event)) event.preventDefault();
  });
}
