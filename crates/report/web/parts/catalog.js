// A view of a list: the finder at the side, and one item's sheet beside it.

import { openList } from "../shell/data.js";
import { all, fill, h, set, wrapOdd } from "../shell/dom.js";
import { shortcut } from "../shell/keys.js";
import { amend, href } from "../shell/route.js";
import { reveal } from "../shell/spots.js";
import { finder } from "./finder.js";

/** @import { View } from "../shell/app.js" */
/** @import { Contents, List } from "../shell/data.js" */
/** @import { Child } from "../shell/dom.js" */
/** @import { Params } from "../shell/route.js" */
/** @import { Entry, Listing } from "./finder.js" */

/**
 * @template {Entry} E
 * @template S
 * @param {string} name
 * @param {string} title
 * @param {Listing<E>} listing
 * @param {(entry: E, sheet: S, list: List<E, S>) => Child | Promise<Child>} draw
 * @param {(list: List<E, S>) => Promise<Child>} [overview] What is shown while no item is named.
 * @returns {View}
 */
export function catalogView(name, title, listing, draw, overview) {
  const { noun } = listing;
  const partOf = (/** @type {Contents} */ contents) => contents.parts.find((part) => part.noun === noun);

  /** @param {Contents} contents */
  async function open(contents) {
    /** @type {List<E, S>} */
    const list = await openList(noun);
    const [side, sheet, part] = [finder(list.entries, listing), h(`div.sheet.${name}`), partOf(contents)];
    const element = h("div.catalog", side.element, sheet);
    if (part && part.embedded < part.total)
      side.element.append(
        h("p.partial", wrapOdd("code", `This page holds ${part.sentence}.`.split(/(--[\w-]+)/))),
      );
    const search = () => {
      side.element.hidden = false;
      all(element, "input")[0].focus();
    };
    shortcut({ view: name, keys: ["/"], does: `Search the ${noun}s`, action: search });
    shortcut({
      view: name,
      keys: ["l"],
      does: "Hide or show the list",
      action: () => side.element.toggleAttribute("hidden"),
    });

    /** @param {E} entry */
    function namesakes(entry) {
      const family = list.namesakes(entry);
      const other = (/** @type {E} */ each, /** @type {number} */ index) =>
        set(h("a", String(index + 1)), {
          href: href(name, { [noun]: each.key }),
          "aria-current": each === entry,
        });
      return (
        family.length > 1 &&
        h("p.namesakes", `${family.length} different ${noun}s have this name:`, family.map(other))
      );
    }

    /** @param {string | undefined} key */
    async function drawItem(key) {
      if (key === undefined) return overview?.(list);
      const entry = list.find(key);
      if (entry) return [namesakes(entry), await draw(entry, await list.sheet(entry), list)];
      return h(
        "p.empty",
        h("code", key),
        " is not in this page. ",
        h("code", `--${noun}`),
        " embeds it by name.",
      );
    }

    /** @param {Params} params */
    async function show(params) {
      const key =
        params[noun] ??
        (overview
          ? undefined
          : (list.entries.find((entry) => listing.isDefault?.(entry)) ?? list.entries[0]).key);
      amend({ [noun]: key });
      side.show(list.find(key ?? ""));
      const content = await drawItem(key);
      const focused = all(sheet, ".scroll").findIndex((pane) => pane.contains(document.activeElement));
      fill(sheet, content);
      reveal(all(sheet, ".current"));
      // A link that was followed from the keyboard is gone, and the focus with it.
      if (focused >= 0) (all(sheet, ".scroll")[focused] ?? all(sheet, ".scroll")[0])?.focus();
    }
    return { element, show };
  }
  return {
    name,
    title,
    subject: noun,
    isAvailable: (contents) => Boolean(overview ? partOf(contents) : partOf(contents)?.embedded),
    open,
  };
}
