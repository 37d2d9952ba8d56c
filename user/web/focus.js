// Keeping the keyboard's place while parts of the page are drawn afresh.

import { byId } from "./dom.js";

/** @param {Element} node */
function isShown(node) {
  return node.getClientRects().length > 0;
}

/**
 * Focuses the graph, or the current row of a table.
 * @param {string} tab
 */
export function focusPanel(tab) {
  const row = byId(tab).querySelector("tr[tabindex='0']");
  (row instanceof HTMLElement ? row : byId(tab)).focus();
}

/**
 * If `redraw` removes or hides what has the focus, that goes to the element with the same
 * `data-key`, or else to the panel.
 * @param {string} tab the one that will be shown
 * @param {() => void} redraw
 */
export function keepFocus(tab, redraw) {
  const had = document.activeElement;
  const inDetails = byId("details").contains(had);
  redraw();
  if (!(had instanceof HTMLElement) || had === document.body || isShown(had)) return;
  const twin = [...document.querySelectorAll("[data-key]")].find(
    (node) => node.getAttribute("data-key") === had.dataset.key && isShown(node),
  );
  if (twin instanceof HTMLElement) twin.focus();
  else if (inDetails) byId("details").focus();
  else focusPanel(tab);
}

/**
 * Moves along a list by the arrows, Page Up, Page Down, Home and End. Returns the item it reached.
 * @param {string} key
 * @param {HTMLElement[]} items
 */
export function stepFocus(key, items) {
  const at = items.findIndex((item) => item === document.activeElement);
  const [Home, End] = [-Infinity, Infinity];
  const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -15, PageDown: 15, Home, End }[key];
  if (!step) return undefined;
  const item = items.at(Math.max(0, Math.min(at + step, items.length - 1)));
  item?.focus({ preventScroll: true });
  item?.scrollIntoView({ block: "nearest" });
  return item;
}
