// What a view is laid out with.

import { h, set } from "../shell/dom.js";

/** @import { Child } from "../shell/dom.js" */

/**
 * A titled area that scrolls by itself, and is one stop for the Tab key.
 * @param {string} title
 * @param {Child} remark
 * @param {Child[]} children
 */
export function pane(title, remark, ...children) {
  const body = set(h("div.scroll", children), { tabindex: 0, role: "group", "aria-label": title });
  return h("section.pane", h("h3", title, h("span.remark", remark)), body);
}

/**
 * The name of what a view shows, with short facts after it and sentences below.
 * @param {string} name
 * @param {Child[]} facts
 * @param {string} origin
 * @param {Child[]} notes
 */
export function heading(name, facts, origin, notes) {
  return h(
    "div.heading",
    h(
      "div.title",
      set(h("h2", name), { title: name }),
      facts.map((fact) => fact && h("span.fact", fact)),
      h("span.origin", origin),
    ),
    notes.map((note) => note && h("p", note)),
  );
}
