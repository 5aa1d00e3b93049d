import type { ThreadView } from "artifactr-sdk";
import { useWorkspace } from "artifactr-sdk/react";
import { type KeyboardEvent, useState } from "react";

export function Composer({ thread, post }: { thread?: ThreadView; post: (content: string) => void }) {
  const ws = useWorkspace();
  const [text, setText] = useState("");
  const run = thread?.run;

  const send = () => {
    if (text.trim()) post(text.trim());
    setText("");
  };
  const sendOnEnter = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
    event.preventDefault();
    send();
  };

  return (
    <div className="composer">
      <textarea
        aria-label="Message"
        placeholder="Message the team and the agent"
        rows={2}
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={sendOnEnter}
      />
      <div className="row">
        {thread && (
          <label className="muted" title="The agent's changes become proposals">
            <input
              type="checkbox"
              checked={thread.mode === "suggest"}
              onChange={({ target }) =>
                ws.send({ type: "set_thread_mode", thread_id: thread.id, mode: target.checked ? "suggest" : "edit" })
              }
            />
            Suggest only
          </label>
        )}
        <span className="muted grow end">{run && (run.status === "paused" ? "Waiting" : "Working…")}</span>
        {run && (
          <button type="button" onClick={() => ws.stop(run.id)}>
            Stop
          </button>
        )}
        <button type="button" className="primary" disabled={!text.trim()} onClick={send}>
          Send
        </button>
      </div>
    </div>
  );
}
