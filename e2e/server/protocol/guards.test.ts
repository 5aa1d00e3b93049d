/** What stands in front of every surface: origins, hosts, rates, and the bounds of `--static` and of the log. */

import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, describe, expect, test } from "vitest";
import { Client, eventually, Socket } from "../../support/client.ts";
import { API_KEY } from "../../support/model.ts";
import { SECRET, token } from "../../support/server.ts";
import { TOOL_TOKEN } from "../../support/tool-server.ts";
import { furnish, MARK, pausedRun, rpc, SURFACES, serve, serveWithAgent } from "./support.ts";

const site = mkdtempSync(join(tmpdir(), "artifactr-site-"));
writeFileSync(join(site, "index.html"), "the app");
writeFileSync(join(site, "app.js"), "the script");
afterAll(() => rmSync(site, { recursive: true }));

const RATE = 5;
const server = await serve({
  args: ["--static", site],
  config: `
    [http]
    origins = ["https://app.example.test", "https://*.preview.example.test"]
    hosts = ["docs.example.test"]

    [limits]
    commands_per_second = ${RATE}`,
});
const alice = await Client.open(server.url);

/** A request to the server whose path and `Host` go exactly as given, which `fetch` does not allow. */
async function raw(path: string, headers: Record<string, string> = {}, method = "GET") {
  const sent = request(server.url, { path, method, headers: { ...alice.headers, ...headers } }).end();
  const [response] = (await once(sent, "response")) as [IncomingMessage];
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

describe("a page's origin", () => {
  test.for([
    "https://app.example.test",
    "https://pr-7.preview.example.test",
    "http://localhost:5173",
    "http://[::1]:3000",
  ])("%s may call each surface, and read the answers", async (origin) => {
    const asking = {
      origin,
      "access-control-request-method": "POST",
      "access-control-request-headers": "authorization",
    };
    const preflight = await fetch(`${alice.base}/commands`, { method: "OPTIONS", headers: asking });
    expect([preflight.ok, Object.fromEntries(preflight.headers)]).toMatchObject([
      true,
      { "access-control-allow-origin": origin, "access-control-allow-headers": "authorization" },
    ]);
    const refused = await fetch(`${alice.base}/snapshot`, { headers: { origin } });
    expect([refused.status, refused.headers.get("access-control-allow-origin")]).toEqual([401, origin]);

    const listed = await rpc(alice, "tools/list", {}, { origin });
    expect(listed.status).toBe(200);
    expect(listed.headers.get("access-control-expose-headers")).toContain("mcp-session-id");
    (await Socket.open(alice.base, { origin })).close();
  });

  test.for([
    "https://other.example.test",
    "http://app.example.test",
    "https://app.example.test.other.test",
    "https://preview.example.test",
    "http://localhost.other.test",
    "http://127.0.0.1.other.test",
    "null",
  ])("%s is refused on each surface, with the remedy", async (origin) => {
    const base = new URL(alice.base).pathname;
    for (const [method, path] of [
      ["GET", `${base}/snapshot`],
      ["GET", `${base}/sse`],
      ["OPTIONS", `${base}/commands`],
      ["POST", `${base}/commands`],
      ["POST", "/mcp"],
    ]) {
      const { status, headers, body } = await raw(path, { origin }, method);
      expect([status, headers["access-control-allow-origin"]]).toEqual([403, undefined]);
      expect(JSON.parse(body).detail.message).toContain("`origins` in [http]");
    }
    await expect(Socket.open(alice.base, { ...alice.headers, origin })).rejects.toThrow("403");
  });

  test("is allowed when it is the server's own", async () => {
    const headers = { host: "docs.example.test", origin: "https://docs.example.test" };
    expect((await raw("/v1/me", headers)).status).toBe(200);
  });
});

test.for([
  ["localhost:7400", 200],
  ["[::1]:7400", 200],
  ["DOCS.example.test:8443", 200],
  ["rebound.example.test", 403],
  ["localhost.example.test", 403],
] as const)("the host %s gets %i, and a probe is answered under any", async ([host, status]) => {
  expect((await raw("/v1/me", { host })).status).toBe(status);
  expect((await raw("/mcp", { host }, "POST")).status === 403).toBe(status === 403);
  expect((await raw("/healthz", { host })).status).toBe(200);
});

describe("past the rate limit", () => {
  const tick = { type: "record_event", name: "tick" };

  /** Sends bursts until one command is refused, and returns its id with what `send` gave for it. */
  async function flood<T>(send: (id: string) => Promise<T>, isRefusal: (reply: T) => boolean) {
    const one = async (id: string) => ({ id, reply: await send(id) });
    const burst = () => Promise.all(Array.from({ length: RATE * 4 }, () => one(crypto.randomUUID())));
    return eventually(async () => (await burst()).find(({ reply }) => isRefusal(reply)), "a refusal");
  }

  test("REST answers 429 with Retry-After, remembers nothing, and serves others", async () => {
    const eager = await Client.open(server.url, "eager");
    const post = (command_id: string) =>
      eager.request("commands", { method: "POST", body: JSON.stringify({ command_id, command: tick }) });
    const { id, reply } = await flood(post, ({ status }) => status === 429);
    expect(reply.headers.get("retry-after")).toBe("1");
    expect(reply.body.rejection).toMatchObject({ type: "rate_limited", message: expect.stringContaining(`${RATE}`) });

    expect((await (await eager.as("calm")).send(tick)).ok).toBe(true);
    expect((await (await eager.as("eager", { tenant: "globex" })).send(tick)).ok).toBe(true);
    expect(JSON.stringify(await eager.get("events"))).not.toContain(id);
    await eventually(async () => (await post(id)).status === 200, "the command to get through");
  });

  test("an MCP call is a tool error that says how long to wait", async () => {
    const eager = await Client.open(server.url, "agent");
    const { reply } = await flood(
      (id) => SURFACES.MCP(eager, tick, id),
      ({ rejection }) => rejection,
    );
    expect(reply.rejection).toMatchObject({ type: "rate_limited", retry_after_ms: expect.any(Number) });
  });

  test("a socket is read more slowly, and none of its commands is refused", async () => {
    const socket = await (await Client.open(server.url, "typist")).socket();
    const started = performance.now();
    const ids = Array.from({ length: RATE * 3 }, () => socket.command(tick));
    const frames = await socket.until((frame) => frame.type === "command_result" && frame.command_id === ids.at(-1));
    expect(frames.filter(({ ok }) => ok).map(({ command_id }) => command_id)).toEqual(ids);
    expect(performance.now() - started).toBeGreaterThan(1500);
  });
});

describe("--static", () => {
  test.for([
    ["/app.js", "the script"],
    ["/", "the app"],
    ["/documents/brief", "the app"],
    ["/v1/unknown", "not_found"],
  ])("answers %s with %s", async ([path, body]) => {
    expect((await raw(path)).body).toContain(body);
  });

  test("serves no hidden file and follows no link out of its folder, but serves .well-known and links within", async () => {
    for (const folder of [".well-known", "linked"]) mkdirSync(join(site, folder));
    for (const file of [".env", ".well-known/security.txt"]) writeFileSync(join(site, file), "text");
    symlinkSync(server.folder, join(site, "up"));
    symlinkSync(join(server.folder, "artifactr.toml"), join(site, "linked/index.html"));
    symlinkSync("app.js", join(site, "latest.js"));
    const paths = [
      "/.env",
      "/%2eenv",
      "/up/artifactr.toml",
      "/linked/",
      "/up/artifactr.toml%2f",
      "//up//artifactr.toml/",
      "/.well-known/security.txt",
      "/latest.js",
    ];
    const replies = await Promise.all(paths.map((path) => raw(path)));
    expect(replies.map(({ status }) => status)).toEqual([404, 404, 404, 404, 404, 404, 200, 200]);
  });

  const beside = `${basename(server.folder)}/artifactr.toml`;
  test.for([
    ["dots", `/../${beside}`],
    ["encoded dots", `/%2e%2e/${beside}`],
    ["an encoded slash", `/..%2f${beside}`],
    ["a backslash", `/..%5c${beside}`],
    ["an absolute path", `/${server.folder}/artifactr.toml`],
    ["a NUL", `/app.js%00/../../${beside}`],
  ])("serves nothing outside its folder for a path with %s", async ([, path]) => {
    const { status, body } = await raw(path);
    expect(body).not.toContain(SECRET);
    expect(status).toBeLessThan(500);
  });
});

describe("the log", async () => {
  const FIXED = "fixed-token-0123456789";
  const config = `[[auth.tokens]]\ntoken = "${FIXED}"\ntenant = "acme"\nactor = { kind = "user", id = "fixed" }\nworkspaces = ["*"]`;
  const logged = await serveWithAgent({ config, env: { ARTIFACTR_LOG: "artifactr=trace" } });

  test("holds no secret, token or content, even at its most detailed", async () => {
    const user = await Client.open(logged.url);
    await furnish(user);
    await user.do("answer_deferred", { ...(await pausedRun(user, "u", "approval")), approved: true });
    await user.logAfter("run_ended");
    const bearers = [user.token, FIXED, await token("late", { exp: 1 }), "a-token-that-is-not-known"];
    for (const bearer of bearers) {
      const caller = new Client(logged.url, user.workspace, bearer);
      for (const send of Object.values(SURFACES)) await send(caller, { type: "record_event", name: MARK });
      await caller.request(`nothing?token=${bearer}`);
      const socket = await Socket.open(user.base);
      socket.put({ type: "hello", protocol: "artifactr.v0", token: bearer });
      await socket.closed;
    }
    const events = JSON.stringify(await user.get("events"));
    await logged.kill("SIGTERM");

    expect(logged.output).toContain('"message":"stopped"');
    const secrets = [SECRET, API_KEY, TOOL_TOKEN, ...bearers];
    expect([...secrets, MARK].filter((secret) => logged.output.includes(secret))).toEqual([]);
    expect(secrets.filter((secret) => events.includes(secret))).toEqual([]);
  });
});
