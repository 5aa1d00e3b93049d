import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { HttpAgent } from "@ag-ui/client";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Client } from "../../support/client.ts";
import { ROOT, Server } from "../../support/server.ts";
import { eventsOf, replies } from "./support.ts";

const SCRIPT = join(ROOT, "sdk-ts/example/agent/agent.mjs");
let agent: ReturnType<typeof start>;
let url: string;
let server: Server;

const start = (port: string) => spawn(process.execPath, [SCRIPT, port]);

beforeAll(async () => {
  agent = start("0");
  url = /http:\S+/.exec(String(await once(agent.stdout, "data")))?.[0] ?? "";
  server = await Server.start({ args: ["--model", `ag-ui:${url}`] });
});
afterAll(() => {
  agent.kill();
  return server.dispose();
});

/** A thread, and a way to post in it that gives the log once the run has paused or ended. */
async function thread() {
  const alice = await Client.open(server.url);
  await alice.do("create_thread", { thread_id: "t" });
  const counts = { run_ended: 0, run_paused: 0 };
  const say = async (content: string, until: keyof typeof counts = "run_ended") => {
    await alice.do("post_message", { thread_id: "t", content });
    return alice.logAfter(until, ++counts[until]);
  };
  return { alice, say };
}

test("it is a valid AG-UI agent, which streams its help and says that it is no model", async () => {
  const client = new HttpAgent({ url, initialMessages: [{ id: "m", role: "user", content: "alice: hello" }] });
  let deltas = 0;
  const { newMessages } = await client.runAgent({}, { onTextMessageContentEvent: () => void deltas++ });
  expect(newMessages).toMatchObject([{ content: expect.stringContaining("rule-based agent, not a language model") }]);
  expect(deltas).toBeGreaterThan(10);
});

test("it drafts a document, and adds a section to that one after a person has edited it", async () => {
  const { alice, say } = await thread();
  await say("draft the launch: part two");
  const [draft] = await alice.get("artifacts");
  expect(draft).toMatchObject({ kind: "doc", data: { title: "The launch: part two" }, updated_by: { kind: "agent" } });

  await alice.do("create_artifact", { artifact_id: "zzz", kind: "doc", data: { text: "Not followed." } });
  const patch = { kind: "text_edits", field: "text", edits: [{ old: "Who decides?", new: "By when?" }] };
  await alice.do("edit_artifact", { artifact_id: draft.id, base_version: 1, patch });
  const log = await say("Add a section on risks");
  const { data } = await alice.get(`artifacts/${draft.id}`);
  expect(data.text).toMatch(/- By when\?\n- By when\?\n\n## Risks\n\n.+\n$/);
  expect(eventsOf(log, "artifact_changed").at(-1).summary).toBe("Add a section on risks");
  expect(replies(log).at(-1)).toBe("Done. You can edit it too.");
});

test("it adds a section to an empty document, and says so when there is none", async () => {
  const { alice, say } = await thread();
  expect(replies(await say("add a section on risks"))).toEqual([expect.stringContaining("no document yet")]);
  await alice.do("create_artifact", { artifact_id: "empty", kind: "doc", data: {} });
  await say("add a section on risks");
  expect((await alice.get("artifacts/empty")).data.text).toMatch(/^## Risks\n/);
});

test("its plan is a proposal", async () => {
  const { alice, say } = await thread();
  expect(replies(await say("plan the launch")).at(-1)).toBe("It is a proposal, for you to review.");
  expect(await alice.get("proposals")).toMatchObject([{ change: { kind: "plan", data: { goal: "The launch" } } }]);
  expect(await alice.get("artifacts")).toEqual([]);
});

const QUESTION = { kind: "question", args: { choices: ["The team", "Customers", "Everyone"] } };
const APPROVAL = { kind: "approval", tool_name: "publish" };

test.each([
  ["ask", { answer: "Customers" }, QUESTION, /^You answered: Customers$/],
  ["ask", { content: "Investors" }, QUESTION, /^You answered: Investors$/],
  ["publish", { approved: true }, APPROVAL, /^Approved\./],
  ["publish", { approved: false }, APPROVAL, /^Declined/],
  ["publish", { content: "plan it first" }, APPROVAL, /^It is a proposal/],
])("`%s` pauses, and %j resumes it", async (content, answer, request, reply) => {
  const { alice, say } = await thread();
  const [{ run_id, requests }] = eventsOf(await say(content, "run_paused"), "run_paused");
  expect(requests).toMatchObject([request]);
  if ("content" in answer) await alice.do("post_message", { thread_id: "t", ...answer });
  else await alice.do("answer_deferred", { run_id, tool_call_id: requests[0].tool_call_id, ...answer });
  expect(replies(await alice.logAfter("run_ended")).at(-1)).toMatch(reply);
});

test("a taken port gives one line with the remedy", async () => {
  const second = start(new URL(url).port);
  const [said, [code]] = await Promise.all([once(second.stderr, "data"), once(second, "close")]);
  expect(String(said)).toMatch(/^The example agent cannot listen .* another port.*\n$/);
  expect(code).toBe(1);
});
