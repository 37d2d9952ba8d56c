// The table of pauses: stalls, GIL waits, collections and long waits.

import { byId, element, funcName, swatch, withBar } from "./dom.js";
import { placeOf } from "./profile.js";
import { showTable } from "./table.js";
import { instant, timeSpan } from "./units.js";

/** @import { Pause } from "./profile.js" */
/** @import { Matches } from "./search.js" */
/** @import { Selected } from "./selection.js" */
/** @import { Update, View } from "./view.js" */

/** @type {Record<string, string>} */
export const PAUSE_KINDS = { stall: "Stall", gil: "GIL wait", gc: "Collection", wait: "Wait" };

/**
 * The innermost frame that the user can do something about.
 * @param {Pause} pause
 */
export function culpritOf({ frames }) {
  return frames.findLast(({ func }) => func.category === "application") ?? frames.at(-1);
}

/**
 * @param {Pause} pause
 * @returns {Partial<View>}
 */
export function choosePause({ id }) {
  return { pause: String(id), func: "" };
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
        value: ({ kind }) => PAUSE_KINDS[kind],
        cell: ({ kind }) => element("td", {}, swatch(`pause-${kind}`), PAUSE_KINDS[kind]),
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
        value: (pause) => culpritOf(pause)?.func.label ?? "",
        cell(pause) {
          const frame = culpritOf(pause);
          return element("td", {}, frame && funcName(frame.func, placeOf(frame)));
        },
      },
    ],
    rows: pauses.filter(({ frames }) => !matches || frames.some(({ id }) => matches.frames[id])),
    sort,
    onSort: (sort) => update({ sort }),
    onChoose: (pause) => update(choosePause(pause)),
    identify: ({ id }) => String(id),
  });
}
