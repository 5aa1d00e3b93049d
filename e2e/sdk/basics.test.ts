import { describe, expect, test } from "vitest";
import { eventually } from "../support/client.ts";
import { rest } from "../support/sdk.ts";
import { append, failureOf, online, open, storedText, useServer } from "./rig.ts";

const rig = useServer();

describe.each(["websocket", "sse"])("over %s", (transport) => {
  test("an edit shows at once, is stored, and reaches another client", async () => {
    const alice = await rig.workspace();
    const [ws, bob] = [await online(alice, { transport }), await online(await alice.as("bob"), { transport })];
    await ws.create("doc", { text: "# Launch" }, { id: "brief" });

    const edit = append(ws, "brief", "\nFriday.");
    expect(ws.artifact("brief")).toMatchObject({ data: { text: "# Launch\nFriday." }, version: 1, pending: true });
    expect(await edit).toMatchObject({ type: "applied", version: 2 });
    expect(ws.artifact("brief")).toMatchObject({ version: 2, pending: false });
    await eventually(() => bob.artifact("brief")?.version === 2, "bob's view");
    expect(bob.artifact("brief")).toEqual(ws.artifact("brief"));
    expect(bob.status.transport).toBe(transport);
  });

  test("calls made before the client is ready land in order, under the ids that they gave", async () => {
    const alice = await rig.workspace({ old: "a" });
    const ws = open(alice, { transport });
    const [doc, thread] = [ws.create("doc", { text: "x" }), ws.createThread({ title: "T" })];
    const message = ws.post(thread.id, "hello");
    await Promise.all([append(ws, "old", "b"), append(ws, doc.id, "y"), doc, message]);

    expect([await storedText(alice, "old"), await storedText(alice, doc.id)]).toEqual(["ab", "xy"]);
    expect(ws.thread(thread.id).messages).toMatchObject([{ id: message.id, content: "hello", progress: "stored" }]);
  });
});

test("what a change does not touch keeps its identity", async () => {
  const ws = await online(await rig.workspace({ doc: "a" }));
  await ws.create("plan", { tasks: { one: { title: "1" }, two: { title: "2" } } }, { id: "plan" });
  await ws.createThread({ id: "t" });
  const read = () => [ws.artifact("doc"), ws.artifacts("doc"), ws.thread("t"), ws.artifact("plan").data.tasks.one];
  const [before, plan] = [read(), ws.artifact("plan")];

  await ws.edit("plan", (draft) => {
    draft.tasks.two.status = "done";
  });

  for (const [index, value] of read().entries()) expect(value).toBe(before[index]);
  expect([plan.data.tasks.two.status, ws.artifact("plan").data.tasks.two.status]).toEqual(["todo", "done"]);
});

test("a draft can add and remove fields of any name, and one that changes nothing sends nothing", async () => {
  const alice = await rig.workspace();
  const ws = await online(alice);
  await ws.create("plan", { tasks: JSON.parse('{"__proto__":{"title":"p"},"gone":{"title":"g"}}') }, { id: "plan" });
  await ws.edit("plan", ({ tasks }) => {
    Reflect.get(tasks, "__proto__").title = "q";
    tasks.constructor = { title: "c", status: "done" };
    delete tasks.gone;
  });

  const { data } = await alice.get("artifacts/plan");
  expect(
    Object.entries(data.tasks)
      .map(([id, task]) => `${id}:${task.title}`)
      .sort(),
  ).toEqual(["__proto__:q", "constructor:c"]);
  expect(Object.entries(ws.artifact("plan").data.tasks).sort()).toEqual(Object.entries(data.tasks).sort());
  expect(await ws.edit("plan", (draft) => draft.tasks)).toBeNull();
});

test("archive and restore follow this client's own edits", async () => {
  const ws = await online(await rig.workspace({ doc: "a" }));
  await Promise.all([append(ws, "doc", "b"), ws.archive("doc")]);
  expect([ws.artifacts().length, ws.artifacts("doc", { archived: true }).length]).toEqual([0, 1]);

  await ws.restore("doc", 1);
  expect(ws.artifacts()).toMatchObject([{ version: 4, archived: false, data: { text: "a" } }]);
});

test("proposals are accepted with the reviewer's changes, rejected and withdrawn", async () => {
  const alice = await rig.workspace({ doc: "one two" });
  const [ws, bob] = [await online(alice), await online(await alice.as("bob", { access: "propose" }))];
  const patch = (old, text) => ({ kind: "text_edits", field: "text", edits: [{ old, new: text }] });
  const propose = () =>
    bob.propose({ type: "edit_artifact", artifact_id: "doc", base_version: 1, patch: patch("one", "1") });
  const [accepted, rejected, withdrawn] = [propose(), propose(), propose()];
  const created = bob.propose({ type: "create_artifact", artifact_id: "new", kind: "doc", data: { text: "draft" } });
  await eventually(() => ws.proposals().length === 4, "the proposals");

  expect((await failureOf(bob.accept(accepted.id))).rejection.type).toBe("forbidden");
  await bob.withdraw(withdrawn.id);
  await ws.reject(rejected.id, "no");
  await ws.accept(accepted.id, { changes: patch("two", "2") });
  await ws.accept(created.id, { changes: patch("draft", "final") });
  expect(ws.artifacts().map(({ data }) => data.text)).toEqual(["1 2", "final"]);
  expect(ws.proposals()).toEqual([]);
});

test("peers see presence, and see it go", async () => {
  const alice = await rig.workspace();
  const [ws, bob] = [open(alice), await online(await alice.as("bob"))];
  ws.setPresence({ cursor: 3 });
  await eventually(() => bob.peers().some(({ actor, data }) => actor.id === "alice" && data?.cursor === 3), "alice");
  await ws.close();
  await eventually(() => bob.peers().length === 0, "alice to leave");
});

test("a thread's newest page loads when it is looked at, and older ones on demand", async () => {
  const alice = await rig.workspace();
  const writer = await online(alice);
  const contents = Array.from({ length: 150 }, (_, index) => `m${index}`);
  await Promise.all([writer.createThread({ id: "t" }), ...contents.map((content) => writer.post("t", content))]);

  const ws = open(alice);
  await eventually(() => ws.thread("t")?.messages.length, "the newest page");
  expect(ws.thread("t").messages.map(({ content }) => content)).toEqual(contents.slice(50));
  expect(ws.thread("t").has_older).toBe(true);
  await ws.loadOlder("t");
  expect(ws.thread("t").messages.map(({ content }) => content)).toEqual(contents);
  expect(ws.thread("t").has_older).toBe(false);
});

test("the REST client reads with a token, and gives a refusal as an error", async () => {
  const alice = await rig.workspace({ "a/b": "text" });
  const client = rest.createRestClient({ url: alice.url, token: async () => alice.token });
  const read = (artifact_id) =>
    client.GET("/v1/workspaces/{workspace_id}/artifacts/{artifact_id}", {
      params: { path: { workspace_id: alice.workspace, artifact_id } },
    });
  expect((await read("a/b")).data.data.text).toBe("text");
  expect((await read("none")).error.detail.type).toBe("not_found");
});
