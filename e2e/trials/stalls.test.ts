/** `STALL_SECONDS=90` is the long form, which waits until every kind of stalled connection has been dropped. */

import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { follow, note, processStatus, type Rig, test, upTo } from "../cluster/rig.ts";
import { type Client, eventually, type Json, Socket } from "../support/client.ts";
import { cappedNode } from "./capped.ts";
import { frame, OPCODE } from "./frames.ts";

const PATIENCE_SECONDS = Number(process.env.STALL_SECONDS ?? 10);
const MIB = 1 << 20;
const UPGRADE = "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n";
const KEY = `sec-websocket-key: ${Buffer.alloc(16).toString("base64")}\r\n`;

function head({ base, token }: Client, request: string, more = "", signed = true): string {
  const { host, pathname } = new URL(base);
  const authorization = signed ? `authorization: Bearer ${token}\r\n` : "";
  return `${request.replace(" ", ` ${pathname}/`)} HTTP/1.1\r\nhost: ${host}\r\n${authorization}${more}\r\n`;
}

const anonymous = (client: Client) => head(client, "GET stream", UPGRADE + KEY, false);
const hello = (client: Client, from_head: boolean) => [
  head(client, "GET stream", UPGRADE + KEY),
  frame(OPCODE.text, JSON.stringify({ type: "hello", protocol: "artifactr.v1", from_head })),
];
const unfinished = (length: number) => frame(OPCODE.text, "", { length });

interface Stall {
  name: string;
  /** What it sends at once. After that it sends a byte a second, which is also how it notices being dropped. */
  opening: (client: Client) => (string | Buffer)[];
  /** The server's patience with it. */
  seconds: number;
}

/** None of them ever reads. */
const STALLS: Stall[] = [
  { name: "a slow hello", opening: (client) => [anonymous(client), unfinished(1000)], seconds: 10 },
  { name: "a slow frame", opening: (client) => [...hello(client, true), unfinished(1000)], seconds: 60 },
  { name: "a slow request head", opening: () => ["GET /"], seconds: 75 },
  { name: "a slow body", opening: (client) => [head(client, "POST commands", "content-length: 999\r\n")], seconds: 60 },
  { name: "an unread replay", opening: (client) => [...hello(client, false), unfinished(1000)], seconds: 30 },
  { name: "an unread event stream", opening: (client) => [head(client, "GET sse?after_seq=0")], seconds: 30 },
  { name: "an unread log", opening: (client) => [head(client, "GET events")], seconds: 30 },
];

function stall(rig: Rig, client: Client, opening: Stall["opening"]) {
  const socket = connect(Number(new URL(client.url).port), "127.0.0.1").pause();
  for (const bytes of opening(client)) socket.write(bytes);
  const drip = setInterval(() => socket.write("x"), 1000);
  socket.on("error", () => {}).on("close", () => clearInterval(drip));
  rig.defer(() => socket.destroy());
  return socket;
}

test.concurrent("stalled connections cost little, hold up nobody, and are dropped", { timeout: 200_000 }, async ({
  rig,
}) => {
  const [server, client] = await cappedNode(rig);
  // More than the kernel's buffers hold, so that a reply that nobody reads has to wait in the server.
  for (const _ of upTo(120)) await client.do("record_event", note("x".repeat(100_000)));
  const [before, silent] = [processStatus(server, "RssAnon"), await Socket.open(client.base)];
  const stalled = STALLS.map((kind) => ({ ...kind, sockets: upTo(10).map(() => stall(rig, client, kind.opening)) }));

  const viewer = await follow(client, { from_head: true });
  for (const _ of upTo(50)) await client.do("record_event", note());
  await viewer.until((frame) => frame.seq === 170);
  expect((await silent.closed).code).toBe(4408);
  // Thirty readers hold about 150 MiB between them. If each held the whole log, that would be over 340.
  expect((processStatus(server, "RssAnon") - before) * 1024).toBeLessThan(220 * MIB);

  for (const { name, sockets, seconds } of stalled.filter(({ seconds }) => seconds <= PATIENCE_SECONDS)) {
    await eventually(() => sockets.every((socket) => socket.destroyed), `${name} to be dropped`, (seconds + 30) * 1000);
  }
  expect(viewer.raw.readyState).toBe(viewer.raw.OPEN);
});

test.concurrent("sockets with no token cannot fill memory with hellos that never end", async ({ rig }) => {
  const [server, client] = await cappedNode(rig);
  const opening = [anonymous(client), unfinished(4 * MIB), Buffer.alloc(4 * MIB - 100, " ")];
  const sockets = upTo(250).map(() => stall(rig, client, () => opening));
  await eventually(() => sockets.every((socket) => socket.destroyed), "them to be dropped", 60_000);
  expect(server.process.signalCode).toBeNull();
  expect(await client.send(note())).toMatchObject({ ok: true });
});

test.concurrent("a socket that keeps sending and never reads the answers is no longer read", async ({ rig }) => {
  const [server, client] = await cappedNode(rig, "[limits]\ncommands_per_second = 1000000");
  const socket = await follow(client);
  socket.raw.pause();
  const before = processStatus(server, "RssAnon");
  // A pong is as long as its ping, so what the server reads it must hold or send.
  const pings = Buffer.concat(Array(8000).fill(frame(OPCODE.ping, "x".repeat(125))));
  const link = (socket.raw as Json)._socket;
  let taken = 0;
  const writeOne = () => new Promise((resolve) => link.write(pings, () => resolve(true)));
  while (taken < 200 && (await Promise.race([writeOne(), sleep(2000, false)]))) taken += 1;
  expect(taken).toBeLessThan(200);
  expect((processStatus(server, "RssAnon") - before) * 1024).toBeLessThan(32 * MIB);
  expect(await client.send(note())).toMatchObject({ ok: true });
  socket.close();
});
