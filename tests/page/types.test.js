import assert from "node:assert/strict";

import { settled, view } from "./browser.js";
import { cells, click, pageTest, pane, texts } from "./support.js";

const reading = `${view("lessons/sizes.cc")}#types?type=Reading`;

pageTest("a struct has its members, and a reason for each hole", async (open) => {
  assert.deepEqual(await cells(pane(await open(reading), "Members")), [
    ["0", "1", "grade", "char"],
    ["1", "3", "hole", "value must start at a multiple of 4"],
    ["4", "4", "value", "int"],
    ["8", "2", "unit", "short"],
    ["10", "2", "tail", "the size must be a multiple of 4"],
  ]);
});

pageTest("a byte lights its member, and a member its bytes", async (open) => {
  const page = await open(reading);
  await pane(page, "Bytes").getByText("6", { exact: true }).hover();
  assert.deepEqual(await texts(page, "tr.lit .member"), ["value"]);
  assert.equal(await page.getByRole("status").textContent(), "Byte 6, in value: int, 4 bytes at 4");
  await pane(page, "Members").getByText("hole").hover();
  assert.deepEqual(await texts(page, ".cell.lit"), ["1", "2", "3"]);
});

pageTest("a type's name leads through typedefs, pointers and arrays, and back", async (open) => {
  const source = `struct a { int x; }; typedef struct a *handle; typedef struct { char c; } bare;
    struct other { long l; }; typedef struct other a; typedef struct a a_t;
    struct all { const handle h[2]; bare *const b; a confusing; const struct a *tagged; int plain; };`;
  const page = await open(`${view("--lang", "c", "-e", source)}#types?type=all`);
  const reached = [];
  for (const link of await pane(page, "Members").getByRole("link").all()) {
    await click(link);
    reached.push(...(await texts(page, "h2")));
    await page.goBack();
    await settled(page);
  }
  assert.deepEqual(reached, ["struct a", "struct {...} bare", "struct other", "struct a"]);
});

pageTest(
  "a union's members overlap, bitfields are drawn by the bit, and a long array is folded",
  async (open) => {
    const source = "union u { int i; char c; }; struct s { unsigned a : 3, b : 7; char big[1000000]; };";
    const address = view("--lang", "c", "-e", source);
    const union = await open(`${address}#types?type=u`);
    await pane(union, "Members").getByText("c", { exact: true }).hover();
    assert.deepEqual(await texts(union, "tr.lit .member"), ["i", "c"]);
    const page = await open(`${address}#types?type=s`);
    await pane(page, "Members").getByText("b", { exact: true }).hover();
    assert.deepEqual(await texts(page, ".cell.lit"), ["3", "4", "5", "6", "7", "0", "1"]);
    assert.equal(await page.locator(".bytes .row").count(), 3);
  },
);

pageTest("each variant of an enum has its own bytes, with the tag's value", async (open) => {
  const source = "#[repr(u8)] enum Shape { Dot = 7, Line(u32) = 9 }";
  const page = await open(view("--lang", "rust", "-e", source));
  assert.deepEqual(await texts(page, ".variant h4"), ["Dottag 07", "Linetag 09keeps 4 bytes"]);
  assert.deepEqual(await texts(page, ".valued .cell"), ["07", "09"]);
});
