import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { describe, expect } from "vitest";
import { Client, eventually } from "../support/client.ts";
import { call, Gate } from "../support/model.ts";
import { query } from "../support/postgres.ts";
import type { Link, TcpProxy } from "../support/proxy.ts";
import {
  createDoc,
  editDoc,
  eventsIn,
  follow,
  freeze,
  insist,
  note,
  post,
  startRun,
  statusOf,
  test,
  upTo,
} from "./rig.ts";

/** Lets the commit of the first write that holds `marker` happen, and does `harm` in place of its reply. */
function atCommit(proxy: TcpProxy, marker: string, harm: (link: Link) => void): Promise<void> {
  let [writing, committing]: (Link | undefined)[] = [];
  return new Promise((resolve) => {
    proxy.inspect = (bytes, from, link) => {
      if (from === "client" && bytes.includes(marker)) writing = link;
      else if (link === writing && bytes.includes("COMMIT\0") && from === "client") committing = link;
      else if (link === committing && from === "server") {
        proxy.inspect = undefined;
        resolve(harm(link));
      }
    };
  });
}

const isReady = async ({ url }: Client) => (await statusOf(`${url}/readyz`)) === 200;

describe.concurrent("when the database", () => {
  test("loses its last commits and grows another way, a node that held the lost ones loads afresh", async ({ rig }) => {
    const { a, b, atA, atB } = await rig.pair();
    await atB.send(createDoc("doc", "[end]"));
    await atB.send(editDoc("doc", 1, "[end]", "lost [end]"));
    await Promise.all([a.kill(), freeze(b)]);
    await query(a.database, "DELETE FROM journal WHERE seq > 1; UPDATE workspaces SET seq = 1");
    await a.restart();
    await atA.send(editDoc("doc", 1, "[end]", "one [end]"));
    await atA.send(editDoc("doc", 2, "[end]", "two [end]"));
    b.process.kill("SIGCONT");
    expect(await insist(atB, note(), "after")).toMatchObject({ ok: true });
    expect((await atB.get("artifacts/doc")).data.text).toBe("one two [end]");
  });

  test("holds many workspaces locked for another node, the others still commit", async ({ rig }) => {
    const [server, free] = await rig.node();
    const locked = await Promise.all(upTo(8).map(() => Client.open(server.url)));
    await Promise.all(locked.map((client) => client.send(note())));
    const other = new pg.Client(server.database);
    await other.connect();
    rig.defer(() => other.end());
    await other.query("BEGIN; SELECT FROM workspaces FOR UPDATE");
    const held = Promise.all(locked.map((client) => insist(client, note(), "held")));
    const waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()";
    await eventually(async () => (await query(server.database, waiting)).length >= 4, "writers to wait for the lock");
    await sleep(200);
    expect((await post(free, note(), "free")).status).toBe(200);
    await other.query("COMMIT");
    expect((await held).map(({ ok }) => ok)).not.toContain(false);
  });

  test.for([
    ["is cut", (link) => link.cut()],
    ["goes silent", (link) => link.mute()],
  ])("%s as it answers a commit, the retry finds the stored result", async ([, harm], { rig }) => {
    const { atA, atB, link } = await rig.pair({ proxied: true });
    await atB.send(createDoc("doc", "[end]"));
    const [viewer, edit] = [await follow(atB), editDoc("doc", 1, "[end]", "marked [end]")];
    const harmed = atCommit(link, "marked", harm);
    expect((await post(atB, edit, "lost")).status).toBe(503);
    await harmed;
    expect(await insist(atB, edit, "lost")).toMatchObject({ ok: true, outcome: { seq: 2, version: 2 } });
    expect((await viewer.until("artifact_changed")).at(-1).seq).toBe(2);
    expect(await atA.get("artifacts")).toMatchObject([{ version: 2, data: { text: "marked [end]" } }]);
  });

  test.for([
    ["a message", "Marked prompt"],
    ["a reply", "Marked reply"],
  ])("is cut as it answers the commit of %s, there is one run and one reply", async ([, marker], { rig }) => {
    const model = await rig.model();
    const [first, client] = await rig.node();
    await client.do("create_thread", { thread_id: "t" });
    await first.kill();
    const link = await rig.proxy(first.database);
    const atNode = client.at((await rig.server({ database: link.url, config: model.config() })).url);
    model.script(["Marked reply"]);
    const harmed = atCommit(link, `"content":"${marker}`, (connection) => connection.cut());
    await insist(atNode, { type: "post_message", thread_id: "t", content: "Marked prompt" }, "say");
    await harmed;
    await eventually(async () => (await atNode.request("events?after_seq=4")).body[0], "the run's end");
    expect((await atNode.get("events?after_seq=1")).map(({ event }) => event)).toMatchObject([
      { content: "Marked prompt" },
      { type: "run_started" },
      { content: "Marked reply" },
      { type: "run_ended", status: "completed" },
    ]);
    expect(model.requests).toHaveLength(1);
  });

  test("crashes, all fails as retryable, and recovers with no restart", async ({ rig }) => {
    const postgres = await rig.postgres();
    const { atA, atB } = await rig.pair({ database: postgres.url });
    await atA.send(note("before"));
    const [viewer, writer] = [await follow(atB), await follow(atA)];
    await postgres.stop("immediate");

    writer.command(note("first"), "first");
    writer.command(note("second"), "second");
    const [command, read, ready, alive, late] = await Promise.all([
      post(atA, note("third"), "third"),
      atB.request("snapshot"),
      statusOf(`${atA.url}/readyz`),
      statusOf(`${atA.url}/healthz`),
      atB.socket(),
    ]);
    expect([command.status, read.status, ready, alive]).toEqual([503, 503, 503, 200]);
    expect([command.body.detail.type, command.headers.get("retry-after")]).toEqual(["unavailable", "1"]);
    expect([(await writer.closed).code, (await late.closed).code]).toEqual([1011, 1011]);

    await postgres.start();
    await eventually(() => isReady(atA), "/readyz");
    for (const id of ["first", "second", "third"]) await insist(atA, note(id), id);
    const seen = eventsIn(await viewer.until((frame) => frame.seq === 4), "app_event");
    expect(seen.map(({ data }) => data)).toEqual(["first", "second", "third"]);
  });

  test("is away for longer than a lease, a run on a live node is not taken for abandoned", async ({ rig }) => {
    const [postgres, model, gate] = [await rig.postgres(), await rig.model(), new Gate()];
    const { atA, atB } = await rig.pair({ database: postgres.url, config: model.config() });
    model.script([["Half", gate, " and half"]]);
    await startRun(atA, "t", "Go");
    await gate.reached;
    await postgres.stop();
    await sleep(9000);
    await postgres.start();
    await insist(atB, note(), "back");
    // Long enough for each node to sweep again, having renewed its lease for half a term.
    await sleep(7000);
    gate.open();
    expect(eventsIn(await atB.logAfter("run_ended"), "run_ended")).toMatchObject([{ status: "completed" }]);
  });

  test("restarts while a run has a reply to store, the run waits, and makes its call once", async ({ rig }) => {
    const [postgres, model, gate] = [await rig.postgres(), await rig.model(), new Gate()];
    const [server, client] = await rig.node({ database: postgres.url, config: model.config() });
    model.script([["Here.", gate, call("create_artifact", { kind: "doc", data: { text: "New" } })], ["Done."]]);
    await startRun(client, "t", "Go");
    await gate.reached;
    await postgres.stop("immediate");
    gate.open();
    await eventually(() => server.output.includes("cannot renew"), "the node to miss the database");
    await sleep(1000);
    await postgres.start();
    await eventually(() => isReady(client), "/readyz");
    const log = await client.logAfter("run_ended");
    expect(eventsIn(log, "run_ended")).toMatchObject([{ status: "completed" }]);
    expect(eventsIn(log, "message_posted").map(({ content }) => content)).toEqual(["Go", "Here.", "Done."]);
    expect(eventsIn(log, "artifact_created")).toHaveLength(1);
  });

  test("drops every packet for a while, commands fail as retryable and then work again", async ({ rig }) => {
    const { atB, link } = await rig.pair({ proxied: true });
    await Promise.all(upTo(20).map(() => atB.get("events")));
    link.blackHole();
    expect([(await post(atB, note(), "dark")).status, await isReady(atB)]).toEqual([503, false]);
    link.heal();
    expect(await insist(atB, note(), "dark")).toMatchObject({ outcome: { seq: 1 } });
    await eventually(() => isReady(atB), "/readyz");
  });

  test("goes silent in mid-query on every connection, they are all replaced", async ({ rig }) => {
    const { atB, link } = await rig.pair({ proxied: true });
    await atB.send(note());
    link.inspect = (bytes, from, connection) => from === "client" && bytes.includes(atB.workspace) && connection.mute();
    const reads = await Promise.all(upTo(30).map(() => atB.request("snapshot")));
    expect(new Set(reads.map(({ status }) => status))).toEqual(new Set([503]));
    link.inspect = undefined;
    await eventually(() => isReady(atB), "/readyz");
    expect(await insist(atB, note(), "after")).toMatchObject({ outcome: { seq: 2 } });
  });

  test("loses a node that holds a workspace's lock, another node can write there", async ({ rig }) => {
    const { atA, atB, link } = await rig.pair({ proxied: true });
    await atB.send(note());
    const cutOff = new Promise((resolve) => {
      link.inspect = (bytes, from) => from === "client" && bytes.includes("COMMIT\0") && resolve(link.blackHole());
    });
    post(atB, note("never"), "frozen").catch(() => {});
    await cutOff;
    expect(await insist(atA, note(), "other")).toMatchObject({ outcome: { seq: 2 } });
  });
});
