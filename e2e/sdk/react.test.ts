/** The provider under Vite's dev server, where React's strict mode mounts everything twice. */

import { expect, test, vi } from "vitest";
import { eventually } from "../support/client.ts";
import { token } from "../support/server.ts";
import { storedText, useServer } from "./rig.ts";
import { settled, shownText, shows, type, useSite } from "./site.ts";

vi.stubEnv("NODE_ENV", "development");
const rig = useServer();
const site = useSite("dev");

test("strict mode opens one socket, which a new token keeps and unmounting closes", async () => {
  const [alice, profile, sockets] = [await rig.workspace({ doc: "" }), await site.profile(), []];
  profile.on("page", (page) =>
    page.on("websocket", (socket) => socket.url().endsWith("/stream") && sockets.push(socket)),
  );
  const page = await site.tab(profile, alice);
  await type(page, 0, "one");
  expect(await page.evaluate("renders.other"), "strict mode renders twice").toBe(2);
  await page.evaluate((token) => show({ token }), await token("alice", { jti: "newer" }));
  await type(page, 0, " two");
  await settled(page);
  expect(await storedText(alice, "doc")).toBe("one two");
  expect(sockets.map((socket) => socket.isClosed())).toEqual([false]);

  await page.evaluate("unmount()");
  await eventually(() => sockets[0].isClosed(), "the socket to close");
});

test("another workspace or user gets a client of its own", async () => {
  const [first, second] = [await rig.workspace({ doc: "first" }), await rig.workspace({ doc: "second" })];
  const page = await site.tab(await site.profile(), first);
  await shows(page, "online");
  await page.evaluate("void (window.old = ws)");
  await page.evaluate((props) => show(props), { workspace: second.workspace, token: await token("bob") });
  await eventually(async () => (await shownText(page)) === "second", "the second workspace");
  await shows(page, "online");
  expect(await page.evaluate("[old.status.state, ws.status.me.actor.id]")).toEqual(["closed", "bob"]);
});
