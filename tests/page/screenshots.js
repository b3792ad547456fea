// Takes the pictures in docs/images. `scripts/screenshots` runs this.

import { join } from "node:path";

import { demo, launch, repository, settled, view } from "./browser.js";

const overflow = view("lessons/overflow.c", "--flags", "-fstack-protector-strong");

/** Each picture's name, its address, what the pointer rests on or how far its tour goes, and its theme. */
const PICTURES = [
  ["lesson", demo("list"), 7, "light"],
  ["run", demo("overflow"), 6, "dark"],
  ["code", `${overflow}#code`, ".remarks :text('guest.visits = 3')", "light"],
  ["frames", `${overflow}#frames`, ".box:has-text('canary') .label", "dark"],
  ["statics", `${view("lessons/storage.c")}#statics?static=initialised`, ".static:text('calls')", "dark"],
  ["types", `${view("lessons/sizes.cc")}#types?type=Reading`, ".member:text('hole')", "light"],
];

const browser = await launch();
for (const [name, address, pointed, colorScheme] of PICTURES) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, colorScheme });
  await page.goto(address);
  await settled(page);
  if (typeof pointed === "string") await page.locator(pointed).first().hover();
  else for (let scene = 0; scene < pointed; scene++) await page.keyboard.press("]");
  await settled(page);
  await page.screenshot({ path: join(repository, "docs/images", `${name}.png`) });
}
await browser.close();
