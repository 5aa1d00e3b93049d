import { describe, expect } from "vitest";
import { eventually } from "../support/client.ts";
import { call, Gate } from "../support/model.ts";
import { eventsIn, follow, freeze, insist, note, type Rig, startRun, statusOf, test, upTo } from "./rig.ts";

/** Two nodes, with a run that `a` drives and that waits at `gate` after saying "Half". */
async function midRun(rig: Rig, { after = [], more = "" } = {}) {
  const [model, gate] = [await rig.model(), new Gate()];
  const config = model.config("openai", more);
  model.script([["Half", gate, ...after]]);
  const [a, atA] = await rig.node({ config });
  const run_id = await startRun(atA, "t", "First prompt");
  await gate.reached;
  // It starts only now, so that it cannot be the one to claim the run.
  const b = await rig.server({ config, database: a.database });
  const atB = atA.at(b.url);
  const viewer = await follow(atB);
  await viewer.until((frame) => frame.event?.delta === "Half");
  return { model, gate, a, b, atA, atB, viewer, run_id };
}

describe.concurrent("a run on one node", () => {
  test("is steered by its author's message at another, and others' messages wait", async ({ rig }) => {
    const { model, gate, atB } = await midRun(rig);
    await atB.do("post_message", { thread_id: "t", content: "Steer" });
    await (await atB.as("bob")).do("post_message", { thread_id: "t", content: "Mine", message_id: "bobs" });
    gate.open();
    const log = await atB.logAfter("run_ended", 2);
    expect(eventsIn(log, "run_started")).toMatchObject([{}, { message_ids: ["bobs"] }]);
    expect(model.requests.map(({ last }) => /First|Steer|Mine/.exec(last)?.[0])).toEqual(["First", "Steer", "Mine"]);
  });

  test("is stopped from another, which keeps its text and ends the model request", async ({ rig }) => {
    const { model, atB, run_id } = await midRun(rig);
    await atB.do("stop_run", { run_id });
    await model.requests[0].closed;
    const log = await atB.get("events");
    expect(eventsIn(log, "run_ended")).toMatchObject([{ run_id, status: "stopped" }]);
    expect(eventsIn(log, "message_posted").at(-1)).toMatchObject({ run_id, content: "Half" });
  });

  test("pauses, and is answered and finished at another after its own has died", async ({ rig }) => {
    const { model, gate, a, atB, run_id } = await midRun(rig, { after: [call("ask_user", { question: "?" }, "q")] });
    gate.open();
    await atB.logAfter("run_paused");
    await a.kill();
    await atB.do("answer_deferred", { run_id, tool_call_id: "q", answer: "Friday" });
    expect(eventsIn(await atB.logAfter("run_ended"), "run_ended")).toMatchObject([{ run_id, status: "completed" }]);
    expect(model.requests.map(({ last }) => last)).toEqual([expect.stringContaining("First"), "Friday"]);
  });

  test("is swept within 15 s of its node's death, and the waiting turn is taken", async ({ rig }) => {
    const { model, a, atB, viewer, run_id } = await midRun(rig);
    await (await atB.as("bob")).do("post_message", { thread_id: "t", content: "Mine" });
    await a.kill();
    const diedAt = Date.now();
    const { event, ts } = (await viewer.until("run_ended")).at(-1);
    expect(event).toMatchObject({ run_id, status: "failed", reason: "abandoned" });
    expect(Date.parse(ts) - diedAt).toBeLessThan(15_000);
    expect((await viewer.until("run_ended")).at(-1).event.status).toBe("completed");
    expect(model.requests).toHaveLength(2);
    expect(JSON.stringify(model.requests[1].messages)).toMatch(/First prompt.*Mine/);
  });

  test("cannot be written for by a node that was paused past its lease", async ({ rig }) => {
    const create = call("create_artifact", { kind: "doc", data: { text: "late" } });
    const { model, gate, a, atA, atB, viewer } = await midRun(rig, { after: [" and late", create] });
    await freeze(a);
    gate.open();
    expect((await viewer.until("run_ended")).at(-1).event.reason).toBe("abandoned");
    const log = await atB.get("events");
    a.process.kill("SIGCONT");

    expect(await insist(atA, note(), "back")).toMatchObject({ outcome: { seq: log.length + 1 } });
    await atA.do("post_message", { thread_id: "t", content: "Again" });
    const since = (await atB.logAfter("run_ended", 2)).slice(log.length).map(({ event }) => event);
    expect(since.map(({ type, content, status }) => content ?? status ?? type)).toEqual([
      "app_event",
      "Again",
      "run_started",
      "Done.",
      "completed",
    ]);
    expect(JSON.stringify(model.requests.map(({ messages }) => messages))).not.toContain("late");
  });

  test("is the only one in its thread, wherever messages are posted", async ({ rig }) => {
    const model = await rig.model();
    const { atA, atB } = await rig.pair({ config: model.config() });
    await atA.do("create_thread", { thread_id: "t" });
    const say = async (number: number) => {
      const author = await (number % 2 ? atA : atB).as(`user-${number}`);
      await author.do("post_message", { thread_id: "t", content: "Hello", message_id: `m${number}` });
    };
    await Promise.all(upTo(12).map(say));
    const log = await atA.logAfter("run_ended", 12);
    const posted = eventsIn(log, "message_posted").filter(({ content }) => content === "Hello");
    expect(eventsIn(log, "run_started").map((run) => run.message_ids)).toEqual(posted.map((m) => [m.message_id]));
    const turns = log.map(({ event }) => event.type).filter((type) => type.startsWith("run_"));
    expect(turns).toEqual(upTo(12).flatMap(() => ["run_started", "run_ended"]));
    expect(model.requests).toHaveLength(12);
  });
});

describe.concurrent("on SIGTERM a node", () => {
  test("takes no new connection, lets its run finish, and leaves the next turn to another", async ({ rig }) => {
    const { gate, a, atA, atB } = await midRun(rig, { after: [" and half"], more: "grace_seconds = 60" });
    await (await atB.as("bob")).do("post_message", { thread_id: "t", content: "Mine" });
    const socket = await follow(atA);
    const ended = a.kill("SIGTERM");
    await eventually(async () => (await statusOf(`${a.url}/readyz`).catch(() => 0)) !== 200, "/readyz to fail");
    gate.open();
    await ended;
    expect(a.process.exitCode).toBe(0);
    expect((await socket.closed).code).toBe(1001);
    const log = await atB.logAfter("run_ended", 2);
    expect(eventsIn(log, "run_ended")).toMatchObject([{ status: "completed" }, { status: "completed" }]);
    expect(eventsIn(log, "message_posted").map(({ content }) => content)).toContain("Half and half");
  });

  test("ends a run that outlasts the grace period, and keeps what it had said", async ({ rig }) => {
    const { a, atB, run_id } = await midRun(rig, { more: "grace_seconds = 0.2" });
    await a.kill("SIGTERM");
    expect(a.process.exitCode).toBe(0);
    expect((await atB.get("events?last=2")).map(({ event }) => event)).toMatchObject([
      { run_id, content: "Half" },
      { run_id, status: "failed", reason: "shutdown" },
    ]);
  });
});
