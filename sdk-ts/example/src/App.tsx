import type { Proposal } from "artifactr-sdk";
import { useArtifact, useArtifacts, usePresence, useProposals, useStatus } from "artifactr-sdk/react";
import { useState } from "react";
import { ArtifactView } from "./ArtifactView";
import { Header } from "./Header";
import { Refusals } from "./Refusals";
import { Review } from "./Review";
import { Sidebar } from "./Sidebar";
import { Threads } from "./thread/Threads";
import { Switch } from "./ui/Switch";

/** Shows an artifact, by its id, or a proposal. */
export type Open = (what: string | Proposal) => void;

/** A narrow screen shows one of these at a time. */
const PANES = ["Browse", "Work", "Thread"] as const;

export function App() {
  const [opened, setOpened] = useState<string | Proposal>();
  const [pane, setPane] = useState<(typeof PANES)[number]>("Work");
  const { loaded, state } = useStatus();
  const [oldest] = useArtifacts();
  const proposal = typeof opened === "object" ? opened : undefined;
  const artifact = useArtifact(typeof opened === "string" ? opened : (proposal?.change.artifact_id ?? "")) ?? oldest;
  const viewing = proposal?.id ?? artifact?.id ?? null;
  const peers = usePresence(viewing);
  const toReview = useProposals().length;

  const open: Open = (what) => {
    setOpened(what);
    setPane("Work");
  };

  return (
    <div className="app" data-pane={pane}>
      <Header peers={peers} />
      <Refusals open={open} />
      {loaded ? (
        <>
          <Sidebar viewing={viewing} peers={peers} open={open} />
          <main>
            {proposal ? (
              <Review key={proposal.id} proposal={proposal} open={open} />
            ) : artifact ? (
              <ArtifactView key={artifact.id} artifact={artifact} />
            ) : (
              <div className="empty">
                <h1>Nothing here yet</h1>
                <p>Start a document, or ask the agent to draft one.</p>
              </div>
            )}
          </main>
          <Threads artifactId={proposal ? undefined : artifact?.id} open={open} />
          <Switch label="Pane" options={PANES} value={pane} onChange={setPane} counts={{ Browse: toReview }} />
        </>
      ) : (
        <p className="empty">{state === "stopped" ? "This workspace could not be opened." : "Loading…"}</p>
      )}
    </div>
  );
}
