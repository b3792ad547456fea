import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { scratch, settled, view } from "./browser.js";
import { click, pageTest, pane, press, texts } from "./support.js";

const sizes = view("lessons/sizes.cc");
const reading = `${sizes}#types?type=Reading`;

pageTest("a link reopens the view, the search and the selection", async (open) => {
  const page = await open(sizes);
  await page.getByRole("combobox", { name: "Search types" }).fill("read");
  await click(page.getByRole("option", { name: "Reading" }));
  await click(pane(page, "Members").getByText("unit", { exact: true }));
  await page.waitForURL(/at=/);
  const again = await open(page.url());
  assert.deepEqual(await texts(again, "h2"), ["struct Reading"]);
  assert.deepEqual(await texts(again, "tr.chosen .member"), ["unit"]);
  assert.equal(await again.getByRole("combobox", { name: "Search types" }).inputValue(), "read");
});

pageTest("an address that names nothing still gives a usable page", async (open) => {
  const page = await open(`${sizes}#nowhere?type=missing&at=%&order=constructor`);
  assert.match((await texts(page, ".empty"))[0], /missing is not in this page/);
  await click(page.getByRole("option", { name: "Reading" }));
  assert.deepEqual(await texts(page, "h2"), ["struct Reading"]);
});

pageTest("the keyboard alone searches, moves, marks and clears", async (open) => {
  const page = await open(sizes);
  await press(page, "/", ..."readi", "Enter", "Tab", "Tab", "ArrowDown");
  assert.deepEqual(await texts(page, "tr.lit .member"), ["grade"]);
  await press(page, "Tab", "ArrowDown", "ArrowDown", "ArrowDown", "Enter");
  assert.deepEqual(await texts(page, ".box.chosen .cell"), ["4", "5", "6", "7"]);
  await press(page, "Escape");
  assert.deepEqual(await texts(page, ".chosen"), []);
  await press(page, "?");
  assert.match(await page.getByRole("dialog").textContent(), /Search the types/);
});

pageTest("the theme follows the system, and a key switches it", async (open) => {
  const page = await open(reading);
  const isDark = () =>
    page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
  assert.equal(await isDark(), false);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await press(page, "t");
  assert.equal(await isDark(), false);
});

pageTest("the security policy refuses a request, and markup", async (open, faults) => {
  const page = await open(reading);
  const refused = await page.evaluate(() => {
    const violation = new Promise((done) => addEventListener("securitypolicyviolation", done));
    fetch("data:,text").catch(() => {});
    return violation.then((event) => event.effectiveDirective);
  });
  assert.equal(refused, "connect-src");
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b>text</b>")),
    /TrustedHTML/,
  );
  await settled(page);
  faults.length = 0;
});

pageTest("a source's controls are escapes, and a Latin-1 comment is no obstacle", async (open) => {
  const path = join(scratch, "controls.c");
  const lines = ["/* caf\xe9 */", "int main(void) {", "  return 0; /* \xe2\x80\xae\x1b */", "}"];
  writeFileSync(path, lines.join("\r\n"), "latin1");
  const page = await open(`${view(path)}#code`);
  assert.ok((await page.locator(".sheet").textContent()).includes("return 0; /* \\u{202e}\\u{1b} */"));
});

pageTest("a name's controls are escapes in the status line", async (open) => {
  const path = join(scratch, "turned.c");
  writeFileSync(path, "struct s { int a\u202eb; } g;");
  const page = await open(`${view(path)}#types`);
  await page.locator("tr.data-row").hover();
  assert.ok((await page.getByRole("status").textContent()).startsWith("a\\u{202e}b: int"));
});

pageTest("a name's controls are escapes in attributes", async (open) => {
  const path = join(scratch, "titled.c");
  writeFileSync(path, "struct s\u202et { int a; } g;");
  const page = await open(`${view(path)}#types`);
  const values = await page
    .locator("body *")
    .evaluateAll((all) => all.flatMap((each) => [...each.attributes].map(({ value }) => value)));
  assert.ok(values.some((value) => value.includes("s\\u{202e}t")));
  assert.ok(!values.some((value) => value.includes("\u202e")));
});

pageTest("markup in a program stays text in every view", async (open) => {
  const markup = "</script><img src=x onerror=alert(1)><!--";
  const path = join(scratch, "<img src=x>{{blocks}}.cc");
  writeFileSync(
    path,
    `template <class T> struct img { T b; }; struct script {}; img<script> tag;
     const char *text = "${markup}";
     int main() { img<img<script>> i; return text[0] + "${markup}!"[tag.b.operator=({}), 1]; } // ${markup}`,
  );
  const page = await open(view(path));
  assert.deepEqual(await texts(page, "h1"), ["<img src=x>{{blocks}}.cc"]);
  const seen = [];
  for (const tab of await page.locator("nav a").all()) {
    await click(tab);
    for (const option of await page.getByRole("listbox").getByRole("option").all()) {
      await click(option);
      seen.push(await page.locator(".sheet").textContent());
      assert.equal(await page.locator("img, main script").count(), 0);
    }
  }
  assert.ok(seen.some((text) => text.includes("img<script>")));
  assert.ok(seen.some((text) => text.includes(`It starts as`) && text.includes(markup)));
  assert.ok(seen.some((text) => text.includes(`// ${markup}`)));
});
