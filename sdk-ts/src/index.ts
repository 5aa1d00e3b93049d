/** The main entry. Node's build has `platforms/node.ts` in the place of `platforms/browser.ts`. */

import type { ConnectOptions } from "./options.js";
import { platform } from "./platforms/browser.js";
import type { DefaultKinds } from "./types.js";
import { Workspace } from "./workspace.js";

export { ArtifactrError } from "./errors.js";
export type * as wire from "./generated/wire.js";
export type {
  Access,
  Actor,
  Attempted,
  Change,
  Command,
  ConnectionState,
  Data,
  DeferredRequest,
  Identity,
  JsonValue,
  Outcome,
  Patch,
  Peer,
  Proposal,
  ProposalPreview,
  Rejection,
  Revision,
  Run,
  Thread,
  ThreadMode,
  Transport,
} from "./generated/wire.js";
export { indexedDbStorage } from "./indexed-db.js";
export type { ConnectOptions, Token, WasmSource } from "./options.js";
export { memoryStorage, type StorageWrite, type WorkspaceStorage } from "./storage.js";
export type * from "./types.js";
export type { AcceptOptions, EditOptions, InThread, Workspace } from "./workspace.js";

/** Opens a workspace. It returns at once, and calls can be made before it is `ready`. */
export function connect<Kinds = DefaultKinds>(options: ConnectOptions): Workspace<Kinds> {
  return new Workspace(options, platform);
}
