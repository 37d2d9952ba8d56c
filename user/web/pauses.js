// Pauses and other events: what they are called, and their table.

import { byId, element, funcName, swatch, withBar } from "./dom.js";
import { placeOf } from "./profile.js";
import { showTable } from "./table.js";
import { instant, timeSpan } from "./units.js";

/** @import { Pause } from "./profile.js" */
/** @import { Matches } from "./search.js" */
/** @import { Selected } from "./selection.js" */
/** @import { Update, View } from "./view.js" */

/** @type {Record<string, string>} */
const KIND_NAMES = { gil: "GIL wait", gc: "Collection" };
const COLOURED_KINDS = new Set(["stall", "gil", "gc", "wait", "death"]);

/** @param {string} word a kind of event, or the key of an attribute */
export function nameOfKind(word) {
  if (Object.hasOwn(KIND_NAMES, word)) return KIND_NAMES[word];
  return word.charAt(0).toUpperCase() + word.slice(1).replaceAll("_", " ");
}

/** @param {string} kind */
export function colourOfKind(kind) {
  return `pause-${COLOURED_KINDS.has(kind) ? kind : "other"}`;
}

/**
 * What tells it from others of its kind. In an older file a wait's reason is only in its stack.
 * @param {Pause} pause
 */
function subjectOf({ kind, attributes, frames }) {
  const leaf = frames.at(-1)?.func;
  const marked = leaf?.marker === "wait" ? leaf.subject : undefined;
  const subject = attributes.name ?? attributes.signal ?? attributes.reason ?? marked;
  return subject && subject !== kind ? ` (${subject})` : "";
}

/**
 * "Wait of 2 s (network)"
 * @param {Pause} pause
 */
export function describePause(pause) {
  const length = pause.duration ? ` of ${timeSpan(pause.duration)}` : "";
  return nameOfKind(pause.kind) + length + subjectOf(pause);
}

/**
 * The innermost frame that the user can do something about.
 * @param {Pause} pause
 */
export function blamedFrameOf({ frames }) {
  return frames.findLast(({ func }) => func.category === "application") ?? frames.at(-1);
}

/**
 * A request brings up its own flame graph: the samples of its name in its time.
 * @param {Pause} pause
 * @returns {Partial<View>}
 */
export function choosePause({ id, kind, time, duration, attributes }) {
  if (kind !== "request") return { pause: id, func: "" };
  const filters = { request: String(attributes.name) };
  return { pause: id, func: "", range: [time, time + duration], filters, tab: "flame", zoom: [] };
}

/**
 * @param {Selected} selected
 * @param {Matches | null} matches
 * @param {string} sort
 * @param {Update} update
 */
export function showPauses({ profile, pauses }, matches, sort, update) {
  const longest = pauses.reduce((most, pause) => Math.max(most, pause.duration), 0);
  /** @param {Pause} pause */
  const kindName = (pause) => nameOfKind(pause.kind) + subjectOf(pause);
  /** @param {Pause} pause */
  const threadName = ({ labels }) => profile.threads[labels].name;
  showTable(byId("pauses"), {
    columns: [
      {
        key: "duration",
        title: "Duration",
        value: ({ duration }) => duration,
        cell: ({ duration }) =>
          withBar(element("td", "number", timeSpan(duration)), duration / longest),
      },
      {
        key: "kind",
        title: "Kind",
        text: true,
        value: kindName,
        cell: (pause) => element("td", {}, swatch(colourOfKind(pause.kind)), kindName(pause)),
      },
      {
        key: "at",
        title: "At",
        value: ({ time }) => time,
        cell: ({ time }) => element("td", "number", instant(time)),
      },
      {
        key: "thread",
        title: "Thread",
        text: true,
        value: threadName,
        cell: (pause) => element("td", {}, threadName(pause)),
      },
      {
        key: "function",
        title: "In",
        text: true,
        value: (pause) => blamedFrameOf(pause)?.func.label ?? "",
        cell(pause) {
          const frame = blamedFrameOf(pause);
          return element("td", {}, frame && funcName(frame.func, placeOf(frame)));
        },
      },
    ],
    rows: pauses.filter(({ frames }) => !matches || frames.some(({ id }) => matches.frames[id])),
    sort,
    onSort: (sort) => update({ sort }),
    onChoose: (pause) => update(choosePause(pause)),
    identify: ({ id }) => id,
  });
}
