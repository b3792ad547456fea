// A lesson's guided tour: stops at moments of the run, some with a question to answer before going on.

import { all, button, fill, h, set, wrapOdd } from "../../shell/dom.js";
import { shortcut } from "../../shell/keys.js";
import { replace, route } from "../../shell/route.js";
import { reveal, spot, spotParam } from "../../shell/spots.js";

/** @import { Params } from "../../shell/route.js" */

/**
 * @typedef {object} Scene
 * @property {number} step
 * @property {number | null} from
 * @property {string} text With code between backticks.
 * @property {[number, number] | null} mark An address and a size.
 * @property {{line: string, output: string} | null} command
 */

/** @typedef {{title: string, scene: Scene, question: string | null, answer: Scene | null}} Stop */
/** @typedef {{title: string, params: Params, stops: Stop[]}} Tour */

/** How many lines of a command's output one piece of code may mark. */
const MAX_MARKED = 3;

/** A command with up to this many lines is drawn large. */
const MAX_ROOMY = 16;

/** @param {string} text */
function prose(text) {
  return wrapOdd("code", text.split("`"));
}

/**
 * A command and what it printed. A line is marked if it has some code that the text has, and few others do.
 * @param {{line: string, output: string}} command
 * @param {string} text
 */
function transcript({ line, output }, text) {
  const lines = output.split("\n");
  const spaced = (/** @type {string} */ words) => ` ${words.trim().replace(/\s+/g, " ")} `;
  const having = (/** @type {string} */ code) => lines.filter((each) => spaced(each).includes(spaced(code)));
  const codes = text.split("`").filter((code, index) => index % 2 && !line.includes(code));
  const marked = codes.map(having).flatMap((some) => (some.length <= MAX_MARKED ? some : []));
  return [h("b", `$ ${line}`), lines.map((each) => h(marked.includes(each) ? "mark" : "span", each || " "))];
}

/**
 * @param {Tour} tour
 * @param {string | undefined} origin Why the run is not one of this machine's, if it is not.
 */
export function tourPanel({ title, stops, params: first }, origin) {
  const scenes = stops.flatMap((stop, number) =>
    [stop.scene, stop.answer].flatMap((scene) => (scene ? { stop, number, scene } : [])),
  );
  const current = () =>
    Math.min(Math.max(Math.trunc(Number(route().params.scene)) || 0, 0), scenes.length - 1);
  /** @returns {Params} */
  const params = (/** @type {number} */ index) => {
    const { step, from, mark } = scenes[index].scene;
    const at = mark ? spotParam(spot("memory", ...mark)) : undefined;
    return { scene: String(index), step: String(step), from: from === null ? undefined : String(from), at };
  };
  const turn = (/** @type {number} */ by) => () => scenes[current() + by] && replace(params(current() + by));
  shortcut({ keys: ["PageDown", "]"], does: "Go on with the lesson", action: turn(1), view: "run" });
  shortcut({ keys: ["PageUp", "["], does: "Go back in the lesson", action: turn(-1), view: "run" });
  const [back, next] = [button("Previous", turn(-1)), button("", turn(1))];
  next.classList.add("primary");
  const [progress, words, terminal] = [h("span.remark"), h("div.words"), h("pre.terminal.scroll")];
  set(terminal, { tabindex: 0, role: "group", "aria-label": "Command" });
  const element = set(
    h(
      "section.tour",
      h("div.guide", h("b", title), progress, h("span.turns", back, next)),
      set(words, { "aria-live": "polite" }),
    ),
    { "aria-label": "Lesson" },
  );
  let shown = -1;

  function draw() {
    shown = current();
    const { stop, number, scene } = scenes[shown];
    const isAnswer = scene === stop.answer;
    progress.textContent = `${number + 1} of ${stops.length}`;
    next.textContent = stop.answer && !isAnswer ? "Reveal" : "Next";
    set(back, { "aria-disabled": shown === 0 });
    set(next, { "aria-disabled": shown === scenes.length - 1 });
    fill(
      words,
      h(isAnswer ? "div.opening.past" : "div.opening", h("h3", stop.title), " ", prose(stop.scene.text)),
      stop.question && h("p.question", h("b", "Predict: "), prose(stop.question)),
      isAnswer && h("p.answer", prose(scene.text)),
      shown === 0 && origin && h("p.remark", origin),
    );
    fill(terminal, scene.command && transcript(scene.command, scene.text));
    terminal.classList.toggle("roomy", terminal.childElementCount <= MAX_ROOMY);
    requestAnimationFrame(() => {
      // A run's own output comes before what memlens has to say of it.
      const isRun = scene.command?.line.includes("memlens run");
      terminal.scrollTop = isRun ? terminal.scrollHeight : 0;
      if (!isRun) reveal(all(terminal, "mark").slice(0, 1));
    });
  }

  return {
    element,
    terminal,
    /** Where the lesson starts. */
    start: { ...params(0), ...first },
    /** Says whether a command takes the run's place. It may be of another build, and gives way at the next step. */
    show() {
      if (shown !== current()) draw();
      const { command, step } = scenes[shown].scene;
      terminal.hidden = !command || route().params.step !== String(step);
      return !terminal.hidden;
    },
  };
}
