import {
  Client as CurrentClient,
  StreamableHTTPClientTransport as CurrentTransport,
} from "@modelcontextprotocol/client";
import { Client as Client2025 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as Transport2025 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ResourceUpdatedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { describe, expect } from "vitest";
import { type Client, eventually } from "../support/client.ts";
import { createDoc, editDoc, type Rig, test, upTo } from "./rig.ts";

const INFO = { name: "test", version: "1" };
const uriIn = ({ workspace }: Client) => `artifactr://acme/${workspace}/artifacts/doc`;

/** A client of the 2025 protocol behind a load balancer, which `route` plays. */
async function connect2025(rig: Rig, route: () => Client): Promise<Client2025> {
  const client = new Client2025(INFO);
  const { url, headers } = route();
  const balance = (_: unknown, init?: RequestInit) => fetch(`${route().url}/mcp`, init);
  await client.connect(new Transport2025(new URL(`${url}/mcp`), { requestInit: { headers }, fetch: balance }));
  rig.defer(() => client.close());
  return client;
}

describe.concurrent("MCP over several nodes", () => {
  test("a 2025 client's requests may each go to another node, and outlive the first", async ({ rig }) => {
    const { a, atA, atB } = await rig.pair();
    let [nodes, requests] = [[atB, atA], 0];
    const client = await connect2025(rig, () => nodes[requests++ % nodes.length]);
    const create = async (number: number) => {
      const args = { workspace_id: atA.workspace, kind: "doc", data: {}, command_id: `create-${number >> 1}` };
      expect((await client.callTool({ name: "create_artifact", arguments: args })).isError).toBeFalsy();
    };
    expect((await client.listTools()).tools.map(({ name }) => name)).toContain("create_artifact");
    for (const number of upTo(5)) await create(number);
    await a.kill();
    nodes = [atB];
    await create(6);
    expect(await atB.get("artifacts")).toHaveLength(4);
  });

  test("a 2025 subscription is refused at another node, and hears of every node's edits at its own", async ({
    rig,
  }) => {
    const { atA, atB } = await rig.pair();
    await atA.send(createDoc("doc", "[end]"));
    let node = atA;
    const [client, uri, heard] = [await connect2025(rig, () => node), uriIn(atA), new Set()];
    client.setNotificationHandler(ResourceUpdatedNotificationSchema, ({ params }) => void heard.add(params.uri));
    await client.subscribeResource({ uri });
    await atB.send(editDoc("doc", 1, "[end]", "x[end]"));
    await eventually(() => heard.has(uri), "the notification");
    node = atB;
    await expect(client.subscribeResource({ uri })).rejects.toThrow(/sticky routing.*wait_for_events/);
  });

  test("a current client's subscription hears of an edit at another node", async ({ rig }) => {
    const { atA, atB } = await rig.pair();
    await atA.send(createDoc("doc", "[end]"));
    const client = new CurrentClient(INFO, { versionNegotiation: { mode: "auto" } });
    await client.connect(new CurrentTransport(new URL(`${atB.url}/mcp`), { requestInit: { headers: atB.headers } }));
    rig.defer(() => client.close());
    const heard = new Promise((resolve) => client.setNotificationHandler("notifications/resources/updated", resolve));
    await client.listen({ resourceSubscriptions: [uriIn(atA)] });
    await atA.send(editDoc("doc", 1, "[end]", "x[end]"));
    expect(await heard).toMatchObject({ params: { uri: uriIn(atA) } });
  });

  test("wait_for_events returns an event from another node", async ({ rig }) => {
    const { atA, atB } = await rig.pair();
    const client = await connect2025(rig, () => atB);
    const args = { workspace_id: atA.workspace, after_seq: 0 };
    const waiting = client.callTool({ name: "wait_for_events", arguments: args });
    await client.ping();
    await atA.send(createDoc("doc", "Hello"));
    expect(JSON.stringify((await waiting).content)).toContain("artifact_created");
  });
});
