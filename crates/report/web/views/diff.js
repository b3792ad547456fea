// What moved or grew between two builds, and why.

import { heading, pane } from "../parts/pane.js";
import { has, load } from "../shell/data.js";
import { h } from "../shell/dom.js";

/** @import { View } from "../shell/app.js" */

/**
 * @typedef {object} Cause
 * @property {string} verdict
 * @property {string} title
 * @property {string} sizes
 * @property {string} origin
 * @property {string[]} lines
 */

/**
 * @typedef {object} Difference
 * @property {string} verdict
 * @property {string[]} remarks
 * @property {Cause[]} causes
 * @property {[title: string, rows: string[][]][]} tables
 */

/** @type {View} */
export const diffView = {
  name: "diff",
  title: "Changes",
  isAvailable: () => has("diff"),
  async open() {
    /** @type {Difference} */
    const { verdict, remarks, causes, tables } = await load("diff");
    const types = pane("Types", "each cause with its effects", causes.map(drawCause));
    const sizes = h("div.stack", tables.map(drawTable));
    const panes = h("div.split", causes.length > 0 && types, tables.length > 0 && sizes);
    return {
      element: h("div.sheet.changes", heading(verdict, [], "", remarks), panes),
      show: async () => {},
    };
  },
};

/** @param {Cause} cause */
function drawCause({ verdict, title, sizes, origin, lines }) {
  const facts = [h(`b.${verdict.toLowerCase()}`, verdict), sizes];
  return h("article", heading(title, facts, origin, lines));
}

/** @param {[title: string, rows: string[][]]} table */
function drawTable([title, rows]) {
  const draw = (/** @type {string} */ tag, /** @type {string[]} */ cells) =>
    h(
      "tr",
      cells.map((cell) => h(tag, cell)),
    );
  const body = rows.map((cells) => draw("td", cells));
  return pane(title, "in bytes", h("table", draw("th", ["change", "old", "new", "name"]), body));
}
