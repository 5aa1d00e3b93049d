import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { Client, type Json } from "../../support/client.ts";
import { createDoc, editOf, furnish, pausedRun, RATING, rpc, serveWithAgent, textEdit } from "./support.ts";

const server = await serveWithAgent();

describe("a snapshot", () => {
  /** A client's view, as plain maps: artifacts' versions and texts, threads' titles, and pending proposals. */
  type View = Record<"artifacts" | "threads" | "proposals", Record<string, Json>>;

  const byId = (items: Json[], pick: (item: Json) => Json) =>
    Object.fromEntries(items.map((item) => [item.id, pick(item)]));
  const viewOf = (snapshot: Json): View => ({
    artifacts: byId(snapshot.artifacts, ({ version, data, archived }) => ({ version, text: data.text, archived })),
    threads: byId(snapshot.threads, ({ title }) => title),
    proposals: byId(snapshot.proposals, ({ change }) => change),
  });
  const EMPTY = { artifacts: [], threads: [], proposals: [] };

  function fold(view: View, { event }: Json): View {
    const { type, artifact_id: id, version } = event;
    if (type === "artifact_created") view.artifacts[id] = { version, text: event.data.text, archived: false };
    if (type === "artifact_archived") Object.assign(view.artifacts[id], { version, archived: true });
    if (type === "artifact_changed") {
      const edit = (text: string, { old, new: replacement }: Json) => text.replace(old, replacement);
      Object.assign(view.artifacts[id], { version, text: event.patch.edits.reduce(edit, view.artifacts[id].text) });
    }
    if (type === "thread_created" || type === "thread_renamed") view.threads[event.thread_id] = event.title;
    if (type === "proposal_created") view.proposals[event.proposal_id] = event.change;
    if (type === "proposal_resolved") delete view.proposals[event.proposal_id];
    return view;
  }

  async function write(author: Client, reviewer: Client, id: string): Promise<void> {
    await createDoc(author, id, "v1");
    await author.do("create_thread", { thread_id: id });
    for (let version = 1; version <= 8; version++) {
      const change = editOf(id, version, textEdit(`v${version}`, `v${version + 1}`));
      const { proposal_id } = await author.do("propose_change", { change });
      await author.do("rename_thread", { thread_id: id, title: `Round ${version}` });
      await reviewer.do("respond_to_proposal", { proposal_id, decision: "accept" });
    }
    await author.do("archive_artifact", { artifact_id: id, base_version: 9 });
  }

  test("taken under writes is the fold up to its seq, and resuming from it misses nothing", async () => {
    const alice = await Client.open(server.url);
    const bob = await alice.as("bob");
    let writing = true;
    const writers = Promise.all(["a", "b", "c", "d"].map((id) => write(alice, bob, id))).finally(() => {
      writing = false;
    });
    const snapshots = new Map<number, Json>();
    while (writing) {
      const snapshot = await alice.get("snapshot");
      snapshots.set(snapshot.head_seq, snapshot);
    }
    await writers;
    expect(snapshots.size).toBeGreaterThan(3);

    const log: Json[] = await alice.get("events");
    const whole = log.reduce(fold, viewOf(EMPTY));
    expect(viewOf(await alice.get("snapshot"))).toEqual(whole);
    const resume = async ({ head_seq, head_event_id, ...snapshot }: Json) => {
      expect(viewOf(snapshot)).toEqual(log.slice(0, head_seq).reduce(fold, viewOf(EMPTY)));
      const socket = await alice.socket({ resume_after_seq: head_seq, resume_after_id: head_event_id });
      const frames = await socket.until("replay_complete");
      socket.close();
      expect(frames[0].reset).toBe(false);
      expect(frames.slice(1, -1).reduce(fold, viewOf(snapshot))).toEqual(whole);
    };
    await Promise.all([...snapshots.values()].map(resume));
  });

  test("holds paused runs and not ended ones, and a thread shows its run and last activity", async () => {
    const alice = await Client.open(server.url);
    const { run_id } = await furnish(alice);
    const [paused] = await alice.get("events?last=1");
    expect(await alice.get("snapshot")).toMatchObject({
      runs: [{ id: run_id, status: "paused", pending: [{ kind: "question" }] }],
      threads: [{ run_id, run_status: "paused", last_seq: paused.seq, last_ts: paused.ts }],
    });
    await alice.do("stop_run", { run_id });
    expect((await alice.get("snapshot")).runs).toEqual([]);
    expect(await alice.get("threads")).toMatchObject([{ run_id: null, run_status: null, last_seq: paused.seq + 1 }]);
  });

  test("of an unused workspace is empty, and does not create it", async () => {
    const alice = await Client.open(server.url, "alice", { tenant: randomUUID() });
    expect(await alice.get("snapshot")).toEqual({ head_seq: 0, head_event_id: null, runs: [], ...EMPTY });
    expect(await alice.get("../../workspaces")).toEqual([]);
  });
});

describe("history", async () => {
  // Not in the order of their bytes, so that a list sorted by id would show.
  const IDS = ["m", "notes/q3.md", "日本", "a b", "b+c&d"];
  const alice = await Client.open(server.url, "alice", { tenant: randomUUID() });
  const runs: string[] = [];
  for (const [index, id] of IDS.entries()) {
    await createDoc(alice, id, "v1");
    await alice.do("propose_change", { proposal_id: id, change: editOf(id, 1, textEdit("v1", "v0")) });
    runs.push((await pausedRun(alice, id, "question")).run_id);
    const patch = textEdit(`v${index + 1}`, `v${index + 2}`);
    await alice.do("edit_artifact", { ...editOf("m", index + 1, patch), thread_id: "m", summary: `Step ${index}` });
    await createDoc(new Client(server.url, id, alice.token), "d", "");
  }
  await alice.do("create_artifact", { artifact_id: "old", kind: "plan", data: {} });
  await alice.do("archive_artifact", { artifact_id: "old", base_version: 1 });
  await alice.do("stop_run", { run_id: runs[1] });
  const log: Json[] = await alice.get("events");
  const seqsWhere = (wanted: (envelope: Json) => boolean) => log.filter(wanted).map(({ seq }) => seq);
  const inThread = seqsWhere(({ thread_id }) => thread_id === "m");

  /** The route, its tool and that tool's arguments, the cursor's name and field, and the whole list. */
  const LISTS = [
    ["artifacts", "list_artifacts", {}, "after", "id", IDS],
    ["threads", "list_threads", {}, "after", "id", IDS],
    ["proposals", "list_proposals", {}, "after", "id", IDS],
    ["runs", "list_runs", {}, "after", "id", runs],
    ["artifacts/m/revisions", "list_revisions", { artifact_id: "m" }, "after", "version", [1, 2, 3, 4, 5, 6]],
    ["events", "read_events", {}, "after_seq", "seq", seqsWhere(() => true)],
    ["threads/m/events", "read_thread", { thread_id: "m" }, "after_seq", "seq", inThread],
    [
      "../../workspaces",
      "list_workspaces",
      { workspace_id: undefined },
      "after",
      "id",
      ["a b", "b+c&d", "m", "notes/q3.md", alice.workspace, "日本"],
    ],
  ] as const;

  describe.for(LISTS)("%s", ([path, name, args, cursor, field, whole]) => {
    const key = (item: Json) => item[field] ?? item;
    const overRest = (page: Json) => alice.request(`${path}?${new URLSearchParams(page)}`);
    async function overMcp(page: Json): Promise<Json> {
      const params = { name, arguments: { workspace_id: alice.workspace, ...args, ...page } };
      return (await rpc(alice, "tools/call", params)).body.result.structuredContent;
    }

    test("comes whole, or in pages that join up, over REST and MCP", async () => {
      expect((await alice.get(path)).map(key)).toEqual(whole);
      for (let at = 0; at <= whole.length; at += 2) {
        const page = { limit: 2, ...(at > 0 && { [cursor]: whole[at - 1] }) };
        const expected = whole.slice(at, at + 2);
        expect((await overRest(page)).body.map(key)).toEqual(expected);
        const { items, next } = await overMcp(page);
        expect([items.map(key), next]).toEqual([expected, at + 2 < whole.length ? expected[1] : null]);
      }
    });

    const unknown = name === "list_workspaces" ? ".." : "unknown";
    test.for([{ [cursor]: unknown }, { limit: -1 }, { limit: "many" }])("names the parameter in %j", async (page) => {
      const refusal = { type: "validation_failed", errors: [{ path: Object.keys(page)[0] }] };
      expect(await overRest(page)).toMatchObject({ status: 422, body: { detail: refusal } });
      expect(await overMcp(page)).toMatchObject({ rejection: refusal });
    });
  });

  const forAll = ({ event }: Json) => /^(artifact|proposal)_/.test(event.type);
  test.for([
    ["artifacts?kind=plan", []],
    ["artifacts?kind=plan&include_archived=true", ["old"]],
    ["proposals?status=accepted", []],
    ["runs?status=stopped", [runs[1]]],
    ["runs?thread_id=a+b", [runs[3]]],
    ["artifacts/m/revisions?after=99", []],
    ["events?after_seq=2&before_seq=5", [3, 4]],
    ["events?last=2&before_seq=5", [3, 4]],
    ["events?limit=0", []],
    ["events?after_seq=18446744073709551615", []],
    ["events?thread_id=m&thread_id=a+b", seqsWhere((e) => forAll(e) || ["m", "a b"].includes(e.thread_id))],
    ["events?filtered=true", seqsWhere(forAll)],
    ["threads/m/events?last=3", inThread.slice(-3)],
    [`threads/m/events?last=2&before_seq=${inThread[3]}`, inThread.slice(1, 3)],
  ] as const)("%s gives just what it asks for", async ([path, expected]) => {
    expect((await alice.get(path)).map((item: Json) => item.seq ?? item.id)).toEqual(expected);
  });

  test("a cursor holds after the run that it names has left the list", async () => {
    expect(await alice.get(`runs?status=paused&after=${runs[1]}`)).toMatchObject(runs.slice(2).map((id) => ({ id })));
  });

  test("a revision has its version's data, and its event's seq, time and summary", async () => {
    const revisions: Json[] = await alice.get("artifacts/m/revisions");
    for (const revision of revisions) {
      const { version } = revision;
      const { seq, ts } = log.find(({ event }) => event.artifact_id === "m" && event.version === version);
      const summary = version > 1 ? `Step ${version - 2}` : null;
      expect(revision).toMatchObject({ seq, ts, summary, data: { text: `v${version}` }, actor: { id: "alice" } });
      expect(await alice.get(`artifacts/m/revisions/${version}`)).toEqual(revision);
    }
  });
});

test("the types are listed with their schemas, policies and targets", async () => {
  const types = await (await Client.open(server.url)).get("../../types");
  expect(Object.keys(types.artifacts)).toEqual(["doc", "free", "plan"]);
  expect(types.artifacts.free).toEqual({ schema: { type: "object" }, write_policy: "direct" });
  expect(types.artifacts.plan.write_policy).toBe("propose");
  expect(types.feedback).toEqual({ rating: { schema: RATING, targets: ["artifact", "turn"] } });
});

describe("a traceparent", () => {
  const TRACE = "0123456789abcdef0123456789abcdef";
  const traceparent = `00-${TRACE}-0123456789abcdef-01`;
  const post = (client: Client, command: Json, header: string) =>
    client.request("commands", {
      method: "POST",
      headers: { traceparent: header },
      body: JSON.stringify({ command_id: randomUUID(), command }),
    });

  test("reaches the event and the revision, over REST and MCP", async () => {
    const alice = await Client.open(server.url);
    await post(alice, { type: "create_artifact", artifact_id: "d", kind: "doc", data: {} }, traceparent);
    const args = { workspace_id: alice.workspace, artifact_id: "d", old: "", new: "Hello" };
    await rpc(alice, "tools/call", { name: "edit_text", arguments: args }, { traceparent });
    expect(await alice.get("events")).toMatchObject([{ traceparent }, { traceparent }]);
    expect(await alice.get("artifacts/d/revisions")).toMatchObject([{ trace_id: TRACE }, { trace_id: TRACE }]);
  });

  test("reaches the run that a message starts", async () => {
    const alice = await Client.open(server.url);
    await alice.do("create_thread", { thread_id: "t" });
    await post(alice, { type: "post_message", thread_id: "t", content: "Hello" }, traceparent);
    await alice.logAfter("run_ended");
    expect(await alice.get("runs")).toMatchObject([{ trace_ids: [TRACE] }]);
  });

  test.for(["nonsense", traceparent.toUpperCase(), traceparent.slice(0, -1)])("%s is left out", async (header) => {
    const alice = await Client.open(server.url);
    await post(alice, { type: "create_thread" }, header);
    expect(await alice.get("events")).toMatchObject([{ traceparent: null }]);
  });
});
