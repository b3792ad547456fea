// Takes the pictures in docs/images. `scripts/screenshots` runs this.

import { join } from "node:path";

import { launch, repository, settled, view } from "./browser.js";

const overflow = view("lessons/overflow.c", "--flags", "-fstack-protector-strong");

/** Each picture's name, its address, what the pointer rests on, and its theme. */
const PICTURES = [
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
  await page.locator(pointed).first().hover();
  await page.screenshot({ path: join(repository, "docs/images", `${name}.png`) });
}
await browser.close();
