// The colours of page.css, for drawing on a canvas.

import { changeOf } from "./change.js";
import { hashText, intern } from "./util.js";

/** @import { Frame } from "./profile.js" */
/** @import { Amount, Whole } from "./selection.js" */

const SHADES = 5;

export class Palette {
  #style = getComputedStyle(document.documentElement);
  /** @type {Map<string, string>} */ #colours = new Map();

  /** @param {string} name */
  get(name) {
    return intern(this.#colours, name, () => this.#style.getPropertyValue(`--${name}`).trim());
  }

  /**
   * @param {string} name
   * @param {string} other
   * @param {number} part of the other, from 0 to 1
   */
  mix(name, other, part) {
    return intern(this.#colours, `${name} ${other} ${part}`, () => {
      const [from, to] = [name, other].map((colour) => parseInt(this.get(colour).slice(1), 16));
      const channels = [16, 8, 0].map((shift) =>
        Math.round(((from >> shift) & 255) * (1 - part) + ((to >> shift) & 255) * part),
      );
      return `rgb(${channels.join(" ")})`;
    });
  }

  /**
   * A category's colour, in a shade that the frames of one library or file have in common.
   * @param {Frame} frame
   */
  ofFrame({ category, func }) {
    const hash = hashText(func.library || func.file);
    return this.mix(category, "surface", (hash % SHADES) * 0.09);
  }

  /**
   * The stronger, the more of the box is new or gone.
   * @param {Amount} amount
   * @param {Whole} total
   */
  ofChange(amount, total) {
    const { before, after, delta, noise } = changeOf(amount, total);
    if (noise) return this.get("marker");
    const strength = Math.ceil(SHADES * Math.sqrt(Math.abs(delta) / Math.max(before, after)));
    return this.mix("marker", delta > 0 ? "grew" : "shrank", strength / SHADES);
  }
}
