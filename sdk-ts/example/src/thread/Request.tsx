import type { DeferredRequest } from "artifactr-sdk";
import { useWorkspace } from "artifactr-sdk/react";

/** What a paused run waits for: the answer to a question, or approval of a tool call. */
export function Request({ runId, request }: { runId: string; request: DeferredRequest }) {
  const { kind, tool_call_id: id, tool_name, args } = request;
  const ws = useWorkspace();

  if (kind === "approval") {
    return (
      <section className="card" aria-label="Approval">
        <strong>
          May the agent call <code>{tool_name}</code>?
        </strong>
        {Object.keys(args).length > 0 && <pre>{JSON.stringify(args, null, 2)}</pre>}
        <div className="row">
          <button type="button" className="primary" onClick={() => ws.approve(runId, id)}>
            Approve
          </button>
          <button type="button" onClick={() => ws.approve(runId, id, false)}>
            Decline
          </button>
        </div>
      </section>
    );
  }

  const choices = Array.isArray(args.choices) ? args.choices.filter((choice) => typeof choice === "string") : [];
  return (
    <section className="card" aria-label="Question">
      <strong>{typeof args.question === "string" ? args.question : JSON.stringify(args)}</strong>
      <div className="row wrap">
        {[...new Set(choices)].map((choice) => (
          <button key={choice} type="button" onClick={() => ws.answer(runId, id, choice)}>
            {choice}
          </button>
        ))}
      </div>
      <form className="row" action={(form) => void ws.answer(runId, id, String(form.get("answer")))}>
        <input className="grow" name="answer" aria-label="Your answer" placeholder="Your answer" required />
        <button type="submit">Answer</button>
      </form>
    </section>
  );
}
