/** Each hook renders again only when what it returns has changed. */

import { useEffect, useSyncExternalStore } from "react";
import type {
  Artifact,
  DefaultKinds,
  JsonValue,
  KindOf,
  Peer,
  Proposal,
  Status,
  Thread,
  ThreadView,
  Workspace,
} from "../index.js";
import { CONNECTING } from "../status.js";
import { useWorkspace } from "./provider.js";

type Kind = KindOf<DefaultKinds>;

const NONE: readonly never[] = [];

/** `onServer` is also what hydration sees, even if the workspace has loaded by then. */
function useRead<T>(read: (workspace: Workspace) => T, onServer: T): T {
  const workspace = useWorkspace();
  return useSyncExternalStore(
    workspace.subscribe,
    () => read(workspace),
    () => onServer,
  );
}

export function useArtifact<K extends Kind = Kind>(id: string, kind?: K): Artifact<DefaultKinds, K> | undefined {
  return useRead((workspace) => workspace.artifact(id, kind), undefined);
}

export function useArtifacts<K extends Kind = Kind>(
  kind?: K,
  options?: { archived?: boolean },
): readonly Artifact<DefaultKinds, K>[] {
  return useRead((workspace) => workspace.artifacts(kind, options), NONE);
}

export function useThread(id: string): ThreadView | undefined {
  return useRead((workspace) => workspace.thread(id), undefined);
}

export function useThreads(): readonly Thread[] {
  return useRead((workspace) => workspace.threads(), NONE);
}

export function useProposals(): readonly Proposal[] {
  return useRead((workspace) => workspace.proposals(), NONE);
}

export function useStatus(): Status {
  return useRead((workspace) => workspace.status, CONNECTING);
}

/** The peers. With `mine`, it also shows that to them for as long as the component is mounted. */
export function usePresence(mine?: JsonValue): readonly Peer[] {
  const workspace = useWorkspace();
  const text = JSON.stringify(mine);
  useEffect(() => {
    if (text === undefined) return;
    workspace.setPresence(JSON.parse(text));
  }, [workspace, text]);
  const isShown = text !== undefined;
  useEffect(() => (isShown ? () => workspace.setPresence(null) : undefined), [workspace, isShown]);
  return useRead(() => workspace.peers(), NONE);
}
