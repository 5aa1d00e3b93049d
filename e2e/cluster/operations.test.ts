import { describe, expect } from "vitest";
import { query } from "../support/postgres.ts";
import { artifactr, type Server } from "../support/server.ts";
import { createDoc, editDoc, follow, metricsOf, note, post, startRun, statusOf, test, upTo } from "./rig.ts";

const remove = ({ database }: Server, workspace: string, confirm = ["--yes"]) =>
  artifactr(["delete", "--database", database, "--tenant", "acme", "--workspace", workspace, ...confirm]);

describe.concurrent("an operator", () => {
  test("gets metrics only at their own address, naming no tenant or workspace", async ({ rig, expect }) => {
    const model = await rig.model();
    const [server, client] = await rig.node({ config: model.config(), args: ["--metrics", "127.0.0.1:0"] });
    model.script([{ status: 400 }]);
    const socket = await follow(client);
    await startRun(client, "t", "Go");
    await socket.until("run_ended");
    await client.socket({ protocol: "another" });
    const closed = 'artifactr_socket_closes_total{code="4400"}';
    await expect
      .poll(() => metricsOf(server), { timeout: 30_000 })
      .toMatchObject({
        artifactr_events_total: 4,
        artifactr_runs_total: 1,
        artifactr_run_failures_total: 1,
        artifactr_sockets: 1,
        artifactr_cached_workspaces: 1,
        [closed]: 1,
      });
    const metrics = await metricsOf(server);
    expect(metrics.artifactr_commit_seconds_count).toBeGreaterThan(0);
    expect(metrics.artifactr_commands_total).toBeGreaterThanOrEqual(2);
    expect(Object.keys(metrics).join()).not.toMatch(new RegExp(`acme|alice|${client.workspace}`));
    expect(await statusOf(`${server.url}/metrics`)).toBe(404);
  });

  test("finds a request's traceparent on its events and its run's, at any node", async ({ rig }) => {
    const { atA, atB } = await rig.pair({ config: (await rig.model()).config() });
    const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    await post(atA, { type: "create_thread", thread_id: "t" }, "open", { traceparent: "not one" });
    await post(atA, { type: "post_message", thread_id: "t", content: "Go" }, "say", { traceparent });
    const log = await atB.logAfter("run_ended");
    expect(log.map((envelope) => envelope.traceparent)).toEqual([null, ...Array(4).fill(traceparent)]);
  });

  test("deletes a workspace beside running nodes: no row stays, and its clients are reset", async ({ rig }) => {
    const { a, atA, atB } = await rig.pair();
    const neighbour = await atA.as("alice", { tenant: "other" });
    await neighbour.send(note());
    const socket = await follow(atB);
    socket.command({ type: "create_thread" });
    socket.command(createDoc("doc", "[end]"), "create");
    for (const version of upTo(600)) socket.command(editDoc("doc", version, "[end]", "x[end]"));
    const last = (await socket.until((frame) => frame.seq === 602)).at(-1);
    await atA.get("snapshot");

    expect((await remove(a, atA.workspace, [])).stderr).toContain("--yes");
    expect(await remove(a, atA.workspace)).toMatchObject({ code: 0, stderr: expect.stringContaining("602 events") });
    expect((await socket.closed).code).toBe(1001);
    expect(await atA.get("snapshot")).toMatchObject({ head_seq: 0, artifacts: [], threads: [] });
    const tables = await query(
      a.database,
      "SELECT table_name FROM information_schema.columns WHERE column_name = 'workspace'",
    );
    const rows = tables
      .map(({ table_name }) => `SELECT '${table_name}' AS name FROM ${table_name}`)
      .join(" UNION ALL ");
    expect(await query(a.database, rows)).toEqual([{ name: "journal" }]);
    expect(await neighbour.get("events")).toHaveLength(1);

    expect(await atB.send(createDoc("doc", "New"), "create")).toMatchObject({ outcome: { seq: 1 } });
    const resumed = await follow(atA, { resume_after_seq: last.seq, resume_after_id: last.id });
    expect(resumed.frames[0]).toMatchObject({ reset: true, head_seq: 1 });
  });

  test("deletes all of a log that is too long for one statement", async ({ rig }) => {
    const [server, client] = await rig.node();
    await client.send(note());
    await server.kill("SIGTERM");
    const copies =
      "SELECT (jsonb_populate_record(journal, jsonb_build_object('seq', n))).* FROM journal, generate_series(2, 100001) n";
    await query(server.database, `INSERT INTO journal ${copies}`);
    expect(await remove(server, client.workspace)).toMatchObject({ code: 0 });
    expect(await query(server.database, "SELECT seq FROM journal LIMIT 3")).toEqual([]);
  });

  test("must stop a server on SQLite to delete, and is told of a workspace that is not there", async ({ rig }) => {
    const [server, client] = await rig.node({ database: "sqlite" });
    await client.send(note());
    expect(await remove(server, client.workspace)).toMatchObject({ code: 1, stderr: expect.stringMatching(/stop it/) });
    await server.kill("SIGTERM");
    expect(await remove(server, "typo")).toMatchObject({ code: 1, stderr: expect.stringContaining("`typo`") });
    expect(await remove(server, client.workspace)).toMatchObject({ code: 0 });
    await server.restart();
    expect(await client.get("events")).toEqual([]);
  });
});
