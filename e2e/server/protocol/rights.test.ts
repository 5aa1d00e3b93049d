/** Ways in which a caller might get more than its token gives. */

import { describe, expect, test } from "vitest";
import { Client } from "../../support/client.ts";
import { createDoc, editOf, SURFACES, serve, textEdit } from "./support.ts";

const server = await serve();
const record = (name: string) => ({ type: "record_event", name });

describe.for(Object.entries(SURFACES))("over %s, a remembered result", ([, send]) => {
  test.for([
    ["an expired token", { exp: 1 }, "unauthenticated"],
    ["a token for other workspaces", { workspaces: ["other"] }, "forbidden"],
  ] as const)("is not given to its author with %s", async ([, claims, type]) => {
    const alice = await Client.open(server.url);
    await send(alice, record("first"), "c");
    expect((await send(await alice.as("alice", claims), record("first"), "c")).rejection.type).toBe(type);
  });

  test("is not given to another participant, or to a namesake in another tenant", async () => {
    const alice = await Client.open(server.url);
    await send(alice, record("first"), "c");
    for (const other of [
      alice.as("bob", { access: "read" }),
      alice.as("alice", { access: "read", tenant: "globex" }),
    ]) {
      expect((await send(await other, record("first"), "c")).rejection.type).toBe("forbidden");
    }
  });

  test("lets no other command through after its author has lost access", async () => {
    const alice = await Client.open(server.url);
    const first = await send(alice, record("first"), "c");
    expect(await send(await alice.as("alice", { access: "read" }), record("second"), "c")).toEqual(first);
    expect(await alice.get("events")).toMatchObject([{ event: { name: "first" } }]);
  });

  test("is never a refusal for access, so a better token can use the id", async () => {
    const alice = await Client.open(server.url);
    const refused = await send(await alice.as("alice", { access: "propose" }), record("first"), "c");
    expect(refused.rejection.type).toBe("forbidden");
    expect((await send(alice, record("first"), "c")).outcome.seq).toBe(1);
  });
});

describe.for(["user", "external_agent", "system"])("the token of a %s", (kind) => {
  test.for([
    ["MCP", "REST"],
    ["REST", "MCP"],
    ["MCP", "MCP"],
  ] as const)("cannot propose over %s and accept it over %s", async ([first, second]) => {
    const author = await Client.open(server.url, "author", { kind });
    await createDoc(author, "d", "Friday");
    const change = editOf("d", 1, textEdit("Friday", "Monday"));
    const { proposal_id } = (await SURFACES[first](author, { type: "propose_change", change })).outcome;
    const accept = { type: "respond_to_proposal", proposal_id, decision: "accept" };
    expect((await SURFACES[second](author, accept)).rejection?.type).toBe("forbidden");
  });
});

describe.for(Object.entries(SURFACES))("over %s", ([, send]) => {
  test("an agent's token is bound by write policies and suggest mode, and cannot restore its way round", async () => {
    const alice = await Client.open(server.url);
    const agent = await alice.as("bot", { kind: "external_agent" });
    await createDoc(alice, "d", "Friday");
    await alice.do("edit_artifact", editOf("d", 1, textEdit("Friday", "Monday")));
    await alice.do("create_thread", { thread_id: "t" });
    await alice.do("set_thread_mode", { thread_id: "t", mode: "suggest" });

    const edit = { ...editOf("d", 2, textEdit("Monday", "Sunday")), thread_id: "t" };
    const restore = { type: "restore_artifact", artifact_id: "d", base_version: 2, version: 1, thread_id: "t" };
    expect((await send(agent, { type: "create_artifact", kind: "plan", data: {} })).outcome.type).toBe("proposed");
    expect((await send(agent, edit)).outcome.type).toBe("proposed");
    expect((await send(agent, restore)).rejection.type).toBe("forbidden");
  });

  test("an agent cannot put changes of its own into a guarded kind by accepting with them", async () => {
    const alice = await Client.open(server.url);
    const agent = await alice.as("bot", { kind: "external_agent" });
    const change = { type: "create_artifact", kind: "plan", data: {} };
    const { proposal_id } = await alice.do("propose_change", { change });
    const accept = { type: "respond_to_proposal", proposal_id, decision: "accept" };
    const changes = { kind: "json_patch", ops: [{ op: "add", path: "/tasks", value: { a: { title: "Mine" } } }] };
    expect((await send(agent, { ...accept, changes })).rejection.type).toBe("forbidden");
    expect((await send(agent, accept)).outcome.type).toBe("resolved");
  });

  test("an evaluator can give feedback and do nothing else", async () => {
    const alice = await Client.open(server.url);
    const judge = await alice.as("judge", { kind: "evaluator", version: "2" });
    await createDoc(alice, "d", "");
    const target = { kind: "artifact", artifact_id: "d", version: 1 };
    await send(judge, { type: "give_feedback", feedback_type: "rating", target, value: { stars: 3 } });
    expect((await send(judge, { type: "create_thread" })).rejection.type).toBe("forbidden");
    expect(await alice.get("events?after_seq=1")).toMatchObject([
      { actor: { kind: "evaluator", name: "judge", version: "2" }, event: { value: { stars: 3, note: "" } } },
    ]);
  });
});
