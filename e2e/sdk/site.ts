/** The test page in a project of its own, served by Vite with no settings, and Chromium to show it. */

import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Browser, BrowserContext, Page } from "playwright-core";
import { build, createServer, preview } from "vite";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchBrowser } from "../support/browser.ts";
import type { Client } from "../support/client.ts";
import { install } from "../support/sdk.ts";

async function serve(root: string, mode: "dev" | "build") {
  const [config, address] = [{ root, logLevel: "error" } as const, { host: "127.0.0.1", port: 0 }];
  if (mode === "dev") return (await createServer({ ...config, server: address })).listen();
  await build(config);
  return preview({ ...config, preview: address });
}

export function useSite(mode: "dev" | "build") {
  let browser: Browser;
  let vite: Awaited<ReturnType<typeof serve>>;
  let root: string;
  beforeAll(async () => {
    root = install(mkdtempSync(join(tmpdir(), "artifactr-page-")));
    cpSync(new URL("page", import.meta.url), root, { recursive: true });
    [browser, vite] = await Promise.all([launchBrowser(), serve(root, mode)]);
  });
  afterAll(async () => {
    await browser.close();
    await vite.close();
    rmSync(root, { recursive: true });
  });

  return {
    /** A browser profile, whose tabs share storage. An uncaught error in any of them fails the test. */
    async profile(): Promise<BrowserContext> {
      const context = await browser.newContext();
      context.setDefaultTimeout(60_000);
      const errors: Error[] = [];
      context.on("weberror", (error) => errors.push(error.error()));
      onTestFinished(async () => {
        await context.close();
        expect(errors).toEqual([]);
      });
      return context;
    },
    async tab(profile: BrowserContext, { url, workspace, token }: Client, options = {}): Promise<Page> {
      const page = await profile.newPage();
      const fragment = encodeURIComponent(JSON.stringify({ url, workspace, token, ...options }));
      await page.goto(`${vite.resolvedUrls?.local[0]}#${fragment}`);
      return page;
    },
  };
}

export function shows(page: Page, state: string) {
  return page.waitForSelector(`output#${state}`);
}

/** Types at the end of a line, key by key. */
export async function type(page: Page, line: number, text: string): Promise<void> {
  await page.press(`#doc-${line}`, "End");
  await page.keyboard.type(text);
}

export function shownText(page: Page): Promise<string> {
  return page.$$eval("[id^=doc-]", (inputs) => inputs.map((input) => input.value).join("\n"));
}

export function settled(page: Page) {
  return page.waitForFunction("ws.status.state === 'online' && ws.status.pending === 0", null, { polling: 50 });
}
