// The flame graph. Its canvas covers only the rows that are scrolled into view.

import { CATEGORIES } from "./category.js";
import { changeOf } from "./change.js";
import { byId, element, fill, hideTooltip, prepareCanvas, showTooltip, swatch } from "./dom.js";
import { placeOf } from "./profile.js";
import { pathTo } from "./tree.js";
import { describeChange, longAmount, percent } from "./units.js";

/** @import { Palette } from "./palette.js" */
/** @import { Matches } from "./search.js" */
/** @import { Tree, TreeNode } from "./tree.js" */
/** @import { Update } from "./view.js" */

const ROW = 19;
const NARROWEST = 1;
const NARROWEST_WITH_TEXT = 26;
const CONTEXT_ROWS = 3;

/**
 * @typedef {object} FlameInput
 * @property {Tree} tree
 * @property {TreeNode} zoomed
 * @property {Matches | null} matches
 * @property {Palette} palette
 */

/**
 * @typedef {object} Box
 * @property {TreeNode} node
 * @property {number} x
 * @property {number} width
 * @property {boolean} crowd it stands for this node and all its narrower siblings
 */

/**
 * @param {Tree} tree
 * @param {TreeNode} zoomed
 * @param {number} width
 */
function layOut(tree, zoomed, width) {
  const scale = width / zoomed.width;
  /** @type {Box[][]} */
  const rows = [];
  for (let node = /** @type {TreeNode | null} */ (zoomed); node; node = node.parent) {
    rows.push([{ node, x: 0, width, crowd: false }]);
  }
  rows.reverse();
  for (let depth = zoomed.depth; rows[depth].length; depth++) {
    const row = [];
    for (const parent of rows[depth]) {
      const children = parent.crowd ? [] : tree.children(parent.node);
      for (const node of children) {
        const crowd = node.width * scale < NARROWEST;
        const last = crowd ? children[children.length - 1] : node;
        const x = (node.left - zoomed.left) * scale;
        row.push({ node, x, width: (last.left + last.width - node.left) * scale, crowd });
        if (crowd) break;
      }
    }
    rows.push(row);
  }
  return rows.slice(0, -1);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} room
 */
function fitText(context, text, room) {
  let fitted = text.slice(0, room / 3);
  let { width } = context.measureText(fitted);
  if (fitted === text && width <= room) return text;
  do {
    fitted = fitted.slice(0, Math.min(fitted.length - 1, (fitted.length * room) / width));
    ({ width } = context.measureText(`${fitted}…`));
  } while (fitted && width > room);
  return fitted && `${fitted}…`;
}

/**
 * @param {Tree} tree
 * @param {TreeNode} node
 */
function describeAmount(tree, node) {
  const { profile, total } = tree.selected;
  if (profile.before) return describeChange(changeOf(node, total));
  return `${percent(node.count / total.count)} · ${longAmount(profile, node.count)}`;
}

export class Flame {
  #scroller = byId("flame");
  #canvas = /** @type {HTMLCanvasElement} */ (byId("flame-canvas"));
  /** @type {FlameInput | undefined} */ #input;
  /** @type {Box[][]} */ #rows = [];
  /** @type {TreeNode | undefined} where the keyboard is */ #cursor;
  /** @type {TreeNode | undefined} */ #hovered;
  #update;

  /** @param {Update} update */
  constructor(update) {
    this.#update = update;
    new ResizeObserver(() => {
      this.#arrange();
      this.#draw();
    }).observe(this.#scroller);
    this.#scroller.onscroll = () => this.#draw();
    this.#canvas.onmousemove = (event) => this.#hover(event);
    this.#canvas.onmouseleave = () => this.#hover(null);
    this.#canvas.onclick = (event) => {
      const node = this.#nodeAt(event);
      if (node) this.#zoomTo(node);
    };
  }

  /** @param {FlameInput} input */
  show(input) {
    const moved = input.zoomed !== this.#input?.zoomed;
    this.#input = input;
    if (moved) {
      this.#cursor = input.zoomed;
      this.#hovered = undefined;
      hideTooltip();
    }
    this.#arrange();
    if (moved) this.#moveCursor(input.zoomed);
    else this.#draw();
  }

  /**
   * Returns whether the key means anything here.
   * @param {string} key
   */
  press(key) {
    const cursor = this.#cursor;
    if (!this.#input || !cursor) return false;
    const { tree, zoomed, matches } = this.#input;
    const row = this.#drawn(this.#rows[cursor.depth] ?? []);
    const siblings = cursor.parent ? tree.children(cursor.parent) : [];
    if (key === "ArrowUp") this.#goTo(cursor.parent);
    else if (key === "ArrowDown") {
      const below = this.#drawn(this.#rows[cursor.depth + 1] ?? []);
      this.#goTo(below.find((node) => node.parent === cursor) ?? tree.children(cursor)[0]);
    } else if (key === "ArrowLeft") this.#goTo(row[row.indexOf(cursor) - 1]);
    else if (key === "ArrowRight") {
      const next = cursor.depth > zoomed.depth ? siblings[siblings.indexOf(cursor) + 1] : undefined;
      this.#goTo(row[row.indexOf(cursor) + 1] ?? next);
    } else if (key === "Enter") this.#zoomTo(cursor);
    else if (key === "Backspace") this.#zoomTo(zoomed.parent ?? zoomed);
    else if (key === "n" || key === "N") {
      if (!matches) return true;
      const all = this.#drawn(this.#rows.flat());
      const found = all.filter(({ frame }) => frame && matches.frames[frame.id]);
      found.sort((a, b) => (key === "n" ? b.width - a.width : a.width - b.width));
      const next = found[(found.indexOf(cursor) + 1) % found.length];
      this.#goTo(next ?? tree.findMatch(matches.frames));
    } else return false;
    return true;
  }

  /** Shows the function that the keyboard is on in the side panel. */
  chooseCursor() {
    const func = this.#cursor?.frame?.func.label;
    if (func) this.#update({ func, pause: "" });
  }

  /** Scrolls the whole page, where that is taller than the window, to the keyboard's box. */
  revealCursor() {
    const row = (this.#cursor?.depth ?? 0) * ROW - this.#scroller.scrollTop;
    const top = this.#scroller.getBoundingClientRect().top + row;
    const lowest = innerHeight - (CONTEXT_ROWS + 2) * ROW;
    scrollBy(0, top - Math.max(0, Math.min(top, lowest)));
  }

  /** @param {Box[]} boxes */
  #drawn(boxes) {
    return boxes.filter(({ crowd }) => !crowd).map(({ node }) => node);
  }

  /**
   * Moves the cursor, and zooms if the box is too narrow to be drawn.
   * @param {TreeNode | null | undefined} node
   */
  #goTo(node) {
    if (!node) return;
    if (this.#drawn(this.#rows[node.depth] ?? []).includes(node)) this.#moveCursor(node);
    else this.#zoomTo(node);
  }

  /** @param {TreeNode} node */
  #zoomTo(node) {
    this.#update({ zoom: pathTo(node), func: node.frame?.func.label ?? "", pause: "" });
  }

  /** @param {TreeNode | null | undefined} node */
  #moveCursor(node) {
    if (!node || !this.#input) return;
    this.#cursor = node;
    const { frame } = node;
    fill(
      byId("status"),
      element("span", "name", frame ? frame.func.name : "all"),
      frame && element("span", "place", ` ${placeOf(frame)}`),
      ` · ${describeAmount(this.#input.tree, node)}`,
    );
    const { scrollTop, clientHeight } = this.#scroller;
    const above = (node.depth - CONTEXT_ROWS) * ROW;
    const below = (node.depth + 1 + CONTEXT_ROWS) * ROW - clientHeight;
    this.#scroller.scrollTop = Math.min(above, Math.max(below, scrollTop));
    this.#draw();
  }

  /** @param {MouseEvent} event */
  #nodeAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW)];
    return row?.find(({ x, width, crowd }) => !crowd && offsetX >= x && offsetX < x + width)?.node;
  }

  /** @param {MouseEvent | null} event */
  #hover(event) {
    const node = event ? this.#nodeAt(event) : undefined;
    if (node !== this.#hovered) {
      this.#hovered = node;
      this.#canvas.style.cursor = node ? "pointer" : "";
      this.#draw();
    }
    if (!event || !node || !this.#input) return hideTooltip();
    const { tree } = this.#input;
    const { frame } = node;
    const { total } = tree.selected;
    const self = percent(tree.selfWidth(node) / (tree.earlier ? total.before : total.count));
    const kind = frame && [CATEGORIES[frame.category], frame.note].filter(Boolean).join(", ");
    showTooltip(
      event,
      element("div", "name", frame ? frame.func.name : "all"),
      frame && element("div", "place", placeOf(frame)),
      element("div", {}, describeAmount(tree, node)),
      frame && element("div", "place", swatch(frame.category), `${kind} · ${self} ends here`),
    );
  }

  #arrange() {
    if (!this.#input || !this.#scroller.clientWidth) return;
    const { tree, zoomed } = this.#input;
    this.#rows = zoomed.width ? layOut(tree, zoomed, this.#scroller.clientWidth) : [];
    byId("flame-extent").style.height = `${this.#rows.length * ROW}px`;
    byId("flame-empty").hidden = this.#rows.length > 0;
  }

  #draw() {
    if (!this.#input) return;
    const { clientWidth, clientHeight, scrollTop } = this.#scroller;
    const height = Math.min(clientHeight, this.#rows.length * ROW);
    const context = prepareCanvas(this.#canvas, clientWidth, height);
    const last = Math.min(this.#rows.length - 1, (scrollTop + height) / ROW);
    for (let depth = Math.floor(scrollTop / ROW); depth <= last; depth++) {
      const y = depth * ROW - scrollTop;
      for (const box of this.#rows[depth]) this.#drawBox(context, this.#input, box, y);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {FlameInput} input
   * @param {Box} box
   * @param {number} y
   */
  #drawBox(context, { tree, zoomed, matches, palette }, { node, x, width, crowd }, y) {
    const { profile, total } = tree.selected;
    const { frame } = node;
    const matched = !crowd && frame && matches?.frames[frame.id];
    const faded = crowd || node.depth < zoomed.depth || (matches && !matched);
    const inner = width > 3 ? width - 1 : width;
    if (matched) context.fillStyle = palette.get("match");
    else if (!frame || crowd) context.fillStyle = palette.get("marker");
    else
      context.fillStyle = profile.before ? palette.ofChange(node, total) : palette.ofFrame(frame);
    context.globalAlpha = faded ? 0.45 : 1;
    context.fillRect(x, y, inner, ROW - 1);
    context.globalAlpha = 1;
    if (crowd) return;

    const marked = node === this.#cursor && frame;
    if (marked || (frame && frame.func === this.#hovered?.frame?.func)) {
      context.strokeStyle = palette.get("text");
      context.lineWidth = marked ? 1.5 : 1;
      context.strokeRect(x + 0.5, y + 0.5, inner - 1, ROW - 2);
    }
    if (width < NARROWEST_WITH_TEXT) return;
    const full = frame ? frame.func.name : "all";
    let name = fitText(context, full, width - 8);
    // Of Class.method, the method says more.
    const method = name !== full && /^[\w.<>]+\.([\w<>]+)$/.exec(full);
    if (method) name = fitText(context, method[1], width - 8);
    context.fillStyle = palette.get("text");
    context.globalAlpha = faded ? 0.7 : 1;
    context.fillText(name, x + 4, y + ROW / 2);
    const used = context.measureText(name).width + 10;
    if (name === full && width - used > 2 * NARROWEST_WITH_TEXT) {
      const place = frame ? placeOf(frame) : longAmount(profile, node.width);
      context.globalAlpha *= 0.65;
      context.fillText(fitText(context, place, width - used - 4), x + used, y + ROW / 2);
    }
    context.globalAlpha = 1;
  }
}
