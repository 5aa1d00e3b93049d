/** The wasm state machine, with types on the JSON that crosses to it. */

import init, { Client } from "../wasm/client.js";
import type { Effect, Input, Options, OutboxWrite } from "./generated/wire.js";
import { encode } from "./json.js";
import { type ConnectOptions, DEFAULT_OUTBOX_LIMIT } from "./options.js";
import type { Frame, Platform } from "./platform.js";
import type { ViewEffect } from "./view.js";

export interface Machine {
  /** Throws, and changes nothing, if the input is malformed. */
  input(input: Input): void;
  frame(connection: number, frame: Frame): void;
  flush(): Effect[];
  watch(threadId: string): ViewEffect[];
  outboxWrites(): OutboxWrite[];
  cache(): string | undefined;
  free(): void;
}

let loading: Promise<unknown> | undefined;

const encoder = new TextEncoder();
const scratch = new Uint8Array(1 << 16);

/** The bytes hold until the next call. Most frames fit the scratch space, which saves an allocation. */
function utf8(text: string): Uint8Array {
  const { read, written } = encoder.encodeInto(text, scratch);
  return read === text.length ? scratch.subarray(0, written) : encoder.encode(text);
}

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
    seed: high * 2 ** 21 + (low >>> 11),
  };
  const client = new Client(JSON.stringify(settings));
  return {
    input: (input) => client.input(encode(input), Date.now()),
    frame: (connection, frame) => client.frame(connection, typeof frame === "string" ? utf8(frame) : frame, Date.now()),
    flush: () => JSON.parse(client.flush(Date.now())),
    watch: (threadId) => JSON.parse(client.watch(threadId)),
    outboxWrites: () => JSON.parse(client.outbox_writes()),
    cache: () => client.cache(),
    free: () => client.free(),
  };
}
