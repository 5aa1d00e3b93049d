import type { Data, Proposal } from "artifactr-sdk";
import { useArtifact, useProposals, useWorkspace } from "artifactr-sdk/react";
import { useCallback, useState } from "react";
import type { Open } from "./App";
import { KINDS, kindOf, titleOf } from "./kinds";
import { readPreview, useRead } from "./rest";
import { Diff } from "./ui/Diff";
import { nameOf } from "./ui/people";

/** The artifact before and after a proposal. `version` is the one that `before` is, if it exists. */
interface Comparison {
  before?: Data;
  after: Data | null;
  version?: number;
  problem?: string;
}

export function ProposalTitle({ proposal: { change } }: { proposal: Proposal }) {
  const artifact = useArtifact(change.artifact_id ?? "");
  if (change.type === "create_artifact") return `Create “${titleOf({ ...change, id: change.artifact_id ?? "" })}”`;
  const title = artifact ? titleOf(artifact) : change.artifact_id;
  return change.type === "edit_artifact" ? (change.summary ?? `Edit “${title}”`) : `Archive “${title}”`;
}

export function Review({ proposal, open }: { proposal: Proposal; open: Open }) {
  const { id, change, proposed_by, rationale } = proposal;
  const ws = useWorkspace();
  const artifact = useArtifact(change.artifact_id ?? "");
  const isPending = useProposals().some((pending) => pending.id === id);
  const { value: latest, error } = useRead(
    useCallback(async (): Promise<Comparison> => {
      const { data, problem } = await readPreview(id);
      return { before: artifact?.data, version: artifact?.version, after: data, problem };
    }, [id, artifact]),
  );
  // The reviewer edits a copy, pinned to the version they saw. The server carries it over what came since.
  const [draft, setDraft] = useState<Comparison>();
  const [reason, setReason] = useState("");

  const kind = change.type === "create_artifact" ? change.kind : (artifact?.kind ?? "");
  const { Editor, asText } = kindOf(kind);
  const { before, after, problem } = draft ?? latest ?? {};
  const isArchive = change.type === "archive_artifact";

  const edit = (mutate: (data: Data) => void) => {
    const copy = structuredClone(after ?? {});
    mutate(copy);
    setDraft({ ...draft, after: copy });
  };
  const settle = (decision: Promise<unknown>) =>
    decision.then(
      () => open(change.artifact_id ?? ""),
      () => {}, // `Refusals` shows why.
    );
  const accept = () => {
    const changes = draft && { kind: "json_patch" as const, ops: [{ op: "replace", path: "", value: draft.after }] };
    settle(ws.accept(id, { changes, baseVersion: draft?.version, reason: reason || undefined }));
  };

  return (
    <div className="page review">
      <h1>
        <ProposalTitle proposal={proposal} />
      </h1>
      <p className="muted">
        Proposed by {nameOf(proposed_by)}
        {artifact && change.type === "edit_artifact" && `, in “${titleOf(artifact)}”`}
      </p>
      {rationale && <blockquote>{rationale}</blockquote>}
      {!isPending && <p className="notice">This proposal has been decided.</p>}
      {isPending && problem && <p className="notice">It no longer applies: {problem}</p>}
      {after === undefined && <p className="muted">{error ?? "Loading…"}</p>}
      {after && <Diff before={before ? asText(before) : ""} after={isArchive ? "" : asText(after)} />}
      {draft && after && (
        <section className="card" aria-label="Your version">
          <Editor data={after} edit={edit} readOnly={false} />
        </section>
      )}
      {isPending && (
        <div className="row decision">
          <input
            className="grow"
            aria-label="Reason"
            placeholder="Reason (optional)"
            value={reason}
            onChange={(event) => setReason(event.target.value)}
          />
          <button type="button" onClick={() => settle(ws.reject(id, reason || undefined))}>
            Reject
          </button>
          {KINDS.has(kind) && !isArchive && (
            <button type="button" disabled={!after} onClick={() => setDraft(draft ? undefined : latest)}>
              {draft ? "Discard edits" : "Edit"}
            </button>
          )}
          <button type="button" className="primary" disabled={!after} onClick={accept}>
            {draft ? "Accept with edits" : "Accept"}
          </button>
        </div>
      )}
    </div>
  );
}
