// What the tests of the page share.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { launch, settled } from "./browser.js";

const browser = await launch();
after(() => browser.close());

/**
 * A test that gets `open(address)`, which gives a new tab at 1280 by 720.
 * It fails if a page makes a request, breaks its security policy, or writes to the console.
 */
export function pageTest(name, body) {
  test(name, async () => {
    const context = await browser.newContext({ viewport: { width: 1280, height: 720 } });
    context.setDefaultTimeout(20_000);
    const faults = [];
    context.on("console", (message) => faults.push(message.text()));
    context.on("weberror", (error) => faults.push(error.error().stack));
    const open = async (address) => {
      const page = await context.newPage();
      page.on("request", (request) => request.url() === address.split("#")[0] || faults.push(request.url()));
      await page.goto(address);
      await settled(page);
      return page;
    };
    try {
      await body(open, faults);
    } finally {
      await context.close();
      assert.deepEqual(faults, []);
    }
  });
}

/** The pane with a title. */
export function pane(page, title) {
  return page.getByRole("group", { name: title, exact: true });
}

/** In a pane of the Run view, the row of a value. */
export function row(page, title, name) {
  return pane(page, title).locator(".row", { has: page.locator(`.called[title="${name}"]`) });
}

/** The text of each element that a selector finds in a page or a pane. */
export function texts(within, selector) {
  return within.locator(selector).allTextContents();
}

/** Each row of a table of parts, as its place, size, name, type and note. */
export function cells(within) {
  const read = (rows) =>
    rows.map((row) => [...row.querySelectorAll(".number, .about > *")].map((cell) => cell.textContent));
  return within.locator("tbody tr").evaluateAll(read);
}

/** Presses keys, and waits for the page after each. */
export async function press(page, ...keys) {
  for (const key of keys) {
    await page.keyboard.press(key);
    await settled(page);
  }
}

/** Clicks something, and waits for the page. */
export async function click(locator) {
  await locator.click();
  await settled(locator.page());
}
