// Which bytes of a type hold which field.

import { byteGrid } from "../parts/byte-grid.js";
import { catalogView } from "../parts/catalog.js";
import { heading, pane } from "../parts/pane.js";
import { tableAndBoxes } from "../parts/rows.js";
import { h, set } from "../shell/dom.js";
import { link, spot } from "../shell/spots.js";
import { count, grouped } from "../shell/words.js";

/** @import { Box } from "../parts/byte-grid.js" */
/** @import { Row } from "../parts/rows.js" */

/** @typedef {{key: string, name: string, size: number | null, wasted: number, own: boolean}} Entry */
/** @typedef {{title: string, facts: string[], tag: string | null, rows: Row[]}} Layout */
/**
 * @typedef {object} Sheet
 * @property {string[]} facts
 * @property {string} origin
 * @property {string[]} notes
 * @property {Layout[]} layouts
 * @property {[string, string][]} enumerators
 */

const CACHE_LINE = 64;

export const typesView = catalogView(
  "types",
  "Types",
  {
    noun: "type",
    figures: (/** @type {Entry} */ { size, wasted }) => [
      wasted > 0 && set(h("span.wasted", grouped(wasted)), { title: `${count(wasted, "byte")} of padding` }),
      h("span.figure", size === null ? "?" : grouped(size)),
    ],
    measures: { size: (entry) => entry.size ?? 0, padding: (entry) => entry.wasted },
  },
  drawType,
);

/**
 * @param {Entry} entry
 * @param {Sheet} sheet
 */
function drawType(entry, { facts, origin, notes, layouts, enumerators }) {
  const size = entry.size ?? 0;
  const top = heading(entry.name, facts, origin, notes);
  if (layouts[0].title) {
    const variants = layouts.map((layout, index) => drawVariant(layout, `variant${index}`, size));
    return [top, pane("Variants", "each is one way to read the same bytes", variants)];
  }
  const { table, boxes } = tableAndBoxes(layouts[0].rows, "type", grouped);
  if (layouts[0].rows.length === 0) return [top, h("p.empty", "It has no bytes to show.")];
  const grid = drawBytes(layouts[0], "type", boxes, size);
  const values = enumerators.map(([name, value]) => h("tr", h("td.number", value), h("td.member", name)));
  const members =
    values.length > 0 ? pane("Values", "", h("table.parts", values)) : pane("Members", "", table);
  return [
    top,
    toScale(boxes, "type", size),
    h("div.split", pane("Bytes", "offsets from its start", grid), members),
  ];
}

/**
 * @param {Layout} layout
 * @param {string} space
 * @param {number} size
 */
function drawVariant(layout, space, size) {
  const { table, boxes } = tableAndBoxes(layout.rows, space, grouped);
  const facts = [layout.tag && `tag ${layout.tag}`, ...layout.facts].map(
    (fact) => fact && h("span.fact", fact),
  );
  return h("div.variant", h("h4", layout.title, facts), drawBytes(layout, space, boxes, size), table);
}

/**
 * @param {Layout} layout
 * @param {string} space
 * @param {Box[]} boxes
 * @param {number} size
 */
function drawBytes(layout, space, boxes, size) {
  const hasBits = boxes.some((box) => box.bits % 8 !== 0);
  const tag = layout.tag?.split(" ");
  const tagBox = tag && boxes.find((box) => box.look === "hidden" && box.bits === tag.length * 8);
  return byteGrid({
    space,
    boxes: boxes.map((box) => (box === tagBox ? Object.assign(box, { look: "hidden.valued" }) : box)),
    width: hasBits && size <= 16 ? 2 : size <= 4 || (hasBits && size <= 64) ? 4 : 8,
    place: grouped,
    cell: (byte, box) => (tag && box === tagBox ? tag[byte - box.start / 8] : String(byte % 10_000)),
    rule: (byte) =>
      byte > 0 && byte % CACHE_LINE === 0 ? `cache line ${grouped(byte / CACHE_LINE)}` : undefined,
  });
}

/**
 * The whole type in one strip, since the grid folds its long members.
 * @param {Box[]} boxes
 * @param {string} space
 * @param {number} size
 */
function toScale(boxes, space, size) {
  const share = (/** @type {number} */ bits) => `${(100 * bits) / 8 / size}%`;
  const piece = (/** @type {Box} */ box) => {
    const element = h(`div.box.${box.look}`, box.bits / 8 / size > 0.04 && h("span.label", box.name));
    set(element, { "--left": share(box.start), "--share": share(box.bits) });
    return link(element, [spot(space, box.start, box.bits)], box.words);
  };
  return size > CACHE_LINE && h("div.to-scale", h("span", "To scale"), h("div.strip", boxes.map(piece)));
}
