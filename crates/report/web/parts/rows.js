// The parts of a type or a frame: as a table, and as boxes of the same colours for a byte grid.

import { h, set } from "../shell/dom.js";
import { href } from "../shell/route.js";
import { link, spot } from "../shell/spots.js";
import { count, extent, grouped } from "../shell/words.js";

/** @import { Box } from "./byte-grid.js" */

/** @typedef {{text: string, link?: string}} TypeName */

/**
 * @typedef {object} Row
 * @property {"data" | "hidden" | "padding" | "spare" | "heading"} kind
 * @property {string} name
 * @property {TypeName} [type]
 * @property {number | null} start Its first bit.
 * @property {number | null} bits
 * @property {number} level
 * @property {boolean} drawn
 * @property {string} [note]
 */

const TONES = 6;

/**
 * The class of the colour that the nth of some neighbours gets.
 * @param {number} number
 */
export function tone(number) {
  return `tone${number % TONES}`;
}

/**
 * A type's name, which leads to the type if the page has it.
 * @param {TypeName} type
 */
export function typeName({ text, link }) {
  return link
    ? set(h("a.type", text), { href: href("types", { type: link }), tabindex: -1 })
    : h("span.type", text);
}

/**
 * @template {Row} R
 * @param {R[]} rows
 * @param {string} space
 * @param {(byte: number, row: R) => string} place What the place of one of a row's bytes is called.
 * @returns {{table: HTMLElement, boxes: Box[], words: Map<R, string>}}
 */
export function tableAndBoxes(rows, space, place) {
  /** @type {Box[]} */
  const boxes = [];
  const said = new Map();
  let colours = 0;
  const line = (/** @type {R} */ row) => {
    const { start, bits, name, type, note } = row;
    const look = row.kind === "data" && row.drawn ? `data.${tone(colours++)}` : row.kind;
    const unknown = row.kind === "heading" ? "" : "?";
    const inBits = (start ?? 0) % 8 !== 0 || (bits ?? 0) % 8 !== 0;
    const byte = Math.floor((start ?? 0) / 8);
    const where = start === null ? unknown : place(byte, row) + (inBits ? `:${start - byte * 8}` : "");
    const swatch = h(row.drawn ? `span.swatch.${look}` : "span.swatch.none");
    const element = h(
      `tr.${row.kind}-row`,
      h("td.number", where),
      h("td.number", bits === null ? unknown : inBits ? count(bits, "bit") : grouped(bits / 8)),
      set(
        h(
          "td.about",
          h("span.member", swatch, name),
          type?.text && typeName(type),
          note && h("span.note", note),
        ),
        { "--level": row.level },
      ),
    );
    if (start === null) return element;
    const what = [name, type?.text].filter(Boolean).join(": ");
    const words = `${what}, ${bits === null ? "of unknown size" : extent(bits)} at ${where}${note ? `: ${note}` : ""}`;
    said.set(row, words);
    if (row.drawn && bits)
      boxes.push({ start, bits, name: name.replace(/^\((\w+)\)$/, "$1"), detail: type?.text, look, words });
    return link(element, [spot(space, start, bits ?? 0)], words);
  };
  const head = h("tr", h("th.number", "at"), h("th.number", "bytes"), h("th", "what"));
  return { table: h("table.parts", h("thead", head), h("tbody", rows.map(line))), boxes, words: said };
}
