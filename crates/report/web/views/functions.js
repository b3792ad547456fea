// Two views of a function: what is in each byte of its frame, and what each instruction touches.

import { catalogView } from "../parts/catalog.js";
import { drawFrame } from "../parts/frame.js";
import { instructionListing } from "../parts/instructions.js";
import { heading, pane } from "../parts/pane.js";
import { tone } from "../parts/rows.js";
import { sourceListing } from "../parts/source.js";
import { h, set } from "../shell/dom.js";
import { href } from "../shell/route.js";
import { spot } from "../shell/spots.js";
import { count, grouped } from "../shell/words.js";

/** @import { Frame, Slot } from "../parts/frame.js" */
/** @import { Instruction, Remark } from "../parts/instructions.js" */
/** @import { Excerpt } from "../parts/source.js" */
/** @import { List } from "../shell/data.js" */

/** @typedef {{key: string, name: string, brief: string, address: string, own: boolean, code: number, frame: number}} Entry */
/** @typedef {{origin: string, excerpt: Excerpt | null, frame: Frame | null, instructions: Instruction[]}} Sheet */

/** @param {"frame" | "code"} measure */
function listing(measure) {
  return {
    noun: "function",
    isDefault: (/** @type {Entry} */ { own, key }) => own && /^(\w+::)?main$/.test(key),
    figures: (/** @type {Entry} */ entry) => h("span.figure", grouped(entry[measure])),
    measures: {
      frame: (/** @type {Entry} */ entry) => entry.frame,
      code: (/** @type {Entry} */ entry) => entry.code,
    },
  };
}

export const framesView = catalogView("frames", "Frames", listing("frame"), drawFrames);
export const codeView = catalogView("code", "Code", listing("code"), drawCode);

/**
 * @param {Entry} entry
 * @param {Sheet} sheet
 */
function drawFrames(entry, sheet) {
  const { frame, source } = linkFunction(sheet, false);
  const notes = sheet.frame?.notes ?? [];
  const areFew = notes.length <= 2;
  const other = set(h("a", "instructions"), { href: href("code", { function: entry.key }) });
  const top = heading(entry.name, [sheet.frame?.extent, other], sheet.origin, areFew ? notes : []);
  if (!frame) return [top, h("p.empty", "It is a part of another function, and uses that one's frame.")];
  const right = h(
    "div.stack",
    pane(
      "Slots",
      "",
      frame.table,
      !areFew &&
        h(
          "div.notes",
          notes.map((note) => h("p", note)),
        ),
    ),
    source,
  );
  return [top, h("div.split", pane("Frame", "highest address first", frame.grid), right)];
}

/**
 * @param {Entry} entry
 * @param {Sheet} sheet
 * @param {List<Entry, Sheet>} list
 */
function drawCode(entry, sheet, list) {
  const { frame, source, spots, lineTone } = linkFunction(sheet, true);
  const byAddress = new Map(list.entries.map((each) => [each.address, each]));
  const instructions = instructionListing(sheet.instructions, {
    space: "line",
    tone: lineTone,
    spots,
    leadsTo(target) {
      if (target.static) return href("statics", { static: target.static });
      const callee = byAddress.get(target.callee ?? "");
      return callee && href("code", { function: callee.key });
    },
  });
  const other = set(h("a", `frame of ${sheet.frame?.extent}`), {
    href: href("frames", { function: entry.key }),
  });
  const top = heading(entry.name, [`${count(entry.code, "byte")} of code`, frame && other], sheet.origin, []);
  const left = h("div.stack", source, frame && pane("Frame", "highest address first", frame.grid));
  const right = h("div.stack.wider", pane("Instructions", "and what each touches", instructions));
  return [top, h("div.split", left, right)];
}

/**
 * Draws a function's frame and source, and says what its operands stand for: bytes of the frame, or else a path.
 * @param {Sheet} sheet
 * @param {boolean} hasTones Whether lines get colours, for their instructions to share.
 */
function linkFunction({ excerpt, instructions, frame: described }, hasTones) {
  const frame = described && drawFrame(described);
  const slots = described?.rows ?? [];
  const byName = Map.groupBy(slots, (slot) => slot.name);
  const byLine = Map.groupBy(instructions, (instruction) => instruction.line);
  const lines = [...byLine.keys()].filter((line) => line !== undefined).sort((a, b) => a - b);
  const tones = new Map(lines.map((line, index) => [line, tone(index)]));
  const lineTone = (/** @type {number} */ line) => (hasTones ? tones.get(line) : undefined);
  const ofSlot = (/** @type {Slot} */ slot) => spot("frame", slot.start, slot.bits ?? 0);
  const touched = instructions.flatMap((instruction) => instruction.remarks ?? []);
  const paths = new Set(touched.map((remark) => remark.path));

  /** @param {Remark} remark */
  function spots({ frame: bytes, path, text, access }) {
    if (bytes && bytes[1] > 0) return [spot("frame", bytes[0] * 8, bytes[1] * 8)];
    const array = bytes && path && (byName.get(path.split("[")[0]) ?? byName.get(path.split(/[.[]/)[0]));
    const near = (/** @type {Slot} */ slot) => Math.abs(slot.start - (bytes?.[0] ?? 0) * 8);
    if (array) return [ofSlot(array.reduce((best, slot) => (near(slot) < near(best) ? slot : best)))];
    return path || access ? [spot(`path/${path ?? text}`, 0)] : [];
  }

  /**
   * @param {string} path
   * @param {number} line
   */
  function meaning(path, line) {
    const declared = (byName.get(path) ?? []).filter((slot) => slot.line !== undefined && slot.line <= line);
    declared.sort((a, b) => (b.line ?? 0) - (a.line ?? 0));
    // Of variables with one name, the line's own instructions tell which is meant.
    const remarks = (byLine.get(line) ?? []).flatMap((instruction) => instruction.remarks ?? []);
    const slot =
      declared.find((each) => remarks.some((remark) => remark.frame?.[0] === each.start / 8)) ?? declared[0];
    const inFrame = slot ? [ofSlot(slot)] : [];
    const elsewhere = paths.has(path) ? [spot(`path/${path}`, 0)] : [];
    if (slot || paths.has(path))
      return { spots: [...inFrame, ...elsewhere], words: frame?.words.get(slot) ?? path };
  }

  const linked = slots.flatMap((slot) => slot.type?.link ?? []);
  const types = new Map(
    linked.map((type) => [type.split("<")[0].split("::").at(-1), href("types", { type })]),
  );
  const text = excerpt
    ? sourceListing(excerpt, { space: "line", tone: lineTone, meaning, type: (name) => types.get(name) })
    : h("p.empty", "No debug info tells its lines.");
  return { frame, source: pane("Source", excerpt?.file.split("/").at(-1), text), spots, lineTone };
}
