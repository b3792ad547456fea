// The registers, and what the program has printed.

import { pane } from "../../parts/pane.js";
import { fill, h, write } from "../../shell/dom.js";
import { link, spot } from "../../shell/spots.js";
import { between, valueAt } from "./film.js";

/** @import { Film } from "./film.js" */

/** How many pieces of output, and how many characters of each, are drawn: the last. */
const MAX_PIECES = 100;
const MAX_PIECE = 4000;

/** @param {Film} film */
export function registerPane(film) {
  const rows = film.registers.map(({ name }) => {
    const [value, meaning] = [h("span.bits"), h("span.value")];
    return { value, meaning, element: h("div.register", h("b", name), value, meaning) };
  });
  const elements = rows.map((row) => row.element);
  return {
    element: pane("Registers", "", h("div.registers", elements)),
    /**
     * Draws a moment, and gives the addresses that the stack and frame pointers hold.
     * @param {number} moment
     * @param {number} from The moment that changes are marked since.
     */
    show(moment, from) {
      return film.registers.flatMap(({ name, parts, is_marker, track }, index) => {
        const reading = (/** @type {number} */ when) => film.readings[valueAt(track, when) ?? -1] ?? ["", ""];
        const [[value, meaning], row] = [reading(moment), rows[index]];
        write(row.value, value);
        write(row.meaning, meaning);
        row.element.classList.toggle("changed", value !== reading(from)[0]);
        link(
          row.element,
          [
            spot("memory", Number(value)),
            spot("register", index),
            ...[name, ...parts].map((part) => spot(`held/${part}`, 0)),
          ],
          `${name} = ${value} ${meaning}`,
        );
        return is_marker ? { name, address: Number(value) } : [];
      });
    },
  };
}

/** @param {Film} film */
export function outputPane(film) {
  const text = h("pre.printed");
  const element = pane("Output", "", text);
  element.classList.add("output-pane");
  element.hidden = film.output.length === 0;
  let shown = "";
  return {
    element,
    /**
     * @param {number} moment
     * @param {number} from
     */
    show(moment, from) {
      const pieces = between(film.output, -1, moment, MAX_PIECES);
      const state = `${pieces.at(-1)?.[0]} ${pieces.findIndex(([when]) => when > from)}`;
      if (state === shown) return;
      shown = state;
      const draw = (/** @type {Film["output"][number]} */ [when, descriptor, piece]) =>
        h(
          `span${when > from ? ".changed" : ""}${descriptor === 2 ? ".error" : ""}`,
          piece.length > MAX_PIECE && "…",
          piece.slice(-MAX_PIECE),
        );
      fill(text, pieces.length > 0 ? pieces.map(draw) : h("span.remark", "nothing yet"));
      text.parentElement?.scrollTo(0, text.scrollHeight);
    },
  };
}
