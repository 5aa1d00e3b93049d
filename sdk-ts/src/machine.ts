/** The wasm state machine, with types on the JSON that crosses to it. */

import init, { Client } from "../wasm/client.js";
import type { Effect, Input, Options, OutboxWrite } from "./generated/wire.js";
import { encode } from "./json.js";
import { type ConnectOptions, DEFAULT_OUTBOX_LIMIT } from "./options.js";
import type { Platform } from "./platform.js";

export interface Machine {
  /** Throws, and changes nothing, if the input is malformed. */
  input(input: Input): void;
  frame(connection: number, text: string): void;
  flush(): Effect[];
  outboxWrites(): OutboxWrite[];
  cache(): string | undefined;
  free(): void;
}

let loading: Promise<unknown> | undefined;

export async function createMachine(options: ConnectOptions, platform: Platform): Promise<Machine> {
  loading ??= init({ module_or_path: options.wasm ?? platform.wasm() }).catch((error) => {
    loading = undefined;
    throw error;
  });
  await loading;
  const [high = 0, low = 0] = crypto.getRandomValues(new Uint32Array(2));
  const settings: Options = {
    threads: options.threads ? [...options.threads] : null,
    presence: options.presence ?? true,
    transport: options.transport ?? null,
    token_refreshes: typeof options.token === "function",
    outbox_limit: options.outboxLimit ?? DEFAULT_OUTBOX_LIMIT,
    seed: [high, low],
  };
  const client = new Client(JSON.stringify(settings));
  return {
    input: (input) => client.input(encode(input), Date.now()),
    frame: (connection, text) => client.frame(connection, text, Date.now()),
    flush: () => JSON.parse(client.flush(Date.now())),
    outboxWrites: () => JSON.parse(client.outbox_writes()),
    cache: () => client.cache(),
    free: () => client.free(),
  };
}
