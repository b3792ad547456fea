import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { memlens, scratch } from "./browser.js";
import { pageTest, pane, texts } from "./support.js";

pageTest("a difference shows each cause with its effects", async (open) => {
  const [before, after, output] = ["old.c", "new.c", "diff.html"].map((name) => join(scratch, name));
  writeFileSync(before, "struct pair { int a; int b; } pairs[10];");
  writeFileSync(after, "struct pair { int a; int extra; int b; } pairs[10];");
  assert.throws(() => memlens("diff", before, after, "-o", output), { status: 1 });
  const page = await open(pathToFileURL(output).href);
  assert.deepEqual(await texts(page, "h2"), ["1 layout break; 1 type compared.", "struct pair"]);
  assert.deepEqual(await texts(pane(page, "Types"), "p"), [
    "extra inserted at 4, so b moves by 4",
    "grows: pairs (.bss) by 40",
  ]);
  assert.ok((await texts(pane(page, "Sections"), "td")).includes(".bss"));
});
