// The stack, the heap and the statics: cards, with a row for each value and its bytes under their columns.

import { pane } from "../../parts/pane.js";
import { h, set, write } from "../../shell/dom.js";
import { link, spot } from "../../shell/spots.js";
import { count, hex } from "../../shell/words.js";
import { cardsAt, overlaps, rowsOf } from "./film.js";
import { rowSpots, unqualified } from "./names.js";

/** @import { Area, Card, Film, Row, Write } from "./film.js" */

/** @typedef {{row: Row, element: HTMLElement, bytes: HTMLElement[]}} DrawnRow */
/** @typedef {{element: HTMLElement, title: HTMLElement, note: HTMLElement, card?: Card, rows: DrawnRow[]}} DrawnCard */
/** @typedef {{writes: Write[], markers: {name: string, address: number}[]}} Marks */

/** Bytes stand in so many columns, by their address. */
const COLUMNS = 8;

/** The colours of variables. Amber is kept for what has changed. */
const TONES = ["tone0", "tone1", "tone3", "tone4", "tone5"];

/** @type {Record<string, string>} The look of each kind of row that is not a variable's. */
const LOOKS = { padding: "padding", return_address: "hidden", saved_register: "hidden", canary: "hidden" };

/**
 * A row's name, type, size and address.
 * @param {Row} row
 */
export function describe({ name, type, size, address, state }) {
  const where = address === null ? "" : ` at ${hex(address)}`;
  return `${name}: ${type ? `${type}, ` : ""}${count(size, "byte")}${where}${state === "vacant" ? ", out of scope" : ""}`;
}

/**
 * The same, with its value.
 * @param {Row} row
 */
export function describeInFull(row) {
  return [describe(row), row.value].filter(Boolean).join(" = ");
}

/**
 * A pane of cards.
 * @param {Film} film
 * @param {Area} area
 * @param {string} title
 * @param {string} remark
 */
export function cardPane(film, area, title, remark) {
  const list = h(`div.cards.${area}-cards`);
  const element = pane(title, remark, list);
  element.hidden = film[area].values.every((number) => film.panes[number].length === 0);
  /** @type {Map<string, DrawnCard>} */
  let drawn = new Map();
  /** @type {Map<string, string>} */
  const tones = new Map();
  const toneOf = (/** @type {string} */ owner) =>
    tones.get(owner) ?? tones.set(owner, TONES[tones.size % TONES.length]).get(owner) ?? "";
  return {
    element,
    /**
     * Draws a moment, and gives its rows. Rows that stay as they are keep their elements.
     * @param {number} moment
     * @param {Marks} marks
     * @param {Card | undefined} current The card of the frame that the source and instructions are of.
     */
    show(moment, marks, current) {
      const earlier = drawn;
      drawn = new Map();
      cardsAt(film, area, moment).forEach((card, place) => {
        const isCurrent = card === current;
        const key = `${place} ${card.kind} ${card.title} ${card.cfa} ${isCurrent}`;
        const kept = earlier.get(key) ?? drawCard(card, isCurrent);
        drawn.set(key, kept);
        if (kept.card === card) return;
        const rows = new Map(kept.rows.map((each) => [each.row, each]));
        const draw = (/** @type {Row} */ row) =>
          drawRow(row, card, row.kind === "variable" ? toneOf(row.owner) : (LOOKS[row.kind] ?? "spare"));
        kept.card = card;
        kept.rows = rowsOf(film, card).map((row) => rows.get(row) ?? draw(row));
        write(set(kept.note, { title: card.note }), card.note);
        arrange(kept.element, [kept.title, ...kept.rows.map((row) => row.element)]);
      });
      arrange(
        list,
        [...drawn.values()].map((card) => card.element),
      );
      const rows = [...drawn.values()].flatMap((card) => card.rows);
      rows.forEach((row) => markRow(row, area === "stack" ? marks : { ...marks, markers: [] }));
      return rows;
    },
  };
}

/**
 * Gives an element some children. Those that it already has are not touched, and so not laid out again.
 * @param {HTMLElement} parent
 * @param {Element[]} children
 */
function arrange(parent, children) {
  for (const old of [...parent.children]) if (!children.includes(old)) old.remove();
  children.forEach((child, place) => {
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
}

/**
 * A card with no rows yet.
 * @param {Card} card
 * @param {boolean} isCurrent
 * @returns {DrawnCard}
 */
function drawCard(card, isCurrent) {
  const note = h("span.remark");
  const title = h("h4", card.title && set(h("code", card.title), { title: card.title }), note);
  return { element: h(`div.card.${card.kind}-card${isCurrent ? ".current" : ""}`), title, note, rows: [] };
}

/**
 * @param {Row} row
 * @param {Card} card
 * @param {string} look
 * @returns {DrawnRow}
 */
function drawRow(row, card, look) {
  const { address, size, name, owner, arrows } = row;
  const skipped = (address ?? 0) % COLUMNS;
  const pairs = row.bytes.match(/../g) ?? [];
  const lines = Math.ceil((skipped + pairs.length) / COLUMNS);
  const bytes = pairs.map((pair, offset) => {
    const line = Math.floor((skipped + offset) / COLUMNS);
    const cell = set(h(`span.byte.box.${look}`, pair, row.letters && h("i", row.letters[offset])), {
      "--column": ((skipped + offset) % COLUMNS) + 1,
      // Addresses rise upwards in a frame, and downwards elsewhere.
      "--line-number": card.kind === "frame" ? lines - line : line + 1,
    });
    if (address === null) return cell;
    return link(
      cell,
      [spot("memory", address + offset)],
      `${hex(address + offset)}: byte ${offset} of ${name}. Click for its history.`,
    );
  });
  const text = row.value.replace(/^0x[\da-f]+ → /, "→\u00a0");
  const isInBlock = card.kind !== "frame" && owner === card.title;
  const called = isInBlock ? name.replace(owner, "").replace(/^\./, "") : unqualified(name);
  const more = size > pairs.length && !row.letters && !text && count(size, "byte");
  const part =
    text && pairs.length > 0 && size > pairs.length ? `${pairs.length} of ${count(size, "byte")}` : undefined;
  const value = set(h("span.value", text || more), { title: row.value });
  if (arrows) {
    value.classList.add(arrows[0].dangling ? "dangling" : "pointer");
    link(value, [spot("memory", arrows[0].to)], `${name} is ${row.value}. Click to follow it.`);
  }
  const element = h(
    [
      "div.row",
      row.kind !== "variable" && "nameless",
      row.kind === "unused" && card.kind === "frame" && "idle",
      !called && (row.type ? "whole" : "raw"),
      row.state,
    ]
      .filter(Boolean)
      .join("."),
    h("span.place", h("span", row.place), h("span.markers")),
    set(h("span.called", h(`span.swatch.${look}`), called), { title: name, "data-part": part }),
    h("span.octets", bytes),
    value,
  );
  return { row, element: link(element, rowSpots(row), describeInFull(row)), bytes };
}

/**
 * @param {DrawnRow} drawn
 * @param {Marks} marks
 */
function markRow({ row, element, bytes }, { writes, markers }) {
  const own = writes.filter(([, , address, size]) => overlaps(row, address, size));
  if (own.length > 0 || element.classList.contains("changed")) {
    element.classList.toggle("changed", own.length > 0);
    bytes.forEach((cell, offset) => {
      const at = (row.address ?? 0) + offset;
      const isWritten = own.some(([, , address, size]) => address <= at && at < address + size);
      cell.classList.toggle("changed", isWritten);
    });
  }
  const names = markers.filter(({ address }) => overlaps(row, address)).map(({ name }) => name);
  element.classList.toggle("marked", names.length > 0);
  const holder = element.querySelector(".markers");
  if (holder) write(holder, names.join(" "));
}
