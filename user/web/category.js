// What kind of code a frame is, which decides its colour.

/** @import { RawFrame } from "./payload.js" */

/** @typedef {keyof typeof CATEGORIES} Category */

export const CATEGORIES = {
  application: "Application",
  library: "Library",
  native: "Native",
  kernel: "Kernel",
  jit: "JIT",
  waiting: "Waiting",
  gc: "Collector",
  marker: "Other",
};

const INSTALLED = /(^|\/)(site-packages|dist-packages|lib_pypy|lib(64)?\/(python|pypy)[\d.]*t?)\//;

/**
 * A library's file from its import root on, where a profile has only whole paths.
 * @param {string} file
 */
export function shortenFile(file) {
  return file.split(INSTALLED).at(-1) ?? "";
}

/**
 * Whose code a Python frame is has been decided in user/aggregate/ownership.c.
 * @param {RawFrame} frame
 * @returns {Category}
 */
export function categoryOf([, , , , , kind, , library, marker]) {
  if (kind === "python") return library ? "library" : "application";
  if (kind === "native" || kind === "kernel") return kind;
  if (marker === "wait") return "waiting";
  return marker === "gc" ? "gc" : "marker";
}
