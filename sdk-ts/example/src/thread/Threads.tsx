import { useProposals, useThread, useThreads, useWorkspace } from "artifactr-sdk/react";
import { useState } from "react";
import type { Open } from "../App";
import { ProposalTitle } from "../Review";
import { Composer } from "./Composer";
import { Item } from "./Item";
import { Request } from "./Request";

const STARTERS = ["Draft a launch brief", "Plan the launch", "What can you do?"];

/** `artifactId` is what the person has open. */
export function Threads({ artifactId, open }: { artifactId?: string; open: Open }) {
  const ws = useWorkspace();
  const threads = useThreads();
  // Empty for a new thread, which is created by its first message.
  const [chosen, setChosen] = useState<string>();
  const thread = useThread(chosen ?? threads[0]?.id ?? "");
  const proposals = useProposals().filter((proposal) => thread && proposal.thread_id === thread.id);
  const run = thread?.run;

  const post = (content: string) => {
    const thread_id = thread?.id ?? ws.createThread({ title: [...content].slice(0, 60).join("") }).id;
    const focus = thread?.focus ?? [];
    if (artifactId && !focus.includes(artifactId)) {
      ws.send({ type: "set_focus", thread_id, artifact_ids: [...focus, artifactId] });
    }
    ws.post(thread_id, content);
    setChosen(thread_id);
  };

  return (
    <aside aria-label="Thread">
      <div className="bar">
        <select
          className="grow"
          aria-label="Threads"
          value={thread?.id ?? ""}
          onChange={(event) => setChosen(event.target.value)}
        >
          {!thread && <option value="">New thread</option>}
          {threads.map(({ id, title }) => (
            <option key={id} value={id}>
              {title || id}
            </option>
          ))}
        </select>
        <button type="button" aria-label="New thread" disabled={!thread} onClick={() => setChosen("")}>
          + Thread
        </button>
      </div>
      <div className="scroller" key={thread?.id}>
        <div className="items" role="log" aria-busy={run?.status === "running"}>
          {thread?.has_older && (
            <button type="button" onClick={() => ws.loadOlder(thread.id)}>
              Show older
            </button>
          )}
          {thread?.items.map((item) => (
            <Item key={item.key} item={item} isLive={item.run_id === run?.id} />
          ))}
          {run?.pending
            .filter(({ tool_call_id }) => !Object.hasOwn(run.answers, tool_call_id))
            .map((request) => (
              <Request key={request.tool_call_id} runId={run.id} request={request} />
            ))}
          {proposals.map((proposal) => (
            <button key={proposal.id} type="button" className="offer" onClick={() => open(proposal)}>
              Review: <ProposalTitle proposal={proposal} />
            </button>
          ))}
          {!thread &&
            STARTERS.map((starter) => (
              <button key={starter} type="button" className="offer" onClick={() => post(starter)}>
                {starter}
              </button>
            ))}
        </div>
      </div>
      <Composer thread={thread} post={post} />
    </aside>
  );
}
