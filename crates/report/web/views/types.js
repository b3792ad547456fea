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

/** @typedef {{key: string, name: string, brief: string, size: number | null, wasted: number, own: boolean}} Entry */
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

/** A type of up to this many bytes and members is drawn large. */
const SMALL = 16;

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
  if (layouts[0].title) return [top, drawVariants(layouts, size)];
  if (layouts[0].rows.length === 0) return [top, h("p.empty", "It has no bytes to show.")];
  const { table, boxes } = tableAndBoxes(layouts[0].rows, "type", grouped);
  const isSmall = size <= SMALL && boxes.length <= SMALL;
  const bytes = pane("Bytes", "by offset", drawBytes(layouts[0], "type", boxes, size, isSmall));
  const values = enumerators.map(([name, value]) => h("tr", h("td.number", value), h("td.member", name)));
  const members =
    values.length > 0 ? pane("Values", "", h("table.parts", values)) : pane("Members", "", table);
  if (isSmall) return [top, h("div.stack.small", bytes, members)];
  return [
    top,
    size > CACHE_LINE && h("div.to-scale", toScale("To scale", boxes, "type", size)),
    h("div.split", bytes, members),
  ];
}

/**
 * @param {Layout[]} layouts
 * @param {number} size
 */
function drawVariants(layouts, size) {
  const drawn = layouts.map((layout, index) => {
    const space = `variant${index}`;
    const { table, boxes } = tableAndBoxes(layout.rows, space, grouped);
    const facts = [layout.tag && `tag ${layout.tag}`, ...layout.facts].map(
      (fact) => fact && h("span.fact", fact),
    );
    const card = h(
      "div.variant",
      h("h4", layout.title, facts),
      drawBytes(layout, space, boxes, size, false),
      table,
    );
    return { card, strip: toScale(layout.title, boxes, space, size) };
  });
  const strips = h(
    "div.to-scale",
    drawn.map(({ strip }) => strip),
  );
  return h(
    "div.stack.variants",
    size > SMALL && pane("To scale", "each variant is one way to read the same bytes", strips),
    pane(
      "Variants",
      size <= SMALL && "each is one way to read the same bytes",
      drawn.map(({ card }) => card),
    ),
  );
}

/**
 * @param {Layout} layout
 * @param {string} space
 * @param {Box[]} boxes
 * @param {number} size
 * @param {boolean} isWide Whether it has the whole width of the sheet.
 */
function drawBytes(layout, space, boxes, size, isWide) {
  const hasBits = boxes.some((box) => box.bits % 8 !== 0);
  const tag = layout.tag?.split(" ");
  const tagBox = tag && boxes.find((box) => box.look === "hidden" && box.bits === tag.length * 8);
  return byteGrid({
    space,
    boxes: boxes.map((box) => (box === tagBox ? Object.assign(box, { look: "hidden.valued" }) : box)),
    width: Math.min(size, (hasBits && size <= CACHE_LINE ? 2 : 8) * (isWide ? 2 : 1)) || 1,
    place: grouped,
    cell: (byte, box) =>
      tag && box === tagBox ? tag[byte - box.start / 8] : byte < 10_000 ? String(byte) : `+${byte % 8}`,
    rule: (byte) =>
      byte > 0 && byte % CACHE_LINE === 0 ? `cache line ${grouped(byte / CACHE_LINE)}` : undefined,
  });
}

/**
 * The whole type in one strip, since the grid folds its long members.
 * @param {string} title
 * @param {Box[]} boxes
 * @param {string} space
 * @param {number} size
 */
function toScale(title, boxes, space, size) {
  const share = (/** @type {number} */ bits) => `${(100 * bits) / 8 / size}%`;
  const piece = (/** @type {Box} */ box) => {
    const element = h(
      `div.box.${box.look}`,
      box.bits / 8 / size > 0.04 && h("span.label", h("span", box.name), h("span.detail", box.detail)),
    );
    set(element, { "--left": share(box.start), "--share": share(box.bits) });
    return link(element, [spot(space, box.start, box.bits)], box.words);
  };
  return [h("span", title), h("div.strip", boxes.map(piece))];
}
