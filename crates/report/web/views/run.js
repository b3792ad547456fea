// A recording or a core: source, instructions, registers, stack, heap, statics and output at one moment.

import { has, load } from "../shell/data.js";
import { fill, h, set } from "../shell/dom.js";
import { amend, route } from "../shell/route.js";
import { reveal } from "../shell/spots.js";
import { arrowLayer } from "./run/arrows.js";
import { cardPane } from "./run/cards.js";
import { codePanes } from "./run/code.js";
import { controls, goTo, position } from "./run/controls.js";
import { between, cardsAt, siteAt } from "./run/film.js";
import { inspectorPane } from "./run/inspector.js";
import { outputPane, registerPane } from "./run/machine.js";
import { story } from "./run/story.js";
import { tourPanel } from "./run/tour.js";

/** @import { View } from "../shell/app.js" */
/** @import { Film } from "./run/film.js" */

/** How many of the latest writes are marked. */
const MAX_MARKED = 300;

/** @type {View} */
export const runView = { name: "run", title: "Run", isAvailable: () => has("run"), open };

async function open() {
  /** @type {[{film: Film, start: number}, any, string | undefined]} */
  const [{ film, start }, lesson, origin] = await Promise.all([
    load("run"),
    has("tour") && load("tour"),
    has("origin") ? load("origin") : undefined,
  ]);
  const tour = lesson ? tourPanel(lesson, origin) : undefined;
  const { source, code, meant } = await codePanes(film);
  const stack = cardPane(film, "stack", "Stack", "grows downwards");
  const hasMappings = film.cards.some((card) => card.kind === "mapping");
  const heap = cardPane(film, "heap", "Heap", hasMappings ? "and mappings, which lie outside it" : "");
  const statics = cardPane(film, "statics", "Statics", "");
  const [registers, output, arrows, bar] = [
    registerPane(film),
    outputPane(film),
    arrowLayer(),
    controls(film),
  ];
  const inspector = inspectorPane(film, (moment, from) => goTo(film, moment, from));
  const said = set(h("p.story"), { "aria-live": "polite" });
  const column = (/** @type {{element: HTMLElement}[]} */ ...panes) =>
    h("div.stack", ...panes.map((pane) => pane.element));
  const isStackOnly = heap.element.hidden && statics.element.hidden;
  const hasBoth = !heap.element.hidden && !statics.element.hidden;
  const memory = isStackOnly
    ? [column(stack), column(registers, inspector, output)]
    : hasBoth
      ? [column(stack, inspector, registers), column(heap, statics, output)]
      : [column(stack, registers), column(heap, statics, inspector, output)];
  const element = h(
    isStackOnly ? "div.run.stack-only" : "div.run",
    bar.element,
    said,
    h("div.columns", column(source, code), memory, arrows.element),
    tour?.terminal,
    tour?.element,
  );

  // The shell chooses a spot without calling `show`.
  for (const type of ["click", "keydown"]) {
    addEventListener(type, (event) => {
      if (route().view !== "run" || (event instanceof KeyboardEvent && event.key !== "Escape")) return;
      inspector.show(position(film).moment);
      arrows.draw();
    });
  }

  async function show() {
    if (route().params.step === undefined)
      amend({ ...(tour?.start ?? { step: String(start) }), ...route().params });
    const now = position(film);
    const { moment, from } = now;
    set(element, { "data-values": now.form });
    bar.show(now);
    element.classList.toggle("covered", tour?.show() ?? false);
    fill(said, story(film, from, moment));
    const [next, ran] = [siteAt(film, moment), from < moment ? siteAt(film, moment - 1) : undefined];
    source.show(next, ran && film.depths[moment - 1] > film.depths[from] ? siteAt(film, from) : ran);
    code.show(next, ran);
    const marks = {
      writes: between(film.writes, from, moment, MAX_MARKED),
      markers: registers.show(moment, from),
    };
    const frames = actingFrames(film, moment);
    meant.show(moment, frames);
    const rows = [stack, heap, statics].map((pane) => pane.show(moment, marks, frames.at(-1)));
    inspector.show(moment);
    arrows.aim(rows.flat());

    // Everything is written before anything is measured, so that the browser lays out only once.
    output.show(moment, from);
    source.follow();
    code.follow();
    const changed = rows.flat().filter((row) => row.element.classList.contains("changed"));
    const innermost = stack.element.querySelector(".current > :last-child");
    if (innermost instanceof HTMLElement) reveal([innermost]);
    reveal(changed.map((row) => row.element));
    arrows.draw();
  }
  return { element, show };
}

/**
 * The acting thread's frames, from the outermost. That thread's cards come first.
 * @param {Film} film
 * @param {number} moment
 */
function actingFrames(film, moment) {
  const cards = cardsAt(film, "stack", moment);
  const end = cards.findIndex((card, place) => place > 0 && card.kind === "thread");
  return cards.slice(0, end < 0 ? undefined : end).filter((card) => card.kind === "frame");
}
