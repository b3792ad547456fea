// A function's stack frame, from the highest address down. Its spots are in `frame`, in bits from the CFA.

import { h } from "../shell/dom.js";
import { byteGrid } from "./byte-grid.js";
import { tableAndBoxes } from "./rows.js";

/** @import { Row } from "./rows.js" */

/** @typedef {Row & {start: number, register: string, origin: number, line?: number}} Slot */

/**
 * @typedef {object} Frame
 * @property {number} size
 * @property {number} red_zone
 * @property {string} extent
 * @property {{register: string, cfa_offset: number}[]} pointers
 * @property {boolean} hexadecimal
 * @property {Slot[]} rows
 * @property {string[]} notes
 */

const WIDTH = 8;

/** A frame of up to this many rows is drawn large where there is room. */
const MAX_ROOMY = 8;

/** @param {Frame} frame */
export function drawFrame(frame) {
  const { rows, pointers, hexadecimal } = frame;
  const place = (/** @type {number} */ byte, /** @type {Slot} */ { register, origin }) => {
    const distance = Math.abs(byte - origin);
    const digits = hexadecimal ? `0x${distance.toString(16).padStart(2, "0")}` : distance;
    return `${register}${byte < origin ? "-" : "+"}${digits}`;
  };
  const slots = rows.filter((row) => row.level === 0);
  const slotAt = (/** @type {number} */ byte) =>
    slots.find((slot) => slot.start <= byte * 8) ?? slots[slots.length - 1];
  const { table, boxes, words } = tableAndBoxes(rows, "frame", place);
  const grid = byteGrid({
    space: "frame",
    boxes,
    width: WIDTH,
    falling: true,
    kept: pointers.map((pointer) => pointer.cfa_offset),
    place: (byte) => place(byte, slotAt(byte)),
    cell: (byte) => `+${byte & (WIDTH - 1)}`,
    rule: (byte) => rule(frame, byte),
    margin(start, end) {
      const here = pointers.filter(({ cfa_offset }) => start <= cfa_offset && cfa_offset < end);
      const names = here.map(
        ({ register, cfa_offset }) => register + (cfa_offset > start ? ` at +${cfa_offset - start}` : ""),
      );
      return names.length > 0 && `← ${[...new Set(names)].join(", ")}`;
    },
  });
  grid.classList.toggle("roomy", grid.childElementCount <= MAX_ROOMY);
  return { grid: boxes.length > 0 ? grid : h("p.empty", "It keeps nothing on the stack."), table, words };
}

/**
 * What ends just below a byte.
 * @param {Frame} frame
 * @param {number} byte
 */
function rule({ size, red_zone, rows }, byte) {
  const dynamic = rows.find((row) => row.level === 0 && row.bits === null && row.start === byte * 8);
  if (dynamic) return `↓ ${dynamic.name}: sized at run time`;
  if (byte === -size && red_zone > 0) return "↓ the red zone, below the stack pointer";
  return byte === 0 ? "↑ the caller's frame" : undefined;
}
