/**
 * Measures the built SDK against a server of its own, on loopback.
 *
 *     make sdk && ARTIFACTR_BIN=target/release/artifactr node bench/sdk.mjs
 */

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { on, once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { connect, memoryStorage } from "../sdk-ts/dist/index.js";
import { downloadSize } from "../sdk-ts/scripts/size.mjs";

const WebSocket = createRequire(new URL("../sdk-ts/", import.meta.url))("ws");
const EVENTS = Number(process.env.EVENTS ?? 50_000);
const ROUNDS = 9;
const KEYSTROKES = 300;
const GIVE_UP_MS = 600_000;

const tokens = Array.from({ length: 4 }, () => randomUUID());
const [token] = tokens;
const grant = (token, index) => `[[auth.tokens]]
token = "${token}"
tenant = "bench"
actor = { kind = "user", id = "user${index}" }
workspaces = ["*"]
`;
const CONFIG = `[limits]\ncommands_per_second = 1000000\n${tokens.map(grant).join("")}`;

async function startServer() {
  const folder = mkdtempSync(join(tmpdir(), "artifactr-bench-"));
  writeFileSync(join(folder, "artifactr.toml"), CONFIG);
  const binary = resolve(process.env.ARTIFACTR_BIN ?? "target/release/artifactr");
  const server = spawn(binary, ["serve", "--listen", "127.0.0.1:0"], { cwd: folder });
  process.on("exit", () => {
    server.kill("SIGKILL");
    rmSync(folder, { recursive: true, force: true });
  });
  let output = "";
  return new Promise((resolve, reject) => {
    for (const stream of [server.stdout, server.stderr]) {
      stream.on("data", (bytes) => {
        output += bytes;
        const url = /listening on (http:\/\/[\d.:]+)/.exec(output)?.[1];
        if (url) resolve(url);
      });
    }
    server.on("error", reject).on("close", () => reject(new Error(`The server ended:\n${output}`)));
  });
}

/** Appends `commands` over a bare socket, so that filling the log does not depend on what is measured. */
async function fill(workspace, commands, token = tokens[0]) {
  const socket = new WebSocket(`${url.replace("http", "ws")}/v1/workspaces/${workspace}/stream`, "artifactr.v1");
  await once(socket, "open");
  socket.send(JSON.stringify({ type: "hello", protocol: "artifactr.v1", token, from_head: true }));
  let [sent, answered] = [0, 0];
  const send = () =>
    socket.send(JSON.stringify({ type: "command", command_id: `c${sent}`, command: commands[sent++] }));
  while (sent < Math.min(256, commands.length)) send();
  for await (const [bytes] of on(socket, "message")) {
    const { type, ok } = JSON.parse(bytes);
    if (type !== "command_result") continue;
    if (!ok) throw new Error(`A command was refused: ${bytes}`);
    if (++answered === commands.length) break;
    if (sent < commands.length) send();
  }
  socket.terminate();
}

const quantile = (values, q) => values.toSorted((a, b) => a - b)[Math.floor(values.length * q)];

/** A client that was away for `EVENTS` events catches up: from `connect` to `ready`, through the socket to the view. */
async function catchUp(name, command, { isShown = true, authors = 1 } = {}) {
  const options = { url, token, workspace: randomUUID(), storage: memoryStorage() };
  const first = connect(options);
  await Promise.all([first.create("doc", { text: "Revision 0." }, { id: "doc" }), first.createThread({ id: "t" })]);
  await first.close();
  const commands = Array.from({ length: EVENTS }, (_, index) => command(index));
  const shareOf = (author) => commands.filter((_, index) => index % authors === author);
  await Promise.all(tokens.slice(0, authors).map((token, author) => fill(options.workspace, shareOf(author), token)));

  const rates = [];
  for (let round = 0; round < ROUNDS; round += 1) {
    const start = performance.now();
    // It writes nothing, so that each round starts from the same place.
    const ws = connect({ ...options, storage: { ...options.storage, write: async () => {} } });
    if (isShown) ws.thread("t");
    await ws.ready;
    const { messages } = isShown ? ws.thread("t") : {};
    const seconds = (performance.now() - start) / 1000;
    const applied = ws.artifact("doc").version - 1 + (messages ?? ws.thread("t").messages).length;
    if (applied !== EVENTS) throw new Error(`${applied} of ${EVENTS} events reached the view.`);
    rates.push(applied / seconds);
    await ws.close();
  }
  console.log(`Events applied, ${name}: ${Math.round(quantile(rates, 0.5))}/s (median of ${ROUNDS} × ${EVENTS})`);
}

/** From `edit` to the new view, which is synchronous. Each edit is confirmed before the next, and so is sent itself. */
async function edits(name, kind, data, change, count = KEYSTROKES) {
  const ws = connect({ url, token, workspace: randomUUID() });
  await ws.create(kind, data, { id: "a" });
  const times = [];
  for (let index = 0; index < count; index += 1) {
    const start = performance.now();
    const edit = ws.edit("a", (draft) => change(draft, index));
    ws.artifact("a");
    times.push(performance.now() - start);
    await edit;
  }
  await ws.close();
  const [median, p99] = [0.5, 0.99].map((q) => quantile(times, q).toFixed(2));
  console.log(`${name}: median ${median} ms, p99 ${p99} ms (${count} edits)`);
}

/** The first load, each read, and each command from its call to its outcome, with `size` artifacts, threads and proposals. */
async function width(size) {
  const [workspace, ids] = [randomUUID(), Array.from({ length: size }, (_, index) => `${index}`)];
  const change = { type: "create_artifact", kind: "doc", data: { text: "Some words." } };
  const commands = (id) => [
    { ...change, artifact_id: id },
    { type: "create_thread", thread_id: id },
    { type: "propose_change", proposal_id: id, change },
  ];
  await fill(workspace, ids.flatMap(commands));
  const figures = [];
  const time = async (name, count, go) => {
    const times = [];
    for (const id of ids.slice(0, count)) {
      const start = performance.now();
      await go(id);
      times.push(performance.now() - start);
    }
    figures.push(`${name} ${quantile(times, 0.5).toFixed(2)}`);
  };
  const ws = connect({ url, token, workspace, lazy: true });
  await time("load", 1, () => {
    ws.connect();
    return ws.ready;
  });
  await time("lists", 1, () => [ws.artifacts(), ws.threads(), ws.proposals()]);
  await time("create", 20, () => ws.create("doc", { text: "More words." }));
  await time("edit", 20, (id) => ws.edit(id, (doc) => Object.assign(doc, { title: "Plans" })));
  await time("restore", 20, (id) => ws.restore(id, 1));
  await time("archive", 20, (id) => ws.archive(id));
  await time("propose", 20, () => ws.propose(change));
  await time("withdraw", 20, (id) => ws.withdraw(id));
  await time("createThread", 20, () => ws.createThread());
  await time("post", 20, (id) => ws.post(id, "Hello."));
  await time("thread", 20, (id) => ws.thread(id));
  await ws.close();
  console.log(`${size} each of artifacts, threads and proposals, ms: ${figures.join(", ")}`);
}

setTimeout(() => {
  throw new Error("The benchmark took too long.");
}, GIVE_UP_MS);
const url = await startServer();

const kb = (bytes) => `${(bytes / 1000).toFixed(1)} KB`;
const { script, wasm, total } = await downloadSize();
console.log(`Download, gzipped: ${kb(total)} (script ${kb(script)}, wasm ${kb(wasm)})`);

await catchUp("text edits", (index) => ({
  type: "edit_artifact",
  artifact_id: "doc",
  base_version: index + 1,
  patch: { kind: "text_edits", edits: [{ old: ` ${index}.`, new: ` ${index + 1}.` }] },
}));
const post = () => ({ type: "post_message", thread_id: "t", content: "word ".repeat(40) });
await catchUp("messages of 200 bytes by four people, in a thread that is not shown", post, {
  isShown: false,
  authors: 4,
});
await catchUp("the same in a thread that is shown", post, { authors: 4 });

const lines = Array.from({ length: 45_000 }, (_, index) => `Line ${index} of a long document, and some more words.\n`);
const textOf = (bytes) => ({ text: lines.join("").slice(0, bytes) });
const typeAt = (at) => (doc, index) => {
  doc.text = `${doc.text.slice(0, at + index)}${"typing "[index % 7]}${doc.text.slice(at + index)}`;
};
for (const bytes of [1000, 20_000, 200_000, 2_000_000]) {
  await edits(`One keystroke in a ${bytes / 1000} KB document`, "doc", textOf(bytes), typeAt(bytes / 2));
}
const dashed = { text: textOf(200_000).text.replaceAll("and", "—") };
await edits("One keystroke in 200 KB of text beyond ASCII", "doc", dashed, typeAt(100_000));

const finish = (plan, index) => {
  plan.tasks[`t${index}`].status = "done";
};
for (const size of [100, 1000, 10_000]) {
  const tasks = Array.from({ length: size }, (_, index) => [`t${index}`, { title: `Task ${index}` }]);
  await edits(`One task in a plan of ${size}`, "plan", { tasks: Object.fromEntries(tasks) }, finish, 100);
}
for (const size of [100, 1000, 10_000]) await width(size);
process.exit();
