import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { demo, record, repository, scratch, view } from "./browser.js";
import { click, pageTest, pane, press, row, texts } from "./support.js";

const list = view(record("lessons/list.c"));
const value = (page, title, name) => row(page, title, name).last().locator(".value").textContent();
const line = async (page) => Number(await page.locator(".source .next .number").textContent());
const counter = (page) => page.locator(".counter").textContent();

/** Presses a key until the next line to run has some number. */
async function pressUntil(page, key, number) {
  for (let left = 60; (await line(page)) !== number; left--) {
    assert.ok(left > 0, `line ${number} is not reached`);
    await press(page, key);
  }
}

pageTest("it steps both ways, by line and by instruction, into calls and over them", async (open) => {
  const page = await open(list);
  const lines = async (...keys) => {
    const seen = [];
    for (const key of keys) seen.push(await press(page, key).then(() => line(page)));
    return seen;
  };
  assert.deepEqual(await lines("n", "n", "n", "n", "n"), [44, 45, 46, 45, 46]);
  assert.equal(await value(page, "Stack", "i"), "2");
  assert.match(await page.locator(".story").textContent(), /line 45 of main.*i = 2/);
  assert.deepEqual(await texts(page, ".row.changed .called"), ["i"]);
  assert.deepEqual(await lines("N", "N", "s", "s", "S", "o"), [45, 46, 12, 13, 12, 46]);
  assert.equal(await pane(page, "Heap").locator(".block-card").count(), 1);
  await press(page, "Home", "i", "ArrowRight");
  assert.match(await counter(page), /^step 1 of/);
  assert.match(await page.locator(".story").textContent(), /Saves the caller's rbp/);
  assert.equal(await pane(page, "Heap").locator(".card").count(), 0);
  await page.getByLabel("Timeline").fill("150");
  await press(page, "ArrowLeft");
  assert.match(await counter(page), /^step 149 of/);
});

pageTest("a pointer leads to its target, and dangles once that is freed", async (open) => {
  const page = await open(list);
  await pressUntil(page, "n", 47);
  assert.equal(await page.locator(".arrow-layer .pointer").count(), 3);
  await click(row(page, "Stack", "head").locator(".value"));
  assert.deepEqual(await texts(pane(page, "Heap"), ".row.chosen .value"), ["30"]);
  await press(page, "Escape");
  await click(row(page, "Heap", "heap#3.next").locator(".value"));
  assert.deepEqual(await texts(pane(page, "Heap"), ".row.chosen .value"), ["20"]);
  await pressUntil(page, "n", 49);
  assert.match(await value(page, "Stack", "head"), /freed/);
  assert.equal(await page.locator(".arrow-layer .dangling").count(), 1);
  assert.equal(await page.locator(".arrow-layer .pointer").count(), 0);
});

pageTest("the overflow reaches visits and then the canary, and a link reopens it", async (open) => {
  const page = await open(demo("overflow"));
  const [visits, canary] = ["guest.visits", "canary"].map((name) => () => value(page, "Stack", name));
  assert.deepEqual([await visits(), await canary()], ["3", "intact"]);
  await press(page, "]", "]", "]");
  assert.deepEqual([await visits(), await canary()], [String("M".charCodeAt(0)), "intact"]);
  assert.match(await page.locator(".story .alarm").textContent(), /guest\.name\+12/);
  await click(row(page, "Stack", "guest.visits").locator(".byte").first());
  assert.deepEqual(await texts(pane(page, "Chosen"), "li b"), ["03 ", "4d "]);
  await press(page, "]", "]", "]");
  assert.equal(await canary(), "overwritten");
  await press(page, "S");
  assert.equal(await canary(), "intact");
  await page.locator(".story").click();
  const again = await open(page.url());
  const shown = ".counter, .story, .row, .words";
  assert.deepEqual(await texts(again, shown), await texts(page, shown));
  await press(page, "End");
  assert.match(await page.locator(".story").textContent(), /SIGABRT/);
});

pageTest("a value switches between meaning and bytes, and a float is taken apart", async (open) => {
  const page = await open(view(record("lessons/sizes.cc"), "--at", "sizes.cc:33"));
  const float = row(page, "Stack", "as_float");
  const seen = () => Promise.all([".value", ".octets"].map((part) => float.locator(part).isVisible()));
  await click(float.locator(".called"));
  const readings = await texts(pane(page, "Chosen"), "dd");
  assert.match(readings.join("\n"), /^0x429a0000\b[^]*^1\.203125 × 2\^6 = 77\.0$/m);
  await press(page, "b");
  assert.deepEqual(await seen(), [true, false]);
  await press(page, "b");
  assert.deepEqual(await seen(), [false, true]);
  await page.locator(".source .name", { hasText: "as_int" }).first().hover();
  assert.deepEqual(await texts(page, ".row.lit .called"), ["as_int"]);
});

pageTest("markup in a program's memory and output stays text", async (open) => {
  const markup = "</script><img src=x onerror=alert(1)>";
  const source = join(scratch, "markup.c");
  writeFileSync(source, `#include <stdio.h>\nchar text[] = "${markup}";\nint main(void) { puts(text); }\n`);
  const page = await open(view(record(source)));
  await press(page, "End");
  assert.equal(await value(page, "Statics", "text"), `"${markup}"`);
  assert.equal(await pane(page, "Output").textContent(), `${markup}\n`);
  assert.equal(await page.locator("img").count(), 0);
});

pageTest("a core gives one moment", async (open) => {
  const [program, core] = ["crash", "core"].map((name) => join(scratch, name));
  execFileSync("gcc", ["-g", "-DCRASH", join(repository, "lessons/list.c"), "-o", program]);
  execFileSync("gdb", ["-nx", "-batch", "-ex", "run", "-ex", `gcore ${core}`, program], { stdio: "pipe" });
  const page = await open(view(core, "--program", program));
  assert.equal(await line(page), 29);
  assert.equal(await value(page, "Stack", "total"), "60");
  assert.match(await page.locator(".story").textContent(), /SIGSEGV/);
  assert.equal(await page.locator(".arrow-layer .pointer").count(), 3);
  assert.equal(await page.getByLabel("Timeline").count(), 0);
});
