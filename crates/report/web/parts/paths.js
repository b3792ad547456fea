// Paths such as `guest.name[3]`, and which of them lie inside which.

import { spot } from "../shell/spots.js";

/** @import { Spot } from "../shell/spots.js" */

/**
 * Whether a path names all or a part of what another names. A pointer's target is no part of the pointer.
 * @param {string} path
 * @param {string} whole
 */
export function isWithin(path, whole) {
  return path.startsWith(whole) && /^($|[.[])/.test(path.slice(whole.length));
}

/**
 * A function that gives a path a spot, which overlaps those of its parts and wholes but not of its siblings.
 * It gives none to a path that is neither among these nor a whole of one.
 * @param {(string | undefined)[]} paths
 */
export function pathSpots(paths) {
  // In this order, the parts of each whole follow it with nothing between.
  const order = (/** @type {string} */ path) => `${path.replace(/[.[]/g, "\0$&")}\0`;
  const sorted = [...new Set(paths.flatMap((path) => (path ? order(path) : [])))].sort();
  /** @type {Map<string, Spot[]>} */
  const known = new Map();
  const find = (/** @type {string} */ whole) => {
    const isInside = (/** @type {string} */ each) => each.startsWith(whole);
    const first = sorted.findIndex(isInside);
    return first < 0 ? [] : [spot("path", first, sorted.findLastIndex(isInside) + 1 - first)];
  };
  return (/** @type {string} */ path) =>
    known.get(path) ?? known.set(path, find(order(path))).get(path) ?? [];
}
