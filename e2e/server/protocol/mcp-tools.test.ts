import { describe, expect, test } from "vitest";
import { Client, type Json } from "../../support/client.ts";
import { GENERATIONS, Mcp } from "./mcp-clients.ts";
import { createDoc, furnish, MARK, pausedRun, replace, serveWithAgent } from "./support.ts";

const server = await serveWithAgent();

/** What is wrong with a schema for the strictest clients, which hide every tool for one such flaw. */
function flaws(schema: Json, at: string): string[] {
  if (typeof schema !== "object" || Object.keys(schema).length === 0) return [`${at} is empty or boolean`];
  const banned = ["$ref", "$defs", "oneOf", "anyOf", "allOf", "prefixItems", "additionalProperties"];
  return [
    ...banned.filter((keyword) => keyword in schema).map((keyword) => `${at} has ${keyword}`),
    ...(Array.isArray(schema.type) ? [`${at} has a list of types`] : []),
    ...(schema.required ?? []).flatMap((name: string) => (schema.properties[name] ? [] : `${at} lacks ${name}`)),
    ...(schema.type === "array" ? flaws(schema.items, `${at}[]`) : []),
    ...Object.entries(schema.properties ?? {}).flatMap(([name, property]) => flaws(property, `${at}.${name}`)),
  ];
}

describe.for(GENERATIONS)("the %s client", (generation) => {
  async function session(claims: Json = {}) {
    const alice = await Client.open(server.url, "alice", claims);
    return { alice, mcp: await Mcp.connect(generation, alice) };
  }

  test("gets flat input schemas, and instructions that name only tools that exist", async () => {
    const { client } = (await session()).mcp;
    const { tools } = await client.listTools();
    expect(tools.flatMap(({ name, inputSchema }) => flaws(inputSchema, name))).toEqual([]);
    expect(tools.filter((tool) => tool.inputSchema.type !== "object" || !tool.description)).toEqual([]);

    const prose = [client.getInstructions(), ...tools.map((tool) => tool.description)].join(" ");
    const named = prose.match(/\b(list|get|read|edit|wait)_\w+/g) ?? [];
    expect(named.length).toBeGreaterThan(5);
    expect(tools.map((tool) => tool.name)).toEqual(expect.arrayContaining(named));
  });

  test("can use every tool", async () => {
    const { alice, mcp } = await session();
    const question = await furnish(alice);
    const { run_id } = await pausedRun(alice, "stuck", "question");
    const own = await mcp.ok("create_artifact", { kind: "plan", data: { goal: "Ship" } });
    const [d, n, u] = [{ artifact_id: "d" }, { artifact_id: "n" }, { thread_id: "u" }];
    const [global, recorded] = [{ workspace_id: undefined }, { type: "recorded", seq: expect.any(Number) }];
    const target = { kind: "artifact", ...n, version: 1 };
    const steps: [string, Json, Json][] = [
      ["list_workspaces", global, { items: expect.arrayContaining([alice.workspace]) }],
      ["list_types", global, { artifacts: { plan: { write_policy: "propose" } } }],
      ["get_snapshot", {}, { artifact_count: 1, thread_count: 2, pending_proposal_ids: ["p", own.proposal_id] }],
      ["create_artifact", { ...n, kind: "doc", data: { text: "Friday" } }, { type: "applied", version: 1 }],
      ["edit_text", { ...n, old: "Friday", new: "Monday" }, { version: 2 }],
      ["edit_artifact", { ...n, base_version: 2, ops: [replace("/title", "Launch")] }, { version: 3 }],
      ["read_artifact", n, { version: 3, data: { title: "Launch", text: "Monday" } }],
      ["archive_artifact", n, { version: 4 }],
      ["list_artifacts", {}, { items: [{ id: "d", glimpse: { text: `${MARK} first two` } }] }],
      ["restore_artifact", { ...n, base_version: 4, version: 1 }, { version: 5 }],
      ["list_revisions", { ...n, after: 4 }, { items: [{ version: 5, data: { text: "Friday" } }] }],
      ["withdraw_proposal", { proposal_id: own.proposal_id }, { decision: "reject" }],
      ["list_proposals", {}, { items: [{ id: "p", change: { ...d, patch: { edits: [{ new: "second" }] } } }] }],
      ["get_proposal", { proposal_id: "p" }, { data: { text: `${MARK} first second` }, problem: null }],
      ["respond_to_proposal", { proposal_id: "p", decision: "accept" }, { version: 3 }],
      ["create_thread", u, { ...recorded, ...u }],
      ["rename_thread", { ...u, title: "Notes" }, recorded],
      ["set_thread_mode", { ...u, mode: "suggest" }, recorded],
      ["set_focus", { ...u, artifact_ids: ["d"] }, recorded],
      ["get_thread", u, { title: "Notes", mode: "suggest", focus: ["d"] }],
      ["list_threads", {}, { items: [{ id: "t", run_status: "paused" }, { id: "stuck" }, { id: "u" }] }],
      ["post_message", { ...u, content: "Hello", kind: "notice" }, { ...recorded, run_id: null }],
      ["read_thread", { ...u, last: 1 }, { items: [{ event: { content: "Hello" } }] }],
      ["give_feedback", { feedback_type: "rating", target, value: { stars: 5 } }, recorded],
      ["record_event", { name: "deployed", data: { build: 7 } }, recorded],
      ["read_events", { last: 2 }, { items: [{ event: { value: { stars: 5 } } }, { event: { data: { build: 7 } } }] }],
      ["wait_for_events", { after_seq: 0 }, { items: expect.arrayContaining([expect.objectContaining({ seq: 1 })]) }],
      ["get_run", { run_id }, { status: "paused", pending: [{ args: { question: `More ${MARK}?` } }] }],
      ["stop_run", { run_id }, recorded],
      ["list_runs", { status: "stopped" }, { items: [{ id: run_id }] }],
      ["answer_deferred", { ...question, answer: "Yes" }, { ...recorded, run_id: question.run_id }],
    ];
    for (const [name, args, expected] of steps) expect(await mcp.ok(name, args), name).toMatchObject(expected);
    const { tools } = await mcp.client.listTools();
    expect(new Set(steps.map(([name]) => name))).toEqual(new Set(tools.map((tool) => tool.name)));
  });

  const alice = { kind: "user", id: "alice" };
  test.for([
    ["a person's token", {}, { client_id: "mcp", on_behalf_of: alice }],
    ["a person's token with azp", { azp: "editor" }, { client_id: "editor", on_behalf_of: alice }],
    ["a person's token with client_id", { client_id: "ide" }, { client_id: "ide", on_behalf_of: alice }],
    ["a backend's token", { kind: "system" }, { client_id: "mcp", on_behalf_of: { kind: "system", name: "alice" } }],
    ["an agent's token", { kind: "external_agent" }, { client_id: "alice", on_behalf_of: null }],
  ] as const)("acts as an external agent with %s, and is told when it only proposed", async ([, claims, actor]) => {
    const { alice, mcp } = await session(claims);
    const { text, data } = await mcp.call("create_artifact", { kind: "plan", data: {}, rationale: "Why" });
    expect(text).toContain(`proposal \`${data.proposal_id}\``);
    expect(await alice.get("proposals")).toMatchObject([
      { rationale: "Why", proposed_by: { kind: "external_agent", ...actor } },
    ]);
  });

  test("repeats a call under one command_id with one effect", async () => {
    const { alice, mcp } = await session();
    await createDoc(alice, "d", "Friday");
    const edit = { artifact_id: "d", old: "Friday", new: "Friday, or Monday", command_id: "once" };
    expect(await mcp.ok("edit_text", edit)).toEqual(await mcp.ok("edit_text", edit));
    expect((await alice.get("artifacts/d")).data.text).toBe("Friday, or Monday");
  });

  const edit = (more: Json) => ["edit_artifact", { base_version: 1, ...more }] as const;
  test.for([
    ["an array as its JSON text", ...edit({ ops: JSON.stringify([replace("/text", "b")]) }), { text: "b" }],
    ["each item as its JSON text", ...edit({ ops: [JSON.stringify(replace("/text", "b"))] }), { text: "b" }],
    [
      "numbers and booleans as text",
      ...edit({ base_version: "1", rebase: "true", ops: [replace("/text", 2)] }),
      { text: 2 },
    ],
    ["a value that looks like JSON", ...edit({ ops: [replace("/text", '{"a":1}')] }), { text: '{"a":1}' }],
    ["an empty value", ...edit({ ops: [{ ...replace("/text", ""), from: "" }] }), { text: "" }],
    ["a null value", ...edit({ ops: [replace("/text", null)] }), { text: null }],
    ["the empty path", ...edit({ ops: [replace("", { whole: true })] }), { whole: true }],
    ["an empty `new`", "edit_text", { old: "a", new: "" }, { text: "" }],
    [
      "empty and null for what is optional",
      "edit_text",
      { old: "a", new: "b", field: "", thread_id: "", command_id: "", base_version: "", propose: null },
      { text: "b" },
    ],
  ] as const)("is understood when it sends %s", async ([, tool, args, expected]) => {
    const { alice, mcp } = await session();
    await mcp.ok("create_artifact", { artifact_id: "x", kind: "free", data: '{"text": "a"}' });
    await mcp.ok(tool, { artifact_id: "x", ...args });
    expect((await alice.get("artifacts/x")).data).toEqual(expected);
  });

  const text = { artifact_id: "d", old: "one", new: "1" };
  test.for([
    ["read_artifact", { artifact_id: "d", workspace_id: undefined }, /missing field `workspace_id`/],
    ["read_artifact", { id: "d" }, /id: is not known here; use artifact_id/],
    ["read_artifact", { artifact_id: "d", offset: 999 }, /offset: is past the end/],
    ["create_artifact", { kind: "page", data: {} }, /not_found: .*`page`.*"doc"/],
    ["create_artifact", { kind: "doc", data: "Hello" }, /data: expected .* object/],
    ["create_artifact", { kind: "doc", data: { body: "" } }, /validation_failed: .*'body'/],
    [
      "create_artifact",
      { kind: "plan", data: { tasks: { a: { title: "", status: "?" } } } },
      /\/tasks\/a\/status: .*"todo"/,
    ],
    ["edit_text", { ...text, old: "three" }, /patch_failed: .*"three".* does not occur/],
    ["edit_text", { ...text, old: "o" }, /patch_failed: .*more than once/],
    ["edit_text", { ...text, base_version: 2 }, /version_conflict: .*at version 1/],
    ["edit_text", { ...text, new: 1 }, /new: .*expected a string/],
    ["edit_text", { ...text, summary: 1 }, /summary: .*expected a string/],
    [
      "edit_artifact",
      { artifact_id: "d", base_version: 1, ops: [{ op: "set", path: "/a" }] },
      /\(set \/a\).*add, remove, replace/,
    ],
    ["set_thread_mode", { thread_id: "t", mode: "fast" }, /mode: .*`edit` or `suggest`/],
    ["give_feedback", { feedback_type: "rating", target: { kind: "turn" } }, /target: .*run_id/],
    ["read_events", { limit: 1, last: 1 }, /last: .*`limit`/],
    ["wait_for_events", { after_seq: 9 }, /after_seq: is past the newest event, 1/],
  ] as const)("is told how to repair %s %j", async ([tool, args, advice]) => {
    const { alice, mcp } = await session();
    await createDoc(alice, "d", "one two");
    const { isError, text, data } = await mcp.call(tool, args);
    expect({ isError, text }).toEqual({ isError: true, text: expect.stringMatching(advice) });
    expect(text).toContain(data.rejection.type);
    expect(await alice.get("events")).toHaveLength(1);
  });

  test("gets a protocol error for a tool that does not exist", async () => {
    await expect((await session()).mcp.call("fly")).rejects.toMatchObject({ code: -32602 });
  });

  test("cannot wait for events while holding the room that large requests share", async () => {
    const padded = { timeout_seconds: 1, padding: Array(5000).fill(0) };
    await expect((await session()).mcp.call("wait_for_events", padded)).rejects.toThrow(/too large/);
  });

  test("reads a large artifact in parts that join up, even if it changes meanwhile", async () => {
    const { alice, mcp } = await session();
    await createDoc(alice, "d", `Start ${'日本 "😀"\n'.repeat(8000)}`);
    const { data } = await alice.get("artifacts/d");
    const parts: string[] = [];
    for (let next: Json = {}; next; ) {
      const reply = await mcp.call("read_artifact", { artifact_id: "d", ...next });
      expect(Buffer.byteLength(reply.text)).toBeLessThan(34_000);
      if (parts.push(reply.data.part) === 1) await mcp.ok("edit_text", { artifact_id: "d", old: "Start", new: "" });
      next = /version=(?<version>\d+) and offset=(?<offset>\d+)\.]$/.exec(reply.text)?.groups;
    }
    expect(parts.length).toBeGreaterThan(3);
    expect(JSON.parse(parts.join(""))).toEqual(data);
  });

  test("gets replies that fit a model's context, however large the things in them", async () => {
    const { alice, mcp } = await session();
    const large = "word ".repeat(40_000);
    await createDoc(alice, "d", large);
    await alice.do("create_thread", { thread_id: "t" });
    await alice.do("post_message", { thread_id: "t", content: large, kind: "notice" });
    const change = { type: "create_artifact", kind: "free", data: { list: large.split(" ") } };
    for (let n = 0; n < 3; n++) await alice.do("propose_change", { proposal_id: `p${n}`, change });
    for (const [tool, args] of Object.entries({
      get_snapshot: {},
      list_artifacts: {},
      list_proposals: {},
      read_events: {},
      get_proposal: { proposal_id: "p0" },
      list_revisions: { artifact_id: "d" },
      read_thread: { thread_id: "t" },
    })) {
      const { isError, text } = await mcp.call(tool, args);
      expect([isError, text.length < 42_000], tool).toEqual([false, true]);
    }
  });

  test("gets the first 50 events as JSON lines, and how to go on", async () => {
    const { alice, mcp } = await session();
    await Promise.all(Array.from({ length: 52 }, () => alice.do("create_thread")));
    const lines = (await mcp.call("read_events")).text.split("\n");
    expect(lines.pop()).toContain("after_seq=50");
    expect(lines.map((line) => JSON.parse(line))).toEqual(await alice.get("events?limit=50"));
    expect((await mcp.ok("read_events", { limit: 0 })).next).toBe(1);
  });

  test("waits for events until one that it follows comes", async () => {
    const { alice, mcp } = await session();
    for (const thread_id of ["mine", "other"]) await alice.do("create_thread", { thread_id });
    const waiting = mcp.ok("wait_for_events", { after_seq: 2, threads: ["mine"], timeout_seconds: 50 });
    const quiet = await mcp.call("wait_for_events", { timeout_seconds: 1 });
    expect(quiet).toMatchObject({ text: expect.stringContaining("after_seq=2"), data: { items: [], next: 2 } });

    for (const thread_id of ["other", "mine"]) await alice.do("rename_thread", { thread_id, title: "New" });
    expect((await waiting).items).toMatchObject([{ seq: 4, thread_id: "mine" }]);
  });
});
