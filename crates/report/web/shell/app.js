// The frame around the views: the tabs, the theme, the help and the status line.

import { load } from "./data.js";
import { all, button, fill, h, set } from "./dom.js";
import { shortcut, shortcutTable, watchKeys } from "./keys.js";
import { amend, followRoute, go, href, route } from "./route.js";
import { choose, markChosen, reveal, statusLine, watchSpots } from "./spots.js";

/** @import { Contents } from "./data.js" */
/** @import { Params } from "./route.js" */

/**
 * @typedef {object} View
 * @property {string} name What the address bar calls it.
 * @property {string} title
 * @property {string} [subject] A parameter that it shares with other views, so that their tabs follow it.
 * @property {(contents: Contents) => boolean} isAvailable
 * @property {(contents: Contents) => Promise<OpenView>} open Called once, when it is first shown.
 */

/**
 * @typedef {object} OpenView
 * @property {HTMLElement} element
 * @property {(params: Params) => Promise<void>} show Called each time that the route leads here.
 */

/**
 * Draws the page.
 * @param {View[]} offered The first that is available is shown by default.
 */
export async function start(offered) {
  const main = h("main");
  document.body.append(main);
  try {
    /** @type {Contents} */
    const contents = await load("contents");
    const views = offered.filter((view) => view.isAvailable(contents));
    const tabs = views.map((view) => set(h("a", view.title), { href: href(view.name) }));
    document.title = `${contents.input.name} · memlens`;
    main.before(header(contents, tabs));
    main.after(h("footer", statusLine));
    watchSpots();
    watchKeys(() => route().view);
    shortcut({ keys: ["Escape"], does: "Clear the mark", action: () => choose(null) });
    shortcut({
      keys: views.map((_, index) => String(index + 1)),
      does: views.map((view) => view.title).join(", "),
      action: (key) => go(tabs[Number(key) - 1].getAttribute("href") ?? ""),
    });
    if (views.length === 0) throw new Error(`This page holds nothing. ${contents.notes.join(" ")}`);
    followRoute(switcher(main, contents, views, tabs));
  } catch (error) {
    fail(main, error);
  }
}

/**
 * A function that shows what the route names.
 * @param {HTMLElement} main
 * @param {Contents} contents
 * @param {View[]} views
 * @param {HTMLElement[]} tabs
 */
function switcher(main, contents, views, tabs) {
  /** @type {Map<View, Promise<OpenView>>} */
  const opened = new Map();
  const show = async () => {
    const view = views.find((each) => each.name === route().view) ?? views[0];
    if (view.name !== route().view) amend({}, view.name);
    tabs.forEach((tab, index) => set(tab, { "aria-current": views[index] === view ? "page" : undefined }));
    const opening = opened.get(view) ?? view.open(contents);
    opened.set(view, opening);
    const { element, show } = await opening;
    if (view.name !== route().view) return;
    if (element.parentNode !== main) fill(main, element);
    await show(route().params);
    // A tab leads back to where its view was left.
    views.forEach(({ name, subject }, index) => {
      if (name === view.name || (subject && subject === view.subject))
        set(tabs[index], { href: href(name, route().params) });
    });
    // A pane that follows the run stays with it.
    reveal(markChosen().filter((marked) => !marked.closest(".follows")));
  };
  // One at a time, so that a slow view never draws over a later one.
  let queue = Promise.resolve();
  let waiting = 0;
  return () => {
    waiting++;
    main.ariaBusy = "true";
    queue = queue
      .then(() => (waiting === 1 ? show() : undefined))
      .catch((error) => fail(main, error))
      .finally(() => (main.ariaBusy = String(--waiting > 0)));
  };
}

/**
 * @param {HTMLElement} main
 * @param {unknown} error
 */
function fail(main, error) {
  fill(main, set(h("p.empty", error instanceof Error ? error.message : String(error)), { role: "alert" }));
  reportError(error);
}

/**
 * @param {Contents} contents
 * @param {HTMLElement[]} tabs
 */
function header(contents, tabs) {
  const { name, target, command, compiler } = contents.input;
  const built = [command, compiler, target].filter(Boolean).join(" · ");
  const help = () => showHelp(contents);
  shortcut({ keys: ["t"], does: "Switch between light and dark", action: switchTheme });
  shortcut({ keys: ["?"], does: "Show this help", action: help });
  return h(
    "header",
    h("span.brand", h("span.logo"), "memlens"),
    set(h("nav", tabs), { "aria-label": "Views" }),
    set(h("h1", name.split("/").at(-1)), { title: name }),
    set(h("span.built", built), { title: built }),
    button("Theme", switchTheme),
    button("Help", help),
  );
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

/** @param {Contents} contents */
function showHelp({ parts, notes }) {
  all(document, "dialog").forEach((old) => old.remove());
  const dialog = /** @type {HTMLDialogElement} */ (set(h("dialog"), { "aria-label": "Help" }));
  fill(
    dialog,
    h("h2", "Keys"),
    shortcutTable(route().view),
    h("h2", "This page holds"),
    h(
      "ul",
      parts.map((part) => h("li", part.sentence)),
    ),
    notes.map((note) => h("p", note)),
    button("Close", () => dialog.close()),
  );
  document.body.append(dialog);
  dialog.showModal();
}
