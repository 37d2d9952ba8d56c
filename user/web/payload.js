// The data that payload.c writes into the page: JSON, gzipped, in base64.

/** @typedef {Record<string, string | number>} Labels */

/**
 * @typedef {[name: string, file: string, path: string, line: number, firstLine: number,
 *            kind: string, flags: number]} RawFrame
 */

/**
 * @typedef {object} RawPause
 * @property {string} kind
 * @property {number} time_us from the start of the profile
 * @property {number} duration_us
 * @property {number} labels
 * @property {number[]} frames root first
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
 * @typedef {object} Query what a server was asked for
 * @property {string} since
 * @property {string} until
 * @property {string} service
 * @property {string[]} services
 */

/**
 * @typedef {object} Payload
 * @property {string} version
 * @property {boolean} absolute compare counts, and not shares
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
