import { expect, test } from "vitest";
import { Client, type Json, type Socket } from "../../support/client.ts";
import { serve } from "./support.ts";

const server = await serve({ config: "[limits]\ncommands_per_second = 1000000\noutbox_bytes = 65536" });

async function join(client: Client, presence = true): Promise<Socket> {
  const socket = await client.socket({ presence });
  await socket.until("replay_complete");
  return socket;
}

async function room() {
  const alice = await Client.open(server.url);
  return { alice, showing: await join(alice), viewer: await join(await alice.as("bob", { access: "read" })) };
}

const show = (socket: Socket, data: Json) => socket.put({ type: "presence", data });
const ofPeers = (socket: Socket) => socket.frames.filter((frame) => frame.type.startsWith("peer_"));

/** Resolves once the server has read all that the socket sent before. */
async function settled(socket: Socket): Promise<Json[]> {
  socket.put({ type: "ping" });
  return socket.until("pong");
}

test("a value reaches the other peers with its actor, and is neither echoed nor stored", async () => {
  const { alice, showing, viewer } = await room();
  const bystanders = [await join(alice, false), await join(await Client.open(server.url))];
  bystanders.push(await join(await alice.as("alice", { tenant: "globex" })));
  show(showing, { cursor: 3 });

  expect(await viewer.until("peer_presence")).toMatchObject([{ actor: { id: "alice" }, data: { cursor: 3 } }]);
  for (const socket of [showing, ...bystanders]) expect(await settled(socket)).toEqual([{ type: "pong" }]);
  expect(await alice.get("events")).toEqual([]);
});

test("a newcomer gets each connection's latest value", async () => {
  const { alice, showing, viewer } = await room();
  const secondTab = await join(alice);
  for (const data of ["old", "new"]) show(showing, data);
  show(secondTab, "other");
  await Promise.all([settled(showing), settled(secondTab)]);
  viewer.close();

  const newcomer = await join(alice);
  await expect.poll(() => ofPeers(newcomer).length, { timeout: 30_000 }).toBe(2);
  expect(new Set(ofPeers(newcomer).map((frame) => frame.data))).toEqual(new Set(["new", "other"]));
});

test.for([
  ["closes", (socket: Socket) => socket.raw.close()],
  ["breaks", (socket: Socket) => socket.close()],
] as const)("a peer whose connection %s has left, and a newcomer never sees it", async ([, leave]) => {
  const { alice, showing, viewer } = await room();
  show(showing, "here");
  const [{ peer }] = await viewer.until("peer_presence");
  leave(showing);
  expect(await viewer.until("peer_left")).toEqual([{ type: "peer_left", peer }]);

  const newcomer = await join(alice);
  show(viewer, "still here");
  await newcomer.until((frame) => frame.data === "still here");
  expect(ofPeers(newcomer)).toHaveLength(1);
});

test("a value past the size limit is refused, and the one before stays", async () => {
  const { alice, showing } = await room();
  const largest = "x".repeat(4096 - '""'.length);
  show(showing, largest);
  show(showing, `${largest}x`);
  expect(await settled(showing)).toMatchObject([{ type: "error", message: expect.stringContaining("4096") }, {}]);
  expect(await (await join(alice)).until("peer_presence")).toMatchObject([{ data: largest }]);
});

test("a socket that did not ask for presence is told how to", async () => {
  const socket = await join(await Client.open(server.url), false);
  show(socket, "here");
  expect(await socket.until("error")).toMatchObject([{ message: expect.stringContaining("presence: true") }]);
});

test("a viewer gets at most one value of a peer every 40 ms, in order, ending with the last", async () => {
  const { showing, viewer } = await room();
  const started = performance.now();
  for (let n = 1; n <= 300; n++) {
    show(showing, n);
    await new Promise(setImmediate);
  }
  const values = (await viewer.until((frame) => frame.data === 300)).map((frame) => frame.data);
  expect(values.length).toBeLessThanOrEqual((performance.now() - started) / 40 + 2);
  expect(values).toEqual(values.toSorted((a, b) => a - b));
});

test("a viewer that stops reading is not closed for presence, and then gets the latest value", async () => {
  const { showing, viewer } = await room();
  viewer.raw.pause();
  const padding = "x".repeat(4000);
  for (let n = 1; n <= 3000; n++) show(showing, { n, padding });
  await settled(showing);
  viewer.raw.resume();

  const frames = await viewer.until((frame) => frame.data?.n === 3000);
  expect(frames.length).toBeLessThan(3000);
  expect((await settled(viewer)).at(-1)).toEqual({ type: "pong" });
});
