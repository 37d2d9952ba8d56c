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
const MADE_UP = /^<(?:frozen (\w+)|(\w+) generated)/;

// Folded text has no whole paths, so there the standard library is known by its names.
const STANDARD = new Set(
  `_collections_abc _strptime _weakrefset abc argparse ast asyncio base64 bisect calendar codecs
  collections concurrent configparser contextlib copy copyreg csv ctypes dataclasses datetime
  decimal difflib email encodings enum fnmatch fractions functools genericpath glob gzip hashlib
  heapq hmac html http importlib inspect ipaddress json linecache logging multiprocessing os pathlib
  pickle pkgutil posixpath pprint queue random re runpy selectors shutil socket socketserver
  sqlite3 ssl statistics string subprocess tarfile tempfile textwrap threading tokenize traceback
  typing unittest urllib uuid warnings weakref wsgiref xml zipfile`.split(/\s+/),
);

/**
 * A library's file from its import root on, where a profile has only whole paths.
 * @param {string} file
 */
export function shortenFile(file) {
  return file.split(INSTALLED).at(-1) ?? "";
}

/**
 * The first part of a file's name below its import root.
 * @param {string} file
 */
export function packageOf(file) {
  const made = MADE_UP.exec(file);
  if (made) return made[1] ?? made[2];
  return shortenFile(file).split("/", 1)[0].replace(/\.py$/, "");
}

/**
 * @param {string} file
 * @param {string} path
 */
function isLibrary(file, path) {
  if (MADE_UP.test(file) || INSTALLED.test(path || file)) return true;
  return !path.startsWith("/") && STANDARD.has(packageOf(file));
}

/**
 * Whether the application has no file, as with `python -c`.
 * @param {RawFrame[]} frames
 */
export function isInlineProgram(frames) {
  return !frames.some((frame) => categoryOf(frame, false) === "application");
}

/**
 * @param {RawFrame} frame
 * @param {boolean} inlineProgram otherwise "<string>" is code that a library made, with exec()
 * @returns {Category}
 */
export function categoryOf([name, file, path, , , kind], inlineProgram) {
  if (file === "<string>" && !inlineProgram) return "library";
  if (kind === "python") return isLibrary(file, path) ? "library" : "application";
  if (kind === "native" || kind === "kernel") return kind;
  if (name.startsWith("[wait ")) return "waiting";
  return name === "[gc]" ? "gc" : "marker";
}
