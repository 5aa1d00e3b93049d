import { Buffer } from "node:buffer";
import { setImmediate } from "node:timers";
import { runInThisContext } from "node:vm";
import NodeSocket from "ws";
import { openStandardSocket, type Platform } from "../platform.js";
import base64 from "./wasm-base64.js";

/** Jest's jsdom environment hides Node's `fetch`, and gives `ws` its stub for browsers. */
const isSandboxed = typeof fetch === "undefined";

export const platform: Platform = {
  host: isSandboxed ? runInThisContext("globalThis") : globalThis,
  openSocket(url, protocol, receive) {
    if (!NodeSocket.OPEN) return openStandardSocket(url, protocol, receive);
    // `ws` can drop a dead connection at once, which the standard `close` cannot, and hands over bytes.
    const socket = new NodeSocket(url, protocol, { maxPayload: 0, skipUTF8Validation: true });
    return socket.on("message", (bytes, isBinary) => isBinary || receive(bytes as Buffer)) as unknown as WebSocket;
  },
  // The module is inline so that it survives the bundling of server code.
  wasm: async () => Buffer.from(base64, "base64"),
  soon: setImmediate,
  storage: () => null,
};
