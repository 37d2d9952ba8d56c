// The call tree behind the flame graph. A node is split into its children only when it is wide
// enough to draw, so the cost follows what is on the screen and not the size of the profile.

import { keyOfFrame } from "./profile.js";

/** @import { Frame } from "./profile.js" */
/** @import { Selected } from "./selection.js" */

/**
 * @typedef {object} Shape
 * @property {boolean} invert leaves first
 * @property {boolean} lines a box for each line, not each function
 * @property {boolean} fold one box for a run of frames in one library
 * @property {boolean} processes
 * @property {boolean} threads
 * @property {boolean} earlier in a comparison, take widths from the earlier profile
 */

/**
 * @typedef {object} TreeNode
 * @property {Frame | null} frame null at the root
 * @property {TreeNode | null} parent
 * @property {number} depth
 * @property {number} count
 * @property {number} before
 * @property {number} left where it starts, in counts
 * @property {number} width
 * @property {number} first its entries lie from here in the tree's order
 * @property {number} size and are this many
 * @property {TreeNode[] | null} children widest first; null until asked for
 */

/**
 * The stack of each entry, rearranged as `shape` asks.
 * @param {Selected} selected
 * @param {Shape} shape
 */
function shapeStacks({ profile, counts }, shape) {
  const { frames } = profile.symbols;
  const shown = Int32Array.from(frames, (frame) => (shape.lines ? frame.id : frame.lineless));
  const stacks = new Int32Array(profile.stacks.length + 2 * counts.length);
  const starts = new Int32Array(counts.length + 1);
  let end = 0;
  for (let entry = 0; entry < counts.length; starts[++entry] = end) {
    if (!counts[entry]) continue;
    const { process, thread } = profile.roots[profile.entryLabels[entry]];
    if (shape.processes && process >= 0) stacks[end++] = process;
    if (shape.threads && thread >= 0) stacks[end++] = thread;
    let root = end;
    let library = "";
    for (let at = profile.starts[entry]; at < profile.starts[entry + 1]; at++) {
      const id = profile.stacks[at];
      if (shape.fold) {
        const { func } = frames[id];
        if (library && (func.library === library || func.library === "<string>")) continue;
        library = func.library;
      }
      stacks[end++] = shown[id];
    }
    if (!shape.invert) continue;
    while (root < end && frames[stacks[root]].func.root) root++;
    stacks.subarray(root, end).reverse();
  }
  return { stacks, starts };
}

/**
 * @param {Frame | null} frame
 * @param {TreeNode | null} parent
 * @returns {TreeNode}
 */
function newNode(frame, parent) {
  const depth = parent ? parent.depth + 1 : 0;
  const children = null;
  return {
    frame,
    parent,
    depth,
    count: 0,
    before: 0,
    left: 0,
    width: 0,
    first: 0,
    size: 0,
    children,
  };
}

export class Tree {
  /**
   * @param {Selected} selected
   * @param {Shape} shape
   */
  constructor(selected, shape) {
    const { profile, counts, chosen } = selected;
    const { stacks, starts } = shapeStacks(selected, shape);
    this.selected = selected;
    this.earlier = shape.earlier;
    this.stacks = stacks;
    this.starts = starts;
    this.order = Int32Array.from(counts.keys()).filter((entry) => counts[entry] > 0);
    /** Scratch space for a split: its entries, their next frames, and the child of each frame. */
    this.spare = new Int32Array(this.order.length);
    this.next = new Int32Array(this.order.length);
    /** @type {(TreeNode | null)[]} */
    this.childByFrame = new Array(profile.symbols.frames.length).fill(null);
    this.root = newNode(null, null);
    this.root.count = chosen.count;
    this.root.before = chosen.before;
    this.root.size = this.order.length;
    this.root.width = this.earlier ? chosen.before : chosen.count;
  }

  /** @param {TreeNode} node */
  children(node) {
    return (node.children ??= this.#split(node));
  }

  /** @param {TreeNode} node */
  #split(node) {
    const { order, spare, next, stacks, starts, childByFrame } = this;
    const { counts, profile } = this.selected;
    const children = [];
    let size = 0;
    for (let i = node.first; i < node.first + node.size; i++) {
      const entry = order[i];
      const at = starts[entry] + node.depth;
      if (at >= starts[entry + 1]) continue;
      const id = stacks[at];
      let child = childByFrame[id];
      if (!child)
        children.push((child = childByFrame[id] = newNode(profile.symbols.frames[id], node)));
      if (entry < profile.firstBefore) child.count += counts[entry];
      else child.before += counts[entry];
      child.size++;
      spare[size] = entry;
      next[size++] = id;
    }

    for (const child of children) child.width = this.earlier ? child.before : child.count;
    children.sort((a, b) => b.width - a.width);
    let { left, first } = node;
    for (const child of children) {
      child.left = left;
      left += child.width;
      child.first = first += child.size;
    }
    // Filling each child's place from its end brings `first` back to its start.
    for (let i = 0; i < size; i++) {
      order[--/** @type {TreeNode} */ (childByFrame[next[i]]).first] = spare[i];
    }
    for (let i = 0; i < size; i++) childByFrame[next[i]] = null;
    return children.filter((child) => child.width > 0);
  }

  /**
   * The part of a node's width that is in no child.
   * @param {TreeNode} node
   */
  selfWidth(node) {
    return this.children(node).reduce((rest, child) => rest - child.width, node.width);
  }

  /**
   * The deepest node on a path that pathTo() gave.
   * @param {string[]} path
   */
  follow(path) {
    let node = this.root;
    for (const key of path) {
      const child = this.children(node).find(({ frame }) => frame && keyOfFrame(frame) === key);
      if (!child) break;
      node = child;
    }
    return node;
  }

  /**
   * The first match in the heaviest stack that has one, however narrow its box is.
   * @param {Uint8Array} matches by frame
   */
  findMatch(matches) {
    const { counts, profile } = this.selected;
    const stackOf = (/** @type {number} */ entry) =>
      this.stacks.subarray(this.starts[entry], this.starts[entry + 1]);
    const [heaviest] = this.order
      .filter((entry) => entry >= profile.firstBefore === this.earlier)
      .filter((entry) => stackOf(entry).some((id) => matches[id]))
      .sort((a, b) => counts[b] - counts[a]);
    let node = /** @type {TreeNode | undefined} */ (this.root);
    for (const id of heaviest === undefined ? [] : stackOf(heaviest)) {
      node = node && this.children(node).find(({ frame }) => frame?.id === id);
      if (matches[id]) return node;
    }
    return undefined;
  }
}

/** @param {TreeNode} node */
export function pathTo(node) {
  const path = [];
  for (let at = node; at.frame && at.parent; at = at.parent) path.push(keyOfFrame(at.frame));
  return path.reverse();
}
