import type { Artifact } from "artifactr-sdk";
import { useWorkspace } from "artifactr-sdk/react";
import { useCallback, useState } from "react";
import { kindOf } from "./kinds";
import { readRevisions, useRead } from "./rest";
import { Diff } from "./ui/Diff";
import { Avatar, nameOf, Time } from "./ui/people";

type Revision = Awaited<ReturnType<typeof readRevisions>>[number];

const PAGE = 300;
const PAUSE_MS = 60_000;

/** Typing makes a version every few keys. One author's like edits, with no pause between them, are one entry. */
function continues(earlier: Revision, later: Revision | undefined): boolean {
  if (!later || earlier.summary !== later.summary) return false;
  if ([earlier, later].some(({ patch, proposal_id }) => !patch || proposal_id)) return false;
  const pause = Date.parse(later.ts) - Date.parse(earlier.ts);
  return pause < PAUSE_MS && JSON.stringify(earlier.actor) === JSON.stringify(later.actor);
}

function describe({ summary, version, archived, proposal_id }: Revision): string {
  const what = summary ?? (archived ? "Archived" : version === 1 ? "Created" : "Edited");
  return proposal_id ? `${what} (accepted proposal)` : what;
}

export function History({ artifact: { id, kind, version }, canWrite }: { artifact: Artifact; canWrite: boolean }) {
  const ws = useWorkspace();
  const [after, setAfter] = useState(Math.max(0, version - PAGE));
  const [expanded, setExpanded] = useState<number>();
  const { value, error } = useRead(
    useCallback(async () => (version > 0 ? readRevisions(id, after) : []), [id, after, version]),
  );
  if (!value) return <p className="muted">{error ?? "Loading…"}</p>;

  const { asText } = kindOf(kind);
  // The oldest revision of a partial history only serves as what the next is compared with.
  const base = value[0]?.version === 1 ? undefined : value[0];
  const rest = value.slice(base ? 1 : 0);
  const entries = rest.filter((revision, at) => !continues(revision, rest[at + 1])).reverse();

  return (
    <>
      <ol className="history" aria-label="History">
        {entries.map((revision, at) => {
          const before = entries[at + 1] ?? base;
          const isExpanded = expanded === revision.version;
          const toggle = () => setExpanded(isExpanded ? undefined : revision.version);
          return (
            <li key={revision.version}>
              <button type="button" aria-expanded={isExpanded} onClick={toggle}>
                <Avatar actor={revision.actor} />
                <strong>{nameOf(revision.actor)}</strong> <span className="grow summary">{describe(revision)}</span>{" "}
                <span className="muted">v{revision.version}</span> <Time ts={revision.ts} />
              </button>
              {isExpanded && canWrite && revision.version < version && (
                <button type="button" onClick={() => ws.restore(id, revision.version)}>
                  Revert to this version
                </button>
              )}
              {isExpanded && <Diff before={before ? asText(before.data) : ""} after={asText(revision.data)} />}
            </li>
          );
        })}
      </ol>
      {after > 0 && (
        <button type="button" onClick={() => setAfter(Math.max(0, after - PAGE))}>
          Show older
        </button>
      )}
    </>
  );
}
