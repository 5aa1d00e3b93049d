import type { WasmSource } from "./options.js";
import type { WorkspaceStorage } from "./storage.js";

export type Frame = string | Uint8Array;

/** What differs between a browser and Node. */
export interface Platform {
  /** Where `fetch`, `AbortController` and `crypto` are. */
  host: typeof globalThis;
  /** `receive` is given each text frame, which may be in UTF-8 that is yet to be checked. */
  openSocket(url: string, protocol: string, receive: (frame: Frame) => void): WebSocket & { terminate?(): void };
  wasm(): Promise<WasmSource>;
  /** Calls `task` once the input that has already arrived is read. */
  soon(task: () => void): void;
  storage(): WorkspaceStorage | null;
  /** Tells `page` what happens to the page, until the function that it returns is called. */
  watch?(page: PageEvents): () => void;
  /** Tells every client in every tab that this user has signed out. */
  announceSignOut?(account: string): void;
}

export interface PageEvents {
  /** The network may be back, or timers may have been held up. */
  resumed(): void;
  /** This may be the last chance to write. */
  leaving(): void;
  signedOut(account: string): void;
}

export const openStandardSocket: Platform["openSocket"] = (url, protocol, receive) => {
  const socket = new WebSocket(url, protocol);
  socket.onmessage = ({ data }) => typeof data === "string" && receive(data);
  return socket;
};
