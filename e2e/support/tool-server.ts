/** An application's own MCP server, for `[[agent.mcp]]`. It records each call that reaches a tool. */

import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";
import type { Json } from "./client.ts";
import type { Gate } from "./model.ts";

export const TOOL_TOKEN = "tool-token-0123456789";

/** The agent knows its tools as `shop__stock`, which is safe, and `shop__refund`, which needs approval. */
export class ToolServer {
  readonly calls: { tool: string; args: Json }[] = [];
  /** If set, a call waits here after it has been recorded. */
  gate?: Gate;
  private port = 0;
  private http = createServer((request, response) => {
    this.answer(request, response).catch((error) => response.destroy(error));
  });

  static start(): Promise<ToolServer> {
    return new ToolServer().listen();
  }

  /** Starts it, on the same port after `close`. */
  async listen(): Promise<this> {
    await once(this.http.listen(this.port, "127.0.0.1"), "listening");
    this.port = (this.http.address() as AddressInfo).port;
    return this;
  }

  async close(): Promise<void> {
    this.http.close().closeAllConnections();
    await once(this.http, "close");
  }

  /** Its `[[agent.mcp]]` table, which goes after `[agent]`. */
  config(name = "shop"): string {
    const url = `http://127.0.0.1:${this.port}/mcp`;
    return `[[agent.mcp]]\nname = "${name}"\nurl = "${url}"\ntoken = "${TOOL_TOKEN}"\nsafe = ["stock"]\n`;
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (request.headers.authorization !== `Bearer ${TOOL_TOKEN}`) return void response.writeHead(401).end();
    const mcp = new McpServer({ name: "shop", version: "1.0.0" });
    mcp.registerTool("stock", { description: "Count an item.", inputSchema: { item: z.string() } }, async (args) => {
      await this.record("stock", args);
      return { content: [{ type: "text", text: `12 of ${args.item} in stock` }] };
    });
    mcp.registerTool(
      "refund",
      { description: "Refund an order.", inputSchema: { order: z.string() } },
      async (args) => {
        await this.record("refund", args);
        if (args.order === "unknown") throw new Error("there is no such order");
        return { content: [{ type: "text", text: `refunded ${args.order}` }] };
      },
    );
    mcp.registerTool("not.callable", {}, () => ({ content: [] }));
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    response.on("close", () => void mcp.close());
    await mcp.connect(transport);
    await transport.handleRequest(request, response);
  }

  private async record(tool: string, args: Json): Promise<void> {
    this.calls.push({ tool, args });
    this.gate?.arrive();
    await this.gate?.opened;
  }
}
