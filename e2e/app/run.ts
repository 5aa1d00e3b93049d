/** Starts scripts/run.mjs, as `make run` does, on a free port and a folder of its own. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BINARY, ROOT } from "../support/server.ts";

export function launch(env: Record<string, string> = {}, binary = BINARY) {
  const folder = mkdtempSync(join(tmpdir(), "artifactr-run-"));
  const settings = { MODEL: "", ARTIFACTR_LISTEN: "127.0.0.1:0", ARTIFACTR_RUN_DIR: folder, ...env };
  const child = spawn(process.execPath, [join(ROOT, "scripts/run.mjs"), binary], {
    env: { ...process.env, ...settings },
  });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      output[stream] += text;
    });
  }
  const ended = once(child, "close").then(([code]) => {
    rmSync(folder, { recursive: true, force: true });
    return { code, ...output };
  });
  return { child, folder, output, ended };
}

/** Waits for the greeting, and reads from it what a person would. */
export async function start(env: Record<string, string> = {}) {
  const { child, folder, output, ended } = launch(env);
  const failed = ended.then(({ stderr }) => stderr);
  while (!output.stdout.includes("Ctrl-C")) {
    const news = await Promise.race([once(child.stdout, "data"), failed]);
    if (typeof news === "string") throw new Error(`It ended: ${news}`);
  }
  const find = (pattern: RegExp) => pattern.exec(output.stdout)?.[1] ?? "";
  return {
    folder,
    greeting: output.stdout,
    url: find(/running at (\S+),/),
    links: { Alice: find(/Alice +(\S+)/), Bob: find(/Bob +(\S+)/) },
    curl: find(/^ +(curl .*)/m),
    mcp: { url: find(/(\S+\/mcp) /), token: find(/\/mcp .*Bearer ([^']+)/) },
    stop(signal: NodeJS.Signals = "SIGTERM") {
      child.kill(signal);
      return ended;
    },
  };
}

export type Run = Awaited<ReturnType<typeof start>>;
