// The data that payload.c writes into the page: JSON, gzipped, in base64.

/** @typedef {Record<string, string | number>} Labels */

/**
 * @typedef {[name: string, file: string, path: string, line: number, firstLine: number,
 *            kind: string, flags: number, library: string, marker?: string, subject?: string]
 *          } RawFrame a marker is "wait", "task" and so on, and its subject the reason or the name
 */

/**
 * @typedef {object} RawPause
 * @property {string} kind
 * @property {number} time_us from the start of the profile
 * @property {number} duration_us
 * @property {number} labels
 * @property {number[]} frames root first
 * @property {Labels} [attributes] what else is known, such as a wait's reason
 */

/**
 * @typedef {object} RawProfile
 * @property {string} title
 * @property {string} mode
 * @property {string} tally
 * @property {string} unit empty for samples, else as "alloc_space/bytes"
 * @property {number} overflow samples whose stacks did not fit
 * @property {number} period_ns 0 where unknown
 * @property {number} start_ms since 1970; 0 where unknown
 * @property {number} duration_us
 * @property {RawFrame[]} frames
 * @property {Labels[]} labels
 * @property {number[]} entries for each: its labels, its count, how many frames it shares with
 *     the one before, how many follow those, and these frames, root first
 * @property {number[]} samples for each: microseconds since the one before, its entry, its count
 * @property {RawPause[]} pauses
 */

/**
 * @typedef {object} Series thousandths of a CPU, for each column of the overview
 * @property {string} name a service, or empty for the sum of all
 * @property {number[]} mean
 * @property {number[]} peak in the column's busiest window
 * @property {number[]} peak_at the middle of that window, in milliseconds from the column's start
 */

/**
 * @typedef {object} Mark
 * @property {"death" | "version"} kind
 * @property {string} service
 * @property {string} text the cause, or the version
 * @property {number} time_ms
 * @property {number} end_ms of its window
 */

/**
 * @typedef {object} Summary what agent/overview.c makes of a store
 * @property {number} start_ms
 * @property {number} step_ms the width of a column
 * @property {number[]} recorded for each column, 1 if a window lies in it
 * @property {Series} all
 * @property {Series[]} services highest peak first
 * @property {Mark[]} marks
 * @property {number} services_left_out
 * @property {number} marks_left_out
 * @property {number} pending windows that have no summary yet
 */

/**
 * @typedef {object} Query what the agent was asked for. Times are milliseconds since 1970.
 * @property {Record<string, string>} typed the form's fields
 * @property {string[]} message the lines of an error or a warning
 * @property {number[] | null} range what is shown; null if the fields make no sense
 * @property {number[] | null} before what it is compared with
 * @property {number[] | null} axis the overview's, unless that is all of the store
 * @property {number[] | null} store from its first window to its last
 * @property {number} windows how many lie in the range
 * @property {string[]} services
 * @property {Summary | null} overview
 */

/**
 * @typedef {object} Payload
 * @property {string} version
 * @property {"shares" | "amounts" | "rates"} basis what a comparison sets side by side
 * @property {RawProfile} profile
 * @property {RawProfile} [before]
 * @property {Query} [query]
 * @property {[path: string, lines: Record<number, string>][]} [sources]
 */

/**
 * @param {string} base64
 * @returns {Promise<Payload>}
 */
export function decodePayload(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(json).json();
}
