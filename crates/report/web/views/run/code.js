// The source and the instructions, each with marks on what just ran and on what runs next.

import { instructionListing } from "../../parts/instructions.js";
import { pane } from "../../parts/pane.js";
import { sourceListing } from "../../parts/source.js";
import { has, openList } from "../../shell/data.js";
import { all, fill, h } from "../../shell/dom.js";
import { reveal, spot } from "../../shell/spots.js";
import { countBy } from "./film.js";

/** @import { Instruction } from "../../parts/instructions.js" */
/** @import { List } from "../../shell/data.js" */
/** @import { Film, Site } from "./film.js" */

/** @typedef {{element: HTMLElement, lineOf: (site: Site) => HTMLElement | undefined}} Listing */

/** @param {Film} film */
export async function codePanes(film) {
  /** @type {List<{key: string, address: string}, {instructions: Instruction[]}> | undefined} */
  const functions = has("function") ? await openList("function") : undefined;
  const entries = new Map(functions?.entries.map((entry) => [entry.address, entry]));
  const sheets = await Promise.all(
    [...new Set(film.sites.map((site) => site.start))].map(async (start) => {
      const entry = entries.get(start ?? "");
      return /** @type {const} */ ([start, entry && (await functions?.sheet(entry))?.instructions]);
    }),
  );
  const instructions = new Map(sheets);
  const variables = film.rows.filter((row) => row.kind === "variable");
  const owners = new Set(variables.map((row) => row.owner));
  const remarks = sheets.flatMap(([, rows]) => rows?.flatMap((row) => row.remarks ?? []) ?? []);
  const paths = new Set([...variables.map((row) => row.name), ...remarks.map((remark) => remark.path)]);

  const source = listingPane("Source", {
    key: (site) => site.excerpt,
    remark: (site) => film.excerpts[site.excerpt ?? -1]?.file.split("/").at(-1) ?? "",
    draw(site) {
      const excerpt = film.excerpts[site.excerpt ?? -1];
      if (!excerpt) return missing("No debug info tells its lines.");
      const ran = new Set(
        film.sites.filter((each) => each.excerpt === site.excerpt).map((each) => each.line),
      );
      const element = sourceListing(excerpt, {
        space: "line",
        tone: (line) => (ran.has(line) ? "runs" : undefined),
        meaning(path) {
          const spots = [spot(`path/${path}`, 0), spot(`whole/${path}`, 0)];
          return paths.has(path) || owners.has(path) ? { spots, words: path } : undefined;
        },
        type: () => undefined,
      });
      const lines = all(element, ".line");
      return { element, lineOf: ({ line }) => lines[(line ?? 0) - excerpt.first] };
    },
  });
  const code = listingPane("Instructions", {
    key: (site) => site.start,
    remark: (site) => site.function ?? "",
    draw(site) {
      const rows = instructions.get(site.start);
      if (!rows) return missing("This function's instructions are not in this page.");
      const element = instructionListing(rows, {
        space: "line",
        tone: () => undefined,
        spots: ({ frame, path }) =>
          frame && frame[1] > 0 ? [spot("frame", ...frame)] : path ? [spot(`path/${path}`, 0)] : [],
        leadsTo: () => undefined,
      });
      const lines = all(element, "tr.line").map((line, index) => ({ line, at: Number(rows[index].address) }));
      lines.sort((a, b) => a.at - b.at);
      return {
        element,
        lineOf: ({ address }) => lines[countBy(lines, ({ at }) => at, Number(address)) - 1]?.line,
      };
    },
  });
  return { source, code };
}

/** @param {string} why */
function missing(why) {
  return { element: h("p.empty", why), lineOf: () => undefined };
}

/**
 * A pane that shows the listing that a site is in.
 * @param {string} title
 * @param {{key: (site: Site) => unknown, remark: (site: Site) => string, draw: (site: Site) => Listing}} listings
 */
function listingPane(title, { key, remark, draw }) {
  const [label, body] = [h("span"), h("div")];
  /** @type {Map<unknown, Listing>} */
  const drawn = new Map();
  /** @type {(HTMLElement | undefined)[]} */
  let marked = [];
  return {
    element: pane(title, label, body),
    /**
     * @param {Site | undefined} next
     * @param {Site | undefined} ran
     */
    show(next, ran) {
      const site = next ?? ran;
      marked.forEach((line) => line?.classList.remove("next", "ran"));
      if (!site) return;
      const listing = drawn.get(key(site)) ?? draw(site);
      drawn.set(key(site), listing);
      if (listing.element.parentNode !== body) fill(body, listing.element);
      if (label.textContent !== remark(site)) label.textContent = remark(site);
      marked = [next, ran].map((each) =>
        each && key(each) === key(site) ? listing.lineOf(each) : undefined,
      );
      marked[0]?.classList.add("next");
      marked[1]?.classList.add("ran");
    },
    /** Scrolls to the mark. */
    follow: () => reveal(marked.filter((line) => line !== undefined).slice(0, 1)),
  };
}
