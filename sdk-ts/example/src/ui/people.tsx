/** Who did something, and when. */

import type { Actor } from "artifactr-sdk";
import type { components } from "artifactr-sdk/rest";
import type { CSSProperties } from "react";

type Someone = Actor | components["schemas"]["Actor"];

export function nameOf(actor: Someone): string {
  if (actor.kind === "user") return actor.name || actor.id;
  if (actor.kind === "external_agent") return actor.name || actor.client_id;
  return actor.kind === "agent" ? "Agent" : (actor.name ?? "System");
}

export function Avatar({ actor }: { actor: Someone }) {
  const letters = [...nameOf(actor)];
  const hue = letters.reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 0);
  return (
    <span className="avatar" data-kind={actor.kind} style={{ "--hue": hue } as CSSProperties} aria-hidden>
      {actor.kind.endsWith("agent") ? "AI" : letters[0]}
    </span>
  );
}

/** Someone with several tabs open is shown once. */
export function Avatars({ label, actors }: { label: string; actors: Actor[] }) {
  if (actors.length === 0) return null;
  return (
    <ul className="avatars" aria-label={label}>
      {[...new Map(actors.map((actor) => [JSON.stringify(actor), actor]))].map(([key, actor]) => (
        <li key={key} title={nameOf(actor)}>
          <Avatar actor={actor} />
        </li>
      ))}
    </ul>
  );
}

export function Time({ ts }: { ts: string }) {
  const date = new Date(ts);
  const isToday = date.toDateString() === new Date().toDateString();
  return (
    <time className="muted" dateTime={ts}>
      {date.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "short" })}
    </time>
  );
}
