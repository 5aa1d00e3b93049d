import { describe, expect, test } from "vitest";
import { call, type Reply, type Step } from "../../support/model.ts";
import { type Chat, edit, read, useRig } from "./rig.ts";

const rig = useRig();

const replace = (path: string, value: string, base_version = 1) =>
  call("edit_artifact", { artifact_id: "a", base_version, ops: [{ op: "replace", path, value }] });
const archive = call("archive_artifact", { artifact_id: "a" });

describe("the agent's tools", () => {
  test("create, list, read, edit and archive, and each call is logged around its effect", async () => {
    const create = call("create_artifact", { artifact_id: "a", kind: "doc", data: { text: "one" } }, "c");
    const calls = [create, call("list_artifacts"), edit("one", "two"), replace("/title", "T", 2), read(), archive];
    const chat = await rig.chat(calls);
    await chat.turn();
    expect(await chat.statuses()).toEqual(calls.map(() => "ok"));
    expect(chat.requests[2].last).toContain('"id":"a"');
    expect(chat.requests[5].last).toContain('"text":"two"');
    const stored = { version: 4, archived: true, data: { title: "T", text: "two" }, updated_by: { kind: "agent" } };
    expect(await chat.client.get("artifacts/a")).toMatchObject(stored);
    expect(await chat.client.get("events?after_seq=3&limit=4")).toMatchObject([
      { event: { type: "tool_called", tool_call_id: "c", tool_name: "create_artifact" } },
      { event: { type: "artifact_created", artifact_id: "a" } },
      { event: { type: "focus_changed" } },
      { event: { type: "tool_returned", tool_call_id: "c", status: "ok" } },
    ]);
  });

  test("apply several edits of one reply in order", async () => {
    const chat = await rig.chat([read(), [edit("one", "two"), edit("two", "three")]]);
    await chat.create("one");
    await chat.turn();
    expect(await chat.text()).toBe("three");
  });

  test.each([
    ["reads", read(), ["a"]],
    ["edits", edit("one", "two"), ["a"]],
    ["creates", call("create_artifact", { artifact_id: "b", kind: "doc", data: {} }), ["b"]],
    ["only lists", call("list_artifacts"), []],
  ])("put in the thread's focus what the agent works on: it %s", async (_, step, focus) => {
    const chat = await rig.chat([step]);
    await chat.create("one");
    await chat.turn();
    expect((await chat.client.get("threads/t")).focus).toEqual(focus);
  });

  test.each([
    ["text that is no JSON", call("edit_text", '{"artifact_id": "a", '), /JSON/],
    ["JSON that is no object", call("edit_text", "[1]"), /object/],
    ["a missing field", call("edit_text", { artifact_id: "a", old: "one" }), /`new`/],
    ["a wrong type", call("edit_text", { artifact_id: "a", old: 1, new: "x" }), /old.*string/],
    ["an unknown field", call("read_artifact", { id: "a" }), /artifact_id/],
    ["half an emoji", call("edit_text", '{"artifact_id":"a","old":"one","new":"\\ud83d"}'), /validation_failed/],
    ["an unknown tool", call("rewrite"), /no tool `rewrite`/],
    ["a tool that only MCP clients have", call("set_thread_mode", { thread_id: "t", mode: "edit" }), /no tool/],
    ["an unknown artifact", read("nope"), /not_found.*nope/],
    ["an anchor that is not there", edit("seven", "x"), /patch_failed/],
    ["data outside its schema", call("create_artifact", { kind: "doc", data: { text: 5 } }), /text.*string/],
    ["a question with no text", call("ask_user"), /question/],
    ["a patch of what it has not read", replace("/text", "x"), /read_artifact/],
  ])("tell the model how to repair %s", async (_, bad, hint) => {
    const chat = await rig.chat([bad, edit("one", "two")]);
    await chat.create("one");
    expect(await chat.turn()).toMatchObject({ status: "completed" });
    expect(chat.requests[1].last).toMatch(hint);
    expect(await chat.statuses()).toEqual(["retry", "ok"]);
    expect(await chat.text()).toBe("two");
  });
});

describe("the agent's change becomes a proposal", () => {
  test("if the type's write policy says so", async () => {
    const chat = await rig.chat([read(), replace("/goal", "Ship")]);
    await chat.client.do("create_artifact", { artifact_id: "a", kind: "plan", data: { goal: "Wait" } });
    await chat.turn();
    const [proposal] = await chat.client.get("proposals");
    expect(chat.requests[2].last).toContain(proposal.id);
    expect((await chat.client.get("artifacts/a")).data.goal).toBe("Wait");
    await chat.client.do("respond_to_proposal", { proposal_id: proposal.id, decision: "accept" });
    expect((await chat.client.get("artifacts/a")).data.goal).toBe("Ship");
  });

  const editWith = (more: object) => call("edit_text", { artifact_id: "a", old: "one", new: "two", ...more });
  test.each([
    ["in suggest mode", "suggest", edit("one", "two")],
    ["in suggest mode, for an archive", "suggest", archive],
    ["in suggest mode, whichever thread it names", "suggest", editWith({ thread_id: "other", propose: false })],
    ["if it asks for review", "edit", editWith({ propose: true })],
  ])("%s", async (_, mode, step) => {
    const chat = await rig.chat([step]);
    await chat.create("one");
    await chat.client.do("create_thread", { thread_id: "other" });
    await chat.client.do("set_thread_mode", { thread_id: "t", mode });
    await chat.turn();
    expect(chat.requests[0].system.includes("suggest mode")).toBe(mode === "suggest");
    expect(await chat.client.get("proposals")).toMatchObject([{ thread_id: "t", proposed_by: { kind: "agent" } }]);
    expect(await chat.client.get("artifacts/a")).toMatchObject({ version: 1 });
  });
});

/** A chat in which the agent reads `a`, and Bob changes "red" to "blue" while the model writes `steps`. */
async function raced(steps: Step[], ...later: Reply[]): Promise<Chat> {
  const meanwhile = async () => {
    await (await chat.as("bob")).edit("red", "blue", "Recolour");
    return steps;
  };
  const chat = await rig.chat([read(), meanwhile, ...later]);
  await chat.create("A red door.\n\nA tall tree.");
  await chat.turn();
  return chat;
}

describe("a change that the agent has not been told of", () => {
  test.each([
    ["an edit of the same words", [edit("red door", "green gate")]],
    ["a patch of the whole text", [replace("/text", "All new")]],
    ["a patch that guesses the new version", [replace("/text", "All new", 2)]],
    ["a patch written beside a fresh read", [read(), replace("/text", "All new", 2)]],
    ["an archive", [archive]],
  ])("is not overwritten by %s", async (_, steps) => {
    const chat = await raced(steps);
    expect((await chat.statuses()).at(-1)).toBe("retry");
    expect(await chat.client.get("artifacts/a")).toMatchObject({ version: 2, updated_by: { id: "bob" } });
  });

  test("is merged with an edit elsewhere, and the agent is still told of it", async () => {
    const chat = await raced([edit("tall", "short")]);
    expect(await chat.text()).toBe("A blue door.\n\nA short tree.");
    expect(chat.requests[2].last).toMatch(/bob changed it: "Recolour"/);
  });

  test("is not overwritten by the second edit of a reply whose first was merged", async () => {
    const chat = await raced([edit("tall", "short"), replace("/text", "All new", 3)]);
    expect(await chat.text()).toBe("A blue door.\n\nA short tree.");
  });

  test("can be edited once it has been told", async () => {
    const chat = await raced([edit("red", "green")], read(), edit("blue", "green"));
    expect(await chat.statuses()).toEqual(["ok", "retry", "ok", "ok"]);
    expect(await chat.text()).toBe("A green door.\n\nA tall tree.");
  });
});

describe("change notes", () => {
  test("say once who changed a followed artifact, and leave out the agent's own changes and other artifacts", async () => {
    const chat = await rig.chat([edit("one", "two")]);
    await chat.create("one");
    await chat.turn();
    const bob = await chat.as("bob");
    await bob.edit("two", "three", "Count on");
    await bob.client.do("create_artifact", { artifact_id: "unfollowed", kind: "doc", data: {} });
    await chat.turn("Second");
    expect(chat.requests[2].last.split(/\n+/).slice(1)).toEqual([
      "Artifact `a` (doc) is now at version 3:",
      '- bob changed it: "Count on"',
      "alice: Second",
    ]);
    await chat.turn("Third");
    expect(chat.requests[3].last).toBe("alice: Third");
  });

  test("cover an artifact that a person put in focus, and name only the last of many changes", async () => {
    const chat = await rig.chat();
    await chat.create("<0>");
    for (let n = 0; n < 12; n++) await chat.edit(`<${n}>`, `<${n + 1}>`, `Step ${n + 1}`);
    await chat.client.do("set_focus", { thread_id: "t", artifact_ids: ["a"] });
    await chat.turn();
    const [{ system, last }] = chat.requests;
    expect(system).toContain('["a"]');
    expect(last).toMatch(/5 earlier changes\n- alice changed it: "Step 5"[\s\S]*"Step 12"/);
  });

  test.each([
    ["accept", "accepted"],
    ["reject", "rejected"],
  ])("tell how its proposal was decided: %s, with the reason", async (decision, fate) => {
    const chat = await rig.chat([call("create_artifact", { kind: "plan", data: {} })]);
    await chat.turn();
    const [{ id }] = await chat.client.get("proposals");
    await (await chat.client.as("bob")).do("respond_to_proposal", { proposal_id: id, decision, reason: "Budget" });
    await chat.turn();
    expect(chat.requests[2].last).toContain(`\`${id}\` was ${fate} by bob: "Budget"`);
  });
});
