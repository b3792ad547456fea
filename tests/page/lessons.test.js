import assert from "node:assert/strict";

import { demo, memlens } from "./browser.js";
import { click, pageTest, pane, press, row, texts } from "./support.js";

const isLast = async (page) =>
  (await page.locator(".tour .primary").getAttribute("aria-disabled")) === "true";

/** The names of those of some elements that have more than they show. */
function clipped(page, selector) {
  const names = (elements) =>
    elements
      .filter((each) => each.scrollHeight > each.clientHeight + 1 || each.scrollWidth > each.clientWidth + 1)
      .map((each) => each.ariaLabel ?? each.className);
  return page.locator(selector).evaluateAll(names);
}

/** Goes on until the tour's text has some words. */
async function goOnTo(page, words) {
  while (!(await page.locator(".words").textContent()).includes(words)) {
    assert.ok(!(await isLast(page)), `no stop has "${words}"`);
    await press(page, "]");
  }
}

pageTest("a narrow window keeps the tour and the controls in view", async (open) => {
  const page = await open(demo("overflow", "--bundled"));
  for (const width of [800, 390]) {
    await page.setViewportSize({ width, height: 720 });
    for (const selector of [".tour", ".moves", ".timeline"]) {
      const box = await page.locator(selector).boundingBox();
      const isInView = box.x >= 0 && box.x + box.width <= width && box.y >= 0 && box.y + box.height <= 720;
      assert.ok(isInView && box.width > 300, `${selector} at ${width}: ${JSON.stringify(box)}`);
    }
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  }
});

pageTest("every bundled lesson fits the screen to its end, and its other views open", async (open) => {
  for (const { name } of JSON.parse(memlens("demo", "--json")).lessons) {
    const page = await open(demo(name, "--bundled"));
    assert.match(await page.locator(".tour").textContent(), /comes with memlens/);
    for (let scene = 0; ; scene++) {
      const whole = ".words, .story, [aria-label=Heap], [aria-label=Statics]";
      assert.deepEqual(await clipped(page, whole), [], `${name}, scene ${scene}`);
      if (await isLast(page)) break;
      await press(page, "]");
    }
    assert.match(await page.locator(".guide").textContent(), /(\d+) of \1/);
    await press(page, "2", "3", "4", "5");
    assert.equal(await page.getByRole("alert").count(), 0);
    await page.close();
  }
});

pageTest("an answer is revealed below its stop's opening and question", async (open) => {
  const page = await open(demo("one_int", "--bundled"));
  const asked = await texts(page, ".opening, .question");
  assert.deepEqual(await texts(page, ".answer"), []);
  await click(page.getByRole("button", { name: "Reveal" }));
  assert.deepEqual(await texts(page, ".opening:visible, .question:visible"), asked);
  assert.match((await texts(page, ".answer"))[0], /^Down by 8/);
});

pageTest(
  "the storage lesson draws each thing where it lies, and never one build for another",
  async (open) => {
    const page = await open(demo("storage"));
    await goOnTo(page, "Only its name is local");
    assert.equal(await row(page, "Statics", "use_static_local::calls").count(), 1);
    assert.deepEqual(await texts(pane(page, "Stack"), ".row:not(.nameless)"), []);
    assert.match(
      (await texts(page, ".mapping-card h4")).join(),
      /^mapping#2.*8,192 bytes, mapped at storage\.c:50$/,
    );
    await goOnTo(page, "Without PIE");
    assert.equal(await pane(page, "Statics").isVisible(), false);
    assert.match((await texts(page, ".terminal mark")).at(-1), /initialised +(0x40\w+) +\1 +\1/);
    await pane(page, "Command").press("Home");
    await page.waitForFunction(() => document.querySelector(".terminal").scrollTop === 0);
    await press(page, "s");
    assert.equal(await pane(page, "Command").isVisible(), false);
    assert.equal(await pane(page, "Statics").isVisible(), true);
  },
);
