// Looks things up in the film that crates/report/src/film wrote. Moments count from the film's first.

/** @import { Excerpt } from "../../parts/source.js" */

/**
 * @typedef {object} Row
 * @property {string} kind `variable`, `padding`, or a slot's kind.
 * @property {string} name
 * @property {string} owner The variable that it is a part of.
 * @property {string | null} type
 * @property {string} place
 * @property {number | null} address
 * @property {number} size
 * @property {string} value
 * @property {string} bytes The first, in hex.
 * @property {string} [letters]
 * @property {"absent" | "damaged" | "vacant"} [state]
 * @property {{to: number, dangling: boolean}[]} [arrows]
 * @property {[string, string][]} [readings]
 */

/** @typedef {{kind: string, title: string, note: string, cfa: number | null, rows: number[], line?: [string, number]}} Card */
/** @typedef {{gaps: number[], values: number[], starts?: number[]}} Track */
/** @typedef {"stack" | "heap" | "statics"} Area */
/** @typedef {[shown: number, by: number, address: number, size: number]} Write */

/**
 * @typedef {object} Site
 * @property {string | null} function
 * @property {string | null} start
 * @property {string | null} address
 * @property {number | null} excerpt
 * @property {number | null} line
 * @property {string | null} says
 */

/**
 * @typedef {object} Film
 * @property {number} first
 * @property {number | null} steps
 * @property {Site[]} sites
 * @property {Excerpt[]} excerpts
 * @property {(number | null)[]} at
 * @property {number[]} depths
 * @property {Row[]} rows
 * @property {Card[]} cards
 * @property {number[][]} panes
 * @property {Track} stack
 * @property {Track} heap
 * @property {Track} statics
 * @property {Track} thread
 * @property {[string, string][]} readings
 * @property {{name: string, parts: string[], is_marker: boolean, track: Track}[]} registers
 * @property {[kind: string, name: string | null, text: string][]} changes
 * @property {number[][]} did
 * @property {Write[]} writes
 * @property {[shown: number, descriptor: number, text: string][]} output
 * @property {[shown: number, text: string][]} alarms
 * @property {string} ending
 * @property {boolean} is_fatal
 */

/** @type {Area[]} */
export const AREAS = ["stack", "heap", "statics"];

/**
 * How many of some items, which are in order of time, have come by a moment.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} when
 * @param {number} moment
 */
export function countBy(items, when, moment) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (when(items[middle]) <= moment) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The last `limit` of the events that came after one moment and by another.
 * @template {[number, ...unknown[]]} E
 * @param {E[]} events
 * @param {number} from
 * @param {number} to
 * @param {number} limit
 */
export function between(events, from, to, limit) {
  const [start, end] = [from, to].map((moment) => countBy(events, (event) => event[0], moment));
  return events.slice(Math.max(start, end - limit), end);
}

/**
 * @param {Track} track
 * @param {number} moment
 * @returns {number | undefined}
 */
export function valueAt(track, moment) {
  let sum = 0;
  track.starts ??= track.gaps.map((gap) => (sum += gap));
  return track.values[countBy(track.starts, (start) => start, moment) - 1];
}

/**
 * @param {Film} film
 * @param {number} moment
 * @returns {Site | undefined}
 */
export function siteAt(film, moment) {
  return film.sites[film.at[moment] ?? -1];
}

/**
 * @param {Film} film
 * @param {Area} area
 * @param {number} moment
 */
export function cardsAt(film, area, moment) {
  return (film.panes[valueAt(film[area], moment) ?? -1] ?? []).map((number) => film.cards[number]);
}

/**
 * @param {Film} film
 * @param {Card} card
 */
export function rowsOf(film, card) {
  return card.rows.map((number) => film.rows[number]);
}

/**
 * @param {Row} row
 * @param {number} address
 * @param {number} size
 */
export function overlaps(row, address, size = 1) {
  return row.address !== null && row.address < address + size && address < row.address + row.size;
}

/**
 * The rows that have some bytes at a moment. One that has just those, as a union's member may, stands alone.
 * @param {Film} film
 * @param {number} moment
 * @param {number} address
 * @param {number} size
 */
export function holdersOf(film, moment, address, size) {
  const cards = AREAS.flatMap((area) => cardsAt(film, area, moment));
  const rows = cards.flatMap((card) => rowsOf(film, card));
  const holders = rows.filter((row) => overlaps(row, address, size));
  const exact = holders.find((row) => row.address === address && row.size === size);
  return exact ? [exact] : holders.sort((a, b) => (a.address ?? 0) - (b.address ?? 0));
}

/**
 * Where one step of the controls leads.
 * @param {Film} film
 * @param {number} moment
 * @param {1 | -1} direction
 * @param {{byLine: boolean, calls: "into" | "over" | "out"}} how
 */
export function move(film, moment, direction, { byLine, calls }) {
  const [last, depth, thread] = [film.did.length, film.depths[moment], valueAt(film.thread, moment)];
  const isStop = (/** @type {number} */ next) => {
    if (calls !== "into" && (film.depths[next] > depth || valueAt(film.thread, next) !== thread))
      return false;
    if (calls === "out") return film.depths[next] < depth;
    if (!byLine || film.depths[next] < (calls === "into" ? film.depths[next - 1] : depth)) return true;
    // After a call that is stepped over, what counts is the line that made it.
    let previous = next - 1;
    while (calls === "over" && previous > 0 && film.depths[previous] > film.depths[next]) previous--;
    const [site, before] = [siteAt(film, next), siteAt(film, previous)];
    if (!site?.line || !before) return true;
    const isAgain = Number(site.address) <= Number(before.address);
    return (
      site.line !== before.line || site.excerpt !== before.excerpt || site.start !== before.start || isAgain
    );
  };
  let next = moment + direction;
  while (next > 0 && next < last && !isStop(next)) next += direction;
  return Math.min(Math.max(next, 0), last);
}
