import type { Artifact, Peer, Proposal } from "artifactr-sdk";
import { useArtifacts, useProposals, useWorkspace } from "artifactr-sdk/react";
import type { Open } from "./App";
import { KINDS, titleOf } from "./kinds";
import { ProposalTitle } from "./Review";
import { Avatars } from "./ui/people";

export function Sidebar({ viewing, peers, open }: { viewing: string | null; peers: readonly Peer[]; open: Open }) {
  const ws = useWorkspace();
  const groups: Record<string, readonly (Artifact | Proposal)[]> = {
    "To review": useProposals(),
    Artifacts: useArtifacts(),
    Archived: useArtifacts(undefined, { archived: true }),
  };

  const row = (item: Artifact | Proposal) => (
    <li key={item.id}>
      <button type="button" aria-current={item.id === viewing} onClick={() => open("change" in item ? item : item.id)}>
        {"change" in item ? <ProposalTitle proposal={item} /> : titleOf(item)}
      </button>
      <Avatars label="Looking at it" actors={peers.filter((peer) => peer.data === item.id).map((peer) => peer.actor)} />
    </li>
  );

  return (
    <nav aria-label="Workspace">
      <div className="row">
        {[...KINDS].map(([kind, { label, blank }]) => (
          <button key={kind} type="button" aria-label={`New ${label}`} onClick={() => open(ws.create(kind, blank).id)}>
            + {label}
          </button>
        ))}
      </div>
      {Object.entries(groups)
        .filter(([, items]) => items.length > 0)
        .map(([name, items]) => (
          <section key={name} aria-label={name}>
            <h2>{name}</h2>
            <ul>{items.map(row)}</ul>
          </section>
        ))}
    </nav>
  );
}
