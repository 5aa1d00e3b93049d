/** What the live view does not hold is read over REST. */

import type { Data } from "artifactr-sdk";
import { useStatus } from "artifactr-sdk/react";
import { createRestClient } from "artifactr-sdk/rest";
import { useEffect, useState } from "react";
import { session } from "./session";

/** While someone types, versions come faster than they are worth reading. */
const SETTLE_MS = 100;

const rest = createRestClient({ url: session.url, token: session.token });
const workspace_id = session.workspace;

export async function readRevisions(artifact_id: string, after: number) {
  const params = { path: { workspace_id, artifact_id }, query: { after } };
  const { data, error } = await rest.GET("/v1/workspaces/{workspace_id}/artifacts/{artifact_id}/revisions", { params });
  if (!data) throw new Error(error?.detail.message);
  return data.map((revision) => ({ ...revision, data: revision.data as Data }));
}

/** What accepting a proposal would give now, or why it cannot be accepted. */
export async function readPreview(proposal_id: string) {
  const params = { path: { workspace_id, proposal_id } };
  const { data, error } = await rest.GET("/v1/workspaces/{workspace_id}/proposals/{proposal_id}", { params });
  if (!data) throw new Error(error?.detail.message);
  return { data: data.data as Data | null, problem: data.problem?.message };
}

/** Calls `read` whenever it is another function or the connection returns. The last value stays meanwhile. */
export function useRead<T>(read: () => Promise<T>): { value?: T; error?: string } {
  const isOnline = useStatus().state === "online";
  const [result, setResult] = useState<{ value?: T; error?: string }>({});
  useEffect(() => {
    if (!isOnline) return;
    let isCurrent = true;
    const load = () =>
      read().then(
        (value) => isCurrent && setResult({ value }),
        (error: Error) => isCurrent && setResult({ error: `This could not be loaded. ${error.message}` }),
      );
    const timer = setTimeout(load, SETTLE_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [read, isOnline]);
  return isOnline ? result : { ...result, error: "This loads once you are online." };
}
