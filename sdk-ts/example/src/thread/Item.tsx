import type { Item as ThreadItem } from "artifactr-sdk";
import { memo } from "react";
import { Markdown } from "../ui/Markdown";
import { Avatar, nameOf, Time } from "../ui/people";

const TOOL_STATUSES = { ok: "done", error: "failed", retry: "refused" };

/** `isLive` says that the item's run is still going. */
export const Item = memo(({ item, isLive }: { item: ThreadItem; isLive: boolean }) => {
  switch (item.type) {
    case "message":
      return (
        <article className="message" data-progress={item.progress}>
          <Avatar actor={item.actor} />
          <div>
            <strong>{nameOf(item.actor)}</strong> {item.ts && <Time ts={item.ts} />}
            {item.progress === "unsent" && <span className="muted">Sending…</span>}
            <Markdown text={item.content} />
          </div>
        </article>
      );
    case "thinking":
      return (
        <details className="activity">
          <summary>Reasoning</summary>
          <pre>{item.content}</pre>
        </details>
      );
    case "tool":
      return (
        <details className="activity">
          <summary>
            <code>{item.name}</code> {item.status ? TOOL_STATUSES[item.status] : isLive && "…"}
          </summary>
          <pre>{item.arguments}</pre>
          {item.result && <pre>{item.result}</pre>}
        </details>
      );
    case "ended":
      return item.status === "failed" ? (
        <p className="notice">The agent failed: {item.error ?? item.reason}</p>
      ) : (
        <p className="activity">The agent was stopped.</p>
      );
  }
});
