import { randomUUID } from "node:crypto";
import type { Client as CurrentClient } from "@modelcontextprotocol/client";
import { describe, expect, test } from "vitest";
import { Client, eventually, type Json } from "../../support/client.ts";
import { GENERATIONS, Mcp } from "./mcp-clients.ts";
import { createDoc, editOf, rpc, serve, shortLived, textEdit } from "./support.ts";

const server = await serve();
const INVALID_PARAMS = -32602;

const uriOf = (workspace: string, id: string, tenant = "acme") =>
  `artifactr://${tenant}/${workspace}/artifacts/${encodeURIComponent(id)}`;

async function withDocs(...ids: string[]): Promise<Client> {
  const alice = await Client.open(server.url, "alice", { workspaces: ["w-*"] });
  for (const id of ids) await createDoc(alice, id, "");
  return alice;
}

describe.for(GENERATIONS)("the %s client", (generation) => {
  test("reads an artifact by a URI that the template and the list agree on", async () => {
    const tenant = randomUUID();
    const alice = await Client.open(server.url, "alice", { tenant });
    const ids = ["notes/q3.md", "a b", "日本", "50%?#"];
    for (const id of ids) await createDoc(alice, id, id);
    const { client } = await Mcp.connect(generation, alice);

    const { resourceTemplates } = await client.listResourceTemplates();
    expect(resourceTemplates).toMatchObject([{ uriTemplate: "artifactr://{tenant}/{workspace}/artifacts/{id}" }]);
    const uris = ids.map((id) => uriOf(alice.workspace, id, tenant));
    expect((await client.listResources()).resources.map(({ uri }) => uri)).toEqual(uris);
    for (const [index, uri] of uris.entries()) {
      const [content]: Json[] = (await client.readResource({ uri })).contents;
      expect(content).toMatchObject({ uri, mimeType: "application/json" });
      expect(JSON.parse(content.text)).toEqual(await alice.get(`artifacts/${encodeURIComponent(ids[index])}`));
    }
  });

  test("reads the new version after an edit, not a cached one", async () => {
    const alice = await withDocs("d");
    const { client } = await Mcp.connect(generation, alice);
    const read = async () => (await client.readResource({ uri: uriOf(alice.workspace, "d") })).contents[0];
    await read();
    await alice.do("edit_artifact", editOf("d", 1, textEdit("", "Hello")));
    expect(await read()).toMatchObject({ text: expect.stringContaining("Hello") });
  });

  test("lists in pages what its token opens, across workspaces, without archived artifacts", async () => {
    const tenant = randomUUID();
    const { token } = await Client.open(server.url, "alice", { tenant });
    const expected: string[] = [];
    for (const [workspace, count] of Object.entries({ "open-a": 150, "open-b": 100, "open-c": 1, shut: 1 })) {
      const socket = await new Client(server.url, workspace, token).socket();
      for (let n = 0; n <= count; n++) {
        socket.command({ type: "create_artifact", artifact_id: `d${n}`, kind: "doc", data: {} });
        if (n > 0 && workspace !== "shut") expected.push(uriOf(workspace, `d${n}`, tenant));
      }
      socket.command({ type: "archive_artifact", artifact_id: "d0", base_version: 1 });
      await socket.until("artifact_archived");
    }
    const reader = await Client.open(server.url, "alice", { tenant, workspaces: ["open-*"] });
    const { client } = await Mcp.connect(generation, reader);
    const listed: string[] = [];
    for (let page: Json = {}; page; ) {
      const { resources, nextCursor } = await client.listResources(page);
      listed.push(...resources.map(({ uri }) => uri));
      page = nextCursor && { cursor: nextCursor };
    }
    expect(listed).toEqual(expected);
    expect((await client.listResources({ cursor: expected[9] })).resources).toHaveLength(200);

    for (const [cursor, type] of [
      ["nonsense", "validation_failed"],
      [uriOf("shut", "d0", tenant), "forbidden"],
    ]) {
      const refusal = { code: INVALID_PARAMS, data: { rejection: { type } } };
      await expect(client.listResources({ cursor })).rejects.toMatchObject(refusal);
    }
  });

  test("is notified of each event of what it subscribed to, until it stops", async () => {
    const alice = await withDocs("a b", "other", "last");
    const mcp = await Mcp.connect(generation, alice);
    const [uri, last] = ["a b", "last"].map((id) => uriOf(alice.workspace, id));
    const [stop] = [await mcp.subscribe(uri), await mcp.subscribe(last)];

    await alice.do("edit_artifact", editOf("other", 1, textEdit("", "Hello")));
    await alice.do("propose_change", { change: editOf("a b", 1, textEdit("", "Perhaps")) });
    await alice.do("edit_artifact", editOf("a b", 1, textEdit("", "Hello")));
    await alice.do("archive_artifact", { artifact_id: "a b", base_version: 2 });
    await eventually(() => mcp.updated.length >= 2, "two notifications");
    await stop();
    await alice.do("restore_artifact", { artifact_id: "a b", base_version: 3, version: 1 });
    await alice.do("edit_artifact", editOf("last", 1, textEdit("", "Hello")));
    await eventually(() => mcp.updated.includes(last), "the last notification");
    expect(mcp.updated).toEqual([uri, uri, last]);
  });

  test.for([
    ["an artifact that does not exist", (workspace: string) => uriOf(workspace, "unknown"), "not_found"],
    ["a workspace that is closed to it", () => uriOf("shut", "d"), "forbidden"],
    ["another tenant's artifact", (workspace: string) => uriOf(workspace, "d", "globex"), "forbidden"],
    ["a URI of another form", (workspace: string) => `artifactr://acme/${workspace}/threads/d`, "validation_failed"],
  ] as const)("can neither read nor subscribe to %s", async ([, uriIn, type]) => {
    const alice = await withDocs("d");
    await createDoc(await alice.as("alice", { tenant: "globex" }), "d", "");
    const [mcp, uri] = [await Mcp.connect(generation, alice), uriIn(alice.workspace)];
    const refusal = { code: INVALID_PARAMS, data: { uri, rejection: { type } } };
    await expect(mcp.client.readResource({ uri })).rejects.toMatchObject(refusal);
    await expect(mcp.subscribe(uri)).rejects.toMatchObject(refusal);
  });
});

describe("subscriptions/listen", () => {
  const connect = async (caller: Client) => (await Mcp.connect("2026-07-28", caller)).client as CurrentClient;

  test("is refused whole if one of its URIs cannot be read", async () => {
    const alice = await withDocs("d");
    const resourceSubscriptions = [uriOf(alice.workspace, "d"), uriOf("shut", "d")];
    const refusal = { code: INVALID_PARAMS, data: { uri: resourceSubscriptions[1] } };
    await expect((await connect(alice)).listen({ resourceSubscriptions })).rejects.toMatchObject(refusal);
  });

  test("ends when its token expires", async () => {
    const alice = await withDocs("d");
    const client = await connect(await alice.as("alice", shortLived()));
    const subscription = await client.listen({ resourceSubscriptions: [uriOf(alice.workspace, "d")] });
    expect(await subscription.closed).not.toBe("local");
  });
});

describe("a 2025 session", () => {
  async function session() {
    const alice = await withDocs("d");
    const { client } = await Mcp.connect("2025", alice);
    const header = { "mcp-session-id": `${client.transport?.sessionId}` };
    const subscribe = (caller: Client, method = "resources/subscribe", id = "d") =>
      rpc(caller, method, { uri: uriOf(alice.workspace, id) }, header);
    const request = (caller: Client, method: string) =>
      fetch(`${server.url}/mcp`, { method, headers: { ...caller.headers, ...header, accept: "text/event-stream" } });
    return { alice, subscribe, request };
  }

  test.for([
    ["another person", "bob", {}],
    ["the same person's other client", "alice", { azp: "other" }],
    ["a namesake in another tenant", "alice", { tenant: "globex" }],
  ] as const)("cannot be used, heard or ended by %s", async ([, user, claims]) => {
    const { alice, subscribe, request } = await session();
    const other = await alice.as(user, claims);
    const replies = [await subscribe(other), await request(other, "GET"), await request(other, "DELETE")];
    expect(replies.map(({ status }) => status)).toEqual([403, 403, 403]);
    expect((await subscribe(alice)).body.result).toEqual({});
  });

  test("ends when the token of a subscription expires, so that its client knows", async () => {
    const { alice, subscribe } = await session();
    expect((await subscribe(await alice.as("alice", shortLived()))).body.result).toEqual({});
    await eventually(
      async () => (await subscribe(alice, "resources/unsubscribe", "other")).body?.result === undefined,
      "the session's end",
    );
  });

  test("goes on under its caller's next token, until the caller ends it", async () => {
    const { alice, subscribe, request } = await session();
    const renewed = await alice.as("alice", { jti: "next" });
    expect((await subscribe(renewed)).body.result).toEqual({});
    expect((await request(renewed, "DELETE")).ok).toBe(true);
    expect((await subscribe(renewed)).body?.result).toBeUndefined();
  });
});
