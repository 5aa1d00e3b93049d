import { exec } from "node:child_process";
import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { decodeJwt } from "jose";
import { chromium } from "playwright-core";
import { describe, expect, onTestFinished, test } from "vitest";
import { Mcp } from "../server/protocol/mcp-clients.ts";
import { Client, eventually } from "../support/client.ts";
import { SECRET } from "../support/server.ts";
import { folderWith } from "./folder.ts";

const shell = async (line: string) => (await promisify(exec)(line)).stdout;
const JWTS = /eyJ[\w.-]+/g;

async function tokenFrom(folder: ReturnType<typeof folderWith>, ...args: string[]): Promise<string> {
  const { code, stdout } = await folder.run("token", ...args);
  expect(code).toBe(0);
  return stdout.trim();
}

describe("with no configuration", () => {
  test("the printed curl line creates a document, which the printed agent's token edits over MCP", async () => {
    const { url, output } = await folderWith().serve();
    const agent = await eventually(() => output.stdout.match(JWTS)?.[1], "both tokens");
    const result = JSON.parse(await shell(`${/curl .*/.exec(output.stdout)}`));
    expect(result.outcome).toMatchObject({ type: "applied", artifact_id: "hello" });

    const client = new Client(url, "demo", agent);
    const mcp = await Mcp.connect("2026-07-28", client);
    await mcp.ok("edit_text", { artifact_id: "hello", old: "Hello", new: "Hello, agent" });
    expect(await client.get("artifacts/hello")).toMatchObject({
      data: { text: "# Hello, agent" },
      updated_by: { kind: "external_agent" },
    });
    expect((await new Client(url, "demo", "").request("snapshot")).status).toBe(401);
  });

  test("the secret and the database are for their owner only, and the log is JSON with no token", async () => {
    const folder = folderWith();
    const { output, stop } = await folder.serve();
    for (const name of ["artifactr.secret", "artifactr.db", "artifactr.db-wal"]) {
      expect(statSync(folder.path(name)).mode & 0o777, name).toBe(0o600);
    }
    await stop();
    expect(output.stdout + output.stderr).not.toContain(readFileSync(folder.path("artifactr.secret"), "utf8").trim());
    expect(output.stderr).not.toMatch(JWTS);
    const lines = output.stderr.trim().split("\n");
    expect(lines.map((line) => JSON.parse(line).message)).toEqual(expect.arrayContaining(["listening", "stopped"]));
  });

  test("tokens and data outlive a restart, and a new secret revokes the tokens", async () => {
    const folder = folderWith();
    const token = await tokenFrom(folder, "--user", "alice");
    async function statusOfThread(create = false): Promise<number> {
      const { url, stop } = await folder.serve();
      const client = new Client(url, "w", token);
      if (create) await client.do("create_thread", { thread_id: "t" });
      return (await client.request("threads/t").finally(stop)).status;
    }
    expect([await statusOfThread(true), await statusOfThread()]).toEqual([200, 200]);
    rmSync(folder.path("artifactr.secret"));
    expect(await statusOfThread()).toBe(401);
  });

  test("the REST reference shows its routes with nothing from elsewhere", async () => {
    const { url } = await folderWith().serve();
    const executablePath = process.env.CHROMIUM ?? (await shell("command -v chromium")).trim();
    const browser = await chromium.launch({ executablePath });
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    const foreign: string[] = [];
    const note = (address: string) => foreign.push(address);
    await page.route(
      (address) => address.origin !== url,
      (route) => route.abort().then(() => note(route.request().url())),
    );
    await page.goto(`${url}/v1/docs`, { timeout: 60_000 });
    await page.getByText("Send a command.").click({ timeout: 60_000 });
    await page.getByText("The result comes once it is on disk").waitFor();
    expect(foreign).toEqual([]);
  });
});

test("with authentication configured, no secret is made and no token is printed", async () => {
  const folder = folderWith({ "artifactr.toml": `[auth.jwt]\nsecret = "${SECRET}"` });
  const { output, stop } = await folder.serve();
  await stop();
  expect(output.stdout).toMatch(/^artifactr is listening on \S+\n$/);
  expect(existsSync(folder.path("artifactr.secret"))).toBe(false);
});

test("a variable stands in for its flag, and the flag goes before it", async () => {
  const folder = folderWith({ "other.toml": '[types.note]\nschema = "note.json"', "note.json": "{}" });
  const env = { ARTIFACTR_CONFIG: "other.toml", ARTIFACTR_DATABASE: "sqlite://variable.db" };
  const { url } = await folder.serve(["--database", "sqlite://flag.db"], env);
  const client = new Client(url, "w", await tokenFrom(folder, "--user", "alice"));
  expect(Object.keys((await client.get("../../types")).artifacts)).toEqual(["note"]);
  expect(["flag.db", "variable.db"].filter((name) => existsSync(folder.path(name)))).toEqual(["flag.db"]);
});

test.for(["SIGTERM", "SIGINT"] as const)("%s closes sockets with 1001, and exits with 0", async (signal) => {
  const folder = folderWith();
  const { url, stop } = await folder.serve();
  const socket = await new Client(url, "w", await tokenFrom(folder, "--user", "alice")).socket();
  await socket.until("replay_complete");
  expect(await stop(signal)).toBe(0);
  expect((await socket.closed).code).toBe(1001);
});

describe("init", () => {
  test("writes the types that the server has without it, and never overwrites", async () => {
    const folder = folderWith();
    const builtIn = await folder.run("schema", "types");
    expect(await folder.run("init")).toMatchObject({ code: 0, stdout: expect.stringContaining("artifactr.toml") });
    expect(await folder.run("schema", "types")).toEqual(builtIn);

    writeFileSync(folder.path("types/doc.json"), '{"title": "mine"}');
    rmSync(folder.path("types/plan.json"));
    expect(await folder.run("init")).toMatchObject({ code: 1, stderr: expect.stringContaining("already there") });
    expect(readFileSync(folder.path("types/doc.json"), "utf8")).toBe('{"title": "mine"}');
    expect(existsSync(folder.path("types/plan.json"))).toBe(false);
  });

  test("writes commented examples that work when they are uncommented", async () => {
    const folder = folderWith();
    await folder.run("init", "app");
    const file = folder.path("app/artifactr.toml");
    writeFileSync(file, readFileSync(file, "utf8").replace(/^# (?=\[|\w+ = )/gm, ""));
    writeFileSync(folder.path("app/types/rating.json"), "{}");
    const { url } = await folder.serve(["--config", file], { ARTIFACTR_SECRET: SECRET, BACKEND_TOKEN: SECRET });
    expect(Object.keys((await new Client(url, "w", SECRET).get("../../types")).feedback)).toEqual(["rating"]);
  });
});

describe("token", () => {
  const DAY = 24 * 3600;
  const MAPPED = `[auth.jwt]\nsecret = "${SECRET}"\nissuer = "me"\naudience = "it"\nclaims = { tenant = "/org/id" }`;

  test.for([
    ["--user alice", "", { tenant: "default", access: "write", actor: { kind: "user", id: "alice" } }, 30 * DAY],
    ["--agent bot --name Bot --expires-in 12h", "", { actor: { kind: "external_agent", name: "Bot" } }, DAY / 2],
    ["--system ci --access read --expires-in 7d", "", { access: "read", actor: { kind: "system" } }, 7 * DAY],
    ["--user alice --tenant acme", MAPPED, { tenant: "acme" }, 30 * DAY],
  ] as const)("%s mints what the server then accepts", async ([args, config, me, lifetime]) => {
    const folder = folderWith({ "artifactr.toml": config });
    const { url } = await folder.serve();
    const token = await tokenFrom(folder, ...args.split(" "));
    expect(await new Client(url, "w", token).get("../../me")).toMatchObject(me);
    expect(Math.abs(Number(decodeJwt(token).exp) - Date.now() / 1000 - lifetime)).toBeLessThan(100);
  });

  test("--workspace opens only the workspaces that match", async () => {
    const folder = folderWith();
    const { url } = await folder.serve();
    const token = await tokenFrom(folder, "--user", "alice", "--workspace", "team-*", "--workspace", "solo");
    const status = async (workspace: string) => (await new Client(url, workspace, token).request("snapshot")).status;
    expect(await Promise.all(["team-a", "solo", "other"].map(status))).toEqual([200, 200, 403]);
  });

  test.for([
    ["", "--user"],
    ["--user a --agent b", "--agent"],
    ["--user a --access admin", "`propose`"],
    ["--user a --expires-in soon", "--expires-in"],
    ["--user ..", "--user"],
  ])("%j is refused, naming %s", async ([args, cause]) => {
    const refused = await folderWith().run("token", ...args.split(" ").filter(Boolean));
    expect(refused).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
  });
});
