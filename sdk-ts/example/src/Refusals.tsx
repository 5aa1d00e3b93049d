/** Whatever did not land comes back here, with what was written, until its author lets it go. */

import type { ArtifactrError, Data } from "artifactr-sdk";
import { useWorkspace } from "artifactr-sdk/react";
import { useEffect, useState } from "react";
import type { Open } from "./App";
import { kindOf, titleOf } from "./kinds";
import { sortKeys } from "./kinds/order";
import { Diff } from "./ui/Diff";

type Refused = Pick<ArtifactrError, "attempted" | "rejection" | "message"> & { key: number };

let lastKey = 0;

const isSame = (a: Data, b: Data) => JSON.stringify(a, sortKeys) === JSON.stringify(b, sortKeys);

/** Typing can be refused in pieces, in either order. A piece that continues another is joined to it. */
function add(all: Refused[], next: Refused): Refused[] {
  const edit = next.attempted;
  for (const held of all) {
    const other = held.attempted;
    if (edit?.type !== "edit" || other?.type !== "edit" || edit.artifact_id !== other.artifact_id) continue;
    const [first, second] = isSame(other.data, edit.base) ? [other, edit] : [edit, other];
    if (!isSame(first.data, second.base)) continue;
    return add(
      all.filter((one) => one !== held),
      { ...held, attempted: { ...second, base: first.base } },
    );
  }
  return [...all, next];
}

export function Refusals({ open }: { open: Open }) {
  const ws = useWorkspace();
  const [refusals, setRefusals] = useState<Refused[]>([]);
  useEffect(
    () =>
      ws.onError(({ attempted, rejection, message }) => {
        const refused = { attempted, rejection, message, key: ++lastKey };
        setRefusals((all) => add(all, refused));
      }),
    [ws],
  );

  // Refused text exists only on this page, so the browser asks before leaving it.
  const holdsText = refusals.some(
    ({ attempted }) => attempted?.type === "edit" || attempted?.command.type === "post_message",
  );
  useEffect(() => {
    if (!holdsText) return;
    const ask = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", ask);
    return () => removeEventListener("beforeunload", ask);
  }, [holdsText]);

  return (
    <div className="refusals">
      {refusals.map((refused) => (
        <Refusal
          key={refused.key}
          refused={refused}
          open={open}
          close={() => setRefusals((all) => all.filter((one) => one.key !== refused.key))}
        />
      ))}
    </div>
  );
}

function Refusal({ refused, open, close }: { refused: Refused; open: Open; close: () => void }) {
  const ws = useWorkspace();
  const { attempted, rejection, message } = refused;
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
