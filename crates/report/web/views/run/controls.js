// The buttons, keys and timeline that choose a moment.

import { button, h, set } from "../../shell/dom.js";
import { shortcut } from "../../shell/keys.js";
import { replace, route } from "../../shell/route.js";
import { grouped } from "../../shell/words.js";
import { move } from "./film.js";

/** @import { Film } from "./film.js" */

/** The ways to show a value, in the order that the switch goes through them. */
const FORMS = ["both", "meaning", "bytes"];

/** How many ticks the timeline has room for. */
const MAX_TICKS = 200;

/**
 * The moment that the address bar chooses, the one that changes are marked since, and how to step and show.
 * @param {Film} film
 */
export function position(film) {
  const { step, from, by, values } = route().params;
  const within = (/** @type {string | undefined} */ text, /** @type {number} */ last) =>
    Math.min(Math.max(Math.trunc(Number(text)) - film.first || 0, 0), last);
  const [moment, byLine] = [within(step, film.did.length), by !== "instruction"];
  return {
    moment,
    from: from ? within(from, moment) : move(film, moment, -1, { byLine, calls: "into" }),
    byLine,
    form: FORMS.find((form) => form === values) ?? FORMS[0],
  };
}

/**
 * Shows a moment.
 * @param {Film} film
 * @param {number} moment
 * @param {number} [from] The moment that changes are marked since, if not one step before.
 */
export function goTo(film, moment, from) {
  replace({
    step: String(film.first + moment),
    from: from === undefined ? undefined : String(film.first + from),
  });
}

/** @param {Film} film */
export function controls(film) {
  const last = film.did.length;
  /**
   * @param {string} label
   * @param {string[]} keys
   * @param {string} does
   * @param {() => void} action
   */
  const control = (label, keys, does, action) => {
    if (last > 0 || keys.includes("b")) shortcut({ keys, does, action, view: "run" });
    return set(button(label, action), { title: `${does} (${keys.at(-1)})`, "aria-label": does });
  };
  const step = (/** @type {1 | -1} */ direction, /** @type {"into" | "over" | "out"} */ calls) => () => {
    const { moment, byLine } = position(film);
    const next = move(film, moment, direction, { byLine, calls });
    if (next !== moment) goTo(film, next, direction > 0 ? moment : move(film, next, -1, { byLine, calls }));
  };
  const moves = [
    control("⇤", ["Home"], "Go to the start", () => goTo(film, 0)),
    control("↶ Over", ["ArrowUp", "N"], "Step back over calls", step(-1, "over")),
    control("◂ Back", ["ArrowLeft", "S"], "Step back", step(-1, "into")),
    control("Step ▸", ["ArrowRight", "s"], "Step forwards", step(1, "into")),
    control("Over ↷", ["ArrowDown", "n"], "Step over calls", step(1, "over")),
    control("Out", ["o"], "Run until this call returns", step(1, "out")),
    control("⇥", ["End"], "Go to the end", () => goTo(film, last)),
  ];
  moves[3].classList.add("primary");
  const unit = control("", ["i"], "Step by line or by instruction", () =>
    replace({ by: position(film).byLine ? "instruction" : undefined }),
  );
  const form = control("", ["b"], "Show values as meaning, bytes or both", () =>
    replace({ values: FORMS[FORMS.indexOf(position(film).form) + 1] }),
  );
  const slider = /** @type {HTMLInputElement} */ (
    set(h("input"), { type: "range", min: 0, max: last, "aria-label": "Timeline" })
  );
  slider.addEventListener("input", () => goTo(film, slider.valueAsNumber));
  const ticks = new Set(film.alarms.map(([moment]) => Math.round((moment / last) * MAX_TICKS) / MAX_TICKS));
  const marks = [...ticks].map((share) => set(h("span.tick"), { "--share": share, title: "A stray write" }));
  const counter = h("span.counter");
  const timeline = [h("span.moves", moves), unit, h("span.timeline", slider, marks), counter];
  return {
    element: h("div.controls", last > 0 && timeline, form),
    /** @param {ReturnType<typeof position>} now */
    show(now) {
      slider.valueAsNumber = now.moment;
      counter.textContent = `step ${grouped(film.first + now.moment)} of ${grouped(film.steps ?? 0)}`;
      unit.textContent = now.byLine ? "By line" : "By instruction";
      form.textContent = now.form === "both" ? "Bytes and meaning" : `Only ${now.form}`;
    },
  };
}
