/** The official TypeScript MCP clients of both protocol generations, behind one face. */

import * as current from "@modelcontextprotocol/client";
import { Client as Client2025 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ResourceUpdatedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { expect, onTestFinished } from "vitest";
import type { Client, Json } from "../../support/client.ts";

const INFO = { name: "test", version: "1.0.0" };

export class Mcp {
  /** The URI of each `resources/updated` so far. */
  readonly updated: string[] = [];

  private constructor(
    private caller: Client,
    readonly client: Client2025 | current.Client,
  ) {}

  /** Connects for as long as the test lasts. */
  static async connect(generation: Generation, caller: Client): Promise<Mcp> {
    const [url, options] = [new URL(`${caller.url}/mcp`), { requestInit: { headers: caller.headers } }];
    const pinned = { versionNegotiation: { mode: { pin: generation } } };
    const mcp = new Mcp(caller, generation === "2025" ? new Client2025(INFO) : new current.Client(INFO, pinned));
    const note = ({ params }: Json) => void mcp.updated.push(params.uri);
    if (mcp.client instanceof Client2025) {
      mcp.client.setNotificationHandler(ResourceUpdatedNotificationSchema, note);
      await mcp.client.connect(new StreamableHTTPClientTransport(url, options));
    } else {
      mcp.client.setNotificationHandler("notifications/resources/updated", note);
      await mcp.client.connect(new current.StreamableHTTPClientTransport(url, options));
    }
    onTestFinished(() => mcp.client.close());
    return mcp;
  }

  /** A tool's result in the caller's workspace: its text as a model reads it, and its structured content. */
  async call(name: string, args: Json = {}): Promise<{ isError: boolean; text: string; data: Json }> {
    const result: Json = await this.client.callTool({
      name,
      arguments: { workspace_id: this.caller.workspace, ...args },
    });
    const text = result.content.map((block: Json) => block.text).join("\n");
    return { isError: result.isError === true, text, data: result.structuredContent };
  }

  /** The structured content of a call that must succeed. */
  async ok(name: string, args: Json = {}): Promise<Json> {
    const { isError, text, data } = await this.call(name, args);
    expect(isError, `${name}: ${text}`).toBe(false);
    return data;
  }

  /** Subscribes in its generation's way, and returns the way to stop. */
  async subscribe(uri: string): Promise<() => Promise<unknown>> {
    const { client } = this;
    if (client instanceof Client2025) {
      await client.subscribeResource({ uri });
      return () => client.unsubscribeResource({ uri });
    }
    const subscription = await client.listen({ resourceSubscriptions: [uri] });
    return () => subscription.close();
  }
}

export const GENERATIONS = ["2025", "2026-07-28"] as const;
type Generation = (typeof GENERATIONS)[number];
