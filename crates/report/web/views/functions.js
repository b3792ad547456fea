// Two views of a function: what is in each byte of its frame, and what each instruction touches.

import { catalogView } from "../parts/catalog.js";
import { drawFrame } from "../parts/frame.js";
import { instructionListing } from "../parts/instructions.js";
import { heading, pane } from "../parts/pane.js";
import { pathSpots } from "../parts/paths.js";
import { tone } from "../parts/rows.js";
import { sourceListing } from "../parts/source.js";
import { load } from "../shell/data.js";
import { button, h, set } from "../shell/dom.js";
import { shortcut } from "../shell/keys.js";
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

shortcut({
  view: "code",
  keys: ["e"],
  does: "Hide or show what each instruction does",
  action: switchSentences,
});

function switchSentences() {
  document.body.classList.toggle("terse");
}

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
async function drawCode(entry, sheet, list) {
  /** @type {(string | null)[] | undefined} */
  const sentences = (await load("sentences"))[entry.address];
  const { frame, source, spots, lineTone } = linkFunction(sheet, true);
  const byAddress = new Map(list.entries.map((each) => [each.address, each]));
  const instructions = instructionListing(sheet.instructions, {
    space: "line",
    tone: lineTone,
    spots,
    sentences,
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
  const explain = sentences
    ? set(button("Sentences", switchSentences), { title: "Hide or show what each instruction does (e)" })
    : [". Sentences need ", h("code", "--function"), " or more room"];
  const right = h("div.stack.wider", pane("Instructions", ["and what each touches", explain], instructions));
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
  const ofPath = pathSpots(touched.map((remark) => remark.path));

  /** @param {Remark} remark */
  function spots({ frame: bytes, path, text }) {
    if (bytes && bytes[1] > 0) return [spot("frame", bytes[0] * 8, bytes[1] * 8)];
    const array = bytes && path && (byName.get(path.split("[")[0]) ?? byName.get(path.split(/[.[]/)[0]));
    const near = (/** @type {Slot} */ slot) => Math.abs(slot.start - (bytes?.[0] ?? 0) * 8);
    if (array) return [ofSlot(array.reduce((best, slot) => (near(slot) < near(best) ? slot : best)))];
    return path ? ofPath(path) : [spot(`words/${text}`, 0)];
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
    const found = {
      spots: [...(slot ? [ofSlot(slot)] : []), ...ofPath(path)],
      words: frame?.words.get(slot) ?? path,
    };
    return found.spots.length > 0 ? () => found : undefined;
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
