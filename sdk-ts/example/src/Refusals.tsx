/** Whatever did not land comes back here, with what was written, until its author lets it go. */

import type { ArtifactrError } from "artifactr-sdk";
import { useWorkspace } from "artifactr-sdk/react";
import { useEffect, useState } from "react";
import type { Open } from "./App";
import { kindOf, titleOf } from "./kinds";
import { Diff } from "./ui/Diff";

let lastKey = 0;

export function Refusals({ open }: { open: Open }) {
  const ws = useWorkspace();
  const [refusals, setRefusals] = useState<{ key: number; error: ArtifactrError }[]>([]);
  useEffect(() => ws.onError((error) => setRefusals((all) => [...all, { key: ++lastKey, error }])), [ws]);

  // Refused text exists only on this page, so the browser asks before leaving it.
  const holdsText = refusals.some(({ error }) => error.attempted?.type === "edit");
  useEffect(() => {
    if (!holdsText) return;
    const ask = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", ask);
    return () => removeEventListener("beforeunload", ask);
  }, [holdsText]);

  return (
    <div className="refusals">
      {refusals.map(({ key, error }) => (
        <Refusal
          key={key}
          error={error}
          open={open}
          close={() => setRefusals((all) => all.filter((one) => one.key !== key))}
        />
      ))}
    </div>
  );
}

function Refusal({ error, open, close }: { error: ArtifactrError; open: Open; close: () => void }) {
  const ws = useWorkspace();
  const { attempted, rejection, message } = error;
  const edit = attempted?.type === "edit" ? attempted : undefined;
  const command = attempted?.type === "command" ? attempted.command : undefined;
  const artifact = edit && ws.artifact(edit.artifact_id);
  const { asText } = kindOf(artifact?.kind ?? "");

  const saveCopy = () => {
    if (!artifact) return;
    const copy = ws.create(artifact.kind, edit.data);
    open(copy.id);
    copy.then(close, () => {}); // A second refusal says why.
  };

  return (
    <div className="card" role="alert">
      <strong>{artifact ? `Your edit to “${titleOf(artifact)}” was not saved` : "That was not done"}</strong>
      <p className="muted">
        {edit && rejection?.type === "version_conflict"
          ? "Someone changed the same part. This is what you wrote."
          : message}
      </p>
      {edit && <Diff before={asText(edit.base)} after={asText(edit.data)} />}
      {command?.type === "post_message" && <pre>{command.content}</pre>}
      <div className="row">
        {artifact && (
          <button type="button" className="primary" onClick={saveCopy}>
            Save as a copy
          </button>
        )}
        <button type="button" onClick={close}>
          {edit ? "Discard" : "Dismiss"}
        </button>
      </div>
    </div>
  );
}
