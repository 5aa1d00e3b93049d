import type { ConnectionState, Peer } from "artifactr-sdk";
import { useStatus } from "artifactr-sdk/react";
import { session } from "./session";
import { Avatars, nameOf } from "./ui/people";

const STATES: Record<ConnectionState, string> = {
  connecting: "Connecting",
  online: "Online",
  offline: "Offline",
  stopped: "Disconnected",
  closed: "Disconnected",
};

export function Header({ peers }: { peers: readonly Peer[] }) {
  const { state, pending, me, error, storage_error } = useStatus();
  const unsent = state === "online" ? "Saving" : `${pending} unsent`;
  return (
    <header>
      <div className="bar">
        <strong>artifactr</strong>
        <span className="muted grow">{session.workspace}</span>
        <span className="connection" data-state={state}>
          <span role="status">{STATES[state]}</span>
          {pending > 0 ? ` · ${unsent}` : state === "online" && " · Saved"}
        </span>
        <Avatars label="Who is here" actors={[...peers.map((peer) => peer.actor), ...(me ? [me.actor] : [])]} />
        {me && <span className="me">{nameOf(me.actor)}</span>}
      </div>
      {state === "stopped" && (
        <p className="notice" role="alert">
          Open a new link to go on: {error?.message}
        </p>
      )}
      {state !== "online" && pending > 0 && storage_error && (
        <p className="notice" role="alert">
          Keep this tab open, or your unsent changes will be lost: {storage_error}
        </p>
      )}
    </header>
  );
}
