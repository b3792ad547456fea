// Which section holds each static, at what address and cost.

import { byteGrid } from "../parts/byte-grid.js";
import { catalogView } from "../parts/catalog.js";
import { heading, pane } from "../parts/pane.js";
import { typeName } from "../parts/rows.js";
import { load } from "../shell/data.js";
import { h } from "../shell/dom.js";
import { route } from "../shell/route.js";
import { count, grouped, hex } from "../shell/words.js";
import { addressSpace, sectionSpace, sectionTone } from "./statics/address-space.js";
import { staticsTreemap } from "./statics/treemap.js";

/** @import { TypeName } from "../parts/rows.js" */
/** @import { List } from "../shell/data.js" */
/** @import { AddressSpace, Static } from "./statics/address-space.js" */

/**
 * @typedef {object} Sheet
 * @property {TypeName | null} type
 * @property {string} place
 * @property {string | null} origin
 * @property {string | null} value
 * @property {string | null} bytes Its first bytes in hex, with `??` for those that are set later.
 * @property {string} reason
 * @property {string | null} shares
 */

/** How many statics on each side of the chosen one are drawn with it, and how many bytes from it they may lie. */
const NEIGHBOURS = 4;
const REACH = 64;

/** @type {WeakMap<object, Map<number, Static[]>>} */
const grouping = new WeakMap();

export const staticsView = catalogView(
  "statics",
  "Statics",
  {
    noun: "static",
    figures: (/** @type {Static} */ entry) => h("span.figure", grouped(entry.size)),
    measures: { size: (entry) => entry.size },
  },
  drawStatic,
  drawOverview,
);

/**
 * The statics of each section.
 * @param {List<Static, Sheet>} list
 */
function bySection(list) {
  const groups = grouping.get(list) ?? Map.groupBy(list.entries, (entry) => entry.section);
  grouping.set(list, groups);
  return groups;
}

/** @param {List<Static, Sheet>} list */
async function drawOverview(list) {
  /** @type {AddressSpace} */
  const space = await load("address-space");
  const number = Number(route().params.section);
  const section = space.sections[number];
  const top = section
    ? heading(
        section.name,
        [count(section.memory_size, "byte"), `${grouped(section.file_size)} in the file`],
        "",
        [],
      )
    : heading(space.title, [], "", space.notes);
  const shown = section ? number : undefined;
  return [
    top,
    h(
      "div.split",
      addressSpace(space, bySection(list), shown),
      staticsTreemap(space, bySection(list), shown),
    ),
  ];
}

/**
 * @param {Static} entry
 * @param {Sheet} sheet
 * @param {List<Static, Sheet>} list
 */
async function drawStatic(entry, sheet, list) {
  /** @type {AddressSpace} */
  const space = await load("address-space");
  const { name } = space.sections[entry.section];
  const facts = [
    sheet.type && typeName(sheet.type),
    count(entry.size, "byte"),
    sheet.place && `at ${sheet.place}`,
  ];
  const top = heading(entry.name, facts, sheet.origin ?? "", [
    ["In ", h("b", name), `: ${sheet.reason}.`, sheet.shares && ` It shares its bytes with ${sheet.shares}.`],
    sheet.value && ["It starts as ", h("code", sheet.value)],
  ]);
  const bytes = pane(
    "Bytes",
    "as the program starts, among its neighbours",
    await drawNeighbours(entry, list, space),
  );
  const right = h("div.stack", bytes, staticsTreemap(space, bySection(list), entry.section, entry));
  return [top, h("div.split", addressSpace(space, bySection(list), entry.section, entry), right)];
}

/**
 * @param {Static} entry
 * @param {List<Static, Sheet>} list
 * @param {AddressSpace} space
 */
async function drawNeighbours(entry, list, space) {
  const isNear = (/** @type {Static} */ other) =>
    other.offset < entry.offset + entry.size + REACH && entry.offset - REACH < other.offset + other.size;
  const near = (bySection(list).get(entry.section) ?? []).filter(isNear).sort((a, b) => a.offset - b.offset);
  const index = near.indexOf(entry);
  const shown = near.slice(Math.max(0, index - NEIGHBOURS), index + NEIGHBOURS + 1);
  const sheets = await Promise.all(shown.map(list.sheet));
  const boxes = shown.map((each, number) => ({
    start: each.offset * 8,
    bits: each.size * 8,
    name: each.name,
    detail: sheets[number].type?.text,
    look: `data.valued.${sectionTone(space, entry.section)}.${each === entry ? "current" : "neighbour"}`,
    words: `${each.name}, ${count(each.size, "byte")} at ${sheets[number].place}`,
  }));
  const { base } = space.uses[entry.section];
  const known = (sheets[shown.indexOf(entry)].bytes?.length ?? 0) / 2;
  return byteGrid({
    space: sectionSpace(entry.section),
    boxes,
    width: 8,
    kept: Array.from({ length: known }, (_, byte) => entry.offset + byte),
    place: (byte) => (base ? hex(BigInt(base) + BigInt(byte)) : `+${hex(byte)}`),
    cell(byte, box) {
      const at = 2 * byte - box.start / 4;
      return sheets[boxes.findIndex((each) => each === box)].bytes?.slice(at, at + 2) || "…";
    },
  });
}
