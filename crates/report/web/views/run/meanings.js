// What the names in the source and the operands of instructions stand for, at the moment that is shown.

import { pathSpots } from "../../parts/paths.js";
import { spot } from "../../shell/spots.js";
import { count, hex } from "../../shell/words.js";
import { describeInFull } from "./cards.js";
import { between, rowsOf, siteAt } from "./film.js";
import { namesAt, unqualified } from "./names.js";

/** @import { Frame } from "../../parts/frame.js" */
/** @import { Instruction, Remark } from "../../parts/instructions.js" */
/** @import { Excerpt } from "../../parts/source.js" */
/** @import { Meaning, Spot } from "../../shell/spots.js" */
/** @import { Card, Film, Row } from "./film.js" */
/** @import { Scopes } from "./names.js" */

/** @typedef {{name: string, excerpt: Excerpt | null, frame: Frame | null, instructions: Instruction[]}} Routine */

/**
 * Tells a line's function: the innermost whose text has it, or else one that ran it.
 * @param {Film} film
 * @param {Routine[]} routines
 * @returns {Scopes["functionAt"]}
 */
function functionFinder(film, routines) {
  /** @type {Map<string, string | undefined>} */
  const names = new Map();
  for (const site of film.sites)
    names.set(`${film.excerpts[site.excerpt ?? -1]?.file}:${site.line}`, site.function ?? undefined);
  const length = (/** @type {Routine} */ { excerpt }) => excerpt?.lines.length ?? 0;
  for (const { name, excerpt } of routines.toSorted((a, b) => length(b) - length(a)))
    excerpt?.lines.forEach((_, index) => names.set(`${excerpt.file}:${excerpt.first + index}`, name));
  return (file, line) => names.get(`${file}:${line}`);
}

/**
 * What the status line says of a name.
 * @param {string} path
 * @param {Row[]} rows
 * @param {Spot[]} spots
 */
function say(path, rows, [first, ...others]) {
  if (rows.length === 0) return `${path} is not drawn at this step`;
  if (rows.length === 1) return describeInFull(rows[0]);
  const isWhole = first?.space === "memory" && others.length === 0;
  return isWhole ? `${path}: ${count(first.end - first.start, "byte")} at ${hex(first.start)}` : path;
}

/**
 * @param {Film} film
 * @param {Map<string | null, Routine>} routines By their addresses.
 */
export function meanings(film, routines) {
  const functionAt = functionFinder(film, [...routines.values()]);
  const instructions = [...routines.values()].flatMap((routine) => routine.instructions);
  const byLine = Map.groupBy(instructions, (instruction) => instruction.line);
  const remarksOf = (/** @type {Instruction[]} */ some) => some.flatMap((each) => each.remarks ?? []);
  const paths = remarksOf(instructions).flatMap((remark) => remark.path ?? []);
  const ofPath = pathSpots(paths);
  const variables = new Set(film.rows.flatMap((row) => (row.kind === "variable" ? row.name : [])));
  const words = new Set([...variables, ...paths].flatMap((path) => unqualified(path).split(/[^\p{L}\d_]+/u)));
  const ownLines = new Map(film.sites.filter((site) => site.start).map((site) => [site.address, site.line]));
  const registers = new Map(
    film.registers.flatMap(({ name, parts }, index) => [name, ...parts].map((part) => [part, index])),
  );
  const sections = film.cards.filter((card) => card.kind === "section");
  const statics = new Set(
    sections.flatMap((card) => rowsOf(film, card).map((row) => unqualified(row.owner))),
  );
  const locals = new Set(
    [...routines.values()].flatMap(
      ({ name, frame }) =>
        frame?.rows.filter((slot) => slot.line).map((slot) => `${name} ${slot.name}`) ?? [],
    ),
  );
  /** @type {Scopes["isLocal"]} */
  const isLocal = (name, within) => locals.has(`${within} ${name}`);
  let [moment, names] = [0, namesAt(film, 0, [], { functionAt, isLocal })];
  /** @type {Routine | undefined} The one whose instructions are shown. */
  let running;

  return {
    /**
     * @param {number} now
     * @param {Card[]} frames The acting thread's, from the outermost.
     */
    show(now, frames) {
      [moment, names] = [now, namesAt(film, now, frames, { functionAt, isLocal })];
      running = routines.get(siteAt(film, now)?.start ?? null);
    },
    /**
     * Nothing, unless each of a path's words is that of some variable or member.
     * @param {string} path
     * @param {string} file
     * @param {number} line
     * @returns {(() => Meaning) | undefined}
     */
    ofName(path, file, line) {
      const [parts, within] = [path.replace(/\[\w+\]/g, "").split(/\.|->/), functionAt(file, line)];
      if (!parts.every((word) => words.has(word)) || (!within && !statics.has(parts[0]))) return undefined;
      return () => {
        const touched = remarksOf(byLine.get(line) ?? []).flatMap((remark) => remark.frame?.[0] ?? []);
        const { rows = [], spots = [] } = names.find(path, within, touched) ?? {};
        const own = within === running?.name ? ofPath(path) : [];
        return {
          spots: spots.length + own.length > 0 ? [...spots, ...own] : [spot(`name/${within}/${path}`, 0)],
          words: say(path, rows, spots),
        };
      };
    },
    /**
     * @param {Remark} remark
     * @param {Instruction} instruction
     * @param {Routine} routine
     */
    ofOperand({ frame, path: spelling, text, access, static: fixed }, { address, line, inlined }, routine) {
      // Code that is inlined from a library has its caller's line, and its names are not the source's.
      const isForeign = inlined && !fixed && (ownLines.get(address) ?? line) === line;
      const path = isForeign ? undefined : spelling;
      const own = path ? ofPath(path) : [spot(`words/${text}`, 0)];
      const named = path ? names.find(path, routine.name, frame?.slice(0, 1))?.spots : undefined;
      if (frame?.[1] && names.cfa !== null && routine === running) {
        const bytes = spot("memory", names.cfa + frame[0], frame[1]);
        // Its bytes tell it from a namesake, but a variable that is not yet in scope has only its name.
        if (named) return access === "address" ? named : [bytes];
        return path && isLocal(path.split(/[.[]/)[0], routine.name) ? [bytes, ...own] : [bytes];
      }
      // What has just been written is known, even if a pointer or an index has moved on.
      const hasRun = access?.includes("write") && siteAt(film, moment - 1)?.address === address;
      const written = hasRun ? between(film.writes, moment - 1, moment, 1) : [];
      const spots = written.map(([, , start, size]) => spot("memory", start, size));
      return [...(spots.length > 0 ? spots : (named ?? [])), ...own];
    },
    /** @param {string} name */
    ofRegister(name) {
      const index = registers.get(name);
      return index === undefined ? undefined : spot("register", index);
    },
  };
}
