import type { Status } from "./types.js";

/** How a client stands before its machine has started. */
export const CONNECTING: Status = {
  state: "connecting",
  loaded: false,
  pending: 0,
  transport: "websocket",
  error: null,
  retry_at: null,
  me: null,
  storage_error: null,
};
