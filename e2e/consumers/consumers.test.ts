/** The tarball, installed by npm into projects that have no settings for it. */

import { execFile, spawn } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { storedText, useServer } from "../sdk/rig.ts";
import { launchBrowser } from "../support/browser.ts";
import { eventually } from "../support/client.ts";
import { TARBALL } from "../support/sdk.ts";

const rig = useServer();

async function project(name: string) {
  const cwd = mkdtempSync(join(tmpdir(), `artifactr-${name}-`));
  onTestFinished(() => rmSync(cwd, { recursive: true, force: true }));
  cpSync(new URL(name, import.meta.url), cwd, { recursive: true });
  const alice = await rig.workspace({ doc: "start" });
  const env = { ...process.env, NODE_ENV: undefined, NEXT_TELEMETRY_DISABLED: "1", SDK_OPTIONS: JSON.stringify(alice) };
  const run = (command: string, ...args: string[]) => promisify(execFile)(command, args, { cwd, env });
  await run("npm", "install", "--no-audit", "--no-fund", TARBALL);
  return { alice, run, cwd, env };
}

test("Jest with jsdom runs the client and the hooks", async () => {
  const { alice, run } = await project("jest");
  expect((await run("node_modules/.bin/jest")).stderr).toContain("1 passed");
  expect(await storedText(alice, "doc")).toBe("start, from Jest");
});

test.each(["--turbopack", "--webpack"])(
  "Next.js with %s renders on the server and edits in the browser",
  async (bundler) => {
    const { alice, run, cwd, env } = await project("next");
    await run("node_modules/.bin/next", "build", bundler);
    const next = spawn("node_modules/.bin/next", ["start", "--hostname", "127.0.0.1", "--port", "0"], { cwd, env });
    onTestFinished(() => void next.kill());
    let output = "";
    next.stdout.on("data", (bytes) => {
      output += bytes;
    });
    const url = await eventually(() => /http:\/\/127\.0\.0\.1:\d+/.exec(output)?.[0], "Next.js to listen");
    expect(await (await fetch(url)).text()).toContain("<h1>start</h1><p>connecting</p>");

    const browser = await launchBrowser();
    onTestFinished(() => browser.close());
    const [page, errors, files] = [await browser.newPage(), [], []];
    page.on("pageerror", (error) => errors.push(error));
    page.on("response", (response) => response.url().endsWith(".wasm") && files.push(response.status()));
    await page.goto(url);
    await page.fill("input", "start, from Next.js");
    await eventually(async () => (await storedText(alice, "doc")) === "start, from Next.js", "the edit");
    expect([errors, files]).toEqual([[], [200]]);
  },
);
