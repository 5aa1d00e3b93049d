//! The machine: it routes inputs to its parts, and gathers their effects.

mod calls;
mod connect;
mod frames;
mod history;

use std::sync::Arc;

use artifactr_core::{Actor, CommandId, Limits, PeerId, ThreadId, frame::ClientFrame};
use serde_json::Value;

use crate::{
    Effect, Handle, Identity, Input, Millis, Options, OutboxWrite, Problem, ProblemCode, Status, Transport,
    link::{Link, Phase},
    outbox::Outbox,
    replica::Replica,
    to_json,
    view::View,
};

const PRESENCE_EVERY: Millis = 50;

/// One client of one workspace.
pub struct Machine {
    options: Options,
    random: fastrand::Rng,
    link: Link,
    replica: Replica,
    /// Whether the replica is a state of the workspace at all, and whether it is one to resume from.
    loaded: bool,
    resumable: bool,
    outbox: Outbox,
    view: View,
    me: Option<Identity>,
    /// Whether `me` is the server's word, and not only the cache's.
    was_welcomed: bool,
    limits: Limits,
    /// The head that the server named in its welcome.
    welcome_head: (u64, Option<artifactr_core::EventId>),
    /// The newest command id, as a number.
    last_id: u128,
    /// Over SSE, the commands that are being POSTed.
    posts: Vec<(Handle, CommandId)>,
    history: history::History,
    peers: Vec<PeerId>,
    presence: Presence,
    replica_changed: bool,
    told_status: Option<Status>,
    told_wake: Option<Millis>,
    effects: Vec<Effect>,
}

#[derive(Default)]
struct Presence {
    data: Option<Value>,
    is_sent: bool,
    not_before: Millis,
}

impl Machine {
    /// A client that does nothing until [`Input::Start`].
    pub fn new(options: Options) -> Self {
        Self {
            random: fastrand::Rng::with_seed(options.seed),
            link: Link::new(&options),
            options,
            replica: Replica::default(),
            loaded: false,
            resumable: false,
            outbox: Outbox::default(),
            view: View::default(),
            me: None,
            was_welcomed: false,
            limits: Limits::default(),
            welcome_head: (0, None),
            last_id: 0,
            posts: Vec::new(),
            history: history::History::default(),
            peers: Vec::new(),
            presence: Presence::default(),
            replica_changed: false,
            told_status: None,
            told_wake: None,
            effects: Vec::new(),
        }
    }

    /// Takes an input. Its effects come with the next [`flush`](Self::flush).
    pub fn input(&mut self, input: Input, now: Millis) {
        match input {
            Input::Restore { cache, outbox } => self.restore(cache.as_deref(), &outbox),
            Input::Start => self.start(now),
            Input::Wake => self.wake(now),
            Input::Alive { connection } if self.link.connection() == Some(connection) => self.link.heard(now),
            Input::Closed { connection, code, reason } if self.link.connection() == Some(connection) => {
                self.closed(code, &reason, now)
            }
            Input::Alive { .. } | Input::Closed { .. } => {}
            Input::Fetched { request, status, body } => self.fetched(request, status, &body, now),
            Input::Send { ticket, command, after_own } => self.send(ticket, command, after_own, now),
            Input::Edit { ticket, artifact_id, changes, touched, summary, thread_id } => {
                self.edit(ticket, calls::Edit { artifact_id, changes, touched, summary, thread_id }, now);
            }
            Input::LoadOlder { ticket, thread_id } => self.load_older(vec![ticket], thread_id),
            Input::Presence { data } => (self.presence.data, self.presence.is_sent) = (Some(data), false),
            Input::Close => self.close(),
        }
    }

    /// Sends what can be sent, rebuilds the view, and returns all that the driver is to do. The
    /// view's changes come before the answers to calls, so a caller that resumes sees its effect.
    pub fn flush(&mut self, now: Millis) -> Vec<Effect> {
        self.outbox.reached(self.replica.state.head_seq);
        self.send_commands();
        self.send_presence(now);
        self.load_owed(now);
        self.refresh_view();

        let status = self.status();
        if self.told_status.as_ref() != Some(&status) {
            self.effects.push(Effect::Status { status: self.told_status.insert(status).clone() });
        }
        // A timer that is early only wakes the machine for nothing, so it is not moved at each frame.
        let presence_due = Some(self.presence.not_before).filter(|at| !self.presence.is_sent && *at > now);
        if let Some(at) = self
            .link
            .deadline
            .into_iter()
            .chain(presence_due)
            .chain(self.history.next_due(now))
            .min()
            .filter(|at| self.told_wake.is_none_or(|told| *at < told))
        {
            self.effects.push(Effect::WakeAt { at: *self.told_wake.insert(at) });
        }
        let mut effects = std::mem::take(&mut self.link.effects);
        effects.append(&mut self.effects);
        effects.append(&mut self.outbox.effects);
        effects
    }

    /// The effects that show a thread's items. From now on a flush has their changes too, and loads its newest page.
    pub fn watch(&mut self, thread_id: ThreadId) -> Vec<Effect> {
        let mut effects = Vec::new();
        self.history.owe(thread_id.clone());
        self.view.watch(&self.replica, thread_id, &mut effects);
        effects
    }

    /// The changes to store since the last call.
    pub fn outbox_writes(&mut self) -> Vec<OutboxWrite> {
        self.outbox.writes()
    }

    /// The confirmed state, for [`Input::Restore`]. Store it before the next outbox writes, which count on it.
    pub fn cache(&mut self) -> Option<String> {
        let me = self.me.clone().filter(|_| self.resumable)?;
        self.outbox.cached();
        Some(self.replica.to_cache(self.options.threads.clone(), me))
    }

    fn restore(&mut self, cache: Option<&str>, outbox: &[String]) {
        let cached = cache
            .filter(|_| !self.loaded)
            .and_then(|cache| Replica::from_cache(cache, self.options.threads.as_deref()));
        if let Some((replica, me)) = cached {
            (self.replica, self.me) = (replica, Some(me));
            (self.loaded, self.resumable) = (true, true);
        }
        self.outbox.restore(outbox);
        let numbers = self
            .outbox
            .entries
            .iter()
            .filter_map(|entry| u128::from_str_radix(entry.id.strip_prefix("cmd_")?, 16).ok());
        self.last_id = numbers.fold(self.last_id, u128::max);
    }

    fn refresh_view(&mut self) {
        let replica_changed = std::mem::take(&mut self.replica_changed);
        if replica_changed || self.outbox.changed || self.replica.is_new || !self.replica.touched.is_empty() {
            let me =
                self.me.as_ref().map_or_else(|| Arc::new(Actor::System { name: "you".into() }), |me| me.actor.clone());
            self.view.rebuild(&mut self.replica, &mut self.outbox, &me, &mut self.effects);
            self.outbox.changed = false;
        }
        self.effects.extend(replica_changed.then_some(Effect::CacheChanged));
    }

    /// Nothing but a stop is sent during a replay, since an edit must stand on the newest version.
    fn send_commands(&mut self) {
        let (Phase::Replaying(connection) | Phase::Live(connection)) = self.link.phase else { return };
        let (is_live, owner) = (self.link.phase == Phase::Live(connection), self.me.as_ref().map(Identity::owner));
        if self.outbox.entries.iter().any(|entry| entry.owner.is_some() && entry.owner != owner) {
            return self.stop_for_another_user();
        }
        // Requests can overtake one another, so they go one at a time.
        while let Some((id, text)) =
            self.outbox.next_frame(&self.replica.state, &self.limits, !is_live || !self.posts.is_empty())
        {
            match self.link.transport {
                Transport::Websocket => self.link.effects.push(Effect::Send { connection, text }),
                Transport::Sse => self.posts.push((self.link.fetch("commands".into(), Some(text)), id)),
            }
        }
        if is_live && self.outbox.entries.is_empty() {
            self.link.is_working();
        }
    }

    fn send_presence(&mut self, now: Millis) {
        let Presence { data: Some(data), is_sent: is_sent @ false, not_before } = &mut self.presence else { return };
        if let (Phase::Live(connection), Transport::Websocket, true) =
            (self.link.phase, self.link.transport, self.options.presence && now >= *not_before)
        {
            self.link
                .effects
                .push(Effect::Send { connection, text: to_json(&ClientFrame::Presence { data: data.clone() }) });
            (*is_sent, *not_before) = (true, now + PRESENCE_EVERY);
        }
    }

    fn status(&self) -> Status {
        Status {
            state: self.link.state(),
            loaded: self.loaded,
            pending: self.outbox.entries.len(),
            transport: self.link.transport,
            error: self.link.error.clone(),
            retry_at: self.link.deadline.filter(|_| self.link.phase == Phase::Waiting),
            me: self.me.clone(),
        }
    }

    fn close(&mut self) {
        self.link.leave(Phase::Closed, None);
        self.disconnected();
        self.outbox.abandon(&closed());
        self.reload_pages();
    }
}

fn closed() -> Problem {
    Problem::new(ProblemCode::Closed, "the client was closed before the server confirmed this")
}
