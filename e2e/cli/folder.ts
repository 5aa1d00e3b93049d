/** A user's folder, and the command line run in it. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { eventually } from "../support/client.ts";
import { artifactr, BINARY } from "../support/server.ts";

/** Any free port, so that no test depends on the default one. */
const ENV = { ARTIFACTR_LISTEN: "127.0.0.1:0" };

/** A folder with these files, for as long as the test lasts. */
export function folderWith(files: Record<string, string | Uint8Array> = {}) {
  const cwd = mkdtempSync(join(tmpdir(), "artifactr-"));
  onTestFinished(() => rmSync(cwd, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);

  const run = (...args: string[]) => artifactr(args, { cwd, env: ENV });

  /** Starts `artifactr serve` with nothing configured for it, and waits for its greeting. */
  async function serve(args: string[] = [], env: Record<string, string> = {}) {
    const child = spawn(BINARY, ["serve", ...args], { cwd, env: { ...process.env, ...ENV, ...env } });
    const [output, ended] = [{ stdout: "", stderr: "" }, once(child, "close")];
    for (const name of ["stdout", "stderr"] as const) {
      child[name].on("data", (bytes) => {
        output[name] += bytes;
      });
    }
    const stop = async (signal: NodeJS.Signals = "SIGTERM") => {
      child.kill(signal);
      return (await ended)[0];
    };
    onTestFinished(() => stop("SIGKILL"));
    const url = await eventually(() => {
      if (child.exitCode !== null) throw new Error(`The server ended:\n${output.stderr}`);
      return /listening on (http:\/\/[\d.:]+)/.exec(output.stdout)?.[1];
    }, "the greeting");
    return { url, output, stop };
  }

  return { path: (name: string) => join(cwd, name), run, serve };
}
