// Building elements. Text only ever enters the page as text nodes, never as markup.

/** @import { Func } from "./profile.js" */

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string | Partial<HTMLElementTagNameMap[K]>} properties or just its class
 * @param {Child[]} children
 */
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, typeof properties === "string" ? { className: properties } : properties);
  fill(node, ...children);
  return node;
}

/**
 * @param {Element} node
 * @param {Child[]} children
 */
export function fill(node, ...children) {
  node.replaceChildren(
    ...children.filter((child) => child instanceof Node || typeof child === "string"),
  );
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} colour the name of one in page.css */
export function swatch(colour) {
  const node = element("i", "swatch");
  node.style.background = `var(--${colour})`;
  return node;
}

/**
 * Puts a bar behind an element's text.
 * @template {HTMLElement} T
 * @param {T} node
 * @param {number} share
 */
export function withBar(node, share) {
  node.classList.add("bar");
  node.style.setProperty("--share", `${100 * share || 0}%`);
  return node;
}

/**
 * @param {Func} func
 * @param {string} place
 */
export function funcName(func, place = func.file) {
  return element(
    "span",
    { className: "func", title: func.label },
    swatch(func.category),
    element("span", "name", func.name),
    " ",
    element("span", "place", place),
  );
}

/**
 * Sizes a canvas in CSS pixels, sharp on any screen, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function prepareCanvas(canvas, width, height) {
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

/**
 * @param {MouseEvent} event
 * @param {Child[]} children
 */
export function showTooltip({ clientX, clientY }, ...children) {
  const tooltip = byId("tooltip");
  fill(tooltip, ...children);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = Math.max(4, Math.min(clientX + 12, innerWidth - width - 4));
  const top = clientY + 20 + height < innerHeight ? clientY + 20 : clientY - height - 8;
  tooltip.style.translate = `${left}px ${top}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
