// Measures pages in Chromium. `scripts/benchmark` prepares the inputs and runs this.

import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";

import { demo, launch, memlens, record, repository, settled, view } from "../tests/page/browser.js";

const RUNS = 5;
const browser = await launch();
const missed = [];

function report(name, value, unit, goal) {
  const holds = goal === undefined || value <= goal;
  const target = goal === undefined ? "" : `${goal} ${unit}${holds ? "" : ", missed"}`;
  console.log(`| ${name} | ${value.toFixed(value < 20 ? 1 : 0)} ${unit} | ${target} |`);
  if (!holds) missed.push(name);
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Runs in the page: notes the time of the first paint after the view is complete. */
function watchForUsable() {
  window.usable = new Promise((done) => {
    const observer = new MutationObserver(() => {
      if (!document.querySelector("main[aria-busy=false]")) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => done(performance.now())));
    });
    observer.observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
  });
}

async function open(address) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  await page.addInitScript(watchForUsable);
  await page.goto(address);
  return page;
}

/** The median time from the start of navigation until a page is drawn, each time in a new browser context. */
async function timeUntilUsable(address) {
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    const page = await open(address);
    times.push(await page.evaluate(() => window.usable));
    await page.close();
  }
  return median(times);
}

/** Runs in the page: the time that each letter takes, up to the new layout. */
async function type(text) {
  const input = document.querySelector("input");
  const times = [];
  for (let length = 1; length <= text.length; length++) {
    await new Promise((done) => setTimeout(done, 50));
    const start = performance.now();
    input.value = text.slice(0, length);
    input.dispatchEvent(new Event("input"));
    document.body.getBoundingClientRect();
    times.push(performance.now() - start);
  }
  return times;
}

async function slowestLetter(address, text) {
  const page = await open(address);
  await settled(page);
  const times = await page.evaluate(type, text);
  await page.close();
  return Math.max(...times);
}

/** Runs in the page: the time that each press of a key takes, up to the new layout. */
async function step(key) {
  const times = [];
  for (let press = 0; press < 300; press++) {
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const start = performance.now();
    dispatchEvent(new KeyboardEvent("keydown", { key }));
    while (document.querySelector("main").ariaBusy === "true") await undefined;
    document.body.getBoundingClientRect();
    times.push(performance.now() - start);
  }
  return times;
}

const size = (address) => statSync(new URL(address)).size;

console.log("| Page | Result | Goal |\n|---|---|---|");
const sources = readdirSync(join(repository, "lessons")).filter((name) => /\.(c|cc|rs)$/.test(name));
const lessons = sources.map((name) => view(join("lessons", name)));
const times = [];
for (const lesson of lessons) times.push(await timeUntilUsable(`${lesson}#code`));
report("The largest lesson", Math.max(...lessons.map(size)) / 1e3, "kB", 500);
report("The slowest lesson, until usable", Math.max(...times), "ms", 300);

const tours = JSON.parse(memlens("demo", "--json")).lessons.map(({ name }) => demo(name));
const tourTimes = [];
for (const tour of tours) tourTimes.push(await timeUntilUsable(tour));
report("The largest lesson with its run and tour", Math.max(...tours.map(size)) / 1e3, "kB", 500);
report("The slowest of those, until usable", Math.max(...tourTimes), "ms", 300);

const recording = record("tests/programs/sorting.c");
const filming = performance.now();
const long = view(recording, "--at", "50000");
report("Writing a page of 100,000 steps", (performance.now() - filming) / 1e3, "s");
report("That page", size(long) / 1e6, "MB", 20);
report("That page, until usable", await timeUntilUsable(long), "ms");
const stepped = await open(long);
await settled(stepped);
const steps = [...(await stepped.evaluate(step, "s")), ...(await stepped.evaluate(step, "S"))];
await stepped.locator(".stack-cards .row:not(.nameless) .called").last().click();
const marked = await stepped.evaluate(step, "s");
await stepped.close();
report("A step in it, the median of 600", median(steps), "ms", 16);
report("A step in it, the 99th percentile", steps.toSorted((a, b) => a - b)[593], "ms", 16);
report("A step with a variable marked and lit, the median of 300", median(marked), "ms", 16);

const start = performance.now();
const kernel = view(join(process.env.MEMLENS_INPUTS, "vmlinux"));
report("Writing the kernel's page", (performance.now() - start) / 1e3, "s");
report("The kernel's page", size(kernel) / 1e6, "MB", 20);
report(
  "The kernel's types, until usable",
  await timeUntilUsable(`${kernel}#types?type=task_struct`),
  "ms",
  2000,
);
report("The kernel's statics, until usable", await timeUntilUsable(`${kernel}#statics`), "ms");
report(
  "The slowest letter of a search of its types",
  await slowestLetter(`${kernel}#types`, "tcp_sock"),
  "ms",
  50,
);
report(
  "The slowest letter of a search of its statics",
  await slowestLetter(`${kernel}#statics`, "init_task"),
  "ms",
);
await browser.close();
if (missed.length > 0) throw new Error(`missed: ${missed.join(", ")}`);
