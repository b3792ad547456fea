// The chosen value or byte: how its bytes make its meaning, and every write to it.

import { pane } from "../../parts/pane.js";
import { button, fill, h, set } from "../../shell/dom.js";
import { route } from "../../shell/route.js";
import { count, grouped, hex } from "../../shell/words.js";
import { describe } from "./cards.js";
import { countBy, holdersOf, siteAt } from "./film.js";

/** @import { Film, Row, Write } from "./film.js" */

/** How many writes are listed on each side of the moment. */
const MAX_WRITES = 20;

/**
 * @param {Film} film
 * @param {(moment: number, from: number) => void} go
 */
export function inspectorPane(film, go) {
  const [label, body] = [h("span"), h("div.inspector")];
  const element = pane("Chosen", label, body);
  /** @type {{at: string, writes: Write[]}} */
  let found = { at: "", writes: [] };
  return {
    element,
    /** @param {number} moment */
    show(moment) {
      const chosen = /^memory:(\d+):(\d+)$/.exec(route().params.at ?? "");
      element.hidden = !chosen;
      if (!chosen) return;
      const [start, end] = [Number(chosen[1]), Number(chosen[2])];
      if (found.at !== chosen[0]) {
        const writes = film.writes.filter(([, , address, size]) => address < end && start < address + size);
        found = { at: chosen[0], writes };
      }
      const rows = holdersOf(film, moment, start, end - start);
      label.textContent = end - start === 1 ? `the byte at ${hex(start)}` : hex(start);
      const { what, readings } = read(rows, end - start);
      fill(
        body,
        h("p", what),
        h(
          "dl",
          readings.map(([name, text]) => [h("dt", name), h("dd", text)]),
        ),
        film.steps !== null && history(film, found.writes, { start, size: end - start, moment }, go),
      );
    },
  };
}

/**
 * What some chosen bytes are, and how they are read: in steps for one value, and by its parts for several.
 * @param {Row[]} rows
 * @param {number} size
 */
function read(rows, size) {
  const [row] = rows;
  if (!row) return { what: "Nothing that is drawn holds it now.", readings: [] };
  if (rows.length > 1 && size > 1) {
    const owners = [...new Set(rows.map((each) => each.owner))].join(", ");
    const parts = rows.filter((each) => each.value).map(({ name, value }) => [name, value]);
    return { what: `${count(size, "byte")} of ${owners}`, readings: parts };
  }
  const bytes = [
    "Bytes",
    row.bytes.replace(/..(?!$)/g, "$& ") + (row.bytes.length < 2 * row.size ? " …" : ""),
  ];
  const readings = [["Value", row.value], bytes, ...(row.readings ?? [])];
  return { what: describe(row), readings: readings.filter(([, text]) => text) };
}

/**
 * @param {Film} film
 * @param {Write[]} writes
 * @param {{start: number, size: number, moment: number}} chosen
 * @param {(moment: number, from: number) => void} go
 */
function history(film, writes, { start, size, moment }, go) {
  const past = countBy(writes, ([shown]) => shown, moment);
  const listed = writes.slice(Math.max(0, past - MAX_WRITES), past + MAX_WRITES);
  const entry = (/** @type {Write} */ [shown, by, address, length]) => {
    const first = Math.max(start, address);
    const [row] = holdersOf(film, shown, first, Math.min(start + size, address + length) - first);
    const site = siteAt(film, by);
    const offset = 2 * (start - (row?.address ?? 0));
    const byte = size === 1 && row?.bytes.slice(offset, offset + 2);
    const what = row ? [row.name, row.value].filter(Boolean).join(" = ") : "";
    return h(
      shown > moment ? "li.later" : "li",
      button(`step ${grouped(film.first + by)}`, () => go(shown, by)),
      h("span", `${site?.function ?? ""}${site?.line ? `:${site.line}` : ""}`),
      set(h("code", byte && h("b", byte, " "), what), { title: what }),
    );
  };
  const extent = listed.length < writes.length ? `: the nearest of ${grouped(writes.length)} writes` : "";
  return [
    h("h4", writes.length > 0 ? `History${extent}` : "No step in this page writes it"),
    h("ol", listed.map(entry)),
  ];
}
