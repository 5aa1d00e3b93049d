/** A bare client of the protocol, for tests that must not depend on the SDK. */

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import WebSocket from "ws";
import { token } from "./server.ts";

// biome-ignore lint/suspicious/noExplicitAny: tests look into whatever the server sent
export type Json = any;

/** Polls until `check` gives something truthy. */
export async function eventually<T>(check: () => T | Promise<T>, what: string, ms = 30_000): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + ms; Date.now() < deadline; await sleep(20)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`Timed out waiting for ${what}`);
}

/** One caller in one workspace. */
export class Client {
  constructor(
    readonly url: string,
    readonly workspace: string,
    readonly token: string,
  ) {}

  /** A client for `user` in a new workspace. */
  static async open(url: string, user = "alice", claims: Record<string, unknown> = {}): Promise<Client> {
    return new Client(url, `w-${randomUUID()}`, await token(user, claims));
  }

  /** The same workspace, as someone else. */
  async as(user: string, claims: Record<string, unknown> = {}): Promise<Client> {
    return new Client(this.url, this.workspace, await token(user, claims));
  }

  /** The same caller, at another node. */
  at(url: string): Client {
    return new Client(url, this.workspace, this.token);
  }

  get base(): string {
    return `${this.url}/v1/workspaces/${encodeURIComponent(this.workspace)}`;
  }

  get headers(): Record<string, string> {
    return { authorization: `Bearer ${this.token}` };
  }

  async request(path: string, init: RequestInit = {}): Promise<{ status: number; body: Json; headers: Headers }> {
    const response = await fetch(`${this.base}/${path}`, { ...init, headers: { ...this.headers, ...init.headers } });
    return { status: response.status, body: await response.json(), headers: response.headers };
  }

  /** A read that must succeed. */
  async get(path: string): Promise<Json> {
    const { status, body } = await this.request(path);
    if (status !== 200) throw new Error(`GET ${path}: ${status} ${JSON.stringify(body)}`);
    return body;
  }

  /** A command's result, whatever it is. */
  async send(command: Json, commandId: string = randomUUID()): Promise<Json> {
    const body = JSON.stringify({ command_id: commandId, command });
    return (await this.request("commands", { method: "POST", body })).body;
  }

  /** A command that must succeed. Returns its outcome. */
  async do(type: string, fields: Json = {}): Promise<Json> {
    const result = await this.send({ type, ...fields });
    if (!result.ok) throw new Error(`${type}: ${JSON.stringify(result)}`);
    return result.outcome;
  }

  /** The log, once it holds `count` events of this type. */
  logAfter(type: string, count = 1): Promise<Json[]> {
    const check = async () => {
      const log: Json[] = await this.get("events");
      return log.filter((envelope) => envelope.event.type === type).length >= count ? log : undefined;
    };
    return eventually(check, `${count} × ${type}`);
  }

  /** A socket that has sent its hello. */
  async socket(hello: Json = {}): Promise<Socket> {
    const socket = await Socket.open(this.base, this.headers);
    socket.put({ type: "hello", protocol: "artifactr.v1", ...hello });
    return socket;
  }
}

export class Socket {
  /** Every frame so far. */
  readonly frames: Json[] = [];
  readonly closed: Promise<{ code: number; reason: string }>;
  private taken = 0;

  private constructor(readonly raw: WebSocket) {
    raw.on("message", (data) => this.frames.push(JSON.parse(String(data)))).on("error", () => {});
    this.closed = new Promise((resolve) => raw.on("close", (code, reason) => resolve({ code, reason: `${reason}` })));
  }

  /** A socket that has said nothing yet. */
  static async open(base: string, headers: Record<string, string> = {}): Promise<Socket> {
    const socket = new Socket(new WebSocket(`${base.replace("http", "ws")}/stream`, "artifactr.v1", { headers }));
    await once(socket.raw, "open");
    return socket;
  }

  put(frame: Json): void {
    this.raw.send(JSON.stringify(frame));
  }

  command(command: Json, commandId: string = randomUUID()): string {
    this.put({ type: "command", command_id: commandId, command });
    return commandId;
  }

  /** The frames since the last call, up to the first whose type, or whose event's type, is `wanted`. */
  async until(wanted: string | ((frame: Json) => boolean)): Promise<Json[]> {
    const matches = (frame: Json) =>
      typeof wanted === "string" ? frame.type === wanted || frame.event?.type === wanted : wanted(frame);
    const found = () => this.frames.findIndex((frame, index) => index >= this.taken && matches(frame)) + 1;
    const [start, end] = [this.taken, await eventually(found, `the frame ${wanted}`)];
    this.taken = end;
    return this.frames.slice(start, end);
  }

  close(): void {
    this.raw.terminate();
  }
}
