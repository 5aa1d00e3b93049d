#!/usr/bin/env node
// The official MCP conformance runner, against a server's /mcp. It needs Node 22 or newer.
//   e2e/trials/outside/mcp.mjs SERVER

import { existsSync, openSync, readdirSync, readFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { emptyFolder, giveUp, listen, OUTPUT, run, serverBinary, startServer } from "./harness.mjs";

/** The 0.1 releases have no scenario for 2026-07-28. */
const VERSION = "0.2.0-alpha.12";
const PROTOCOLS = ["2025-11-25", "2026-07-28"];

const NO_TOOL = "needs a tool of the runner's own example server";
const NO_PROMPTS = "needs prompts, which the server does not declare";

/** Every scenario runs. Those named here do not count, and any other must pass. */
const SCENARIOS_NOT_APPLYING = [
  [/^(tools-call-|elicitation-|json-schema-2020-12$|server-sse-polling$)/, NO_TOOL],
  [/^input-required-result-(?!unsupported-methods$|non-tool-request$)/, NO_TOOL],
  [/^http-custom-header-server-validation$/, "needs a tool with an x-mcp-header argument"],
  [/^resources-(read-|templates-read$|subscribe$|unsubscribe$)/, "needs a test:// resource"],
  [/^(prompts-|input-required-result-non-tool-request$)/, NO_PROMPTS],
  [/^(completion-complete|logging-set-level)$/, "needs a capability that the server does not declare"],
];

/** The same, for single checks of the scenarios that count. */
const CHECKS_NOT_APPLYING = {
  "sep-2549-prompts-list-caching-hints": NO_PROMPTS,
  "sep-2575-server-rejects-undeclared-capability": NO_TOOL,
  "sep-2575-missing-capability-http-400": NO_TOOL,
  "sep-2575-http-server-no-independent-requests-on-stream": NO_TOOL,
  "sep-2575-server-no-log-without-loglevel": NO_TOOL,
};

const binary = serverBinary();
const runner = await install();
const reports = emptyFolder("mcp");
const endpoint = `${await listen(withToken(await startServer(binary, reports)))}/mcp`;

const scenarios = { passed: 0, failed: 0, "not applying": 0 };
const checks = { ...scenarios };
for (const protocol of PROTOCOLS) {
  const folder = emptyFolder(join("mcp", protocol));
  const log = openSync(`${folder}.log`, "w");
  const flags = ["--url", endpoint, "--suite", "all", "--spec-version", protocol, "--output-dir", folder];
  // Its exit status also counts the scenarios that do not apply, so its reports decide.
  await run(process.execPath, [runner, "server", ...flags], { stdio: ["ignore", log, log] });
  if (!readFileSync(`${folder}.log`, "utf8").includes("=== SUMMARY ===")) {
    giveUp(`The runner did not finish. See ${folder}.log`);
  }
  for (const entry of readdirSync(folder).sort()) {
    const name = entry.replace(/^server-|-\d{4}-\d\d-\d\dT.*$/g, "");
    judge(protocol, name, JSON.parse(readFileSync(join(folder, entry, "checks.json"), "utf8")));
  }
}

const counted = (counts) => Object.entries(counts).map(([verdict, count]) => `${count} ${verdict}`);
console.log(`\nScenarios: ${counted(scenarios).join(", ")}`);
console.log(`Checks of those that apply: ${counted(checks).join(", ")}`);
console.log(`Reports: ${reports}`);
process.exit(scenarios.failed === 0 && scenarios.passed > 0 ? 0 : 1);

function judge(protocol, name, results) {
  const excuse = SCENARIOS_NOT_APPLYING.find(([pattern]) => pattern.test(name))?.[1];
  const judged = excuse ? [] : results.filter(({ status }) => status !== "INFO").map(judgeCheck);
  const has = (verdict) => judged.some((check) => check.verdict === verdict);
  const verdict = excuse ? "not applying" : has("passed") && !has("failed") ? "passed" : "failed";
  scenarios[verdict] += 1;
  console.log(`${verdict.padEnd(12)} ${protocol} ${name}${excuse ? `: ${excuse}` : ""}`);
  for (const { id, verdict, reason } of judged) {
    checks[verdict] += 1;
    if (verdict !== "passed") console.log(`${"".padEnd(14)} ${verdict}: ${id}: ${reason}`);
  }
}

/** A warning, which is a SHOULD that is not met, fails too. */
function judgeCheck({ id, status, errorMessage, description }) {
  if (status === "SUCCESS") return { id, verdict: "passed" };
  const excuse = status === "SKIPPED" ? "the runner skips it" : CHECKS_NOT_APPLYING[id];
  return { id, verdict: excuse ? "not applying" : "failed", reason: excuse ?? errorMessage ?? description };
}

/** The runner cannot send a token. This proxy adds one, and passes on all else, `Host` and `Origin` included. */
function withToken({ url, token }) {
  return (incoming, outgoing) => {
    const headers = [...incoming.rawHeaders, "Authorization", `Bearer ${token}`];
    const forwarded = request(url, { method: incoming.method, path: incoming.url, headers }, (response) => {
      outgoing.writeHead(response.statusCode, response.headers).flushHeaders();
      pipeline(response, outgoing, () => {});
    });
    forwarded.on("error", () => outgoing.destroy());
    outgoing.on("close", () => forwarded.destroy());
    incoming.pipe(forwarded);
  };
}

async function install() {
  if (Number.parseInt(process.versions.node, 10) < 22) {
    giveUp(`The conformance runner needs Node 22 or newer, and this is ${process.version}. Put one first on the PATH.`);
  }
  const name = "@modelcontextprotocol/conformance";
  const prefix = join(OUTPUT, `conformance-${VERSION}`);
  const program = join(prefix, "node_modules", name, "dist/index.js");
  const args = ["install", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", `${name}@${VERSION}`];
  if (!existsSync(program) && !(await run("npm", args))) giveUp(`Cannot install ${name}@${VERSION} with npm.`);
  return program;
}
