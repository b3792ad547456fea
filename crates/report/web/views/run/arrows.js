// Arrows from pointers to what they point at, drawn over the panes. A dangling one is dashed, and ends in a cross.

import { all } from "../../shell/dom.js";
import { overlaps } from "./film.js";

/** @import { DrawnRow } from "./cards.js" */

const SVG = "http://www.w3.org/2000/svg";

/** More than these would hide the values. */
const MAX_ARROWS = 60;

/** In pixels: the size of a head, how far the first loop swings out, and how much further each next one. */
const HEAD = 7;
const SWING = 20;
const LANE = 5;

export function arrowLayer() {
  const element = document.createElementNS(SVG, "svg");
  element.classList.add("arrow-layer");
  element.ariaHidden = "true";
  /** @type {{from: DrawnRow, to: DrawnRow | undefined, dangling: boolean}[]} */
  let arrows = [];
  const draw = () => {
    const origin = element.getBoundingClientRect();
    const shapes = arrows.flatMap((arrow, index) => shape(arrow, origin, SWING + LANE * (index % 3)) ?? []);
    element.replaceChildren(...shapes);
  };
  new ResizeObserver(draw).observe(element);
  addEventListener("scroll", draw, { capture: true, passive: true });
  return {
    element,
    draw,
    /** @param {DrawnRow[]} rows */
    aim(rows) {
      all(document, ".byte.aimed").forEach((cell) => cell.classList.remove("aimed"));
      const pointers = rows.flatMap((from) => (from.row.arrows ?? []).map((arrow) => ({ from, ...arrow })));
      arrows = pointers.slice(0, MAX_ARROWS).map(({ from, to: address, dangling }) => {
        const to = rows.find(({ row }) => overlaps(row, address));
        to?.bytes[address - (to.row.address ?? 0)]?.classList.add("aimed");
        return { from, to, dangling };
      });
    },
  };
}

/**
 * Where a row's edges are. One that is scrolled away is at its pane's top or bottom.
 * @param {DrawnRow} drawn
 * @param {DOMRect} origin
 */
function edges({ element }, origin) {
  const box = element.getBoundingClientRect();
  const view = (element.closest(".scroll") ?? element).getBoundingClientRect();
  const middle = (box.top + box.bottom) / 2;
  const y = Math.min(Math.max(middle, view.top), view.bottom);
  return {
    left: box.left - origin.left,
    right: box.right - origin.left,
    y: y - origin.top,
    isSeen: y === middle,
  };
}

/**
 * @param {{from: DrawnRow, to: DrawnRow | undefined, dangling: boolean}} arrow
 * @param {DOMRect} origin
 * @param {number} swing
 */
function shape({ from, to, dangling }, origin, swing) {
  const start = edges(from, origin);
  if (!start.isSeen || (!to && !dangling)) return undefined;
  const end = to ? edges(to, origin) : { left: start.right + 14, right: Infinity, y: start.y };
  // It leaves and arrives by the sides that face each other, or within a column loops on the right.
  const [leaves, arrives] = end.left > start.right ? [1, 1] : end.right < start.left ? [-1, -1] : [1, -1];
  const [x0, x1] = [leaves > 0 ? start.right : start.left, arrives > 0 ? end.left : end.right];
  const [y0, y1] = [start.y + (leaves === arrives ? 0 : 3), end.y - (leaves === arrives ? 0 : 3)];
  const reach = leaves === arrives ? Math.abs(x1 - x0) * 0.7 : swing;
  const neck = x1 - arrives * HEAD;
  const group = document.createElementNS(SVG, "g");
  group.classList.add(dangling ? "dangling" : "pointer");
  const half = HEAD * 0.6;
  const parts = {
    shaft: `M${x0} ${y0}C${x0 + leaves * reach} ${y0} ${neck - arrives * reach} ${y1} ${neck} ${y1}`,
    tail: `M${x0 - 3} ${y0}a3 3 0 1 0 6 0a3 3 0 1 0 -6 0`,
    head: dangling
      ? `M${neck} ${y1 - half}L${x1} ${y1 + half}M${neck} ${y1 + half}L${x1} ${y1 - half}`
      : `M${neck} ${y1 - half}L${x1} ${y1}L${neck} ${y1 + half}Z`,
  };
  for (const [name, outline] of Object.entries(parts)) {
    const path = group.appendChild(document.createElementNS(SVG, "path"));
    path.classList.add(name);
    path.setAttribute("d", outline);
  }
  return group;
}
