// The source and the instructions, each with marks on what just ran and on what runs next.

import { instructionListing } from "../../parts/instructions.js";
import { pane } from "../../parts/pane.js";
import { sourceListing } from "../../parts/source.js";
import { has, openList } from "../../shell/data.js";
import { all, h, write } from "../../shell/dom.js";
import { reveal } from "../../shell/spots.js";
import { countBy } from "./film.js";
import { meanings } from "./meanings.js";

/** @import { List } from "../../shell/data.js" */
/** @import { Film, Site } from "./film.js" */
/** @import { Routine } from "./meanings.js" */

/** @typedef {{element: HTMLElement, lineOf: (site: Site) => HTMLElement | undefined}} Listing */

/** How many listings stay laid out, so that a call or a return need not do that again. */
const MAX_SHELVED = 4;

/**
 * The functions that ran, by their addresses.
 * @param {Film} film
 */
async function loadRoutines(film) {
  /** @type {List<{key: string, address: string}, Omit<Routine, "name">> | undefined} */
  const functions = has("function") ? await openList("function") : undefined;
  const entries = new Map(functions?.entries.map((entry) => [entry.address, entry]));
  /** @type {Map<string | null, Routine>} */
  const routines = new Map();
  const add = async (/** @type {[string | null, string | null]} */ [start, name]) => {
    const entry = entries.get(start ?? "");
    if (entry && functions)
      routines.set(start, { ...(await functions.sheet(entry)), name: name ?? entry.key });
  };
  await Promise.all([...new Map(film.sites.map((site) => [site.start, site.function]))].map(add));
  return routines;
}

/** @param {Film} film */
export async function codePanes(film) {
  const routines = await loadRoutines(film);
  const meant = meanings(film, routines);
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
        meaning: (path, line) => meant.ofName(path, excerpt.file, line),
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
      const routine = routines.get(site.start);
      if (!routine) return missing("This function's instructions are not in this page.");
      const rows = routine.instructions;
      const element = instructionListing(rows, {
        space: "line",
        tone: () => undefined,
        spots: (remark, instruction) => meant.ofOperand(remark, instruction, routine),
        register: meant.ofRegister,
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
  return { source, code, meant };
}

/**
 * Shows one listing, and shelves the others.
 * @param {HTMLElement} body
 * @param {HTMLElement} listing
 */
function bringForward(body, listing) {
  if (listing.parentNode !== body) {
    if (body.childElementCount > MAX_SHELVED) body.firstElementChild?.remove();
    body.append(listing);
  }
  for (const each of body.children) each.classList.toggle("shelved", each !== listing);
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
  const [label, body] = [h("span"), h("div.follows")];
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
      bringForward(body, listing.element);
      write(label, remark(site));
      marked = [next, ran].map((each) =>
        each && key(each) === key(site) ? listing.lineOf(each) : undefined,
      );
      marked[0]?.classList.add("next");
      marked[1]?.classList.add("ran");
    },
    /** Scrolls to what runs next, and if that is near, to what ran. */
    follow: () => marked.toReversed().forEach((line) => line && reveal([line])),
  };
}
