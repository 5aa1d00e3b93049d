/** Gives each test servers, databases, proxies and a model of its own, and ends them after it. */

import { readdirSync, readFileSync } from "node:fs";
import { test as base } from "vitest";
import { Client, eventually, type Json, type Socket } from "../support/client.ts";
import { Model } from "../support/model.ts";
import { Postgres } from "../support/postgres.ts";
import { TcpProxy } from "../support/proxy.ts";
import { createPostgresDatabase, Server, type ServerOptions } from "../support/server.ts";

export class Rig {
  readonly servers: Server[] = [];
  private readonly endings: (() => unknown)[] = [];

  /** Runs `ending` after the test, before whatever was set up earlier is ended. */
  defer(ending: () => unknown): void {
    this.endings.unshift(ending);
  }

  async server(options: ServerOptions = {}): Promise<Server> {
    const server = await Server.start(options);
    this.servers.push(server);
    this.defer(() => server.dispose());
    return server;
  }

  /** A node on one new PostgreSQL database, unless `options` name another, and a client there. */
  async node(options: ServerOptions = {}): Promise<[Server, Client]> {
    const server = await this.server({ database: "postgres", ...options });
    return [server, await Client.open(server.url)];
  }

  /** Two nodes, `a` and `b`, and one person's client at each. With `proxied`, `b` reaches the database by `link`. */
  async pair({ proxied = false, ...options }: ServerOptions & { proxied?: boolean } = {}) {
    const database = options.database ?? (await createPostgresDatabase());
    const link = await this.proxy(database);
    const [[a, atA], b] = await Promise.all([
      this.node({ ...options, database }),
      this.server({ ...options, database: proxied ? link.url : database }),
    ]);
    return { a, b, atA, atB: atA.at(b.url), link };
  }

  async model(): Promise<Model> {
    const model = await Model.start();
    this.defer(() => model.close());
    return model;
  }

  async postgres(): Promise<Postgres> {
    const postgres = await Postgres.create();
    this.defer(() => postgres.dispose());
    return postgres;
  }

  async proxy(target: string): Promise<TcpProxy> {
    const proxy = await TcpProxy.start(target);
    this.defer(() => proxy.close());
    return proxy;
  }

  /** Ends everything, even if some of it fails. */
  async end(): Promise<void> {
    const failures: unknown[] = [];
    for (const ending of this.endings) await (async () => ending())().catch((error) => failures.push(error));
    if (failures.length > 0) throw failures[0];
  }
}

export const test = base.extend<{ rig: Rig }>({
  rig: async ({ onTestFailed }, use) => {
    const rig = new Rig();
    onTestFailed(() => console.error(rig.servers.map((server) => server.output.slice(-2500)).join("\n---\n")));
    await use(rig);
    await rig.end();
  },
});

/** `1, 2, … count`. */
export const upTo = (count: number): number[] => Array.from({ length: count }, (_, index) => index + 1);

export const note = (data: Json = null): Json => ({ type: "record_event", name: "note", data });

export const createDoc = (artifact_id: string, text: string): Json => ({
  type: "create_artifact",
  kind: "doc",
  artifact_id,
  data: { text },
});

export const editDoc = (artifact_id: string, base_version: number, old: string, text: string): Json => ({
  type: "edit_artifact",
  artifact_id,
  base_version,
  patch: { kind: "text_edits", edits: [{ old, new: text }] },
});

/** A command's HTTP response, for when its status matters. */
export function post(client: Client, command: Json, command_id: string, headers: Record<string, string> = {}) {
  return client.request("commands", { method: "POST", headers, body: JSON.stringify({ command_id, command }) });
}

/** Sends a command again and again, as a client does, until it has a result. */
export function insist(client: Client, command: Json, commandId: string): Promise<Json> {
  const attempt = async () => {
    const { status, body } = await post(client, command, commandId);
    return status === 503 ? undefined : body;
  };
  return eventually(attempt, `a result for ${commandId}`, 60_000);
}

/** Opens a thread with a message, and returns the id of the run that it starts. */
export async function startRun(client: Client, thread_id: string, content: string): Promise<string> {
  await client.do("create_thread", { thread_id });
  return (await client.do("post_message", { thread_id, content })).run_id;
}

/** A socket that has had its replay. */
export async function follow(client: Client, hello: Json = {}): Promise<Socket> {
  const socket = await client.socket(hello);
  await socket.until("replay_complete");
  return socket;
}

export const ofType = (frames: Json[], type: string): Json[] => frames.filter((frame) => frame.type === type);

/** The events of one type in a log. */
export const eventsIn = (log: Json[], type: string): Json[] =>
  ofType(
    log.map((envelope) => envelope.event),
    type,
  );

export const statusOf = async (url: string): Promise<number> => (await fetch(url)).status;

/** A number from the server's `/proc/PID/status`, such as `VmRSS` (in KiB) or `Threads`. */
export function processStatus(server: Server, field: string): number {
  return Number(
    new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${server.process.pid}/status`, "utf8"))?.[1],
  );
}

/** Pauses a server. A signal is not instant, so this waits until every thread has stopped. */
export async function freeze(server: Server): Promise<void> {
  const threads = `/proc/${server.process.pid}/task`;
  const isStopped = (thread: string) => /State:\s+T/.test(readFileSync(`${threads}/${thread}/status`, "utf8"));
  server.process.kill("SIGSTOP");
  await eventually(() => readdirSync(threads).every(isStopped), "the server to stop");
}

/** The metrics of a server that was started with `--metrics`, by series. */
export async function metricsOf(server: Server): Promise<Record<string, number>> {
  const line = await eventually(() => /^.*serving metrics.*$/m.exec(server.output)?.[0], "the metrics' address");
  const text = await (await fetch(`http://${JSON.parse(line).address}/metrics`)).text();
  return Object.fromEntries([...text.matchAll(/^(\w\S*) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]));
}
