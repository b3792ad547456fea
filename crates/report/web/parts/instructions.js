// A function's instructions, each with its line, its jumps, and words on what it touches.

import { h, set, wrapOdd } from "../shell/dom.js";
import { link, linkLive, spot } from "../shell/spots.js";

/** @import { Spot } from "../shell/spots.js" */

/**
 * @typedef {object} Remark
 * @property {string} text
 * @property {"read" | "write" | "read_write" | "address"} [access] Present for memory.
 * @property {string} [path]
 * @property {[number, number]} [frame] Its first byte from the CFA, and its size; with an index, the size is 0.
 * @property {string} [static]
 */

/**
 * @typedef {object} Instruction
 * @property {string} address
 * @property {string} bytes
 * @property {string} text
 * @property {number} [line]
 * @property {string} [caption]
 * @property {boolean} [inlined]
 * @property {string} [arrows]
 * @property {number[]} [jumps]
 * @property {string} [callee] Its address.
 * @property {Remark[]} [remarks]
 */

/**
 * @typedef {object} ListingOptions
 * @property {string} space The space of the source's lines. The instructions' own spots are in `code`, by index.
 * @property {(line: number) => string | undefined} tone
 * @property {(remark: Remark, instruction: Instruction) => Spot[]} spots What an operand stands for now.
 * @property {(name: string) => Spot | undefined} [register] What a register's name stands for.
 * @property {(string | null)[]} [sentences] What each instruction does.
 * @property {(target: {callee?: string, static?: string}) => string | undefined} leadsTo An address for a link.
 */

const VERBS = { read: "Reads", write: "Writes", read_write: "Changes", address: "Takes the address" };

/** Remarks line up after instructions of up to this many characters. */
const MAX_ALIGNED = 28;

/** A memory operand in Intel's or Arm's syntax, or in AT&T's or RISC-V's. */
const OPERAND = /(?:\w+:)?\[.*\]!?|(?:%\w+:)?[-\w]*\(.*\)/;

/**
 * @param {Instruction[]} instructions
 * @param {ListingOptions} options
 */
export function instructionListing(instructions, options) {
  // A kernel's addresses all start alike, and would crowd out the rest.
  const digits = Math.min(
    8,
    instructions.reduce((most, each) => Math.max(most, each.address.length - 2), 0),
  );
  const rows = instructions.map((instruction, index) => {
    const { address, bytes, text, line, caption, inlined, arrows } = instruction;
    const sentence = options.sentences?.[index];
    const isFirst = line !== instructions[index - 1]?.line;
    const element = h(
      ["tr.line", line && options.tone(line), inlined && "inlined"].filter(Boolean).join("."),
      h("td.number", isFirst && line !== undefined && String(line)),
      link(h("td.address", address.slice(2).slice(-digits)), [spot("code", index)], `${address}: ${bytes}`),
      h("td.encoding", bytes),
      h("td.arrows", arrows && drawArrows(arrows)),
      h(
        "td.statement",
        h(
          "div",
          h("span.text", drawText(instruction, options)),
          h(
            "span.remarks",
            instruction.remarks?.map((remark) => drawRemark(remark, instruction, options)),
          ),
        ),
        sentence && h("p.says", wrapOdd("span", sentence.split(/(\w+-\w+)/))),
      ),
    );
    const words = `${address}: ${bytes}   ${text}${sentence ? `. ${sentence}` : ""}`;
    return [
      caption && h("tr.caption", h("td"), set(h("td", h("div", caption)), { colspan: 4 })),
      link(
        element,
        [line ? spot(options.space, line) : spot("code", index)],
        line ? `Line ${line}, ${words}` : words,
      ),
    ];
  });
  const remarked = instructions.filter((each) => each.remarks).map((each) => each.text.length);
  return set(h("div.instructions", h("table", h("tbody", rows))), {
    "--text": remarked.reduce((most, length) => Math.max(most, Math.min(length, MAX_ALIGNED)), 0),
    "--lanes": instructions[0]?.arrows?.length ?? 0,
  });
}

/**
 * The lines beside an instruction, continued downwards for a row that wraps.
 * @param {string} arrows
 */
function drawArrows(arrows) {
  const below = [...arrows].map((glyph) => ("│╮┤╭├┬┼".includes(glyph) ? "│" : " ")).join("");
  return set(h("span", arrows + `\n${below}`.repeat(7)), { "aria-hidden": true });
}

/**
 * @param {Instruction} instruction
 * @param {ListingOptions} options
 */
function drawText(instruction, options) {
  const { text, jumps, callee, remarks = [] } = instruction;
  const [, name, gap, operands] = /^(\S*)(\s*)(.*)$/.exec(text) ?? ["", text, "", ""];
  const mnemonic = [h("span.mnemonic", name), gap && " "];
  if (jumps) {
    const targets = jumps.map((index) => spot("code", index));
    return [mnemonic, link(h("span.name", operands), targets, `Jumps to ${operands}`)];
  }
  const href = callee && options.leadsTo({ callee });
  if (href) return [mnemonic, set(h("a", operands), { href, tabindex: -1 })];
  const memory = remarks.filter((remark) => remark.access);
  const match = memory.length === 1 && !callee ? OPERAND.exec(operands) : null;
  if (!match) return [mnemonic, callee ? operands : drawRegisters(operands, options)];
  const [before, after] = [operands.slice(0, match.index), operands.slice(match.index + match[0].length)];
  const operand = linkRemark(h("span.name", match[0]), memory[0], instruction, options);
  return [mnemonic, drawRegisters(before, options), operand, drawRegisters(after, options)];
}

/**
 * @param {string} operands
 * @param {ListingOptions} options
 */
function drawRegisters(operands, { register }) {
  if (!register) return operands;
  return operands.split(/(\w+)/).map((word) => {
    const found = register(word);
    return found ? link(h("span.register-name", word), [found], `The register ${word}`) : word;
  });
}

/**
 * @param {Remark} remark
 * @param {Instruction} instruction
 * @param {ListingOptions} options
 */
function drawRemark(remark, instruction, options) {
  const href = options.leadsTo(remark);
  const element = href ? set(h("a.name", remark.text), { href, tabindex: -1 }) : h("span.name", remark.text);
  if (remark.access?.includes("write")) element.classList.add("written");
  return remark.access || remark.path ? linkRemark(element, remark, instruction, options) : element;
}

/**
 * @param {HTMLElement} element
 * @param {Remark} remark
 * @param {Instruction} instruction
 * @param {ListingOptions} options
 */
function linkRemark(element, remark, instruction, { spots }) {
  const words = remark.access ? `${VERBS[remark.access]}: ${remark.text}` : remark.text;
  return linkLive(element, () => ({ spots: spots(remark, instruction), words }));
}
