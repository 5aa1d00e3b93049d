// What both trials share: a throwaway server on loopback, with something of every kind in one workspace.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, openSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { constants, tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

/** Where the tools are installed and their reports are kept. */
export const OUTPUT = fileURLToPath(new URL("../../../target/outside", import.meta.url));

for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(128 + constants.signals[signal]));

/** Ends a trial that could not be run, with another status than that of one that failed. */
export function giveUp(message) {
  console.error(message);
  process.exit(2);
}

export function serverBinary() {
  if (!process.argv[2]) giveUp(`Name the server: ${basename(process.argv[1])} target/debug/artifactr`);
  return resolve(process.argv[2]);
}

export function emptyFolder(name) {
  const folder = join(OUTPUT, name);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  return folder;
}

function start(program, args, options) {
  const child = spawn(program, args, options);
  process.on("exit", () => child.kill("SIGKILL"));
  return child;
}

/** Whether the program ran and succeeded. */
export async function run(program, args, options = {}) {
  const [status] = await once(start(program, args, { stdio: "inherit", ...options }), "exit").catch(() => []);
  return status === 0;
}

export async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** An AG-UI agent that answers at once, so that there are runs, and the chat routes' streams end. */
async function answer(request, response) {
  const { threadId, runId } = await json(request).catch(() => ({}));
  const messageId = `reply-${runId}`;
  const events = [
    { type: "RUN_STARTED", threadId, runId },
    { type: "TEXT_MESSAGE_START", messageId, role: "assistant" },
    { type: "TEXT_MESSAGE_CONTENT", messageId, delta: "Noted." },
    { type: "TEXT_MESSAGE_END", messageId },
    { type: "RUN_FINISHED", threadId, runId },
  ];
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
}

/** Starts a server that ends with this process, and keeps its log in `reports`. */
export async function startServer(binary, reports) {
  const cwd = mkdtempSync(join(tmpdir(), "artifactr-"));
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("ARTIFACTR_")));
  const log = join(reports, "server.log");
  const args = ["serve", "--listen", "127.0.0.1:0", "--model", `ag-ui:${await listen(answer)}`];
  const server = start(binary, args, { cwd, env, stdio: ["ignore", "pipe", openSync(log, "w")] });
  process.on("exit", () => rmSync(cwd, { recursive: true, force: true, maxRetries: 3 }));
  server.on("error", (error) => giveUp(`Cannot start the server: ${error.message}`));
  server.on("exit", () => {
    console.error(`The server stopped. See ${log}`);
    process.exit(1);
  });

  const [greeting] = await once(createInterface(server.stdout), "line");
  const [url] = greeting.match(/http:\/\/[\d.:]+/);
  const mint = (user) => execFileSync(binary, ["token", "--user", user], { cwd, env, encoding: "utf8" }).trim();
  // Someone else fills the workspace, because nobody may resolve their own proposal.
  return { url, token: mint("alice"), runId: await fill(url, mint("bob")) };
}

/** Gives the workspace `launch` an artifact, a proposal, a thread and a run, and returns the run's id. */
async function fill(url, token) {
  const edit = (base_version, old, replacement) => ({
    type: "edit_artifact",
    artifact_id: "brief",
    base_version,
    patch: { kind: "text_edits", edits: [{ old, new: replacement }] },
  });
  const commands = [
    { type: "create_artifact", artifact_id: "brief", kind: "doc", data: { text: "We ship on Friday." } },
    edit(1, "Friday", "Monday"),
    { type: "propose_change", proposal_id: "reword", change: edit(2, "ship", "launch") },
    { type: "create_thread", thread_id: "plan", title: "The plan" },
    { type: "post_message", thread_id: "plan", content: "Is Monday right?" },
  ];
  let result;
  for (const [index, command] of commands.entries()) {
    const response = await fetch(`${url}/v1/workspaces/launch/commands`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}` },
      body: JSON.stringify({ command_id: `fill-${index}`, command }),
    });
    result = await response.json();
    if (!result.ok) throw new Error(`${command.type} was refused: ${JSON.stringify(result)}`);
  }
  return result.outcome.run_id;
}
