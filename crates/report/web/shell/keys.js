// The keyboard. Tab moves between panes, and the arrows move among the links and linked elements of one.

import { all, h, targetOf } from "./dom.js";

const STOPS = ".linked, a[href]";

/** @typedef {{keys: string[], does: string, action?: (key: string) => void, view?: string}} Shortcut */

/** @type {Shortcut[]} */
const shortcuts = [
  { keys: ["Tab"], does: "Go to the next pane" },
  { keys: ["←", "↑", "↓", "→", "Home", "End"], does: "Move within a pane" },
  { keys: ["Enter"], does: "Keep it marked, or follow a link" },
];

/**
 * Adds a shortcut, for one view or for all. It does not work while text is typed.
 * @param {Shortcut} added Its keys are values of `KeyboardEvent.key`.
 */
export function shortcut(added) {
  shortcuts.push(added);
}

/** @param {string} view */
function shortcutsOf(view) {
  return shortcuts.filter((each) => (each.view ?? view) === view);
}

/** @param {string} view */
export function shortcutTable(view) {
  const row = (/** @type {Shortcut} */ { keys, does }) =>
    h("tr", h("td", ...keys.map((key) => h("kbd", key))), h("td", does));
  return h("table", shortcutsOf(view).map(row));
}

/** @param {() => string} view The name of the view that is shown. */
export function watchKeys(view) {
  addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (targetOf(event, "input:not([type=range]), select, dialog")) return;
    if (moveFocus(event)) return event.preventDefault();
    // A pane with nothing to move among is scrolled by the browser.
    if (targetOf(event, ".scroll") && event.key in MOVES) return;
    const action = shortcutsOf(view()).find(({ keys, action }) => action && keys.includes(event.key))?.action;
    if (!action) return;
    event.preventDefault();
    action(event.key);
  });
}

/** @type {Record<string, (stops: HTMLElement[], index: number) => HTMLElement | undefined>} */
const MOVES = {
  ArrowLeft: (stops, index) => stops[index - 1],
  ArrowRight: (stops, index) => stops[index + 1],
  ArrowUp: (stops, index) => nearest(stops[index], stops.slice(0, index).reverse(), -1),
  ArrowDown: (stops, index) => nearest(stops[index], stops.slice(index + 1), 1),
  Home: (stops) => stops[0],
  End: (stops) => stops.at(-1),
};

/**
 * Handles a key that is meant for a pane, and says whether it was.
 * @param {KeyboardEvent} event
 */
function moveFocus(event) {
  const pane = targetOf(event, ".scroll");
  const stops = pane ? all(pane, STOPS).filter((stop) => stop.checkVisibility()) : [];
  const index = stops.findIndex((stop) => stop === event.target);
  if (index >= 0 && (event.key === "Enter" || event.key === " ")) {
    stops[index].click();
    return true;
  }
  if (!pane || stops.length === 0 || !(event.key in MOVES)) return false;
  const { top } = pane.getBoundingClientRect();
  const first = () =>
    stops.find((stop) => stop.matches(".chosen")) ??
    stops.find((stop) => stop.getBoundingClientRect().top >= top);
  const next = index < 0 && event.key.startsWith("Arrow") ? first() : MOVES[event.key](stops, index);
  if (next) {
    next.tabIndex = -1;
    next.focus();
  }
  return true;
}

/**
 * In the next line up or down, the stop that is most like another in place and width.
 * @param {HTMLElement} from
 * @param {HTMLElement[]} stops In the order in which they are passed.
 * @param {1 | -1} direction
 */
function nearest(from, stops, direction) {
  const start = from.getBoundingClientRect();
  const isPast = (/** @type {DOMRect} */ box, /** @type {DOMRect} */ other) =>
    direction > 0 ? box.top >= other.bottom - 2 : box.bottom <= other.top + 2;
  let line;
  let best;
  let least = Infinity;
  for (const stop of stops) {
    const box = stop.getBoundingClientRect();
    if (!isPast(box, start)) continue;
    if (line && isPast(box, line)) break;
    if (!line || box.height > line.height) line = box;
    const distance = Math.abs(box.left - start.left) + Math.abs(box.right - start.right);
    const unlike = stop.classList[0] === from.classList[0] ? 0 : innerWidth;
    if (distance + unlike < least) [best, least] = [stop, distance + unlike];
  }
  return best;
}
