//! The connection: when to try, over what, and when to give up.
//!
//! ```text
//! Idle -> [Checking ->] Opening -> Replaying -> Live
//!   any of those -> Waiting -> [Checking ->] Opening      on a failure that may pass
//!   any of those -> Stopped                               on one that will not
//! ```

use artifactr_core::{Rejection, frame::close};
use macro_rules_attribute::apply;

use crate::{ConnectionState, Effect, Handle, Millis, Options, Problem, ProblemCode, Transport};

const FIRST_RETRY: Millis = 250;
const LONGEST_RETRY: Millis = 15_000;
const OPEN_WITHIN: Millis = 10_000;
const FETCH_WITHIN: Millis = 60_000;
const PING_AFTER: Millis = 10_000;
/// How long silence may last after a ping. A stream's keep-alives come every 10 s.
const PONG_WITHIN: Millis = 8_000;
/// A token that is refused this often in a row is not going to get better.
const MAX_REFUSED_TOKENS: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Idle,
    /// A request is out: for the snapshot, or to see whether plain HTTP gets through.
    Checking(Handle),
    Opening(Handle),
    Replaying(Handle),
    Live(Handle),
    Waiting,
    Stopped,
    Closed,
}

pub struct Link {
    pub phase: Phase,
    pub transport: Transport,
    pub error: Option<Problem>,
    /// When the phase's wait is over.
    pub deadline: Option<Millis>,
    pub effects: Vec<Effect>,
    may_switch: bool,
    token_refreshes: bool,
    /// Whether plain HTTP got through just before this attempt.
    http_works: bool,
    /// How many sockets in a row have failed to open.
    socket_failures: u32,
    failures: u32,
    refused_tokens: u32,
    pinged: bool,
    last_handle: Handle,
}

impl Link {
    pub fn new(options: &Options) -> Self {
        Self {
            phase: Phase::Idle,
            transport: options.transport.unwrap_or(Transport::Websocket),
            error: None,
            deadline: None,
            effects: Vec::new(),
            may_switch: options.transport.is_none(),
            token_refreshes: options.token_refreshes,
            http_works: false,
            socket_failures: 0,
            failures: 0,
            refused_tokens: 0,
            pinged: false,
            last_handle: 0,
        }
    }

    pub fn state(&self) -> ConnectionState {
        match self.phase {
            Phase::Live(_) => ConnectionState::Online,
            Phase::Stopped => ConnectionState::Stopped,
            Phase::Closed => ConnectionState::Closed,
            _ if self.error.is_some() => ConnectionState::Offline,
            _ => ConnectionState::Connecting,
        }
    }

    /// The connection that is open or opening.
    pub fn connection(&self) -> Option<Handle> {
        match self.phase {
            Phase::Opening(handle) | Phase::Replaying(handle) | Phase::Live(handle) => Some(handle),
            _ => None,
        }
    }

    /// A browser does not say why a socket failed. A request does, and shows whether only sockets are blocked.
    pub fn should_check(&self) -> bool {
        self.socket_failures > 0 && self.transport == Transport::Websocket
    }

    pub fn fetch(&mut self, path: String, body: Option<String>) -> Handle {
        self.last_handle += 1;
        self.effects.push(Effect::Fetch { request: self.last_handle, path, body });
        self.last_handle
    }

    pub fn check(&mut self, path: &str, now: Millis) {
        let request = self.fetch(path.into(), None);
        self.enter(Phase::Checking(request), Some(now + FETCH_WITHIN));
    }

    pub fn open(&mut self, now: Millis, effect: impl FnOnce(Handle, Transport) -> Effect) {
        self.http_works = matches!(self.phase, Phase::Checking(_));
        self.last_handle += 1;
        self.effects.push(effect(self.last_handle, self.transport));
        self.enter(Phase::Opening(self.last_handle), Some(now + OPEN_WITHIN));
    }

    pub fn welcomed(&mut self, connection: Handle, now: Millis) {
        (self.phase, self.socket_failures, self.refused_tokens) = (Phase::Replaying(connection), 0, 0);
        self.heard(now);
    }

    pub fn caught_up(&mut self, connection: Handle) {
        (self.phase, self.error) = (Phase::Live(connection), None);
    }

    /// The backoff starts over only once the connection has proved useful.
    pub fn is_working(&mut self) {
        self.failures = 0;
    }

    pub fn heard(&mut self, now: Millis) {
        if matches!(self.phase, Phase::Replaying(_) | Phase::Live(_)) {
            (self.deadline, self.pinged) = (Some(now + PING_AFTER), false);
        }
    }

    /// Asks for a sign of life. Returns false if the last asking is still unanswered.
    pub fn ping(&mut self, now: Millis) -> bool {
        let (Phase::Replaying(connection) | Phase::Live(connection), false) = (self.phase, self.pinged) else {
            return false;
        };
        if self.transport == Transport::Websocket {
            self.effects.push(Effect::Send { connection, text: r#"{"type":"ping"}"#.into() });
        }
        let keep_alive = if self.transport == Transport::Sse { PING_AFTER } else { 0 };
        (self.deadline, self.pinged) = (Some(now + keep_alive + PONG_WITHIN), true);
        true
    }

    /// Drops the connection, and decides what comes next. `jitter` is a fraction of the wait.
    pub fn fail(&mut self, problem: Problem, now: Millis, jitter: f64) {
        let mut wait =
            ((FIRST_RETRY << self.failures.min(8)).min(LONGEST_RETRY) as f64 * (0.25 + 0.75 * jitter)) as Millis;
        if matches!(self.phase, Phase::Opening(_)) && problem.code == ProblemCode::Unreachable && self.may_switch {
            self.socket_failures += 1;
            match self.transport {
                Transport::Websocket if self.http_works && self.socket_failures >= 2 => {
                    (self.transport, wait) = (Transport::Sse, 0)
                }
                Transport::Websocket => {}
                Transport::Sse => (self.transport, self.socket_failures) = (Transport::Websocket, 0),
            }
        }
        self.failures += 1;
        self.refused_tokens += u32::from(problem.code == ProblemCode::Unauthenticated);
        let may_pass = match problem.code {
            ProblemCode::Unreachable => true,
            ProblemCode::Unauthenticated => self.token_refreshes && self.refused_tokens < MAX_REFUSED_TOKENS,
            _ => false,
        };
        self.error = Some(problem);
        if may_pass { self.leave(Phase::Waiting, Some(now + wait)) } else { self.leave(Phase::Stopped, None) }
    }

    /// Drops the connection or request without waiting for it to close.
    pub fn leave(&mut self, phase: Phase, deadline: Option<Millis>) {
        if let Phase::Checking(handle) | Phase::Opening(handle) | Phase::Replaying(handle) | Phase::Live(handle) =
            self.phase
        {
            self.effects.push(Effect::Abandon { handle });
        }
        self.refused_tokens *= u32::from(phase != Phase::Stopped);
        self.enter(phase, deadline);
    }

    fn enter(&mut self, phase: Phase, deadline: Option<Millis>) {
        (self.phase, self.deadline) = (phase, deadline);
    }
}

/// The rejection in a refused request's body.
pub fn refusal_in(body: &str) -> Option<Rejection> {
    #[apply(stored)]
    struct Refusal {
        detail: Rejection,
    }
    crate::from_json(body).ok().map(|refusal: Refusal| refusal.detail)
}

/// What a close code or an HTTP status means for the connection.
pub fn problem_of(code: u16, reason: &str) -> Problem {
    let refusal = refusal_in(reason);
    let said = refusal.as_ref().map_or(reason, Rejection::message);
    let (kind, what) = match code {
        401 | close::UNAUTHENTICATED => (ProblemCode::Unauthenticated, "the token was refused"),
        403 | close::FORBIDDEN => (ProblemCode::Forbidden, "access was refused"),
        close::BAD_HELLO => (ProblemCode::Protocol, "the server refused the hello"),
        close::PROTOCOL_ERROR | close::NOT_TEXT => (ProblemCode::Protocol, "something on the way damages frames"),
        408 | 425 | 429 => (ProblemCode::Unreachable, "the server is busy"),
        200..500 => (ProblemCode::Protocol, "what answers is no artifactr server; check `url`"),
        0 | 1006 => (
            ProblemCode::Unreachable,
            "the server cannot be reached; check the network, `url`, and the server's allowed origins",
        ),
        _ => (ProblemCode::Unreachable, "the connection was lost"),
    };
    let detail = artifactr_core::json::excerpt(said, 200);
    Problem::new(kind, format!("{what} ({code}{}{detail})", if detail.is_empty() { "" } else { ": " }))
}
