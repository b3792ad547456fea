// The address bar holds the view and what it shows: `#types?type=node&at=type:64:128`.

/** @typedef {Record<string, string | undefined>} Params */

/** Browsers refuse frequent changes of the address, so it follows this many milliseconds after the last. */
const DELAY = 120;

let current = read();
let timer = 0;

/** @type {() => void} */
let listener = () => {};

function read() {
  const [view, ...query] = location.hash.slice(1).split("?");
  /** @type {Params} */
  const params = Object.fromEntries(new URLSearchParams(query.join("?")));
  return { view, params };
}

/** The view's name and its parameters. */
export function route() {
  return current;
}

/**
 * The address of a view, for a link.
 * @param {string} view
 * @param {Params} params
 */
export function href(view, params = {}) {
  const encode = (/** @type {string} */ text) => encodeURIComponent(text).replaceAll("%3A", ":");
  const pairs = Object.entries(params).flatMap(([name, value]) => (value ? `${name}=${encode(value)}` : []));
  return `#${view}${pairs.length > 0 ? "?" : ""}${pairs.join("&")}`;
}

/**
 * Records what the view already shows, without an entry in the history. An undefined value removes a parameter.
 * @param {Params} params
 * @param {string} view
 */
export function amend(params, view = current.view) {
  current = { view, params: { ...current.params, ...params } };
  clearTimeout(timer);
  timer = setTimeout(flush, DELAY);
}

/**
 * Has the view show something else, without an entry in the history.
 * @param {Params} params
 */
export function replace(params) {
  amend(params);
  listener();
}

/** @param {string} address From `href`. */
export function go(address) {
  flush();
  location.hash = address;
}

function flush() {
  if (timer) history.replaceState(null, "", href(current.view, current.params));
  clearTimeout(timer);
  timer = 0;
}

/**
 * Calls `show` now, and whenever the route changes other than by `amend`.
 * @param {() => void} show
 */
export function followRoute(show) {
  listener = show;
  // Going back must find the page as it was left.
  addEventListener("click", flush, { capture: true });
  addEventListener("hashchange", () => {
    clearTimeout(timer);
    timer = 0;
    current = read();
    show();
  });
  show();
}
