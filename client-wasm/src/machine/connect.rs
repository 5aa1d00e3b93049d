//! Getting a connection, and losing one.

use artifactr_core::{
    PROTOCOL, Snapshot,
    frame::{ClientFrame, Hello, close},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::Machine;
use crate::{
    Effect, Handle, Millis, Place, Problem, ProblemCode, Transport,
    link::{Phase, problem_of},
    replica::Replica,
    to_json,
};

impl Machine {
    /// The network may be back, or may be another one.
    pub(super) fn start(&mut self, now: Millis) {
        match self.link.phase {
            Phase::Closed => {}
            Phase::Replaying(_) | Phase::Live(_) => drop(self.link.ping(now)),
            _ => {
                self.link.leave(Phase::Idle, None);
                self.attempt(now);
            }
        }
    }

    pub(super) fn wake(&mut self, now: Millis) {
        self.told_wake = None;
        match self.link.phase {
            _ if self.link.deadline.is_none_or(|deadline| now < deadline) => {}
            Phase::Waiting => self.attempt(now),
            _ => {
                if !self.link.ping(now) {
                    self.fail(Problem::new(ProblemCode::Unreachable, "the server does not answer"), now);
                }
            }
        }
    }

    fn attempt(&mut self, now: Millis) {
        if !self.resumable {
            self.link.check("snapshot", now);
        } else if self.link.should_check() {
            self.link.check("events?limit=0", now);
        } else {
            self.open(now);
        }
    }

    pub(super) fn fetched(&mut self, request: Handle, status: u16, body: &str, now: Millis) {
        if let Some(at) = self.posts.iter().position(|(handle, _)| *handle == request) {
            let (_, command_id) = self.posts.remove(at);
            self.posted(&command_id, status, body, now);
        } else if self.link.phase != Phase::Checking(request) {
            self.paged(request, status, body, now);
        } else if status != 200 {
            self.fail(problem_of(status, body), now);
        } else if self.resumable {
            self.open(now);
        } else if let Ok(snapshot) = crate::from_json::<Snapshot>(body) {
            self.replica = Replica::from_snapshot(snapshot, self.options.threads.as_deref());
            (self.loaded, self.resumable, self.replica_changed) = (true, true, true);
            self.outbox.doubt_all();
            self.restart_history();
            self.open(now);
        } else {
            self.fail(problem_of(status, body), now);
        }
    }

    fn open(&mut self, now: Millis) {
        let hello = Hello {
            protocol: PROTOCOL.into(),
            resume_after_seq: self.replica.state.head_seq,
            resume_after_id: self.replica.state.head_event_id.clone(),
            threads: self.options.threads.clone(),
            presence: self.options.presence,
            ..Hello::default()
        };
        self.link.open(now, |connection, transport| match transport {
            Transport::Sse => Effect::OpenStream { connection, path: stream_path(&hello) },
            Transport::Websocket => {
                let hello = crate::from_json(&to_json(&ClientFrame::Hello(hello))).unwrap_or_default();
                Effect::OpenSocket { connection, path: "stream".into(), hello }
            }
        });
    }

    pub(super) fn closed(&mut self, code: u16, reason: &str, now: Millis) {
        if code == close::TOO_LARGE {
            self.outbox.fail_largest_sent(reason);
        }
        self.fail(problem_of(code, reason), now);
    }

    pub(super) fn fail(&mut self, problem: Problem, now: Millis) {
        self.link.fail(problem, now, self.random.f64());
        self.disconnected();
    }

    /// The confirmed state cannot be carried on from, so it stays on show only until a snapshot replaces it.
    pub(super) fn start_over(&mut self, why: &str, now: Millis) {
        self.resumable = false;
        self.fail(Problem::new(ProblemCode::Unreachable, format!("loading the workspace again: {why}")), now);
    }

    pub(super) fn stop_for_another_user(&mut self) {
        let message = "the token is another user's than the one who did this work; close this client and connect anew";
        self.fail(Problem::new(ProblemCode::UserChanged, message), 0);
    }

    pub(super) fn disconnected(&mut self) {
        self.outbox.reached(self.replica.state.head_seq);
        self.outbox.unsend();
        self.presence.is_sent = false;
        self.effects.extend(self.posts.drain(..).map(|(handle, _)| Effect::Abandon { handle }));
        self.effects.extend(self.peers.drain(..).map(|id| Effect::Gone { what: Place::Peer { id } }));
    }
}

pub(super) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).collect()
}

fn stream_path(hello: &Hello) -> String {
    let mut path = format!(
        "sse?after_seq={}&presence={}&filtered={}",
        hello.resume_after_seq,
        hello.presence,
        hello.threads.is_some()
    );
    path.extend(hello.resume_after_id.iter().map(|id| format!("&after_id={}", escaped(id))));
    path.extend(hello.threads.iter().flatten().map(|id| format!("&thread_id={}", escaped(id))));
    path
}
