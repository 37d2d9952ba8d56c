// Dates and times of day. The page shows them all at one offset from UTC, and tells the agent that
// offset, so that a time which is read off the page and typed in again is the same moment.

const MINUTE = 60e3;
const DAY = 86400e3;
const TICK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].map((seconds) => seconds * 1e3),
  ...[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * MINUTE),
  ...[1, 2, 7, 14, 28, 91].map((days) => days * DAY),
];

export class Clock {
  #offset;

  /** @param {number} ms the moment whose offset in the browser's zone is used */
  constructor(ms) {
    this.#offset = -new Date(ms).getTimezoneOffset() * MINUTE;
    const size = new Date(Math.abs(this.#offset)).toISOString().slice(11, 16);
    this.zone = this.#offset ? `UTC${this.#offset > 0 ? "+" : "-"}${size}` : "UTC";
  }

  /**
   * "2025-03-01 03:05:07.250"
   * @param {number} ms since 1970
   */
  exact(ms) {
    return new Date(ms + this.#offset).toISOString().slice(0, -1).replace("T", " ");
  }

  /**
   * "2025-03-01 03:05:07"
   * @param {number} ms
   */
  text(ms) {
    return this.exact(ms).slice(0, -4);
  }

  /**
   * Both ends, of which the second has its date only if that differs.
   * @param {number[]} ends
   */
  span(ends) {
    const [from, to] = ends.map((ms) => this.text(ms));
    return `${from} – ${to.startsWith(from.slice(0, 10)) ? to.slice(11) : to}`;
  }

  /**
   * At most so many round times, each with its label.
   * @param {number} from
   * @param {number} to
   * @param {number} most
   * @returns {[number, string][]}
   */
  ticks(from, to, most) {
    const step = TICK_STEPS.find((size) => size * most >= to - from) ?? (to - from) / most;
    const first = Math.ceil((from + this.#offset) / step) * step - this.#offset;
    return Array.from({ length: Math.ceil((to - first) / step) }, (_, i) => {
      const [date, time] = this.text(first + i * step).split(" ");
      return [first + i * step, time === "00:00:00" ? date : time.slice(0, step < MINUTE ? 8 : 5)];
    });
  }
}
