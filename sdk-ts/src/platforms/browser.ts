import { indexedDbStorage } from "../indexed-db.js";
import { openStandardSocket, type Platform } from "../platform.js";

const SIGN_OUT_CHANNEL = "artifactr/sign-out";
const storage = indexedDbStorage();

export const platform: Platform = {
  host: globalThis,
  openSocket: openStandardSocket,
  storage: () => storage,

  async wasm() {
    try {
      const response = await fetch(new URL("./client.wasm", import.meta.url));
      if (response.ok && !response.headers.get("content-type")?.includes("html")) return response;
    } catch {
      // The copy below may still load.
    }
    // Some bundlers move this module and leave the file behind. Only then is the larger copy downloaded.
    const { default: base64 } = await import("./wasm-base64.js");
    return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  },

  // A message, unlike a timer, is not held up in a background tab.
  soon(task) {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => {
      port1.close();
      task();
    };
    port2.postMessage(null);
  },

  watch({ resumed, leaving, signedOut }) {
    const watching = new AbortController();
    const options = { signal: watching.signal };
    const channel = new BroadcastChannel(SIGN_OUT_CHANNEL);
    channel.onmessage = ({ data }) => signedOut(data);
    addEventListener("online", resumed, options);
    addEventListener("pagehide", leaving, options);
    globalThis.document?.addEventListener("visibilitychange", () => (document.hidden ? leaving() : resumed()), options);
    return () => {
      watching.abort();
      channel.close();
    };
  },

  announceSignOut(account) {
    const channel = new BroadcastChannel(SIGN_OUT_CHANNEL);
    channel.postMessage(account);
    channel.close();
  },
};
