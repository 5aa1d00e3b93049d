import { describe, expect, test } from "vitest";
import { Client, type Json } from "../../support/client.ts";
import { createDoc, editOf, jsonPatch, replace, SURFACES, serve, textEdit } from "./support.ts";

const server = await serve();

const TEXT = { text: "We ship on Friday.\nSales knows.\n" };
const [A, B] = [
  { id: "a", done: false },
  { id: "b", done: false },
];
const add = (path: string, value: Json) => jsonPatch({ op: "add", path, value });
const set = (path: string, value: Json) => jsonPatch(replace(path, value));

/** What changed, the data at version 1, their patch, my patch on version 1, and the merged data if there is any. */
const MERGES: [string, Json, Json, Json, Json?][] = [
  [
    "separate lines",
    TEXT,
    textEdit("Friday", "Monday"),
    textEdit("Sales", "Support"),
    { text: "We ship on Monday.\nSupport knows.\n" },
  ],
  [
    "an anchor that has become ambiguous",
    TEXT,
    textEdit("We ship", "Sales asked.\nWe ship"),
    textEdit("Sales", "Support"),
    { text: "Sales asked.\nWe ship on Friday.\nSupport knows.\n" },
  ],
  ["the same word", TEXT, textEdit("Friday", "Monday"), textEdit("Friday", "Tuesday")],
  ["a word in a line that is gone", TEXT, textEdit("Sales knows.\n", ""), textEdit("knows", "agrees")],
  ["separate keys", { a: 1, b: 1 }, set("/a", 2), set("/b", 3), { a: 2, b: 3 }],
  ["one number, to the same value", { count: 1 }, set("/count", 2), set("/count", 2)],
  ["a key that is gone", { a: { b: 1 } }, jsonPatch({ op: "remove", path: "/a" }), set("/a/b", 2)],
  [
    "an element that an insertion has moved",
    { list: [A, B] },
    add("/list/0", { id: "new" }),
    set("/list/1/done", true),
    { list: [{ id: "new" }, A, { ...B, done: true }] },
  ],
  [
    "two fields of an element with an id",
    { list: [A] },
    add("/list/0/owner", "bob"),
    set("/list/0/done", true),
    { list: [{ ...A, done: true, owner: "bob" }] },
  ],
  [
    "an element that is gone",
    { list: [A, B] },
    jsonPatch({ op: "remove", path: "/list/0" }),
    set("/list/0/done", true),
  ],
  [
    "a value that my patch tests",
    { a: 1, b: 1 },
    set("/a", 2),
    jsonPatch({ op: "test", path: "/a", value: 1 }, replace("/b", 3)),
  ],
];

const CONFLICT = { rejection: { type: "version_conflict", artifact_id: "x", base: 1, head: 2 } };

async function team(data: Json = TEXT) {
  const alice = await Client.open(server.url);
  await alice.do("create_artifact", { artifact_id: "x", kind: "free", data });
  return { alice, bob: await alice.as("bob") };
}

const accept = (proposal_id: string, more = {}) => ({
  type: "respond_to_proposal",
  proposal_id,
  decision: "accept",
  ...more,
});

describe.concurrent.for(Object.entries(SURFACES))("over %s", ([, send]) => {
  test.for(MERGES)(
    "an edit on an older version merges only if it is safe: %s",
    async ([, data, theirs, mine, merged]) => {
      const { alice, bob } = await team(data);
      await bob.do("edit_artifact", editOf("x", 1, theirs));
      expect(await send(alice, editOf("x", 1, mine))).toMatchObject(CONFLICT);

      const answer = await send(alice, { ...editOf("x", 1, mine), rebase: true });
      expect(answer).toMatchObject(merged ? { outcome: { type: "applied", version: 3 } } : CONFLICT);
      const [, before, after] = await alice.get("artifacts/x/revisions");
      expect(after?.data).toEqual(merged);
      if (!merged) return;

      // The logged patch is the merged one: on the version before, it gives the stored data.
      await alice.do("create_artifact", { artifact_id: "replica", kind: "free", data: before.data });
      await alice.do("edit_artifact", editOf("replica", 1, after.patch));
      expect((await alice.get("artifacts/replica")).data).toEqual(merged);
    },
  );

  test.for(MERGES)("a stale proposal does what its preview shows: %s", async ([, data, theirs, mine, merged]) => {
    const { alice, bob } = await team(data);
    const { proposal_id } = (await send(alice, { type: "propose_change", change: editOf("x", 1, mine) })).outcome;
    await bob.do("edit_artifact", editOf("x", 1, theirs));
    const preview = await bob.get(`proposals/${proposal_id}`);
    expect(preview).toMatchObject(merged ? { problem: null } : { data: null, problem: CONFLICT.rejection });

    const answer = await send(bob, accept(proposal_id));
    expect(answer).toMatchObject(merged ? { outcome: { type: "resolved", version: 3 } } : CONFLICT);
    expect((await bob.get(`proposals/${proposal_id}`)).status).toBe(merged ? "accepted" : "pending");
    if (merged) expect([preview.data, (await bob.get("artifacts/x")).data]).toEqual([merged, merged]);
  });

  test("a proposal to archive what has changed since is a conflict", async () => {
    const { alice, bob } = await team();
    const change = { type: "archive_artifact", artifact_id: "x", base_version: 1 };
    await alice.do("propose_change", { proposal_id: "p", change });
    await bob.do("edit_artifact", editOf("x", 1, textEdit("Friday", "Monday")));
    expect(await send(bob, accept("p"))).toMatchObject(CONFLICT);
  });

  test.for([
    ["merge with a later edit elsewhere", set("/c", 4), { a: 2, b: 3, c: 4 }],
    ["do not overwrite a later edit", set("/b", 4), undefined],
  ] as const)("a reviewer's changes, pinned to a version, %s", async ([, later, merged]) => {
    const { alice, bob } = await team({ a: 1, b: 1, c: 1 });
    await alice.do("propose_change", { proposal_id: "p", change: editOf("x", 1, set("/a", 2)) });
    await alice.do("edit_artifact", editOf("x", 1, later));
    const answer = await send(bob, accept("p", { changes: set("/b", 3), base_version: 1 }));
    expect(answer).toMatchObject(merged ? { outcome: { version: 3 } } : CONFLICT);
    expect((await bob.get("artifacts/x")).data).toEqual(merged ?? { a: 1, b: 4, c: 1 });
  });

  test("an edit on a version that does not exist yet is a conflict", async () => {
    const { alice } = await team();
    const answer = await send(alice, { ...editOf("x", 9, textEdit("Friday", "Monday")), rebase: true });
    expect(answer.rejection).toMatchObject({ type: "version_conflict", base: 9, head: 1 });
  });

  test("five people who edit their own paragraphs of one version all get through at once", async () => {
    const people = ["ann", "ben", "cam", "dee", "eve"];
    const { alice } = await team({ text: people.map((name) => `${name} writes`).join("\n\n") });
    const edit = async (name: string) =>
      send(await alice.as(name), { ...editOf("x", 1, textEdit(`${name} writes`, `${name} wrote`)), rebase: true });
    await Promise.all(people.map(edit));
    const text = people.map((name) => `${name} wrote`).join("\n\n");
    expect(await alice.get("artifacts/x")).toMatchObject({ version: 6, data: { text } });
  });

  test("a thread is renamed, and the same title again logs nothing", async () => {
    const { alice } = await team();
    await alice.do("create_thread", { thread_id: "t", title: "Old" });
    const rename = { type: "rename_thread", thread_id: "t", title: "New" };
    expect((await send(alice, rename)).outcome).toMatchObject({ type: "recorded", seq: 3 });
    expect((await send(alice, rename)).outcome).toMatchObject({ type: "recorded", seq: null });
    expect(await alice.get("events?after_seq=2")).toMatchObject([{ event: { type: "thread_renamed", title: "New" } }]);
    expect((await alice.get("threads/t")).title).toBe("New");
  });

  test("only its author withdraws a proposal, which can then not be accepted", async () => {
    const { alice, bob } = await team();
    const change = editOf("x", 1, textEdit("Friday", "Monday"));
    const { proposal_id } = (await send(alice, { type: "propose_change", change })).outcome;
    const withdraw = { type: "withdraw_proposal", proposal_id, reason: "Too soon" };
    expect((await send(bob, withdraw)).rejection.type).toBe("forbidden");
    expect((await send(alice, withdraw)).outcome).toMatchObject({ type: "resolved", decision: "reject" });

    const [{ event }] = await alice.get("events?last=1");
    expect(event).toMatchObject({ type: "proposal_resolved", withdrawn: true, reason: "Too soon" });
    expect((await send(bob, accept(proposal_id))).rejection.type).toBe("invalid_state");
    expect((await bob.get(`proposals/${proposal_id}`)).problem.type).toBe("invalid_state");
  });

  test("restoring makes an earlier version's data the next version, and un-archives", async () => {
    const { alice } = await team();
    await alice.do("edit_artifact", editOf("x", 1, textEdit("Friday", "Monday")));
    await alice.do("archive_artifact", { artifact_id: "x", base_version: 2 });
    const restore = (base_version: number, version: number) =>
      send(alice, { type: "restore_artifact", artifact_id: "x", base_version, version });

    expect((await restore(2, 1)).rejection).toMatchObject({ type: "version_conflict", head: 3 });
    expect((await restore(3, 9)).rejection).toMatchObject({ type: "not_found", entity: "artifact version" });
    expect((await restore(3, 1)).outcome).toMatchObject({ type: "applied", version: 4 });
    expect(await alice.get("artifacts/x")).toMatchObject({ archived: false, data: TEXT });
    expect((await alice.get("artifacts/x/revisions/4")).summary).toBe("restored version 1");
    expect((await restore(4, 1)).rejection.type).toBe("patch_failed");
  });

  test("an application's event is logged with its data, in a thread that exists", async () => {
    const { alice } = await team();
    const record = { type: "record_event", name: "deployed", data: [1, { ok: null }], thread_id: "t" };
    expect((await send(alice, record)).rejection).toMatchObject({ type: "not_found", entity: "thread", id: "t" });
    await alice.do("create_thread", { thread_id: "t" });
    await send(alice, record, "mine");
    const event = { ...record, type: "app_event" };
    expect(await alice.get("threads/t/events?last=1")).toMatchObject([{ command_id: "mine", event }]);
  });

  test.for([
    ["artifact", { type: "create_artifact", artifact_id: "taken", kind: "doc", data: {} }],
    ["thread", { type: "create_thread", thread_id: "taken" }],
    ["message", { type: "post_message", thread_id: "taken", message_id: "taken", content: "Again" }],
  ] as const)("the id of an existing %s is refused as already_exists", async ([entity, command]) => {
    const { alice } = await team();
    await createDoc(alice, "taken", "");
    await alice.do("create_thread", { thread_id: "taken" });
    await alice.do("post_message", { thread_id: "taken", message_id: "taken", content: "First" });
    const { rejection } = await send(alice, command);
    expect(rejection).toMatchObject({ type: "invalid_state", reason: "already_exists", entity, id: "taken" });
  });
});

test("a patch that copies much is logged with what it copied, and one that copies little as it was sent", async () => {
  const alice = await Client.open(server.url);
  const data = { tasks: { small: { title: "Ship" }, large: { title: "x".repeat(5000) } } };
  await alice.do("create_artifact", { artifact_id: "p", kind: "plan", data });
  for (const [index, name] of ["small", "large"].entries()) {
    const patch = jsonPatch({ op: "copy", from: `/tasks/${name}`, path: `/tasks/${name}-copy` });
    await alice.do("edit_artifact", { artifact_id: "p", base_version: index + 1, patch });
  }
  const log = await alice.get("events?after_seq=1");
  expect(log.map(({ event }) => event.patch.ops[0].op)).toEqual(["copy", "add"]);
});
