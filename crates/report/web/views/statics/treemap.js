// The statics by size, grouped by section.

import { pane } from "../../parts/pane.js";
import { squarify } from "../../parts/treemap.js";
import { fill, h, set } from "../../shell/dom.js";
import { href } from "../../shell/route.js";
import { markChosen } from "../../shell/spots.js";
import { count, grouped } from "../../shell/words.js";
import { linkStatic, sectionTone } from "./address-space.js";

/** @import { Area } from "../../parts/treemap.js" */
/** @import { AddressSpace, Static } from "./address-space.js" */

/** In pixels: the least area of a tile of its own, the least size of one with a label, and a section's title. */
const MIN_AREA = 90;
const MIN_LABELLED = { width: 30, height: 18 };
const TITLE_HEIGHT = 22;

/**
 * @param {AddressSpace} space
 * @param {Map<number, Static[]>} statics Those of each section.
 * @param {number} [only] A section that fills the map.
 * @param {Static} [current]
 */
export function staticsTreemap(space, statics, only, current) {
  const weight = (/** @type {number} */ number) => space.uses[number].chosen;
  const numbers = (only === undefined ? [...space.uses.keys()] : [only]).filter(
    (number) => weight(number) > 0,
  );
  numbers.sort((a, b) => weight(b) - weight(a));
  const map = h("div.treemap");

  /**
   * @param {number} number
   * @param {Area} area
   */
  function drawSection(number, area) {
    const [{ name }, look] = [space.sections[number], sectionTone(space, number)];
    const title = area.height > 2 * TITLE_HEIGHT && area.width > MIN_LABELLED.width ? TITLE_HEIGHT : 0;
    const inner = {
      x: area.x + 1,
      y: area.y + title + 1,
      width: area.width - 2,
      height: area.height - title - 2,
    };
    if (inner.width < 1 || inner.height < 1) return [];
    const least = (MIN_AREA * weight(number)) / (inner.width * inner.height);
    const large = (statics.get(number) ?? [])
      .filter((each) => each.cost >= least)
      .sort((a, b) => b.cost - a.cost);
    const rest = large.reduce((sum, each) => sum - each.cost, weight(number));
    const areas = squarify([...large.map((each) => each.cost), rest].filter(Boolean), inner);
    const drawTile = (/** @type {Static} */ each, /** @type {number} */ index) =>
      linkStatic(
        tile(`a.tile.box.${look}`, areas[index], each.brief ?? each.name, each.cost),
        space,
        each,
        current,
      );
    const zoom = { href: href("statics", { section: String(number) }) };
    return [
      title > 0 && set(tile("a.tile.title", { ...area, height: title }, name, weight(number)), zoom),
      large.map(drawTile),
      rest > 0 && set(tile(`a.tile.box.rest.${look}`, areas[large.length], "smaller ones", rest), zoom),
    ];
  }

  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width === 0) return;
    const areas = squarify(numbers.map(weight), {
      x: 0,
      y: 0,
      width: contentRect.width,
      height: contentRect.height,
    });
    fill(
      map,
      numbers.map((number, index) => drawSection(number, areas[index])),
    );
    markChosen();
  });
  observer.observe(map);
  const back = only !== undefined && set(h("a", "Show all sections"), { href: href("statics") });
  const content = numbers.length > 0 ? map : h("p.empty", "No static takes room here.");
  return pane("Treemap", ["Areas and sums are the bytes of statics. ", back], content);
}

/**
 * @param {string} selector
 * @param {Area} area
 * @param {string} name
 * @param {number} size
 */
function tile(selector, { x, y, width, height }, name, size) {
  const isLabelled = width >= MIN_LABELLED.width && height >= MIN_LABELLED.height;
  const element = h(selector, isLabelled && [h("span.label", name), h("span.size", grouped(size))]);
  const place = { "--x": `${x}px`, "--y": `${y}px`, "--width": `${width}px`, "--height": `${height}px` };
  return set(element, { ...place, tabindex: -1, "aria-label": `${name}, ${count(size, "byte")}` });
}
