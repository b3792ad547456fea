// Which of a moment's bytes a name in the source or an operand stands for.
//
// A variable is looked for in the innermost frame of the function that its line is in, and then among the
// statics. Members are found by their rows' names, and `->`, `*` and `[]` follow the arrows that the film has.

import { isWithin } from "../../parts/paths.js";
import { spot } from "../../shell/spots.js";
import { AREAS, cardsAt, overlaps, rowsOf } from "./film.js";

/** @import { Card, Film, Row } from "./film.js" */

/** @typedef {{name: string, rows: Row[], size?: number, address?: number}} Thing All of some rows, or a part of one. */

/**
 * @typedef {object} Scopes
 * @property {(file: string, line: number) => string | undefined} functionAt
 * @property {(name: string, within: string | undefined) => boolean} isLocal Whether a function has a slot for it.
 */

/** Stars, a variable, and its members, targets and elements. */
const PATH = /^(\**)((?:\w+::)*[\p{L}\d_]+)((?:(?:\.|->)[\p{L}\d_]+|\[[^[\]]*\])*)$/u;
const LINK = /(\.|->)([\p{L}\d_]+)|\[([^\]]*)\]/gu;

/**
 * A variable's name without its function or namespace.
 * @param {string} name
 */
export function unqualified(name) {
  return name.replace(/^.*::/, "");
}

/**
 * The spots of a row: its bytes, or else its registers.
 * @param {Row} row
 */
export function rowSpots({ address, size, place }) {
  if (address !== null) return [spot("memory", address, size)];
  return place ? place.split(" ").map((register) => spot(`held/${register}`, 0)) : [];
}

/**
 * @param {Film} film
 * @param {number} moment
 * @param {Card[]} frames The acting thread's, from the outermost.
 * @param {Scopes} scopes
 */
export function namesAt(film, moment, frames, { functionAt, isLocal }) {
  /**
   * @param {string} name
   * @param {string | undefined} within A function.
   * @param {number[]} touched Offsets from the CFA, which tell variables of one name apart.
   * @returns {Thing | undefined}
   */
  function variable(name, within, touched) {
    const frame = frames.findLast(({ line }) => within && line && functionAt(...line) === within);
    const own = frame
      ? rowsOf(film, frame).filter((row) => row.kind === "variable" && row.owner === name)
      : [];
    if (own.length > 0) {
      const isAmbiguous = new Set(own.map((row) => row.name)).size < own.length;
      const used = own.filter((row) => touched.some((offset) => overlaps(row, (frame?.cfa ?? 0) + offset)));
      return { name, rows: isAmbiguous && used.length > 0 ? used : own };
    }
    if (isLocal(name, within) || name === "this") return undefined;
    // In a C++ method, a member needs no `this->`.
    const self = variable("this", within, []);
    const field = self && member(self, "->", name);
    if (field) return field;
    const statics = Map.groupBy(
      cardsAt(film, "statics", moment).flatMap((card) => rowsOf(film, card)),
      (row) => row.owner,
    );
    const namesakes = [...statics.keys()].filter((owner) => `::${owner}`.endsWith(`::${name}`));
    const owner =
      namesakes.find((each) => each === `${within}::${name}`) ??
      namesakes.find((each) => each === name || namesakes.length === 1);
    return owner ? { name: owner, rows: statics.get(owner) ?? [] } : undefined;
  }

  /**
   * @param {Thing} thing
   * @param {string} suffix `.member` or `[index]`.
   */
  function part({ name, rows }, suffix) {
    const inside = rows.filter((row) => isWithin(row.name, name + suffix));
    return inside.length > 0 ? { name: name + suffix, rows: inside } : undefined;
  }

  /**
   * What starts where a pointer points, from the outermost in, and the variable or block that it is in.
   * @param {Thing} pointer
   */
  function targets({ rows }) {
    const to = rows.length === 1 ? rows[0].arrows?.[0].to : undefined;
    if (to === undefined) return undefined;
    const holds = (/** @type {Row} */ row) => row.kind === "variable" && overlaps(row, to);
    const around =
      AREAS.flatMap((area) => cardsAt(film, area, moment))
        .map((card) => rowsOf(film, card))
        .find((all) => all.some(holds)) ?? [];
    const leaf = around.find(holds);
    if (!leaf) return undefined;
    const whole = { name: leaf.owner, rows: around.filter((row) => row.owner === leaf.owner) };
    const suffixes = [...leaf.name.matchAll(/[.[]|$/g)].map(({ index }) =>
      leaf.name.slice(leaf.owner.length, index),
    );
    const starting = suffixes
      .flatMap((suffix) => part(whole, suffix) ?? [])
      .filter((thing) => thing.rows.every((row) => (row.address ?? 0) >= to));
    return { whole, starting, byte: { name: leaf.name, rows: [leaf], address: to, size: 1 } };
  }

  /**
   * @param {Thing} thing
   * @param {string} operator
   * @param {string} name
   * @returns {Thing | undefined}
   */
  function member(thing, operator, name) {
    const holders = [...(operator === "." ? [thing] : []), ...(targets(thing)?.starting ?? [])];
    // C++ and Rust reach through a reference with a dot, and a tuple or an enum has one row for all its members.
    const found = holders.map((each) => part(each, `.${name}`)).find(Boolean);
    return found ?? (operator === "." && thing.rows.length === 1 ? thing : undefined);
  }

  /**
   * An element, or all of its array if it has no row of its own.
   * @param {Thing} thing
   * @param {string} index A number or a variable.
   * @param {string | undefined} within
   */
  function element(thing, index, within) {
    const own = part(thing, `[${variable(index, within, [])?.rows[0].value ?? index}]`);
    return own ?? (thing.rows.length === 1 && thing.rows[0].arrows ? targets(thing)?.whole : thing);
  }

  /**
   * @param {Thing} pointer
   * @returns {Thing | undefined}
   */
  function target(pointer) {
    const pointed = targets(pointer);
    const named = pointed?.starting.find(({ name }) => `${pointer.rows[0].value}:`.includes(` ${name}:`));
    return named ?? pointed?.byte;
  }

  return {
    cfa: frames.at(-1)?.cfa ?? null,
    /**
     * What a path stands for, if that is drawn.
     * @param {string} path
     * @param {string | undefined} within The function that speaks of it.
     * @param {number[]} touched
     */
    find(path, within, touched = []) {
      const [, stars, name, links] = PATH.exec(path) ?? [];
      let thing = name ? variable(name, within, touched) : undefined;
      if (!thing) return undefined;
      for (const [, operator, field, index] of links.matchAll(LINK))
        thing &&= field ? member(thing, operator, field) : element(thing, index, within);
      for (let left = stars.length; left > 0; left--) thing &&= target(thing);
      return thing && { rows: thing.rows, spots: spotsOf(thing) };
    },
  };
}

/**
 * One spot for all the bytes of a thing, with those between its members.
 * @param {Thing} thing
 */
function spotsOf({ rows, address, size }) {
  if (address !== undefined) return [spot("memory", address, size)];
  const spots = rows.flatMap(rowSpots);
  const isOne = new Set(rows.map((row) => row.name)).size === rows.length;
  if (!isOne || spots.length === 0 || spots.some(({ space }) => space !== "memory")) return spots;
  const start = Math.min(...spots.map((each) => each.start));
  return [spot("memory", start, Math.max(...spots.map((each) => each.end)) - start)];
}
