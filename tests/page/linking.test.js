// Pointing at a variable, field, operand or byte lights it in every other pane, from the mouse and the keyboard.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { record, scratch, view } from "./browser.js";
import { click, pageTest, pane, press, row, texts } from "./support.js";

const file = join(scratch, "linked.c");
writeFileSync(
  file,
  `#include <stdlib.h>
struct pair { int left; int right; };
struct pair fixed = {1, 2}; char *into = "far";
void fill(struct pair *block, char *into, int count) {
  static int calls;
  block->left = count;
  block->right = fixed.right;
  fixed.left = ++calls;
  *into++ = 'x';
  { int count = 9;
    calls += count; }
}
int main(void) {
  struct pair local;
  char text[4] = "abc";
  int count = 7;
  local.left = 3;
  local.right = 4;
  fill(malloc(sizeof local), text, count);
  return 0;
}
`,
);
const [recording, program] = [record(file), view(file)];
const at = (line) => view(recording, "--at", `linked.c:${line}`);

const name = (page, line, text) =>
  pane(page, "Source")
    .locator(".line", { has: page.locator(`.number:text-is("${line}")`) })
    .getByText(text, { exact: true })
    .first();
const operand = (page, remark) =>
  page
    .locator("tr.line", { has: page.locator(".remarks", { hasText: remark }) })
    .locator(".text .name")
    .first();

/** What is lit in the Run view: names by line, the remarks of operands, rows, and how many bytes. */
function lit(page) {
  return page.evaluate(() => {
    const each = (selector, read) => [...document.querySelectorAll(selector)].map(read);
    return {
      names: each(
        ".source .name.lit",
        (e) => `${e.closest(".line").firstChild.textContent} ${e.textContent}`,
      ),
      operands: each(".text .name.lit", (e) => e.closest("tr").querySelector(".remarks > *").textContent),
      rows: each(".row.lit .called", (e) => e.title),
      bytes: each(".byte.lit", (e) => e).length,
    };
  });
}

/** Runs a check with the pointer on an element, and again when the arrow keys have reached it. */
async function pointAt(target, check) {
  const page = target.page();
  await target.hover({ position: { x: 4, y: 6 } });
  await check();
  await page.mouse.move(0, 0);
  assert.equal(await page.locator(".lit").count(), 0);
  const stop = await target.evaluateHandle((element) => element.closest(".linked"));
  await stop.evaluate((element) => element.closest(".scroll").focus());
  await page.keyboard.press("Home");
  for (let left = 300; !(await stop.evaluate((element) => element === document.activeElement)); left--) {
    assert.ok(left > 0, "the arrow keys do not reach it");
    await page.keyboard.press("ArrowRight");
  }
  await check();
}

pageTest(
  "in a run, a field's name, operand, row and bytes light each other, and no sibling",
  async (open) => {
    const page = await open(at(19));
    const field = {
      names: ["14 local", "18 local.right", "19 local"],
      operands: ["local.right = 4"],
      rows: ["local.right"],
    };
    const right = row(page, "Stack", "local.right");
    for (const [target, bytes] of [
      [name(page, 18, "local.right"), 4],
      [operand(page, "local.right"), 4],
      [right.locator(".called"), 4],
      [right.locator(".byte").nth(2), 1],
    ])
      await pointAt(target, async () => assert.deepEqual(await lit(page), { ...field, bytes }));
    await name(page, 14, "local").hover();
    const whole = await lit(page);
    assert.deepEqual([whole.rows, whole.operands.length, whole.bytes], [["local.right", "local.left"], 2, 8]);
  },
);

pageTest("in a run, names and operands reach the heap and the statics", async (open) => {
  const page = await open(at(9));
  const block = {
    names: ["7 right"],
    operands: ["block->right = fixed.right"],
    rows: ["heap#1.right"],
    bytes: 4,
  };
  const global = {
    names: ["3 fixed", "7 fixed.right"],
    operands: ["fixed.right"],
    rows: ["fixed.right"],
    bytes: 4,
  };
  for (const [target, expected] of [
    [name(page, 7, "right"), block],
    [operand(page, "block->right"), block],
    [row(page, "Heap", "heap#1.right").locator(".called"), block],
    [name(page, 7, "fixed.right"), global],
    [row(page, "Statics", "fixed.right").locator(".called"), global],
  ])
    await pointAt(target, async () => assert.deepEqual(await lit(page), expected));
  await name(page, 5, "calls").hover();
  assert.deepEqual((await lit(page)).rows, ["fill::calls"]);
});

pageTest("in a run, a name is that of its own function and block", async (open) => {
  const page = await open(at(11));
  const values = async (line) => {
    await name(page, line, "count").hover();
    return page
      .locator(".row.lit")
      .evaluateAll((rows) =>
        rows.map(
          (each) => `${each.parentNode.querySelector("code").textContent} ${each.lastChild.textContent}`,
        ),
      );
  };
  assert.deepEqual(
    [await values(6), await values(11), await values(16)],
    [["fill 7"], ["fill 9"], ["main 7"]],
  );
});

pageTest("in a run, an index, a reference and a method's member lead to their bytes", async (open) => {
  const methods = join(scratch, "methods.cc");
  writeFileSync(
    methods,
    `struct Point { int x, y; void add(const Point &other, int *to) {
      y += other.x;
      *to = y; } };
    int main() { Point all[3] = {}; int i = 2, sum;
      all[i].add(all[0], &sum);
      return all[i].y; }`,
  );
  const page = await open(view(record(methods), "--at", "methods.cc:2"));
  const rows = async (target) => target.hover().then(async () => (await lit(page)).rows);
  assert.deepEqual(await rows(name(page, 2, "y")), ["all[2].y"]);
  assert.deepEqual(await rows(name(page, 2, "other.x")), ["all[0].x"]);
  assert.deepEqual(await rows(name(page, 6, "y")), ["all[2].y"]);
  assert.deepEqual(await rows(operand(page, "*to")), ["sum"]);
});

pageTest(
  "in a run, what is lit follows the steps, and a mark leaves the next line in sight",
  async (open) => {
    const page = await open(`${at(9)}#run?by=instruction`);
    const store = page.locator("tr.line", { hasText: "mov byte [rax], 0x78" });
    while (!(await store.evaluate((element) => element.matches(".ran")))) await press(page, "s");
    await store.locator(".text .name").hover();
    assert.deepEqual(await texts(page, ".byte.lit"), ["78x"]);
    await pointAt(store.locator("xpath=preceding::span[text()='rdx'][1]"), async () =>
      assert.deepEqual(await texts(page, ".register.lit b"), ["rdx"]),
    );
    await click(name(page, 16, "count"));
    assert.match(await pane(page, "Chosen").textContent(), /^count: int, 4 bytes/);
    await name(page, 4, "into").hover();
    assert.deepEqual((await lit(page)).rows, ["into"]);
    await press(page, "o");
    assert.deepEqual((await lit(page)).rows, []);
    const [next, source] = await Promise.all(
      [".source .next", "[aria-label=Source]"].map((each) => page.locator(each).boundingBox()),
    );
    assert.ok(source.y <= next.y && next.y < source.y + source.height);
  },
);

pageTest("in the code and the frame, a field lights its name, operand, slot and bytes", async (open) => {
  const page = await open(`${program}#code`);
  const byte = () => page.locator(".box", { hasText: "local.right" }).locator(".cell").last();
  const check = (selector, expected) => async () => {
    assert.deepEqual(await texts(page, ".source .name.lit"), ["local", "local.right", "local"]);
    assert.deepEqual(await texts(page, ".box.lit .label > :first-child"), ["local.right"]);
    assert.deepEqual(await texts(page, selector), expected);
  };
  for (const target of [name(page, 18, "local.right"), operand(page, "local.right"), byte()])
    await pointAt(target, check(".remarks .lit", ["local.right = 4"]));
  await press(page, "3");
  const slot = pane(page, "Slots").getByText("local.right");
  for (const target of [name(page, 18, "local.right"), slot, byte()])
    await pointAt(target, check("tr.lit .member", ["local", "local.right"]));
});

pageTest("in the code, a static's name lights the operands of its parts", async (open) => {
  const source = `struct { int left, right; } both; int table[9], tables;
    int f(int i) { both.left = table[i] + tables; both.right = 2; return sizeof both; }`;
  const page = await open(`${view("--lang", "c", "-e", source)}#code?function=f`);
  const paths = async (text) => {
    await name(page, 2, text).hover();
    return new Set(
      (await texts(page, ".remarks .lit")).map((remark) => remark.split(" ")[0].replace(/^&|\[.*/g, "")),
    );
  };
  assert.deepEqual(await paths("table"), new Set(["table"]));
  assert.deepEqual(await paths("both.right"), new Set(["both.right"]));
  assert.deepEqual(await paths("both"), new Set(["both.left", "both.right"]));
});

pageTest("a type's member and a static light in each of their panes", async (open) => {
  const type = await open(`${program}#types?type=pair`);
  for (const target of [
    pane(type, "Members").getByText("right"),
    pane(type, "Bytes").getByText("5", { exact: true }),
  ])
    await pointAt(target, async () =>
      assert.deepEqual(await texts(type, ".box.lit .label > :first-child, tr.lit .member"), [
        "right",
        "right",
      ]),
    );
  const page = await open(`${program}#statics?static=fixed`);
  for (const target of [".current .cell", ".static.current", ".tile.current"])
    await pointAt(page.locator(target).first(), async () => {
      const labels = ".static.lit, .bytes .box.lit .label > :first-child, .tile.lit .label";
      assert.deepEqual(await texts(page, labels), ["fixed", "fixed", "fixed"]);
    });
});
