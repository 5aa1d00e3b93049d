/** One server for a test file, and clients that close with their test. */

import { afterAll, beforeAll, onTestFinished } from "vitest";
import { Client, eventually } from "../support/client.ts";
import { TcpProxy } from "../support/proxy.ts";
import { connect } from "../support/sdk.ts";
import { Server, type ServerOptions } from "../support/server.ts";

export function useServer(options: () => ServerOptions | Promise<ServerOptions> = () => ({})) {
  const rig = {
    server: undefined as unknown as Server,
    /** A new workspace as `alice`, with the documents given by id. */
    async workspace(docs: Record<string, string> = {}): Promise<Client> {
      const client = await Client.open(rig.server.url);
      for (const [artifact_id, text] of Object.entries(docs)) {
        await client.do("create_artifact", { artifact_id, kind: "doc", data: { text } });
      }
      return client;
    },
    async proxy(): Promise<TcpProxy> {
      const proxy = await TcpProxy.start(rig.server.url);
      onTestFinished(() => proxy.close());
      return proxy;
    },
  };
  beforeAll(async () => {
    rig.server = await Server.start(await options());
  });
  afterAll(() => rig.server.dispose());
  return rig;
}

/** The SDK, as the caller of a bare client. */
export function open({ url, workspace, token }: Client, options = {}) {
  const ws = connect({ url, workspace, token, ...options });
  onTestFinished(() => ws.close());
  return ws;
}

export async function online(client: Client, options = {}) {
  const ws = open(client, options);
  await reach(ws, "online");
  return ws;
}

export function reach(ws, state: string) {
  return eventually(() => ws.status.state === state, `the state ${state}`, 60_000);
}

export function append(ws, id: string, text: string) {
  return ws.edit(id, (doc) => {
    doc.text += text;
  });
}

export async function storedText(client: Client, id: string): Promise<string> {
  return (await client.get(`artifacts/${id}`)).data.text;
}

/** The error of a call that must fail. */
export function failureOf(call: Promise<unknown>) {
  return call.then(
    (outcome) => Promise.reject(new Error(`It succeeded: ${JSON.stringify(outcome)}`)),
    (error) => error,
  );
}
