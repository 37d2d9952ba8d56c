// What a profile can be filtered by: its labels, and the markers in its stacks.

import { intern } from "./util.js";

/** @import { Profile } from "./profile.js" */

const FIRST = ["service", "process", "thread", "task"];
const PART_OF_THREAD = new Set(["pid", "tid", "command", "thread", "app_package", "thread_idle"]);
const MARKERS = new Set(["process", "thread", "task"]);

/**
 * @typedef {object} Choice one value of a facet
 * @property {Set<number>} labels the label sets that have it
 * @property {number} frame the marker that stands for it, or -1
 */

/** @typedef {Map<string, Map<string, Choice>>} Facets */

/**
 * The keys and values that do not just name the thread.
 * @param {import("./payload.js").Labels} labels
 */
export function otherLabels(labels) {
  const keys = Object.keys(labels).filter((key) => !PART_OF_THREAD.has(key));
  return keys.map((key) => [key, String(labels[key])]);
}

/**
 * @param {Profile} profile
 * @returns {Facets}
 */
export function findFacets(profile) {
  /** @type {Facets} */
  const facets = new Map(FIRST.map((key) => [key, new Map()]));
  /** @type {(key: string, value: string) => Choice} */
  const choice = (key, value) => {
    const choices = intern(facets, key, () => new Map());
    return intern(choices, value, () => ({ labels: new Set(), frame: -1 }));
  };

  profile.labels.forEach((labels, id) => {
    const { name, process } = profile.threads[id];
    if (process) choice("process", process).labels.add(id);
    if (name) choice("thread", name).labels.add(id);
    for (const [key, value] of otherLabels(labels)) choice(key, value).labels.add(id);
  });
  const labelled = FIRST.filter((key) => facets.get(key)?.size && key !== "task");
  for (const { id, func } of profile.symbols.frames) {
    const { marker, subject } = func;
    if (MARKERS.has(marker) && !labelled.includes(marker)) choice(marker, subject).frame = id;
  }

  for (const [key, choices] of facets) {
    const [first] = choices.values();
    const universal = choices.size === 1 && first.labels.size === profile.labels.length;
    if (!first || universal) facets.delete(key);
  }
  return facets;
}

/**
 * @param {Choice} choice
 * @param {number} labels
 * @param {() => Int32Array | number[]} frames
 */
export function hasChoice(choice, labels, frames) {
  return choice.labels.has(labels) || (choice.frame >= 0 && frames().includes(choice.frame));
}
