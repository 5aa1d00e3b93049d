#!/usr/bin/env node
// Schemathesis, with all its checks, against a server's own OpenAPI document. It needs Python 3.11 or newer.
//   e2e/trials/outside/openapi.mjs SERVER [FLAG...]    the flags go to `schemathesis run`, as in --seed 7

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { emptyFolder, giveUp, OUTPUT, run, serverBinary, startServer } from "./harness.mjs";

const VERSION = "4.32.5";
const SECONDS = 150;

const binary = serverBinary();
const schemathesis = await install();
const reports = emptyFolder("openapi");
const { url, token, runId } = await startServer(binary, reports);

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const config = join(reports, "schemathesis.toml");
writeFileSync(config, readFileSync(beside("schemathesis.toml"), "utf8").replace("RUN_ID", runId));

const flags = ["--max-time", `${SECONDS}`, "--report", "json,har", "--report-dir", reports, ...process.argv.slice(3)];
const passed = await run(schemathesis, ["--config-file", config, "run", `${url}/v1/openapi.json`, ...flags], {
  cwd: reports,
  env: { ...process.env, TOKEN: token, SCHEMATHESIS_HOOKS: beside("hooks.py"), PYTHONDONTWRITEBYTECODE: "1" },
});
process.exit(passed ? 0 : 1);

async function install() {
  const venv = join(OUTPUT, `schemathesis-${VERSION}`);
  const program = join(venv, "bin/schemathesis");
  if (existsSync(program)) return program;
  if (!(await run("python3", ["-m", "venv", "--clear", venv]))) {
    giveUp("Python's venv is missing. Install it: apt-get install python3-venv, or brew install python.");
  }
  if (!(await run(join(venv, "bin/pip"), ["install", "--quiet", `schemathesis==${VERSION}`]))) {
    giveUp(`Cannot install Schemathesis ${VERSION}. It needs Python 3.11 or newer, and PyPI.`);
  }
  return program;
}
