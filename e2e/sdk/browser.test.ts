/** The SDK in Chromium, as Vite builds it, with IndexedDB and Web Locks. */

import { expect, test } from "vitest";
import { eventually } from "../support/client.ts";
import { storedText, useServer } from "./rig.ts";
import { settled, shownText, shows, type, useSite } from "./site.ts";

const rig = useServer();
const site = useSite("build");

test.each(["websocket", "sse"])(
  "two people type through a breaking link, a reload offline and a restart, and each key lands once, over %s",
  { timeout: 180_000 },
  async (transport) => {
    const direct = await rig.workspace({ doc: "Alice: \n---\nBob: " });
    const person = async (name: string, line: number) => {
      const proxy = await rig.proxy();
      let chunks = 0;
      proxy.inspect = (bytes, _, link) => {
        const isBlocked = transport === "sse" && /upgrade: websocket/i.test(`${bytes}`);
        if (isBlocked || ++chunks % 23 === 0) link.cut();
      };
      const page = await site.tab(await site.profile(), (await direct.as(name)).at(proxy.url));
      await shows(page, "online");
      expect(await page.evaluate("ws.status.transport")).toBe(transport);
      const me = { page, proxy, typed: "", cuts: () => Math.floor(chunks / 23) };
      const say = (text: string) => {
        me.typed += text;
        return type(page, line, text);
      };
      return Object.assign(me, { say });
    };
    const [alice, bob] = await Promise.all([person("alice", 0), person("bob", 2)]);
    const both = (text: string) => Promise.all([alice.say(text), bob.say(text.toUpperCase())]);
    const resume = () =>
      Promise.all([alice, bob].map(({ page }) => page.evaluate("dispatchEvent(new Event('online'))")));

    for (let round = 0; alice.cuts() < 3 || bob.cuts() < 3; round += 1) await both(`aaa line ${round} `);

    alice.proxy.refuse();
    await shows(alice.page, "offline");
    await both("while one is offline ");
    expect(await alice.page.evaluate("failures")).toEqual([]);
    await alice.page.reload();
    await shows(alice.page, "offline");
    await expect.poll(() => alice.page.inputValue("#doc-0"), { timeout: 30_000 }).toBe(`Alice: ${alice.typed}`);
    await both("after the reload ");
    alice.proxy.heal();
    await resume();

    await Promise.all([both("as the server dies "), rig.server.kill()]);
    await Promise.all([both("and comes back "), rig.server.restart()]);
    await resume();
    await both("the end");

    const text = `Alice: ${alice.typed}\n---\nBob: ${bob.typed}`;
    for (const { page } of [alice, bob]) await settled(page);
    expect(await storedText(direct, "doc")).toBe(text);
    for (const { page } of [alice, bob]) {
      await expect.poll(() => shownText(page), { timeout: 30_000 }).toBe(text);
      expect(await page.evaluate("[failures, ws.status.storage_error]")).toEqual([[], null]);
    }
  },
);

/** Alice's tabs, each with a word typed on a line of its own while offline. */
async function offlineTabs(words: string[]) {
  const [direct, proxy, profile] = [await rig.workspace({ doc: "1:\n2:" }), await rig.proxy(), await site.profile()];
  const alice = direct.at(proxy.url);
  const tabs = await Promise.all(words.map(() => site.tab(profile, alice)));
  for (const tab of tabs) await shows(tab, "online");
  proxy.refuse();
  for (const [line, tab] of tabs.entries()) {
    await shows(tab, "offline");
    await type(tab, line, words[line]);
    await tab.evaluate("ws.save()");
  }
  return { direct, alice, proxy, profile, tabs };
}

test("two tabs keep their own offline work through a reload, and one sends what the other left", async () => {
  const { direct, proxy, tabs } = await offlineTabs(["one", "two"]);
  await tabs[0].reload();
  await expect.poll(() => shownText(tabs[0]), { timeout: 30_000 }).toBe("1:one\n2:");
  await type(tabs[0], 0, " more");
  await tabs[1].close();
  proxy.heal();

  await expect.poll(() => shownText(tabs[0]), { timeout: 60_000 }).toBe("1:one more\n2:two");
  await settled(tabs[0]);
  expect(await storedText(direct, "doc")).toBe("1:one more\n2:two");
});

test("another user in the same browser neither sees nor sends the first one's work", async () => {
  const { direct, alice, proxy, profile, tabs } = await offlineTabs(["hers"]);
  await tabs[0].close();
  const bob = await site.tab(profile, await alice.as("bob"));
  await shows(bob, "offline");
  expect(await shownText(bob)).toBe("");
  proxy.heal();
  await type(bob, 1, "his");
  await settled(bob);
  expect(await storedText(direct, "doc")).toBe("1:\n2:his");

  await settled(await site.tab(profile, alice));
  expect(await direct.get("artifacts/doc")).toMatchObject({
    data: { text: "1:hers\n2:his" },
    updated_by: { id: "alice" },
  });
});

test("signing out closes every tab's client and leaves nothing in storage", async () => {
  const { tabs } = await offlineTabs(["one", "two"]);
  const stored = () =>
    tabs[0].evaluate(`new Promise((resolve) => {
      indexedDB.open("artifactr").onsuccess = ({ target }) => {
        target.result.transaction("values").objectStore("values").count().onsuccess = (e) => resolve(e.target.result);
      };
    })`);
  expect(await stored()).toBe(3);
  await tabs[0].evaluate("ws.signOut()");
  await shows(tabs[1], "closed");
  await tabs[1].evaluate("ws.close()");
  await eventually(async () => (await stored()) === 0, "empty storage");
});

test("it tries again at once when the browser is back online", async () => {
  const { tabs } = await offlineTabs(["x"]);
  await tabs[0].waitForFunction(
    `ws.status.retry_at && (dispatchEvent(new Event("online")), window.after = [ws.status.retry_at])`,
  );
  expect(await tabs[0].evaluate("after")).toEqual([null]);
});

test("unavailable storage shows in the status, and edits still land", async () => {
  const [alice, profile] = [await rig.workspace({ doc: "" }), await site.profile()];
  await profile.addInitScript(`indexedDB.open = () => { throw new DOMException("denied by policy", "SecurityError") }`);
  const page = await site.tab(profile, alice);
  await type(page, 0, "typed");
  await settled(page);
  expect([await storedText(alice, "doc"), await page.evaluate("ws.status.storage_error")]).toEqual([
    "typed",
    "denied by policy",
  ]);
});

test("a change to one artifact renders only its users again", async () => {
  const page = await site.tab(await site.profile(), await rig.workspace({ doc: "", other: "" }));
  await shows(page, "online");
  const before = await page.evaluate("renders");
  await type(page, 0, "abc");
  await settled(page);
  const after = await page.evaluate("renders");
  expect(after.other).toBe(before.other);
  expect(after.doc).toBeGreaterThan(before.doc);
});

test.each([
  ["as a file", {}, false, ["wasm"], "online"],
  ["inline where the file is missing", {}, true, ["wasm", "base64"], "online"],
  ["only from where the caller says, and a bad one shows in the status", { wasm: "/index.html" }, false, [], "stopped"],
])("the wasm is loaded %s", async (_, options, isMissing, expected, state) => {
  const [profile, loaded] = [await site.profile(), []];
  profile.on("request", (request) => loaded.push(...(/wasm$|base64/.exec(new URL(request.url()).pathname) ?? [])));
  if (isMissing) await profile.route("**/*.wasm", (route) => route.fulfill({ status: 404 }));
  await shows(await site.tab(profile, await rig.workspace(), options), state);
  expect(loaded).toEqual(expected);
});
