import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect } from "vitest";
import { eventually, type Socket } from "../support/client.ts";
import { Gate } from "../support/model.ts";
import type { Link } from "../support/proxy.ts";
import { createPostgresDatabase } from "../support/server.ts";
import { follow, note, ofType, startRun, test, upTo } from "./rig.ts";

/** The live text that a socket has had, which must have come with no hole and no repeat. */
function liveText({ frames }: Socket): string {
  const deltas = ofType(frames, "live").filter(({ event }) => event.type === "text_delta");
  return deltas.reduce((text, { event }) => {
    expect(event.offset).toBe(text.length);
    return text + event.delta;
  }, "");
}

const shows = (socket: Socket, text: string) => eventually(() => liveText(socket) === text, "the live text");

describe.concurrent("between nodes", () => {
  test("live output reaches another node whole, and before the run's end", async ({ rig }) => {
    const model = await rig.model();
    const { atA, atB } = await rig.pair({ config: model.config() });
    const [gate, words] = [new Gate(), [...upTo(300).map((number) => `${number}🙂 `), "x".repeat(50_000)]];
    model.script([[...words, gate, "The end."]]);
    const viewer = await follow(atB);
    await startRun(atA, "t", "Go");
    await shows(viewer, words.join(""));
    gate.open();
    expect((await viewer.until("run_ended")).at(-1).event.status).toBe("completed");
    expect(liveText(viewer)).toBe(`${words.join("")}The end.`);
  });

  test("a viewer who joins in mid-run catches up, also at a node that started in mid-run", async ({ rig }) => {
    const model = await rig.model();
    const { a, atA, atB } = await rig.pair({ config: model.config() });
    const [gate, words] = [new Gate(), upTo(2000).map((number) => `${number} `)];
    model.script([[...words, gate, "The end."]]);
    const first = await follow(atA);
    const run_id = await startRun(atA, "t", "Go");
    await shows(first, words.join(""));
    const late = await rig.server({ database: a.database, config: model.config() });
    const viewers = [await follow(atB), await follow(atA.at(late.url))];
    for (const viewer of viewers) {
      expect(viewer.frames[0].active_runs).toEqual([{ run_id, thread_id: "t" }]);
      await shows(viewer, words.join(""));
    }
    gate.open();
    for (const viewer of viewers) await shows(viewer, `${words.join("")}The end.`);
  });

  test("live output that a node failed to relay is sent again", async ({ rig }) => {
    const [model, database, gate] = [await rig.model(), await createPostgresDatabase(), new Gate()];
    const link = await rig.proxy(database);
    const [, client] = await rig.node({ database: link.url, config: model.config() });
    model.script([["one ", gate, "two", new Gate()]]);
    const near = await follow(client);
    await startRun(client, "t", "Go");
    await gate.reached;
    const far = await follow(client.at((await rig.server({ database })).url));
    await shows(far, "one ");
    link.refuse();
    gate.open();
    await shows(near, "one two");
    // The batch that holds "two" is given up once its sender has waited 3 s for a connection.
    await sleep(4000);
    link.heal();
    await shows(far, "one two");
  });

  test("presence reaches other nodes and late joiners, and ends with its socket or its node", async ({ rig }) => {
    const { b, atA, atB } = await rig.pair();
    const watcher = await follow(atA, { presence: true });
    const show = async (name: string) => {
      const socket = await follow(await atB.as(name), { presence: true });
      for (const line of upTo(20)) socket.put({ type: "presence", data: { line } });
      const seen = await watcher.until((frame) => frame.actor?.id === name && frame.data.line === 20);
      return { socket, peer: seen.at(-1).peer };
    };
    const [bob, carol] = [await show("bob"), await show("carol")];
    const late = await follow(atA.at((await rig.server({ database: b.database })).url), { presence: true });
    await late.until((frame) => frame.peer === carol.peer && frame.data?.line === 20);

    bob.socket.close();
    await watcher.until((frame) => frame.type === "peer_left" && frame.peer === bob.peer);
    await b.kill();
    await watcher.until((frame) => frame.type === "peer_left" && frame.peer === carol.peer);
  });

  test("with no wake-up and no relay at all, events still arrive from the log", async ({ rig }) => {
    const { atA, atB, link } = await rig.pair({ proxied: true });
    link.inspect = (bytes, from, connection) =>
      from === "client" && /LISTEN|relay/.test(`${bytes}`) && connection.cut();
    link.cut();
    await eventually(async () => (await atB.request("events")).status === 200, "the node to reconnect");
    const viewer = await eventually(async () => {
      const socket = await atB.socket();
      return Promise.race([socket.closed.then(() => undefined), socket.until("welcome").then(() => socket)]);
    }, "a socket");
    for (const seq of upTo(3)) {
      await atA.send(note());
      await viewer.until((frame) => frame.seq === seq);
    }
    expect(ofType(viewer.frames, "event")).toHaveLength(3);
  });

  test("a listener that has gone silent is replaced, and events arrive meanwhile", async ({ rig }) => {
    const { atA, atB, link } = await rig.pair({ proxied: true });
    const listeners = new Set<Link>();
    link.inspect = (bytes, from, connection) => {
      const isNotification = from === "server" && bytes[0] === "A".charCodeAt(0) && bytes.includes("artifactr\0node_");
      if (isNotification) listeners.add(connection);
    };
    const viewer = await follow(atB);
    (await eventually(() => [...listeners][0], "a wake-up")).mute();
    await atA.send(note("meanwhile"));
    expect((await viewer.until("app_event")).at(-1).event.data).toBe("meanwhile");
    await eventually(() => listeners.size === 2, "a wake-up on a new connection");
  });
});
