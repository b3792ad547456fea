// Lines of C, C++ or Rust, with their names linked to what they stand for.

import { h, set } from "../shell/dom.js";
import { link, linkLive, spot } from "../shell/spots.js";

/** @import { Child } from "../shell/dom.js" */
/** @import { Meaning } from "../shell/spots.js" */

/**
 * @typedef {object} Excerpt
 * @property {string} file
 * @property {"current" | "changed" | "missing"} source
 * @property {number} first
 * @property {string[]} lines
 */

/**
 * @typedef {object} SourceOptions
 * @property {string} space The space of its spots, which count lines.
 * @property {(line: number) => string | undefined} tone The colour of a line that has code.
 * @property {(path: string, line: number) => (() => Meaning) | undefined} meaning
 *   What a path stands for: `guest.visits`, or `p` and then `p->next`.
 * @property {(name: string) => string | undefined} type The address of a type.
 */

const KEYWORDS = new Set(
  `as async auto await bool break case catch char class const constexpr continue default delete do double dyn else
  enum extern false float fn for goto if impl in inline int let long loop match mod move mut namespace new nullptr
  operator pub return short signed sizeof static struct switch template throw trait true try typedef typename union
  unsafe unsigned use using virtual void volatile where while`.split(/\s+/),
);

/** A comment, a literal, a word with any members after it, or anything else. */
const TOKEN =
  /(\/\/.*|\/\*[^]*?(?:\*\/|$))|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\\w+|\\.)'|\d\w*(?:\.\d\w*)?)|([\p{L}_][\p{L}\d_]*(?:\.\w+)*)|\s+|[^]/gu;

/** The start of a path that some text ends with: `p->`, `pool[3].`. */
const PATH_SO_FAR = /\w+(?:(?:\.|->)\w+|\[\w+\])*(?:\.|->)$|(?<!\.)\.$|->$/;

/**
 * @param {Excerpt} excerpt
 * @param {SourceOptions} options
 */
export function sourceListing({ file, source, first, lines }, options) {
  if (lines.length === 0) {
    const why =
      source === "changed" ? "has changed since the build, so its text is not shown" : "is not in this page";
    return h("p.empty", h("code", file), ` ${why}.`);
  }
  /** @type {Child[][]} */
  const rows = [[]];
  let before = "";
  for (const [text, comment, literal, word] of lines.join("\n").matchAll(TOKEN)) {
    text.split("\n").forEach((piece, index) => {
      if (index > 0) rows.push([]);
      if (index > 0) before = "";
      const look = comment ? "comment" : literal ? "literal" : KEYWORDS.has(word) && "keyword";
      const line = first + rows.length - 1;
      rows[rows.length - 1].push(
        look ? h(`span.${look}`, piece) : word ? drawWord(word, before, line, options) : piece,
      );
      before += piece;
    });
  }
  const row = (/** @type {Child[]} */ tokens, /** @type {number} */ index) => {
    const number = first + index;
    const look = options.tone(number);
    const element = h(
      look ? `div.line.${look}` : "div.line",
      h("span.number", String(number)),
      h("code", tokens),
    );
    return look ? link(element, [spot(options.space, number)], `Line ${number}`) : element;
  };
  return set(h("div.source", rows.map(row)), { "--digits": String(first + rows.length).length });
}

/**
 * Links as much of `a.b.c` as has a meaning.
 * @param {string} word
 * @param {string} before The line up to it.
 * @param {number} line
 * @param {SourceOptions} options
 * @returns {Child}
 */
function drawWord(word, before, line, { meaning, type }) {
  const start = PATH_SO_FAR.exec(before)?.[0] ?? "";
  const isTag = /\b(struct|union|enum|class)\s+$/.test(before);
  for (let end = isTag ? 0 : word.length; end > 0; end = word.lastIndexOf(".", end - 1)) {
    const found = meaning(start + word.slice(0, end), line);
    if (found) return [linkLive(h("span.name", word.slice(0, end)), found), word.slice(end)];
  }
  const href = !start && type(word);
  return href ? set(h("a", word), { href, tabindex: -1 }) : word;
}
