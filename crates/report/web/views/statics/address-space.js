// The segments and sections of a file, from the highest address down.

import { pane } from "../../parts/pane.js";
import { tone } from "../../parts/rows.js";
import { h, set } from "../../shell/dom.js";
import { href } from "../../shell/route.js";
import { link, spot } from "../../shell/spots.js";
import { count, grouped } from "../../shell/words.js";

/**
 * @typedef {object} Static
 * @property {string} key
 * @property {string} name
 * @property {string} [brief]
 * @property {boolean} own
 * @property {number} section
 * @property {number} offset
 * @property {number} size
 * @property {number} cost The bytes that are counted under it.
 */

/**
 * @typedef {object} Section
 * @property {string} name
 * @property {string} address
 * @property {string} [load_address]
 * @property {boolean} sealed
 * @property {number} memory_size
 * @property {number} file_size
 * @property {number | null} segment
 */

/**
 * @typedef {object} AddressSpace
 * @property {string} title
 * @property {string[]} notes
 * @property {{address: string, permissions: string, memory_size: number, file_size: number}[]} segments
 * @property {Section[]} sections
 * @property {{holds: string, main: boolean, base: string | null, chosen: number}[]} uses
 */

/** An object can have a section for each static. Past this many, only the main ones get a box. */
const MAX_SECTIONS = 80;

/** Up to this many statics are named inside their sections. */
const MAX_NAMED = 40;

/**
 * The space of a section's spots, which count bits.
 * @param {number} number
 */
export function sectionSpace(number) {
  return `section${number}`;
}

/**
 * The colour of a section with statics. Those of the largest differ.
 * @param {AddressSpace} space
 * @param {number} number
 */
export function sectionTone({ uses }, number) {
  return tone(
    uses.length > MAX_SECTIONS ? number : uses.filter((use) => use.chosen > uses[number].chosen).length,
  );
}

/**
 * Makes an element the link to a static.
 * @param {HTMLElement} element
 * @param {AddressSpace} space
 * @param {Static} each
 * @param {Static} [current]
 */
export function linkStatic(element, { sections }, each, current) {
  set(element, {
    href: href("statics", { static: each.key }),
    tabindex: -1,
  });
  element.classList.toggle("current", each === current);
  const words = `${each.name}, ${count(each.size, "byte")} in ${sections[each.section].name}`;
  return link(element, [spot(sectionSpace(each.section), each.offset * 8, each.size * 8)], words);
}

/**
 * @param {AddressSpace} space
 * @param {Map<number, Static[]>} statics Those of each section.
 * @param {number} [current] A section to mark.
 * @param {Static} [chosen]
 */
export function addressSpace(space, statics, current, chosen) {
  const areFew = [...statics.values()].reduce((sum, inside) => sum + inside.length, 0) <= MAX_NAMED;
  const name = (/** @type {Static} */ each) => linkStatic(h("a.box.static", each.name), space, each, chosen);
  const names = (/** @type {number} */ number) =>
    areFew ? (statics.get(number) ?? []).toSorted((a, b) => a.offset - b.offset).map(name) : [];
  const { segments, sections, uses } = space;
  const numbers = [...sections.keys()].filter(
    (number) => sections[number].memory_size > 0 || number === current,
  );
  const bySegment = Map.groupBy(numbers, (number) => sections[number].segment ?? -1);
  const isShown = (/** @type {number} */ number) =>
    number === current || uses[number].main || (uses[number].chosen > 0 && sections.length <= MAX_SECTIONS);
  const start = (/** @type {number} */ index) => BigInt(segments[index]?.address ?? -1);
  const groups = [...bySegment]
    .sort(([a], [b]) => Number(start(b) - start(a)))
    .map(([index, inside]) => {
      /** @type {number[][]} Each section that is shown, and each run of the rest. */
      const runs = [];
      for (const number of inside.reverse()) {
        const last = runs.at(-1);
        if (last && !isShown(last[0]) && !isShown(number)) last.push(number);
        else runs.push([number]);
      }
      const segment = segments[index];
      const rows = runs.map((run) =>
        isShown(run[0])
          ? drawSection(space, run[0], names(run[0]), run[0] === current && !(areFew && chosen))
          : drawMinor(space, run),
      );
      const title =
        segment && h("h4", h("b", access(segment.permissions)), h("span", `from ${segment.address}`));
      return h("div.segment", title, rows);
    });
  const element = pane("Address space", "highest first, not to scale", groups);
  element.classList.add("address-space", areFew ? "named" : "narrow");
  return element;
}

/** @param {string} permissions */
function access(permissions) {
  const words = Object.entries({ r: "read", w: "write", x: "execute" }).filter(([flag]) =>
    permissions.includes(flag),
  );
  return words.map(([, word]) => word).join(", ") || "no access";
}

/**
 * @param {AddressSpace} space
 * @param {number} number
 * @param {HTMLElement[]} names
 * @param {boolean} isCurrent
 */
function drawSection(space, number, names, isCurrent) {
  const { sections, uses } = space;
  const { name, address, load_address, sealed, memory_size, file_size } = sections[number];
  const { holds, base, chosen } = uses[number];
  const notes = [holds, sealed && "read-only once loaded", load_address && `stored at ${load_address}`];
  const about = notes.filter(Boolean).join("; ");
  const title =
    chosen > 0
      ? set(h("a", name), { href: href("statics", { section: String(number) }), tabindex: -1 })
      : name;
  const element = h(
    `div.section.box.${chosen > 0 ? sectionTone(space, number) : "plain"}`,
    h("div", h("b", title), h("span.start", base && address), h("span", grouped(memory_size))),
    about && h("p", about),
    names.length > 0 && h("div.names", names),
  );
  element.classList.toggle("current", isCurrent);
  const sizes = `${count(memory_size, "byte")} in memory, ${grouped(file_size)} in the file`;
  return link(element, [spot(sectionSpace(number), 0, memory_size * 8)], `${name}: ${sizes}. ${about}`);
}

/**
 * @param {AddressSpace} space
 * @param {number[]} run
 */
function drawMinor({ sections }, run) {
  const names = run
    .slice(0, MAX_SECTIONS)
    .map((number) => sections[number].name)
    .join(" ");
  const size = run.reduce((sum, number) => sum + sections[number].memory_size, 0);
  const words = `${count(run.length, "minor section")}, of ${count(size, "byte")}: ${names}`;
  return link(
    h("div.minor", h("span", names), h("span", grouped(size))),
    [spot(sectionSpace(run[0]), 0)],
    words,
  );
}
