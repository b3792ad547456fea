import assert from "node:assert/strict";
import { test } from "node:test";

import { squarify } from "../../crates/report/web/parts/treemap.js";
import { view } from "./browser.js";
import { click, pageTest, pane, texts } from "./support.js";

const source = `struct pair { short a, b; }; struct pair small = {0x1122, 0x3344};
  char large[3000], medium[1000]; const int table[500] = {1}; int main(void) { return small.a; }`;
const statics = `${view("--lang", "c", "-e", source)}#statics`;

pageTest("each static lies in its section, and its tile has the area of its size", async (open) => {
  const page = await open(statics);
  const section = (name) => page.locator(".section", { has: page.getByText(name, { exact: true }) });
  assert.deepEqual((await texts(section(".bss"), ".static")).sort(), ["large", "medium"]);
  assert.deepEqual(await texts(section(".rodata"), ".static"), ["table"]);
  const tile = (name) => pane(page, "Treemap").getByRole("link", { name });
  const area = async (name) => (({ width, height }) => width * height)(await tile(name).boundingBox());
  assert.equal(Math.round((10 * (await area("large"))) / (await area("medium"))), 30);
  await tile("table").hover();
  assert.deepEqual(await texts(page, ".section.lit b, .static.lit"), [".rodata", "table"]);
  await click(tile(".bss"));
  assert.deepEqual(await texts(page, ".tile .label"), [".bss", "large", "medium"]);
});

pageTest("a static has its bytes, its reason, and a link to its type", async (open) => {
  const page = await open(`${statics}?static=small`);
  assert.deepEqual(await texts(pane(page, "Bytes"), ".current .cell"), ["22", "11", "44", "33"]);
  assert.match((await texts(page, ".heading p"))[0], /^In \.data: writable and not zero/);
  await click(page.getByRole("link", { name: "struct pair" }));
  assert.deepEqual(await texts(page, "h2"), ["struct pair"]);
});

pageTest("a program without statics still has an address space", async (open) => {
  const page = await open(`${view("lessons/one_int.c")}#statics`);
  assert.ok((await texts(page, ".section b")).includes(".text"));
});

test("tiles fill their area without overlapping", () => {
  const weights = Array.from({ length: 200 }, (_, index) => 1e6 / (index + 1) ** 2);
  const total = weights.reduce((sum, weight) => sum + weight);
  const tiles = squarify(weights, { x: 10, y: 20, width: 600, height: 400 });
  const shared = (a, b, start, size) =>
    Math.min(a[start] + a[size], b[start] + b[size]) - Math.max(a[start], b[start]);
  tiles.forEach((tile, index) => {
    assert.ok(Math.abs(tile.width * tile.height - (240_000 * weights[index]) / total) < 1e-6);
    assert.ok(
      tile.x >= 10 && tile.y >= 20 && tile.x + tile.width < 610.001 && tile.y + tile.height < 420.001,
    );
    const overlaps = (other) =>
      shared(tile, other, "x", "width") > 1e-6 && shared(tile, other, "y", "height") > 1e-6;
    assert.ok(!tiles.slice(0, index).some(overlaps));
  });
});
