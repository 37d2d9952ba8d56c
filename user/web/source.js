// The lines of a function with their counts, beside its source where that is embedded.

import { element, withBar } from "./dom.js";
import { percent } from "./units.js";

/** @import { Func } from "./profile.js" */
/** @import { Selected } from "./selection.js" */
/** @import { Totals } from "./totals.js" */

const MOST_LINES = 400;
const KEYWORDS = `and as assert async await break class continue def del elif else except finally
  for from global if import in is lambda nonlocal not or pass raise return try while with yield
  None True False`.replace(/\s+/g, "|");
const TOKEN = new RegExp(`(#.*|"(?:\\\\.|[^"\\\\])*"|'(?:\\\\.|[^'\\\\])*'|\\b(?:${KEYWORDS})\\b)`);

/** @param {string} line */
function highlight(line) {
  return line.split(TOKEN).map((text, i) => {
    if (i % 2 === 0) return text;
    return element(
      "span",
      text[0] === "#" ? "comment" : /\w/.test(text[0]) ? "keyword" : "string",
      text,
    );
  });
}

/** @param {string} line */
function indentOf(line) {
  return line.trim() ? line.search(/\S/) : Infinity;
}

/**
 * The sampled lines, and the embedded ones from the function's start to just past the last.
 * @param {Func} func
 * @param {number[]} sampled
 * @param {Record<number, string>} source
 */
function chooseLines(func, sampled, source) {
  const [first, last] = [sampled[0], sampled[sampled.length - 1]];
  const start = func.firstLine ? Math.min(func.firstLine, first) : first - 2;
  const embedded = Object.keys(source).map(Number);
  const around = embedded.filter((line) => line >= start && line <= last);
  const outer = indentOf(source[start] ?? "");
  for (let line = last + 1; line <= last + 2 && source[line]?.trim(); line++) {
    if (indentOf(source[line]) <= outer) break;
    around.push(line);
  }
  const lines = [...new Set([...sampled, ...around])].sort((a, b) => a - b);
  return lines.length > MOST_LINES ? sampled : lines;
}

/**
 * @param {Selected} selected
 * @param {Func} func
 * @param {Map<number, Totals>} counts by line; not empty
 */
export function sourceListing({ profile, total }, func, counts) {
  const source = profile.sources?.get(func.path);
  const sampled = [...counts.keys()].sort((a, b) => a - b);
  const lines = chooseLines(func, sampled, source ?? {});
  const indent = lines.reduce((least, n) => Math.min(least, indentOf(source?.[n] ?? "")), Infinity);
  const hottest = [...counts.values()].reduce((most, line) => Math.max(most, line.total.count), 0);
  const table = element("table", "source");
  lines.forEach((line, i) => {
    const count = counts.get(line)?.total.count ?? 0;
    const text = source?.[line];
    const code = text === undefined ? [] : highlight(text.trim());
    const row = element(
      "tr",
      text !== undefined && i > 0 && lines[i - 1] < line - 1 ? "after-gap" : {},
      element("td", "number", count ? percent(count / total.count) : ""),
      element("td", "number place", String(line)),
      withBar(element("td", "code", ...code), count / hottest),
    );
    // Padding and not spaces, so that a long line wraps under its own start.
    row.style.setProperty("--indent", `${text?.trim() ? (indentOf(text) - indent) / 2 : 0}ch`);
    table.append(row);
  });
  const why = profile.sources
    ? "This file could not be embedded."
    : "Add --source to see the code.";
  return element("div", "listing", table, !source && element("p", "place", why));
}
