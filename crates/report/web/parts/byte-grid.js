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
 * @property {string} look Its classes, joined by dots: `data.tone2`, `hidden`, `padding` or `spare`; `valued` if cells hold values.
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

/** Where more lanes than this overlap, only the first has cells. */
const MAX_FULL_LANES = 3;

/** @param {Grid} grid */
export function byteGrid(grid) {
  const { width, kept = [] } = grid;
  const boxes = grid.boxes.filter((box) => box.bits > 0).sort((a, b) => a.start - b.start);
  const lanes = assignLanes(boxes);
  const ends = boxes.map((box) => box.start + box.bits);
  const edges = [boxes.map((box) => box.start), ends, kept.map((byte) => byte * 8)].flat();
  const past = Math.ceil(ends.reduce((a, b) => Math.max(a, b), -Infinity) / 8 / width);
  const numbers = [...new Set(edges.map((bit) => Math.floor(bit / 8 / width)))].filter(
    (number) => number < past,
  );
  numbers.sort((a, b) => a - b);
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
    const byLane = [...Map.groupBy(open, (box) => lanes.get(box) ?? 0)].sort(([a], [b]) => a - b);
    rows.push(
      row(
        grid,
        byLane.map(([, lane]) => lane),
        start,
        end,
      ),
    );
  };
  numbers.forEach((number, index) => {
    add(number, 1);
    const plain = (numbers[index + 1] ?? past) - number - 1;
    if (plain > MAX_UNFOLDED) add(number + 1, plain);
    else for (let next = 1; next <= plain; next++) add(number + next, 1);
  });
  return set(h("div.bytes", grid.falling ? rows.reverse() : rows), { "--width": width });
}

/**
 * Gives each box the first lane that is free where it starts.
 * @param {Box[]} boxes By their starts.
 */
function assignLanes(boxes) {
  /** @type {number[]} */
  const ends = [];
  const assign = (/** @type {Box} */ box) => {
    const free = ends.findIndex((end) => end <= box.start);
    const lane = free < 0 ? ends.length : free;
    ends[lane] = box.start + box.bits;
    return lane;
  };
  return new Map(boxes.map((box) => [box, assign(box)]));
}

/**
 * @param {Grid} grid
 * @param {Box[][]} lanes The boxes that reach into it.
 * @param {number} start Its first byte.
 * @param {number} end
 */
function row(grid, lanes, start, end) {
  const isFolded = end - start > grid.width;
  const share = (/** @type {number} */ bits) => `${(100 * bits) / 8 / (end - start)}%`;
  const drawLane = (/** @type {Box[]} */ boxes, /** @type {number} */ index) => {
    const isThin = isFolded || (index > 0 && lanes.length > MAX_FULL_LANES);
    const draw = (/** @type {Box} */ box) => {
      const [from, to] = [Math.max(box.start, start * 8), Math.min(box.start + box.bits, end * 8)];
      const detail = isFolded ? `… ${count(end - start, "more byte")}` : from === box.start && box.detail;
      const label = h("span.label", h("span", box.name), detail && h("span.detail", detail));
      const element = h(`div.box.${box.look}`, label, !isThin && cells(grid, box, from, to));
      element.classList.toggle("more", from > box.start);
      element.classList.toggle("unfinished", to < box.start + box.bits);
      set(element, { "--left": share(from - start * 8), "--share": share(to - from) });
      return link(element, [spot(grid.space, box.start, box.bits)], box.words);
    };
    return h(isThin ? "div.lane.thin" : "div.lane", boxes.map(draw));
  };
  return h(
    "div.row",
    h(lanes.length > 1 ? "span.place.shared" : "span.place", isFolded ? "⋮" : grid.place(start)),
    h("div.lanes", lanes.map(drawLane)),
    h("span.margin", grid.margin?.(start, end)),
  );
}

/**
 * A cell for each byte of the part of a box that lies in one row, or for each bit if it has parts of bytes.
 * @param {Grid} grid
 * @param {Box} box
 * @param {number} from Its first bit.
 * @param {number} to
 */
function cells(grid, box, from, to) {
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
  return h("div.cells", cells);
}
