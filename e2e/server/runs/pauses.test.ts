import { describe, expect, test } from "vitest";
import { call, Gate } from "../../support/model.ts";
import { ask, edit, refund, useRig } from "./rig.ts";

const rig = useRig();

describe("a question", () => {
  test("pauses the run, and its answer resumes it under the same id", async () => {
    const args = { question: "Which day?", choices: ["Mon", "Fri"] };
    const chat = await rig.chat([call("ask_user", args, "q"), "Friday it is."]);
    const { run_id, requests } = await chat.pause();
    expect(requests).toEqual([{ tool_call_id: "q", tool_name: "ask_user", kind: "question", args }]);
    expect(await chat.client.get(`runs/${run_id}`)).toMatchObject({ status: "paused", pending: requests });

    const answer = { run_id, tool_call_id: "q", answer: "Fri" };
    expect(await chat.client.do("answer_deferred", answer)).toMatchObject({ run_id });
    expect(await chat.events("run_ended", 1)).toMatchObject([{ run_id, status: "completed" }]);
    expect(await chat.events("run_started")).toMatchObject([{ trigger: "message" }, { run_id, trigger: "resume" }]);
    expect(chat.history()?.at(-1)).toBe("tool> Fri");
  });

  test("beside others resumes the run only once all are answered", async () => {
    const chat = await rig.chat([[ask("Who?", "q1"), call("list_artifacts"), ask("When?", "q2")]]);
    const { run_id } = await chat.pause();
    const answer = (tool_call_id: string, answer: unknown) =>
      chat.client.do("answer_deferred", { run_id, tool_call_id, answer });
    expect(await answer("q2", { day: 5 })).toMatchObject({ run_id: null });
    expect(await chat.client.get(`runs/${run_id}`)).toMatchObject({ status: "paused" });
    expect(await answer("q1", "Bob")).toMatchObject({ run_id });
    await chat.events("run_ended", 1);
    expect(chat.history()?.slice(2)).toEqual(["tool> Bob", "tool> There are none.", 'tool> {"day":5}']);
  });

  test.each([
    ["an unknown request", { tool_call_id: "nope", answer: "x" }, "not_found"],
    ["an approval of a question", { tool_call_id: "q", approved: true }, "invalid_state"],
    ["an answer to an approval", { tool_call_id: "r", answer: "yes" }, "invalid_state"],
    ["a second answer", { tool_call_id: "done", answer: "again" }, "invalid_state"],
  ])("stays open after %s", async (_, fields, type) => {
    const chat = await rig.chat([[ask(), refund(), ask("And?", "done")]]);
    const { run_id } = await chat.pause();
    await chat.client.do("answer_deferred", { run_id, tool_call_id: "done", answer: "first" });
    const result = await chat.client.send({ type: "answer_deferred", run_id, ...fields });
    expect(result).toMatchObject({ ok: false, rejection: { type } });
    expect(await chat.events("deferred_answered")).toHaveLength(1);
  });

  test("answered by several people at once resumes the run once", async () => {
    const chat = await rig.chat([ask()]);
    const { run_id } = await chat.pause();
    const people = await Promise.all(["bob", "carol", "dan"].map((name) => chat.client.as(name)));
    const answer = { type: "answer_deferred", run_id, tool_call_id: "q", answer: "Mine" };
    const results = await Promise.all(people.map((person) => person.send(answer)));
    expect(results.filter((result) => result.ok)).toHaveLength(1);
    await chat.events("run_ended", 1);
    expect(chat.requests).toHaveLength(2);
  });
});

describe("a message in a paused thread", () => {
  test("answers the questions, declines the approvals and resumes the run", async () => {
    const chat = await rig.chat([[ask(), refund("never")]]);
    const { run_id } = await chat.pause();
    expect(await chat.turn("The blue one")).toMatchObject({ run_id, status: "completed" });
    expect(await chat.events("deferred_answered")).toMatchObject([
      { tool_call_id: "q", answer: "The blue one" },
      { tool_call_id: "r", approved: false },
    ]);
    expect(chat.history()?.slice(2)).toEqual([
      "tool> The blue one",
      expect.stringContaining("declined"),
      "user> alice: The blue one",
    ]);
    expect(rig.tools.calls).toEqual([]);
  });

  test("reaches the model after one that its author sent before the pause", async () => {
    const gate = new Gate();
    const chat = await rig.chat([[gate, ask()]]);
    await chat.post();
    await gate.reached;
    await chat.post("Make it red");
    gate.open();
    await chat.events("run_paused", 1);
    await chat.turn("No, make it blue");
    expect(chat.requests.at(-1)?.last).toBe("alice: Make it red\n\nalice: No, make it blue");
  });
});

describe("a run's rights", () => {
  test.each([
    { author: "write", answerer: "write", by: "answer", text: "new" },
    { author: "write", answerer: "propose", by: "answer", text: "old" },
    { author: "write", answerer: "propose", by: "message", text: "old" },
    { author: "propose", answerer: "write", by: "answer", text: "old" },
    { author: "propose", answerer: "write", by: "message", text: "old" },
  ])(
    "after a pause are the lesser of $author for its author and $answerer for the sender of the $by",
    async (given) => {
      const chat = await rig.chat([ask(), edit("old", "new")]);
      await chat.create("old");
      const { run_id } = await (await chat.as("bob", { access: given.author })).pause();
      const carol = await chat.as("carol", { access: given.answerer });
      if (given.by === "message") await carol.post("Yes");
      else await carol.client.do("answer_deferred", { run_id, tool_call_id: "q", answer: "Yes" });
      await chat.events("run_ended", 1);
      expect(await chat.text()).toBe(given.text);
      expect(await chat.client.get("proposals")).toHaveLength(given.text === "old" ? 1 : 0);
    },
  );

  test("are those of its own author, not of the one before", async () => {
    const { chat, gate } = await rig.midReply([edit("old", "bob's"), "Proposed.", edit("old", "alice's")]);
    await chat.create("old");
    await (await chat.as("bob", { access: "propose" })).post("Mine");
    await chat.post("And mine");
    gate.open();
    await chat.events("run_ended", 3);
    expect(await chat.client.get("proposals")).toMatchObject([{ proposed_by: { on_behalf_of: { id: "bob" } } }]);
    expect(await chat.text()).toBe("alice's");
  });

  test("shrink when its author steers it with a weaker token", async () => {
    const { chat, gate } = await rig.midReply([edit("old", "new")]);
    await chat.create("old");
    await (await chat.as("alice", { access: "propose" })).post("Edit it");
    gate.open();
    await chat.events("run_ended", 1);
    expect(await chat.text()).toBe("old");
    expect(await chat.client.get("proposals")).toHaveLength(1);
  });

  test.each([
    ["a reader cannot answer", { access: "read" }, { tool_call_id: "q", answer: "x" }, "forbidden"],
    ["a proposer cannot approve", { access: "propose" }, { tool_call_id: "r", approved: true }, "forbidden"],
    ["another tenant cannot answer", { tenant: "other" }, { tool_call_id: "q", answer: "x" }, "not_found"],
  ])("are not lent: %s", async (_, claims, fields, type) => {
    const chat = await rig.chat([[ask(), refund()]]);
    const { run_id } = await chat.pause();
    const result = await (await chat.client.as("bob", claims)).send({ type: "answer_deferred", run_id, ...fields });
    expect((result.rejection ?? result.detail).type).toBe(type);
    expect(await chat.events("deferred_answered")).toEqual([]);
  });

  test("end at its tenant, though another has a workspace of the same name", async () => {
    const chat = await rig.chat([[call("read_artifact", { artifact_id: "a" }), call("list_artifacts")]]);
    await (await chat.as("eve", { tenant: "other" })).create("sealed");
    await chat.turn();
    expect(chat.history()?.slice(2)).toEqual([expect.stringContaining("not_found"), "tool> There are none."]);
  });
});
