// Makes pages with memlens, and opens them in Chromium. The benchmark and the screenshots use it too.

import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

export const repository = resolve(import.meta.dirname, "../..");

/** A folder that lasts as long as the process. */
export const scratch = mkdtempSync(join(tmpdir(), "memlens-page-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

const binary = resolve(process.env.MEMLENS ?? join(repository, "target/debug/memlens"));
let pages = 0;

/** Runs memlens in the repository, and returns what it prints. */
export function memlens(...args) {
  const env = { ...process.env, CC: undefined, CXX: undefined };
  return execFileSync(binary, args, {
    cwd: repository,
    env,
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: Infinity,
  });
}

/** Runs `memlens view`, and returns the page's address. */
export function view(...args) {
  const path = join(scratch, `${++pages}.html`);
  memlens("view", ...args, "-o", path);
  return pathToFileURL(path).href;
}

/** Runs `memlens demo`, and returns the page's address. */
export function demo(...args) {
  const path = join(scratch, `${++pages}.html`);
  memlens("demo", ...args, "-o", path);
  return pathToFileURL(path).href;
}

/** Runs `memlens run` on a program that succeeds, and returns the recording's path. */
export function record(...args) {
  const path = join(scratch, `${++pages}.mlrec`);
  memlens("run", "-o", path, ...args);
  return path;
}

/** Starts the browser that `CHROMIUM` names, or else the `chromium` on the path. */
export function launch() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) throw new Error("chromium is not on the path: install it, or set CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Waits until the page shows what its address names. */
export async function settled(page) {
  // A change of the address is announced in a later task.
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  await page.waitForSelector("main[aria-busy=false]");
}
