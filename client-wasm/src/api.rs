//! What goes into the machine, and what comes out.

use std::sync::Arc;

use artifactr_core::{
    Access, Actor, ArtifactId, Command, CommandId, Data, Object, Outcome, PeerId, Proposal, Rejection, Run, RunId,
    TenantId, Thread, ThreadId, frame::Peer,
};
use macro_rules_attribute::apply;
use serde_json::Value;

use crate::{DataChange, Millis, Row};

/// The driver's number for a call that it wants an answer to.
pub type Ticket = u32;

/// The machine's number for a connection or an HTTP request. What arrives for an old one is ignored.
pub type Handle = u32;

/// How a machine is set up.
#[apply(crossing)]
pub struct Options {
    /// Follow only these threads.
    pub threads: Option<Vec<ThreadId>>,
    pub presence: bool,
    /// The only transport to use. Without one it is WebSocket, and SSE where that is blocked.
    pub transport: Option<Transport>,
    /// Whether asking for the token again can give another.
    pub token_refreshes: bool,
    /// The most commands that may wait.
    pub outbox_limit: usize,
    /// Random bits, for ids and jitter.
    pub seed: u64,
}

/// How frames travel.
#[apply(word)]
pub enum Transport {
    Websocket,
    Sse,
}

/// Something that happened. Frames come in through [`Machine::frame`](crate::Machine::frame).
#[apply(crossing)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Input {
    /// What storage held: the cache, before `start`, and outbox entries, at any time.
    Restore { cache: Option<String>, outbox: Vec<String> },
    /// Connect now: at first, when the network is back, or after a stop.
    Start,
    /// The time that `wake_at` named has come.
    Wake,
    /// Bytes came on a stream, though no frame.
    Alive { connection: Handle },
    /// A connection ended or never opened. `code` is the WebSocket's close code, the HTTP status
    /// of a refused stream, or 0; `reason` is the close reason, the response's body, or the error.
    Closed { connection: Handle, code: u16, reason: String },
    /// A request was answered; or with `status` 0 it failed, and `body` is the error.
    Fetched { request: Handle, status: u16, body: String },
    /// Send a command. With `after_own`, its `base_version` moves on with this client's own
    /// edits that are ahead of it, and with nobody else's.
    Send { ticket: Ticket, command: Box<Command>, after_own: bool },
    /// Change an artifact's data as the view shows it.
    Edit {
        ticket: Ticket,
        artifact_id: ArtifactId,
        changes: Vec<DataChange>,
        /// The fields of the data that the author read or wrote.
        #[serde(default)]
        touched: Vec<String>,
        summary: Option<String>,
        thread_id: Option<ThreadId>,
    },
    /// Fetch the page of a thread's history before what is held.
    LoadOlder { ticket: Ticket, thread_id: ThreadId },
    /// Show this to the other peers.
    Presence { data: Value },
    /// Stop for good. What waits stays in storage.
    Close,
}

/// Something for the driver to do. Paths are relative to the workspace's URL.
#[apply(outgoing)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Effect {
    /// Ask for a token and open a WebSocket, then send `hello` with the token added as `token`.
    OpenSocket {
        connection: Handle,
        path: String,
        hello: Object,
    },
    /// Ask for a token and open an event stream.
    OpenStream {
        connection: Handle,
        path: String,
    },
    Send {
        connection: Handle,
        text: String,
    },
    /// Drop a connection, or abort a request, without waiting for it.
    Abandon {
        handle: Handle,
    },
    /// Make a request: a GET with a fresh token, or if it has a body, a POST with the stream's.
    Fetch {
        request: Handle,
        path: String,
        body: Option<String>,
    },
    /// Give `wake` at this time, in place of any time before.
    WakeAt {
        at: Millis,
    },
    /// There is something in `outbox_writes`.
    OutboxChanged,
    /// `cache` would give something new.
    CacheChanged,
    /// These calls are done. `outcome` is null if there was nothing to send.
    Done {
        tickets: Vec<Ticket>,
        outcome: Option<Outcome>,
    },
    /// These calls failed. There are none if the command was restored from storage, or the client asked by itself.
    Failed {
        tickets: Vec<Ticket>,
        problem: Problem,
        attempted: Option<Box<Attempted>>,
    },
    Status {
        status: Status,
    },
    /// An artifact is new or changed in the view. `changes` turn its data so far, or nothing, into its data now.
    Artifact {
        artifact: Arc<ArtifactHeader>,
        changes: Vec<DataChange>,
    },
    Thread {
        thread: Arc<Thread>,
        has_older: bool,
    },
    /// A proposal is pending.
    Proposal {
        proposal: Arc<Proposal>,
    },
    /// A run is running or paused.
    Run {
        run: Arc<Run>,
    },
    /// Items of a watched thread are new or changed. Items are shown by `order`, and then by `key`.
    Items {
        thread_id: ThreadId,
        actors: Vec<Arc<Actor>>,
        rows: Vec<Row>,
    },
    Peer {
        peer: Peer,
    },
    /// Something has left the view.
    Gone {
        what: Place,
    },
}

/// Where something stands in the view.
#[apply(outgoing)]
#[derive(Eq, Hash)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Place {
    Artifact { id: ArtifactId },
    Thread { id: ThreadId },
    Proposal { id: artifactr_core::ProposalId },
    Run { id: RunId },
    Item { thread_id: ThreadId, key: String },
    Peer { id: PeerId },
}

/// An artifact without its data.
#[apply(outgoing)]
pub struct ArtifactHeader {
    pub id: ArtifactId,
    pub kind: String,
    /// The confirmed version that the data builds on; 0 until its creation is confirmed.
    pub version: u64,
    pub archived: bool,
    pub updated_by: Arc<Actor>,
    pub created_seq: u64,
    /// Whether the data holds changes that the server has not confirmed.
    pub pending: bool,
}

/// What a failed call tried to do.
#[apply(outgoing)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Attempted {
    Command {
        command: Command,
    },
    /// `data` is the artifact as its author left it, and `base` as they found it.
    Edit {
        artifact_id: ArtifactId,
        base: Data,
        data: Data,
    },
}

/// Why something failed.
#[apply(outgoing)]
pub struct Problem {
    pub code: ProblemCode,
    pub message: String,
    /// Set if the code is `rejected`.
    pub rejection: Option<Rejection>,
}

/// The kinds of [`Problem`].
#[apply(outgoing)]
#[derive(Copy)]
#[serde(rename_all = "snake_case")]
pub enum ProblemCode {
    /// The command was refused, by the server or by the same rules here.
    Rejected,
    OutboxFull,
    /// The client was closed first. A command that is in storage is still sent by the next one.
    Closed,
    /// The server cannot be reached, or dropped the connection.
    Unreachable,
    Unauthenticated,
    Forbidden,
    /// What answers at the URL is not this protocol.
    Protocol,
    /// The token is now another user's, so nothing is sent with it.
    UserChanged,
}

impl Problem {
    pub(crate) fn new(code: ProblemCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), rejection: None }
    }
}

impl From<Rejection> for Problem {
    fn from(rejection: Rejection) -> Self {
        Self { code: ProblemCode::Rejected, message: rejection.message().into(), rejection: Some(rejection) }
    }
}

/// How the client stands.
#[apply(outgoing)]
pub struct Status {
    pub state: ConnectionState,
    /// Whether there is a workspace to show, from the server or from storage.
    pub loaded: bool,
    /// How many commands wait to be confirmed.
    pub pending: usize,
    pub transport: Transport,
    /// Why it is not online.
    pub error: Option<Problem>,
    /// When the next attempt is due.
    pub retry_at: Option<Millis>,
    pub me: Option<Identity>,
}

/// `connecting` is the first attempt. After a failure it is `offline` until it has caught up again.
#[apply(outgoing)]
#[derive(Copy)]
#[serde(rename_all = "snake_case")]
pub enum ConnectionState {
    Connecting,
    Online,
    Offline,
    /// It has given up, for the reason in `error`.
    Stopped,
    Closed,
}

/// Whom the token stands for.
#[apply(crossing)]
pub struct Identity {
    pub tenant: TenantId,
    pub actor: Arc<Actor>,
    pub access: Access,
}

impl Identity {
    pub(crate) fn owner(&self) -> String {
        format!("{}\n{}", self.tenant, self.actor.participant())
    }
}

/// A change to the stored outbox: `entry` is to be kept under `id`, or if null, `id` forgotten.
#[apply(outgoing)]
pub struct OutboxWrite {
    pub id: CommandId,
    pub entry: Option<String>,
}
