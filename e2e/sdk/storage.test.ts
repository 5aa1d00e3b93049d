/** What one client leaves in storage for the next. The browser's tests do the same with IndexedDB. */

import { expect, test } from "vitest";
import { eventually } from "../support/client.ts";
import { sdk } from "../support/sdk.ts";
import { append, online, open, reach, storedText, useServer } from "./rig.ts";

const rig = useServer();

/** Alice has edited offline, and closed her client. */
async function leftBehind(options = {}) {
  const [direct, proxy, storage] = [await rig.workspace({ doc: "a" }), await rig.proxy(), sdk.memoryStorage()];
  const alice = direct.at(proxy.url);
  const ws = await online(alice, { storage, ...options });
  ws.onError(() => {});
  proxy.refuse();
  await reach(ws, "offline");
  append(ws, "doc", "b");
  ws.createThread({ id: "t" });
  ws.post("t", "first");
  await ws.close();
  return { direct, alice, proxy, storage };
}

test("restored work shows offline with no token to be had, and lands once, ahead of new calls", async () => {
  const { direct, alice, proxy, storage } = await leftBehind({ user: "alice" });
  const token = () => (proxy.admission === "pass" ? alice.token : Promise.reject(new Error("offline")));
  const ws = open(alice, { storage, user: "alice", token });
  const calls = [append(ws, "doc", "c"), ws.post("t", "second")];
  await ws.ready;
  expect([ws.status.state, ws.artifact("doc").data.text]).toEqual(["offline", "abc"]);

  proxy.heal();
  await Promise.all(calls);
  expect(await storedText(direct, "doc")).toBe("abc");
  expect(ws.thread("t").messages.map(({ content }) => content)).toEqual(["first", "second"]);
  await ws.close();
  expect((await storage.keys("")).filter((key) => key.includes("/outbox/"))).toEqual([]);
});

test("without `user`, storage opens once there is a token", async () => {
  const { direct, alice, proxy, storage } = await leftBehind();
  const token = () => (proxy.admission === "pass" ? alice.token : Promise.reject(new Error("offline")));
  const ws = open(alice, { storage, token });
  await reach(ws, "offline");
  expect(ws.status.storage_error).toContain("pass `user`");
  proxy.heal();
  await eventually(async () => (await storedText(direct, "doc")) === "ab", "the restored edit");
  expect(ws.status.storage_error).toBeNull();
});

test("one user's work is not sent as another who is given the same `user`", async () => {
  const { direct, alice, proxy, storage } = await leftBehind({ user: "shared" });
  proxy.heal();
  const ws = open(await alice.as("bob"), { storage, user: "shared" });
  await reach(ws, "stopped");
  expect([ws.status.error.code, await storedText(direct, "doc")]).toEqual(["user_changed", "a"]);
});

test("another tenant's copy under the same `user` is dropped, and the client goes on", async () => {
  const [alice, storage] = [await rig.workspace({ doc: "Acme's" }), sdk.memoryStorage()];
  await (await online(alice, { storage, user: "alice" })).close();
  const ws = await online(await alice.as("alice", { tenant: "globex" }), { storage, user: "alice" });
  expect([ws.status.me.tenant, ws.artifacts()]).toEqual(["globex", []]);
});

test("a save straight after connecting holds the calls made so far", async () => {
  const [direct, proxy, storage] = [await rig.workspace(), await rig.proxy(), sdk.memoryStorage()];
  proxy.refuse();
  const ws = open(direct.at(proxy.url), { storage });
  ws.onError(() => {});
  ws.createThread({ id: "t" });
  await ws.save();
  expect((await storage.keys("")).filter((key) => key.includes("/outbox/"))).toHaveLength(1);
});

test("a restored command that is refused goes to the error listener", async () => {
  const { direct, alice, proxy, storage } = await leftBehind();
  await direct.do("archive_artifact", { artifact_id: "doc", base_version: 1 });
  proxy.heal();
  const error = await new Promise((resolve) => open(alice, { storage }).onError(resolve));
  expect(error).toMatchObject({ code: "rejected", attempted: { data: { text: "ab" } } });
});

test("writes that fail show in the status, and are made once storage works again", async () => {
  const [alice, proxy, working] = [await rig.workspace({ doc: "" }), await rig.proxy(), sdk.memoryStorage()];
  const storage = { ...working };
  const ws = await online(alice.at(proxy.url), { storage });
  ws.onError(() => {});
  storage.write = () => Promise.reject(new Error("the disk is full"));
  proxy.refuse();
  append(ws, "doc", "kept");
  await ws.save();
  expect(ws.status.storage_error).toBe("the disk is full");

  storage.write = working.write;
  await eventually(() => ws.status.storage_error === null, "the retry");
  await ws.close();
  proxy.heal();
  open(alice.at(proxy.url), { storage });
  await eventually(async () => (await storedText(alice, "doc")) === "kept", "the stored edit");
});

test("storage that never answers does not keep the client from working", async () => {
  const storage = { ...sdk.memoryStorage(), lock: () => new Promise(() => {}) };
  const ws = open(await rig.workspace({ doc: "" }), { storage });
  expect(await append(ws, "doc", "a")).toMatchObject({ version: 2 });
  expect(ws.status.storage_error).toContain("has not answered");
});
