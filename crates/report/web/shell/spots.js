// Linking. An element stands for spots, each a range in some space: bits of a frame, lines of a file.
// Pointing at it or focusing it lights every element whose spots overlap its own. A click keeps them
// marked, and puts the first spot in the address bar.

import { all, h, set, targetOf, write } from "./dom.js";
import { amend, route } from "./route.js";

/** @typedef {{space: string, start: number, end: number}} Spot */

/** @typedef {{spots: Spot[], words: string}} Meaning */

/** How long the pointer rests, in milliseconds, before the other panes scroll to what is lit. */
const DWELL = 250;

/** @type {WeakMap<Element, () => Meaning>} */
const links = new WeakMap();

/** The line that says in words what is pointed at. */
export const statusLine = set(h("div.status"), { role: "status" });

/** @type {HTMLElement | null} */
let pointed = null;
let dwelling = 0;

/**
 * @param {string} space
 * @param {number} start
 * @param {number} size
 * @returns {Spot}
 */
export function spot(space, start, size = 1) {
  return { space, start, end: start + size };
}

/**
 * Makes an element stand for some spots. The arrow keys reach it.
 * @param {HTMLElement} element
 * @param {Spot[]} spots
 * @param {string} words What the status line says of it.
 */
export function link(element, spots, words = "") {
  const meaning = { spots, words };
  return linkLive(element, () => meaning);
}

/**
 * The same for an element whose meaning changes, as a name's does from step to step.
 * @param {HTMLElement} element
 * @param {() => Meaning} meaning
 */
export function linkLive(element, meaning) {
  links.set(element, meaning);
  element.classList.add("linked");
  return element;
}

/**
 * The parameter `at` that chooses a spot, for a link to another view.
 * @param {Spot} chosen
 */
export function spotParam(chosen) {
  return `${chosen.space}:${chosen.start}:${chosen.end}`;
}

/** @returns {Spot[]} */
function chosenSpots() {
  const parts = /^(.*):(-?\d+):(-?\d+)$/.exec(route().params.at ?? "");
  return parts ? [{ space: parts[1], start: Number(parts[2]), end: Number(parts[3]) }] : [];
}

/**
 * Gives a class to the elements that overlap some spots, and to no others.
 * @param {string} name
 * @param {Spot[]} spots
 */
function mark(name, spots) {
  const overlaps = (/** @type {Spot} */ a) =>
    spots.some((b) => a.space === b.space && a.start < b.end && b.start < a.end);
  for (const element of all(document, `.linked.${name}`)) element.classList.remove(name);
  const marked =
    spots.length > 0
      ? all(document, ".linked:not(.shelved *)").filter((e) => links.get(e)?.().spots.some(overlaps))
      : [];
  for (const element of marked) element.classList.add(name);
  return marked;
}

/**
 * Scrolls each pane that has some of these elements, and shows none of them, to its first.
 * @param {HTMLElement[]} elements
 */
export function reveal(elements) {
  for (const [pane, inside] of Map.groupBy(elements, (element) => element.closest(".scroll"))) {
    if (!pane) continue;
    const { top, bottom, height } = pane.getBoundingClientRect();
    const boxes = inside.map((element) => element.getBoundingClientRect()).filter((box) => box.height > 0);
    if (boxes.length > 0 && !boxes.some((box) => box.top >= top && box.bottom <= bottom)) {
      pane.scrollTop += boxes[0].top - top - height / 3;
    }
  }
}

/** Marks what the address bar chooses, and returns it. A view that redraws by itself calls this afterwards. */
export function markChosen() {
  const marked = mark("chosen", chosenSpots());
  if (pointed) light(pointed.isConnected ? pointed : (pointed = null));
  if (!pointed) {
    const isExact = (/** @type {Meaning | undefined} */ each) =>
      each?.words && spotParam(each.spots[0]) === route().params.at;
    write(statusLine, marked.map((element) => links.get(element)?.()).find(isExact)?.words);
  }
  return marked;
}

/**
 * Lights all that an element stands for, and returns it.
 * @param {HTMLElement | null} element
 */
function light(element) {
  const meaning = element && links.get(element)?.();
  write(statusLine, meaning?.words);
  return mark("lit", meaning?.spots ?? []);
}

/**
 * @param {HTMLElement | null} element
 * @param {number} delay
 */
function point(element, delay) {
  if (element === pointed) return;
  pointed = element;
  const lit = light(element);
  clearTimeout(dwelling);
  if (!element) return void markChosen();
  const pane = element.closest(".scroll");
  dwelling = setTimeout(() => reveal(lit.filter((other) => other.closest(".scroll") !== pane)), delay);
}

/**
 * Chooses an element's spot, or with none, or the same again, clears the choice.
 * @param {HTMLElement | null} element
 */
export function choose(element) {
  const first = element && links.get(element)?.().spots[0];
  const at = first ? spotParam(first) : undefined;
  amend({ at: at === route().params.at ? undefined : at });
  reveal(markChosen());
}

export function watchSpots() {
  // Not `pointerover`: that also comes when the keyboard scrolls something under a resting pointer.
  addEventListener("pointermove", (event) => point(targetOf(event, ".linked"), DWELL));
  addEventListener("focusin", (event) => point(targetOf(event, ".linked"), 0));
  addEventListener("click", (event) => {
    const element = targetOf(event, ".linked, a, button");
    if (element?.matches(".linked:not(a, button)") && getSelection()?.isCollapsed) choose(element);
  });
}
