// A searchable list. Only the rows in sight exist, so its length costs nothing but the search itself.

import { fill, h, set } from "../shell/dom.js";
import { amend, href, replace, route } from "../shell/route.js";
import { count, grouped } from "../shell/words.js";

/** @import { Child } from "../shell/dom.js" */

/** @typedef {{key: string, name: string, brief?: string, own: boolean}} Entry */

/**
 * @template {Entry} E
 * @typedef {object} Listing
 * @property {string} noun What one entry is. The parameter of that name holds the key of the one that is shown.
 * @property {(entry: E) => boolean} [isDefault] Tells the entry that is shown by default, if that is not the first.
 * @property {(entry: E) => Child} figures What follows an entry's name.
 * @property {Record<string, (entry: E) => number>} measures Each gives an order, from the greatest down.
 */

/** A row's height in rem, and how many rows exist beyond each edge. */
const ROW_HEIGHT = 1.8;
const SPARE_ROWS = 8;

/**
 * @template {Entry} E
 * @param {E[]} entries
 * @param {Listing<E>} listing
 */
export function finder(entries, { noun, figures, measures }) {
  const input = /** @type {HTMLInputElement} */ (h("input"));
  const order = /** @type {HTMLSelectElement} */ (h("select"));
  const rows = set(h("div.rows"), { role: "listbox", id: "found", "aria-label": `${noun}s` });
  const scroller = set(h("div.found", rows), { tabindex: -1, "--row": `${ROW_HEIGHT}rem` });
  const tally = h("span");
  const label = `Search ${noun}s`;
  set(input, { type: "search", placeholder: `${label}  /`, spellcheck: false, autocomplete: "off" });
  set(input, { role: "combobox", "aria-label": label, "aria-controls": "found", "aria-expanded": true });
  fill(
    set(order, { "aria-label": "Order" }),
    set(h("option", "as listed"), { value: "" }),
    [...Object.keys(measures), "name"].map((name) => set(h("option", `by ${name}`), { value: name })),
  );

  const searchable = entries.map((entry) => ({ entry, text: `${entry.name}\n${entry.key}\n`.toLowerCase() }));
  let sorted = searchable;
  let found = entries;
  /** @type {E | undefined} */
  let shown;
  const rowHeight = () => ROW_HEIGHT * parseFloat(getComputedStyle(document.documentElement).fontSize);

  function sort() {
    const measure = Object.hasOwn(measures, order.value) ? measures[order.value] : undefined;
    sorted = [...searchable];
    if (measure) sorted.sort((a, b) => measure(b.entry) - measure(a.entry));
    if (order.value === "name") sorted.sort((a, b) => (a.entry.key < b.entry.key ? -1 : 1));
  }

  function search() {
    found = matches(sorted, input.value);
    const all = count(entries.length, noun);
    tally.textContent = found.length < entries.length ? `${grouped(found.length)} found` : all;
    set(rows, { "--count": found.length });
    scroller.scrollTop = 0;
    draw();
  }

  function draw() {
    const first = Math.max(0, Math.floor(scroller.scrollTop / rowHeight()) - SPARE_ROWS);
    const inSight = found.slice(first, first + Math.ceil(innerHeight / rowHeight()) + 2 * SPARE_ROWS);
    const row = (/** @type {E} */ entry, /** @type {number} */ index) =>
      set(h(entry.own ? "a" : "a.borrowed", h("span.name", entry.brief ?? entry.name), figures(entry)), {
        href: href(route().view, { [noun]: entry.key, q: input.value, order: order.value }),
        id: entry === shown ? "shown" : undefined,
        title: entry.name,
        role: "option",
        tabindex: -1,
        "aria-selected": entry === shown,
        "--index": first + index,
      });
    fill(rows, inSight.map(row));
    set(input, { "aria-activedescendant": shown && inSight.includes(shown) ? "shown" : undefined });
  }

  input.addEventListener("input", () => {
    amend({ q: input.value });
    search();
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !input.value) input.blur();
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Enter: 0 }[event.key];
    if (step === undefined || found.length === 0) return;
    event.preventDefault();
    const index = shown && step !== 0 ? found.indexOf(shown) : -1;
    shown = found[index < 0 ? 0 : Math.min(Math.max(index + step, 0), found.length - 1)];
    replace({ [noun]: shown.key, at: undefined });
  });
  order.addEventListener("change", () => {
    amend({ order: order.value });
    sort();
    search();
  });
  scroller.addEventListener("scroll", draw);
  addEventListener("resize", draw);
  search();

  return {
    element: h("aside.finder", input, h("div.options", tally, order), scroller),
    /**
     * Takes the search and the order from the address bar, and marks an entry.
     * @param {E | undefined} entry
     */
    show(entry) {
      const { q = "", order: wanted = "" } = route().params;
      if (wanted !== order.value || q !== input.value) {
        [order.value, input.value] = [wanted, q];
        sort();
        search();
      }
      shown = entry;
      const top = (entry ? found.indexOf(entry) : -1) * rowHeight();
      const isHidden =
        top < scroller.scrollTop || top + rowHeight() > scroller.scrollTop + scroller.clientHeight;
      if (top >= 0 && isHidden) scroller.scrollTop = top - scroller.clientHeight / 2;
      draw();
    },
  };
}

/**
 * The entries that hold every word: first those so named, then those whose name starts so, then the rest.
 * @template E
 * @param {{entry: E, text: string}[]} searchable
 * @param {string} query
 */
function matches(searchable, query) {
  const words = query.toLowerCase().match(/\S+/g) ?? [];
  const last = words.at(-1) ?? "";
  /** @type {E[][]} */
  const ranks = [[], [], []];
  for (const { entry, text } of searchable) {
    if (!words.every((word) => text.includes(word))) continue;
    const at = text.indexOf(last);
    const starts = last !== "" && (at === 0 || " :\n".includes(text[at - 1]));
    ranks[starts ? (text[at + last.length] === "\n" ? 0 : 1) : 2].push(entry);
  }
  return ranks[0].concat(ranks[1], ranks[2]);
}
