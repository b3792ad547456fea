import assert from "node:assert/strict";

import { memlens, view } from "./browser.js";
import { cells, click, pageTest, pane, press, texts } from "./support.js";

const input = ["lessons/overflow.c", "--flags", "-fstack-protector-strong"];
const overflow = view(...input);
const litBoxes = (page) => texts(page, ".box.lit .label > :first-child");

pageTest("the frame has the slots that `frame` reports", async (open) => {
  const page = await open(`${overflow}#frames`);
  const rows = (await cells(pane(page, "Slots"))).map((row) => row.slice(0, 3).join(" "));
  assert.deepEqual(rows, [
    "rbp+0x08 8 return address",
    "rbp+0x00 8 saved rbp",
    "rbp-0x08 8 canary",
    "rbp-0x10 8 (unused)",
    "rbp-0x20 16 guest",
    "rbp-0x14 4 guest.visits",
    "rbp-0x16 2 hole",
    "rbp-0x20 10 guest.name",
  ]);
  assert.deepEqual(await texts(page, ".margin:not(:empty)"), ["← rbp", "← rsp"]);
  await click(pane(page, "Slots").getByRole("link", { name: "struct guest" }));
  assert.deepEqual(await texts(page, "h2"), ["struct guest"]);
});

pageTest("the instructions are those that `asm` reports", async (open) => {
  const [{ instructions }] = JSON.parse(memlens("asm", ...input, "main", "--json")).functions;
  assert.deepEqual(
    await texts(await open(`${overflow}#code`), ".text"),
    instructions.map(({ text }) => text),
  );
});

pageTest("each instruction has the sentence of `asm --explain`, which a key hides", async (open) => {
  const [{ instructions }] = JSON.parse(memlens("asm", ...input, "main", "--explain", "--json")).functions;
  const page = await open(`${overflow}#code`);
  assert.deepEqual(
    await texts(page, ".says:visible"),
    instructions.map(({ explanation }) => explanation),
  );
  await press(page, "e");
  assert.deepEqual(await texts(page, ".says:visible"), []);
});

pageTest("a page with little room says which functions have sentences", async (open) => {
  const source = `int main(void) { volatile int n = 0; ${"n++; ".repeat(500)} }`;
  const page = await open(`${view("--lang", "c", "-e", source, "--max-size", "500K")}#code`);
  assert.equal(await page.locator(".says").count(), 0);
  assert.match(await page.locator(".wider h3").textContent(), /--function/);
  await press(page, "?");
  assert.match(await page.getByRole("dialog").textContent(), /explains the instructions of 0 functions/);
});

pageTest("an operand, a name in the source and a byte light each other", async (open) => {
  const page = await open(`${overflow}#code`);
  const [source, instructions] = [pane(page, "Source"), pane(page, "Instructions")];
  await instructions.getByText("[rbp-0x14]").first().hover();
  assert.deepEqual(await litBoxes(page), ["guest.visits"]);
  assert.deepEqual(new Set(await texts(source, ".lit")), new Set(["guest", "guest.visits"]));
  await source.getByText("guest.name").hover();
  assert.deepEqual(await texts(instructions, ".lit"), ["[rbp-0x20]", "&guest.name"]);
  await pane(page, "Frame").locator(".box", { hasText: "canary" }).locator(".cell").last().hover();
  assert.deepEqual(await texts(instructions, ".text .lit"), ["[rbp-8]", "[rbp-8]"]);
  await source.getByText("35", { exact: true }).hover();
  assert.deepEqual(await texts(instructions, ".lit .text"), ["mov dword [rbp-0x14], 3"]);
});

pageTest("a call leads to its function, and an operand to its static", async (open) => {
  const page = await open(`${overflow}#code`);
  await click(pane(page, "Instructions").getByRole("link", { name: "visits %d" }));
  assert.match((await texts(page, ".heading"))[0], /^"visits %d.*In \.rodata/);
  await press(page, "4");
  await click(pane(page, "Instructions").getByRole("link", { name: "read_line" }));
  await press(page, "3");
  assert.deepEqual(await texts(page, "h2"), ["read_line"]);
});

pageTest("an index lights its array, and a pointer's target is not the pointer", async (open) => {
  const source = "int f(int *p, int i) { int row[4] = {0}; row[i] = p[i]; return row[0]; }";
  const page = await open(`${view("--lang", "c", "-e", source)}#code?function=f`);
  await page
    .locator(".remarks")
    .getByText(/^row\[i\]/)
    .hover();
  assert.deepEqual(new Set((await litBoxes(page)).map((name) => name.slice(0, 3))), new Set(["row"]));
  await page.locator(".remarks").getByText("p[i]", { exact: true }).hover();
  assert.deepEqual(await litBoxes(page), []);
});

pageTest("a variable in a register is linked to its name", async (open) => {
  const source = "int twice(int number) { return number * number; }";
  const page = await open(`${view("--lang", "c", "-e", source, "--flags", "-O2")}#code?function=twice`);
  await pane(page, "Source").getByText("number").last().hover();
  assert.match((await texts(page, ".remarks .lit"))[0], /edi is number/);
});

pageTest("the keyboard reaches an operand, and follows a call", async (open) => {
  const page = await open(`${overflow}#code`);
  await pane(page, "Instructions").focus();
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  const seen = [];
  while (seen.push(await focused()) < 60 && seen.at(-1) !== "read_line")
    await page.keyboard.press("ArrowRight");
  assert.ok(seen.includes("[rbp-0x14]"));
  await press(page, "Enter", "ArrowDown");
  assert.deepEqual(await texts(page, "h2"), ["read_line"]);
  assert.equal(await pane(page, "Instructions").locator(":focus").count(), 1);
});
