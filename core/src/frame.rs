//! The frames of a connection.

use std::sync::Arc;

use macro_rules_attribute::apply;
use serde_json::Value;

use crate::{
    Access, Actor, Command, CommandId, CommandResult, Envelope, EventId, Limits, LiveEvent, PeerId, RunId, TenantId,
    ThreadId, WorkspaceId,
};

/// What a client sends.
#[apply(wire)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ClientFrame {
    Hello(Hello),
    Command(CommandFrame),
    /// Asks for a `pong`, since page code cannot see WebSocket pings.
    Ping,
    /// Shows `data` to the other peers, in place of what this connection showed before.
    Presence {
        data: Value,
    },
}

/// The first frame of a connection.
#[apply(wire)]
#[derive(Default)]
pub struct Hello {
    pub protocol: String,
    /// Send the events after this one.
    #[serde(default)]
    pub resume_after_seq: u64,
    /// The id of the event at `resume_after_seq`. If the log has another there, the client is reset.
    pub resume_after_id: Option<EventId>,
    /// Send only what happens from now on.
    #[serde(default)]
    pub from_head: bool,
    /// Leave out the events of all other threads.
    pub threads: Option<Vec<ThreadId>>,
    /// Used when the upgrade had no `Authorization` header.
    pub token: Option<String>,
    /// Show and see presence.
    #[serde(default)]
    pub presence: bool,
}

/// A command with its idempotency key.
#[apply(wire)]
pub struct CommandFrame {
    /// Using it again changes nothing and returns the first result.
    pub command_id: CommandId,
    pub command: Command,
}

/// What the server sends.
#[apply(wire)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "nearly every frame is an event, and boxing would cost each one")]
pub enum ServerFrame {
    Welcome(Welcome),
    Event(Envelope),
    /// Every event up to `up_to_seq` has been sent, or was filtered out.
    ReplayComplete {
        up_to_seq: u64,
    },
    Live {
        run_id: RunId,
        event: LiveEvent,
    },
    CommandResult(CommandResult),
    /// A frame was not understood. With a `command_id`, this is that command's final answer.
    Error {
        message: String,
        command_id: Option<CommandId>,
    },
    Pong,
    PeerPresence(Peer),
    PeerLeft {
        peer: PeerId,
    },
    /// A frame of a later version of the protocol.
    #[serde(other)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    #[cfg_attr(feature = "typescript", ts(skip))]
    Unknown,
}

/// The server's first frame.
#[apply(wire)]
pub struct Welcome {
    pub protocol: String,
    pub workspace_id: WorkspaceId,
    pub head_seq: u64,
    pub head_event_id: Option<EventId>,
    /// The client's position is not in this log: it must drop its state, and gets the log from the start.
    pub reset: bool,
    pub active_runs: Vec<ActiveRun>,
    pub tenant: TenantId,
    pub actor: Arc<Actor>,
    pub access: Access,
    pub limits: Limits,
}

/// A run that is running.
#[apply(wire)]
pub struct ActiveRun {
    pub run_id: RunId,
    pub thread_id: ThreadId,
}

/// What another connection shows.
#[apply(wire)]
pub struct Peer {
    pub peer: PeerId,
    pub actor: Arc<Actor>,
    pub data: Value,
}

/// The most bytes of JSON that a connection may show as presence.
pub const MAX_PRESENCE_BYTES: usize = 4096;

/// The codes with which the server closes a WebSocket.
pub mod close {
    /// The server is going away: reconnect.
    pub const GOING_AWAY: u16 = 1001;
    /// The client broke the WebSocket protocol.
    pub const PROTOCOL_ERROR: u16 = 1002;
    /// A text frame was not UTF-8.
    pub const NOT_TEXT: u16 = 1007;
    /// A frame was over the size limit.
    pub const TOO_LARGE: u16 = 1009;
    /// Storage failed: reconnect, and resend what has no result.
    pub const UNAVAILABLE: u16 = 1011;
    /// The first frame was no valid `hello`.
    pub const BAD_HELLO: u16 = 4400;
    /// The token is missing, wrong or expired.
    pub const UNAUTHENTICATED: u16 = 4401;
    /// The workspace is not the caller's.
    pub const FORBIDDEN: u16 = 4403;
    /// No `hello` came in time.
    pub const NO_HELLO: u16 = 4408;
    /// The client fell further behind than its outbox holds: reconnect from the last `seq`.
    pub const TOO_SLOW: u16 = 4429;
}
