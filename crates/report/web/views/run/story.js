// What just happened, in words.

import { h, set } from "../../shell/dom.js";
import { count, grouped } from "../../shell/words.js";
import { between, siteAt, valueAt } from "./film.js";

/** @import { Film } from "./film.js" */

/** How many changes are named, and in how many of the latest steps they are looked for. */
const MAX_CHANGES = 6;
const MAX_STEPS = 500;

/**
 * Says what the steps from one moment to another did.
 * @param {Film} film
 * @param {number} from
 * @param {number} moment
 */
export function story(film, from, moment) {
  const alarm = between(film.alarms, from, moment, 1)[0]?.[1];
  const thread = valueAt(film.thread, moment);
  const ending = moment === film.did.length && film.ending;
  return [
    h("span.sentence", sentence(film, from, moment)),
    thread !== valueAt(film.thread, from) && !ending && h("span", `Thread ${thread} runs next.`),
    alarm && h("strong.alarm", alarm),
    ending && h(film.is_fatal ? "strong.alarm" : "strong", ending),
    changes(film, from, moment).map((text) => set(h("code.change", text), { title: text })),
  ];
}

/**
 * @param {Film} film
 * @param {number} from
 * @param {number} moment
 */
function sentence(film, from, moment) {
  const [before, now] = [siteAt(film, from), siteAt(film, moment)];
  const name = (/** @type {typeof now} */ site) => site?.function ?? "a function with no name";
  if (from === moment) {
    const place = now ? `${now.line ? `at line ${now.line} of` : "in"} ${name(now)}` : "outside its own code";
    if (film.steps === null) return `The program stopped ${place}.`;
    return `${film.first === 0 ? "The recording starts" : `The page starts at step ${grouped(film.first)},`} ${place}.`;
  }
  if (from + 1 === moment) return before?.says ?? `One instruction of ${name(before)} ran.`;
  const isSameThread = valueAt(film.thread, moment) === valueAt(film.thread, from);
  const deeper = isSameThread ? film.depths[moment] - film.depths[from] : 0;
  const then = !now ? "" : deeper > 0 ? `, into ${name(now)}` : deeper < 0 ? `, back to ${name(now)}` : "";
  const start = before?.line ? `line ${before.line} of ${name(before)}` : name(before);
  return `${count(moment - from, "instruction")} ran from ${start}${then}.`;
}

/**
 * What one step changed, or the latest that several did to each thing but a register.
 * @param {Film} film
 * @param {number} from
 * @param {number} moment
 */
function changes(film, from, moment) {
  const all = film.did.slice(Math.max(from, moment - MAX_STEPS), moment).flatMap((step) => step);
  /** @type {Map<string, string>} */
  const latest = new Map();
  for (const [kind, name, text] of all.map((number) => film.changes[number])) {
    const isMinor = kind === "register" || /^(\[|saved |return address)/.test(name ?? "");
    if (isMinor && from + 1 < moment) continue;
    latest.delete(name ?? text);
    latest.set(name ?? text, text);
  }
  return [...latest.values()].slice(-MAX_CHANGES);
}
