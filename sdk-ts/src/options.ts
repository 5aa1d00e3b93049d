import { invalid } from "./errors.js";
import type { Transport } from "./generated/wire.js";
import type { WorkspaceStorage } from "./storage.js";

/** A token, or a function that is asked for one at each connection. */
export type Token = string | (() => string | Promise<string>);

/** The wasm module, its bytes, or where to fetch it. */
export type WasmSource = string | URL | Response | BufferSource | WebAssembly.Module;

export interface ConnectOptions {
  /** The server, as in `http://127.0.0.1:7400`. In a page it may be relative. */
  url: string;
  workspace: string;
  token: Token;
  /** Whose work storage holds. Without it, that is read from the token. */
  user?: string;
  /** IndexedDB by default in browsers. With `null`, and by default elsewhere, work is held only in memory. */
  storage?: WorkspaceStorage | null;
  /** Follow only these threads. */
  threads?: readonly string[];
  /** Whether to see peers and be seen by them. True by default. */
  presence?: boolean;
  /** The only transport to use. By default it is WebSocket, and SSE where that is blocked. */
  transport?: Transport;
  /** The most commands that may wait. 1,000 by default. */
  outboxLimit?: number;
  /** Do nothing until `connect()` is called on the workspace. */
  lazy?: boolean;
  /** In place of the package's own copy. The first module to load serves every later client. */
  wasm?: WasmSource | Promise<WasmSource>;
}

export const DEFAULT_OUTBOX_LIMIT = 1000;

export function serverUrl(url: string): string {
  try {
    const { protocol, origin, pathname } = new URL(url, globalThis.location?.href);
    if (typeof url === "string" && /^https?:$/.test(protocol)) return origin + pathname.replace(/\/+$/, "");
  } catch {
    // What cannot be parsed gets the same answer as another scheme.
  }
  throw invalid(`\`url\` must be an http or https URL, such as http://127.0.0.1:7400, not ${JSON.stringify(url)}`);
}

export function checkOptions(options: ConnectOptions): void {
  const { url, workspace, token, threads, outboxLimit = DEFAULT_OUTBOX_LIMIT } = options;
  serverUrl(url);
  if (typeof workspace !== "string" || /^\.{0,2}$|\p{Cs}/u.test(workspace)) throw invalid("`workspace` must be an id");
  if (typeof token !== "string" && typeof token !== "function") throw invalid("`token` must be a string or a function");
  if (threads && !Array.isArray(threads)) throw invalid("`threads` must be a list of ids");
  if (!Number.isInteger(outboxLimit) || outboxLimit < 1) throw invalid("`outboxLimit` must be a positive integer");
}
