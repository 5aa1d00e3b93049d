/**
 * What `make run` starts: the server, the example app, and the example agent unless MODEL is set.
 *
 *     node scripts/run.mjs BINARY
 *
 * | MODEL             | provider:name, in place of the example agent                                  |
 * | ARTIFACTR_LISTEN  | The address; 127.0.0.1:7400 by default                                        |
 * | ARTIFACTR_RUN_DIR | The folder of the database, the secret and any artifactr.toml; .run by default |
 */

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, existsSync, mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const APP = join(ROOT, "sdk-ts/example/dist");
const AGENT = join(ROOT, "sdk-ts/example/agent/agent.mjs");
const BINARY = resolve(process.argv[2] ?? join(ROOT, "target/debug/artifactr"));
const FOLDER = resolve(process.env.ARTIFACTR_RUN_DIR || join(ROOT, ".run"));
const MODEL = process.env.MODEL || process.env.ARTIFACTR_MODEL;
const OPTIONS = { cwd: FOLDER, env: { ARTIFACTR_LOG: "artifactr=warn", ...process.env } };

try {
  prepare();
  process.exit(await serve(MODEL || `ag-ui:${await startAgent()}`));
} catch (error) {
  console.error(`error: ${error instanceof Error ? error.message : error}`);
  process.exit(1);
}

function prepare() {
  if (!existsSync(BINARY)) throw new Error(`there is no server at ${BINARY}; build it with \`make build\``);
  if (!existsSync(join(APP, "index.html"))) throw new Error("the example app is not built; build it with `make app`");
  try {
    mkdirSync(FOLDER, { recursive: true });
    accessSync(FOLDER, constants.W_OK);
  } catch (error) {
    throw new Error(`cannot keep data in ${FOLDER} (${Object(error).code}); name another folder in ARTIFACTR_RUN_DIR`);
  }
}

/** The agent is a thread of this process, so it cannot be left behind. Returns its URL. */
async function startAgent() {
  const agent = new Worker(AGENT, { argv: ["0"], stdout: true });
  const url = await Promise.race([announcedUrl(agent.stdout), once(agent, "exit").then(() => undefined)]);
  if (!url) throw new Error("the example agent did not start; use a model instead, with MODEL=provider:name");
  return url;
}

/** Runs the server until it ends, and returns its exit code. @param {string} model */
async function serve(model) {
  const server = spawn(BINARY, ["serve", "--static", APP, "--model", model], { ...OPTIONS, stdio: "pipe" });
  const closed = once(server, "close");
  const stop = () => server.kill("SIGTERM");
  for (const event of ["SIGINT", "SIGTERM", "SIGHUP", "exit"]) process.on(event, stop);
  // The server's remedies name its flags, which are variables here.
  createInterface(server.stderr).on("line", (line) =>
    console.error(line.replace("--listen", "ARTIFACTR_LISTEN").replace("--model", "MODEL")),
  );

  const url = await Promise.race([announcedUrl(server.stdout), closed.then(() => undefined)]);
  if (url) console.log(await greeting(url.replace(/\/\/(0\.0\.0\.0|\[::\]):/, "//localhost:")));
  const [code, signal] = await closed;
  if (signal && !server.killed) throw new Error(`the server was ended by ${signal}; start it again with \`make run\``);
  return code ?? 0;
}

/** The address in a program's "listening on" line, unless it ends first. @param {import("node:stream").Readable} output */
async function announcedUrl(output) {
  for await (const line of createInterface(output)) {
    const url = /listening on (http:\/\/[^\s,]+)/.exec(line)?.[1];
    if (url) return url;
  }
}

/** @param {string[]} args */
async function mint(...args) {
  const { stdout } = await promisify(execFile)(BINARY, ["token", ...args], OPTIONS).catch((error) => {
    throw new Error(
      `no token could be minted: ${String(error.stderr || error.message)
        .trim()
        .replace(/^error: /, "")}`,
    );
  });
  return stdout.trim();
}

/** @param {string} url */
async function greeting(url) {
  const [alice, bob, assistant] = await Promise.all([
    mint("--user", "alice", "--name", "Alice"),
    mint("--user", "bob", "--name", "Bob"),
    mint("--agent", "assistant", "--name", "Assistant"),
  ]);
  const command = { type: "create_artifact", kind: "doc", data: { text: "# Hello" } };
  const agent = MODEL ? `uses ${MODEL}` : "follows simple rules. For a model: make run MODEL=provider:name";
  return `
artifactr is running at ${url}, with its data in ${FOLDER}.
Its agent ${agent}

Open these side by side, as two people:
  Alice  ${url}/#token=${alice}
  Bob    ${url}/#token=${bob}

Create a document from a shell:
  curl ${url}/v1/workspaces/demo/commands -H 'Authorization: Bearer ${alice}' -d '${JSON.stringify({ command_id: "first", command })}'

Add it to an MCP client, and have that work in the workspace "demo":
  claude mcp add --transport http artifactr ${url}/mcp --header 'Authorization: Bearer ${assistant}'

Ctrl-C stops it.`;
}
