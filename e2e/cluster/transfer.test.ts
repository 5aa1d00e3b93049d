import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { type Client, eventually, type Json } from "../support/client.ts";
import type { Model } from "../support/model.ts";
import { query } from "../support/postgres.ts";
import { artifactr, BINARY, type Server } from "../support/server.ts";
import { auditLog } from "../trials/audit.ts";
import { Load } from "../trials/load.ts";
import { furnish, proveFurnished, readWhole } from "./furnish.ts";
import { follow, note, Rig, test, upTo } from "./rig.ts";

const cli = ({ database, folder }: Server, ...args: string[]) =>
  artifactr([...args, "--database", database], { cwd: folder });

function load(server: Server, text: string | Buffer) {
  writeFileSync(join(server.folder, "in.jsonl"), text);
  return cli(server, "import", "in.jsonl");
}

const shared = new Rig();
let model: Model;
let source: Server;
let client: Client;
/** An export of a small workspace of another tenant, and then of the furnished one. */
let lines: string[];

beforeAll(async () => {
  model = await shared.model();
  [source, client] = await shared.node({ database: "sqlite", config: model.config() });
  await furnish(client, model);
  await (await client.as("alice", { tenant: "aardvark" })).send(note());
  lines = (await cli(source, "export")).stdout.trimEnd().split("\n");
});
afterAll(() => shared.end());

test("a workspace goes from SQLite to PostgreSQL and back, beside running servers, and loses nothing", async ({
  rig,
}) => {
  const [reads, text] = [await readWhole(client), `${lines.join("\n")}\n`];
  const { seq, id } = reads.events.at(-2);
  let exported = text;
  for (const database of ["postgres", "sqlite"]) {
    const server = await rig.server({ database, config: model.config() });
    const moved = client.at(server.url);
    expect(await moved.get("events")).toEqual([]);
    const imported = await load(server, exported);
    expect(imported).toMatchObject({ code: 0, stderr: expect.stringContaining(`${reads.events.length + 1} events`) });
    expect(await readWhole(moved)).toEqual(reads);
    const resumed = await follow(moved, { resume_after_seq: seq, resume_after_id: id });
    expect(resumed.frames).toMatchObject([{ reset: false }, reads.events.at(-1), { type: "replay_complete" }]);
    exported = (await cli(server, "export")).stdout;
    expect(exported).toBe(text);
    await proveFurnished(moved, model);
  }
});

test.for(["sqlite", "postgres"])(
  "on %s, an export under load holds all that was acknowledged",
  async (database, { rig }) => {
    const [[server, writer], copy] = await Promise.all([rig.node({ database }), rig.server()]);
    const busy = await Load.prepare(writer);
    let exporting = true;
    const visit = busy.visit(() => exporting);
    await eventually(() => busy.answered > 600, "the load");
    const { head_seq } = await writer.get("snapshot");
    const exported = await cli(server, "export", "--output", "backup.jsonl");
    exporting = false;
    await visit;
    expect([exported.code, busy.answered]).toEqual([0, busy.sent.size]);
    const file = join(server.folder, "backup.jsonl");
    expect(statSync(file).mode & 0o077).toBe(0);

    expect(await cli(copy, "import", file)).toMatchObject({ code: 0 });
    const log = await auditLog(writer.at(copy.url));
    expect(log.length).toBeGreaterThanOrEqual(head_seq);
    expect(log).toEqual(await writer.get(`events?limit=${log.length}`));
  },
);

test("a run that was going at the export ends as abandoned in the copy", async ({ rig }) => {
  const [server, atServer] = await rig.node({ database: "sqlite", config: model.config() });
  const script = model.script([() => new Promise(() => {})], "Endless");
  await atServer.do("create_thread", { thread_id: "t" });
  await atServer.do("post_message", { thread_id: "t", content: "Endless" });
  await eventually(() => script.requests[0], "the model request");
  const copy = await rig.server({ database: "sqlite", config: model.config() });
  await load(copy, (await cli(server, "export")).stdout);
  expect((await atServer.at(copy.url).logAfter("run_ended")).at(-1).event.reason).toBe("abandoned");
});

test("an export can be of one tenant or workspace, and a failed one leaves the last backup alone", async () => {
  const names = async (...args: string[]) =>
    (await cli(source, "export", ...args)).stdout.match(/(?<=^\{"workspace":\{"tenant":")\w+/gm);
  expect(await names("--tenant", "aardvark")).toEqual(["aardvark"]);
  expect(await names("--tenant", "acme", "--workspace", client.workspace)).toEqual(["acme"]);

  expect(await cli(source, "export", "--workspace", "typo")).toMatchObject({ code: 1, stdout: "" });
  const file = join(source.folder, "last.jsonl");
  writeFileSync(file, "The last backup");
  expect(await cli(source, "export", "--workspace", "typo", "-o", file)).toMatchObject({ code: 1 });
  expect(await artifactr(["export", "--database", `${source.database}.typo`, "-o", file])).toMatchObject({ code: 1 });
  expect(readFileSync(file, "utf8")).toBe("The last backup");
  expect(readdirSync(source.folder).filter((name) => name.endsWith(".partial"))).toEqual([]);
});

test("an export replaces neither the database nor what is no plain file, and several to one file leave a whole one", async () => {
  const database = source.database.replace("sqlite://", "");
  for (const output of [database, `${database}-wal`, "."]) {
    expect(await cli(source, "export", "-o", output)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("--output names"),
    });
  }
  writeFileSync(join(source.folder, "shared.jsonl"), "");
  symlinkSync("shared.jsonl", join(source.folder, "latest"));
  const exports = await Promise.all(upTo(4).map(() => cli(source, "export", "-o", "latest")));
  expect(exports.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
  expect(readFileSync(join(source.folder, "shared.jsonl"), "utf8")).toBe(`${lines.join("\n")}\n`);
});

test("an export that is interrupted leaves no file", async ({ rig }) => {
  const [server, atServer] = await rig.node();
  await atServer.send(note());
  const proxy = await rig.proxy(server.database);
  proxy.inspect = (bytes, _, link) => bytes.includes("FROM journal") && link.mute();
  const child = spawn(BINARY, ["export", "--database", proxy.url, "-o", "backup.jsonl"], { cwd: server.folder });
  rig.defer(() => child.kill("SIGKILL"));
  const written = () => readdirSync(server.folder).filter((name) => /partial|backup/.test(name));
  await eventually(() => written().length, "the export to begin");
  child.kill("SIGINT");
  expect([await once(child, "close"), written()]).toEqual([[1, null], []]);
});

test("an import from a slow pipe reports its progress", async ({ rig }) => {
  const child = spawn(BINARY, ["import", "--database", `sqlite://${source.folder}/piped.db`]);
  rig.defer(() => child.kill("SIGKILL"));
  let [said, sent] = ["", 0];
  child.stderr.on("data", (bytes) => (said += bytes));
  const trickle = () => {
    child.stdin.write(`${lines[sent++]}\n`);
    return /read \d+ events? .* so far/.test(said);
  };
  await eventually(trickle, "a report");
  child.stdin.end(lines.slice(sent).join("\n"));
  expect(await once(child, "close")).toEqual([0, null]);
});

describe("an import that fails", () => {
  let target: Server;
  beforeAll(async () => {
    target = await shared.server({ database: "postgres" });
  });
  const rowsStored = async () => {
    const counts = "SELECT (SELECT count(*) FROM workspaces) + (SELECT count(*) FROM journal) AS rows";
    return Number((await query(target.database, counts))[0].rows);
  };
  /** The index of the last edit's line. */
  const at = () => lines.findLastIndex((line) => line.includes('"artifact_changed"'));
  const changed = (from: string | RegExp, to: string): Json => [
    lines.with(at(), lines[at()].replace(from, to)),
    at() + 1,
  ];

  test.for<[string, () => [string[], number]]>([
    ["is empty", () => [[], 1]],
    ["is some other JSON", () => [['{"hello":1}'], 1]],
    ["has a later format", () => [lines.with(0, '{"format":99}'), 1]],
    ["is cut between lines", () => [lines.slice(0, -1), lines.length]],
    ["is cut within a line", () => [[...lines.slice(0, at()), lines[at()].slice(0, 99)], at() + 1]],
    ["lacks an event", () => [lines.toSpliced(at(), 1), at() + 1]],
    ["lacks a row that is no event", () => [lines.toSpliced(99, 1), lines.length - 1]],
    ["repeats an event", () => [lines.toSpliced(at(), 0, lines[at()]), at() + 2]],
    ["has a patch that does not apply", () => changed('"old":"', '"old":"?')],
    ["has a stored result that is none", () => changed(/"result":\{.*?\}/, '"result":7')],
    ["has bytes that are not UTF-8", () => changed('"old":"', '"old":"\uffff')],
    ["goes on after its end", () => [[...lines, ...lines], lines.length + 1]],
  ])("on a file that %s names the line and changes nothing", async ([, spoil]) => {
    const [spoiled, line] = spoil();
    const bytes = Buffer.from(spoiled.join("\n"));
    if (bytes.includes("\uffff")) bytes[bytes.indexOf("\uffff")] = 0xff;
    const { code, stderr } = await load(target, bytes);
    expect([code, stderr]).toEqual([1, expect.stringMatching(new RegExp(`nothing was imported: line ${line}:`))]);
    expect(await rowsStored()).toBe(0);
  });

  test.for(["SIGINT", "SIGTERM"] as const)("on %s while it waits for input leaves nothing", async (signal) => {
    const before = await rowsStored();
    const child = spawn(BINARY, ["import", "--database", target.database]);
    shared.defer(() => child.kill("SIGKILL"));
    child.stdin.write(`${lines.slice(0, 20).join("\n")}\n`);
    await eventually(async () => (await rowsStored()) >= before + 3, "the first workspace to be written");
    expect(await (await client.at(target.url).as("alice", { tenant: "aardvark" })).get("events")).toEqual([]);
    child.kill(signal);
    await eventually(() => child.exitCode !== null || child.signalCode, "the import to end");
    expect(await rowsStored()).toBe(before);
  });

  test("by being killed leaves rows that an import clears away a day later, and no sooner", async ({ rig }) => {
    const server = await rig.server({ database: "postgres" });
    const unnamed = () => query(server.database, "SELECT id FROM workspaces WHERE tenant = ''");
    const child = spawn(BINARY, ["import", "--database", server.database]);
    rig.defer(() => child.kill("SIGKILL"));
    child.stdin.write(`${lines.slice(0, 20).join("\n")}\n`);
    await eventually(async () => (await unnamed()).length === 2, "both workspaces to be begun");
    const empty = '{"format":1}\n{"end":{"workspaces":0,"events":0,"rows":0}}';
    expect([(await load(server, empty)).code, (await unnamed()).length]).toEqual([0, 2]);

    await query(
      server.database,
      "UPDATE workspaces SET name = lpad((left(name, 12)::bigint - 86401)::text, 12, '0') || id",
    );
    expect((await load(server, empty)).code).toBe(0);
    expect(await query(server.database, "SELECT 1 FROM workspaces UNION ALL SELECT 1 FROM journal")).toEqual([]);

    // One that was only slow must not report success.
    child.stdin.on("error", () => {}).end(lines.slice(20).join("\n"));
    const [said, ended] = await Promise.all([text(child.stderr), once(child, "close")]);
    expect([ended[0], said]).toEqual([1, expect.stringContaining("a later import cleared it away")]);
    expect(await query(server.database, "SELECT 1 FROM workspaces UNION ALL SELECT 1 FROM journal")).toEqual([]);
  });

  test("by being cleared away just before its end does not report success", async ({ rig }) => {
    const server = await rig.server({ database: "postgres" });
    const child = spawn(BINARY, ["import", "--database", server.database]);
    rig.defer(() => child.kill("SIGKILL"));
    child.stdin.write(`${lines.slice(0, 20).join("\n")}\n`);
    const giveUpFirst = () => query(server.database, "UPDATE workspaces SET seq = -1 WHERE seq = 1 RETURNING id");
    await eventually(async () => (await giveUpFirst()).length, "the first workspace to be written");
    child.stdin.end(lines.slice(20).join("\n"));
    expect(await text(child.stderr)).toContain("nothing was imported: it took over a day");
    expect(await query(server.database, "SELECT 1 FROM workspaces")).toEqual([]);
  });

  test("on a workspace that exists adds none of the others either", async ({ rig }) => {
    const server = await rig.server({ database: "sqlite" });
    await client.at(server.url).send(note("mine"));
    expect((await load(server, lines.join("\n"))).stderr).toMatch(/line \d+: .*already has.*delete it first/);
    expect((await cli(server, "export")).stderr).toMatch(/\b1 events? of 1 workspace/);
  });
});
