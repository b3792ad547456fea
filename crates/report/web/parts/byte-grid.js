// Memory as rows of bytes, with a box around each thing in it. Things that overlap get lanes of their own,
// and a run of rows in which nothing starts or ends is folded into one.

import { h, set } from "../shell/dom.js";
import { link, spot } from "../shell/spots.js";
import { count } from "../shell/words.js";

/** @import { Child } from "../shell/dom.js" */

/**
 * @typedef {object} Box
 * @property {number} start Its first bit.
 * @property {number} bits
 * @property {string} name
 * @property {string} [detail] What follows the name where there is room.
 * @property {string} look Its classes, joined by dots: `data.tone2`, `hidden`, `padding` or `unknown`.
 * @property {string} words What the status line says of it.
 */

/**
 * @typedef {object} Grid
 * @property {string} space The space of its spots, which count bits.
 * @property {Box[]} boxes
 * @property {number} width How many bytes a row has.
 * @property {(byte: number) => string} place What a byte's place is called.
 * @property {(byte: number, box: Box) => string} cell What is written in a byte.
 * @property {boolean} [falling] Whether the highest row comes first, as on a stack.
 * @property {number[]} [kept] Bytes whose rows are never folded.
 * @property {(byte: number) => string | undefined} [rule] A line to draw just before the row that starts at a byte.
 * @property {(start: number, end: number) => Child} [margin] What stands to the right of some bytes' row.
 */

/** A run of up to this many plain rows is not folded. */
const MAX_UNFOLDED = 2;

/** @param {Grid} grid */
export function byteGrid(grid) {
  const { width, kept = [] } = grid;
  const boxes = grid.boxes.filter((box) => box.bits > 0).sort((a, b) => a.start - b.start);
  const edges = boxes
    .flatMap((box) => [box.start, box.start + box.bits - 1])
    .concat(kept.map((byte) => byte * 8));
  const numbers = [...new Set(edges.map((bit) => Math.floor(bit / 8 / width)))].sort((a, b) => a - b);
  /** @type {HTMLElement[]} */
  const rows = [];
  /** @type {Box[]} */
  let open = [];
  let passed = 0;
  const add = (/** @type {number} */ number, /** @type {number} */ length) => {
    const [start, end] = [number * width, (number + length) * width];
    while (boxes[passed]?.start < end * 8) open.push(boxes[passed++]);
    open = open.filter((box) => box.start + box.bits > start * 8);
    const rule = grid.rule?.(start);
    if (rule) rows.push(h("div.rule", rule));
    rows.push(row(grid, open, start, end));
  };
  numbers.forEach((number, index) => {
    add(number, 1);
    const plain = (numbers[index + 1] ?? number + 1) - number - 1;
    if (plain > MAX_UNFOLDED) add(number + 1, plain);
    else for (let next = 1; next <= plain; next++) add(number + next, 1);
  });
  return set(h("div.bytes", grid.falling ? rows.reverse() : rows), { "--width": width });
}

/**
 * @param {Grid} grid
 * @param {Box[]} boxes Those that reach into it.
 * @param {number} start Its first byte.
 * @param {number} end
 */
function row(grid, boxes, start, end) {
  const isFolded = end - start > grid.width;
  /** @type {{element: HTMLElement, end: number}[]} */
  const lanes = [];
  for (const box of boxes) {
    const [from, to] = [Math.max(box.start, start * 8), Math.min(box.start + box.bits, end * 8)];
    const lane =
      lanes.find((each) => each.end <= from) ?? lanes[lanes.push({ element: h("div.lane"), end: 0 }) - 1];
    const share = (/** @type {number} */ bits) => `${(100 * bits) / 8 / (end - start)}%`;
    const element = isFolded
      ? h(
          `div.box.${box.look}.more`,
          h("span.label", box.name, h("span.detail", `⋮ ${count(end - start, "more byte")}`)),
        )
      : piece(grid, box, from, to);
    set(element, { "--left": share(from - start * 8), "--share": share(to - from) });
    lane.element.append(link(element, [spot(grid.space, box.start, box.bits)], box.words));
    lane.end = to;
  }
  return h(
    isFolded ? "div.row.folded" : "div.row",
    h("span.place", isFolded ? "⋮" : grid.place(start)),
    h("div.lanes", lanes.length > 0 ? lanes.map((lane) => lane.element) : h("div.lane")),
    h("span.margin", grid.margin?.(start, end)),
  );
}

/**
 * The part of a box that lies in one row, with a cell for each byte, or for each bit of a part of a byte.
 * @param {Grid} grid
 * @param {Box} box
 * @param {number} from Its first bit.
 * @param {number} to
 */
function piece(grid, box, from, to) {
  const step = box.start % 8 === 0 && box.bits % 8 === 0 ? 8 : 1;
  const cells = [];
  for (let bit = from; bit < to; bit += step) {
    const byte = Math.floor(bit / 8);
    const place =
      step === 8 ? `Byte ${grid.place(byte)}` : `Bit ${bit - byte * 8} of byte ${grid.place(byte)}`;
    const cell =
      step === 8 ? h("span.cell", grid.cell(byte, box)) : h("span.cell.bit", String(bit - byte * 8));
    cells.push(link(cell, [spot(grid.space, bit, step)], `${place}, in ${box.words}`));
  }
  const label = h("span.label", box.name, from === box.start && box.detail && h("span.detail", box.detail));
  const element = h(`div.box.${box.look}`, label, h("div.cells", cells));
  element.classList.toggle("more", from > box.start);
  element.classList.toggle("unfinished", to < box.start + box.bits);
  return element;
}
