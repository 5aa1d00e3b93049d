//! One subscriber's way through a workspace: replay from the database at its own pace, then the
//! chain. Every surface that streams is an adapter over this.

use std::sync::Arc;

use artifactr_core::{
    EventId, PROTOCOL, Rejection, RunId, RunStatus, ThreadId,
    frame::{ActiveRun, MAX_PRESENCE_BYTES, Peer, ServerFrame, Welcome},
    json::measure,
};
use serde_json::Value;
use tokio::sync::Notify;

use super::{
    Events, LiveCursor, LiveRun,
    chain::{Link, RunMark},
    presence::PresenceCursor,
};
use crate::{Error, Outage, Workspace, store::EventFilter};

/// One pull stops growing here, so that a socket's buffer stays small.
const PULL_BYTES: usize = 256 << 10;
const MAX_WATCHED: usize = 256;

/// What to subscribe to.
#[derive(Clone, Debug, Default)]
pub struct Follow {
    pub start: Start,
    /// Leave out the events and live output of all other threads.
    pub threads: Option<Vec<ThreadId>>,
    /// Get runs' live output.
    pub live: bool,
    /// Show and see presence.
    pub presence: bool,
}

/// Where a subscription starts.
#[derive(Clone, Debug, Default)]
pub enum Start {
    /// With what happens from now on.
    #[default]
    Head,
    /// After the event at this `seq`; or from the beginning, with `reset`, if the log has no such
    /// event or its id is another.
    After(u64, Option<EventId>),
}

impl Start {
    /// The start that a client asks for.
    pub(crate) fn of(from_head: bool, seq: u64, id: Option<EventId>) -> Result<Self, Rejection> {
        match (from_head, seq) {
            (false, _) => Ok(Self::After(seq, id)),
            (true, 0) => Ok(Self::Head),
            (true, _) => {
                Err(Rejection::invalid("from_head", "cannot be given together with a position to resume from"))
            }
        }
    }
}

/// Something to send to the subscriber.
#[derive(Debug)]
pub enum Delivery {
    Events(Arc<Events>),
    Frame(Box<ServerFrame>),
}

impl From<ServerFrame> for Delivery {
    fn from(frame: ServerFrame) -> Self {
        Self::Frame(Box::new(frame))
    }
}

/// Why a subscription ended. The subscriber can start another from its last `seq`.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Ended {
    #[error("the client fell further behind than its outbox holds")]
    TooSlow,
    #[error("the server is stopping, or the workspace was deleted")]
    GoingAway,
    #[error("storage is unavailable")]
    Outage(#[from] Outage),
}

/// A subscriber's place in a workspace.
pub struct Subscription {
    workspace: Workspace,
    epoch: u64,
    filter: EventFilter,
    /// Every event up to here has been delivered or filtered out.
    seq: u64,
    /// The head at the start, until `replay_complete` has been delivered.
    replay_to: Option<u64>,
    /// The last link taken from the chain. A replay holds none, so it pins no memory and cannot overflow.
    link: Option<Arc<Link>>,
    /// Present if live output is wanted.
    runs: Option<Vec<(Arc<LiveRun>, LiveCursor)>>,
    watched: Vec<RunId>,
    presence: Option<Box<PresenceCursor>>,
    waker: Arc<Notify>,
}

impl Workspace {
    /// Subscribes to the workspace. After the welcome come the events past the start,
    /// `replay_complete`, and then whatever happens.
    pub async fn subscribe(&self, follow: Follow) -> Result<(Welcome, Subscription), Error> {
        let filter = crate::workspace::filter_for(follow.threads)?;
        let (cell, waker) = (self.cell(), Arc::new(Notify::new()));
        let (epoch, mut welcome) = {
            let loaded = cell.current().await?;
            let running = loaded.state.runs.values().filter(|run| run.status == RunStatus::Running);
            let welcome = Welcome {
                protocol: PROTOCOL.into(),
                workspace_id: cell.key.id.clone(),
                head_seq: loaded.state.head_seq,
                head_event_id: loaded.state.head_event_id.clone(),
                reset: false,
                active_runs: running
                    .map(|run| ActiveRun { run_id: run.id.clone(), thread_id: run.thread_id.clone() })
                    .collect(),
                tenant: cell.key.tenant.clone(),
                actor: self.actor().clone(),
                access: self.access(),
                limits: cell.node.limits.core(),
            };
            (cell.feed.watch(&waker), welcome)
        };
        if cell.node.closing.is_cancelled() {
            return Err(Outage::because("the server is stopping").into());
        }
        welcome.reset = match &follow.start {
            Start::After(seq, _) if *seq > welcome.head_seq => true,
            Start::After(seq, id @ Some(_)) if *seq == welcome.head_seq => *id != welcome.head_event_id,
            Start::After(seq @ 1.., id @ Some(_)) => {
                *id != cell.node.store.read().await?.event_id(cell.number(), *seq).await?
            }
            _ => false,
        };
        let seq = match follow.start {
            _ if welcome.reset => 0,
            Start::After(seq, _) => seq,
            Start::Head => welcome.head_seq,
        };
        let subscription = Subscription {
            workspace: self.clone(),
            epoch,
            filter,
            seq,
            replay_to: Some(welcome.head_seq),
            link: None,
            runs: follow.live.then(Vec::new),
            watched: Vec::new(),
            presence: follow.presence.then(|| Box::new(cell.feed.presence.lock().join(&waker))),
            waker,
        };
        Ok((welcome, subscription))
    }
}

impl Subscription {
    /// Waits for the next deliveries. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Vec<Delivery>, Ended> {
        loop {
            let deliveries = self.pull().await?;
            if !deliveries.is_empty() {
                return Ok(deliveries);
            }
            self.changed().await;
        }
    }

    /// What can be delivered without waiting for a writer; nothing, if the subscriber is up to date.
    pub(crate) async fn pull(&mut self) -> Result<Vec<Delivery>, Ended> {
        let mut out = Vec::new();
        let (mut epoch, mut head) = self.feed_position();
        while out.is_empty() && epoch == self.epoch {
            let target = self.replay_to.or(self.link.as_ref().map(|link| link.head_seq)).unwrap_or(head);
            let next = if self.seq < target { Box::pin(self.replay(target, &mut out)).await? } else { self.seq };
            self.seq = next;
            if self.seq < target {
                break;
            } else if let Some(up_to_seq) = self.replay_to.take() {
                out.push(ServerFrame::ReplayComplete { up_to_seq }.into());
            } else if self.link.is_none() {
                self.attach();
            } else {
                self.follow_chain(&mut out);
                return Ok(out);
            }
            (epoch, head) = self.feed_position();
        }
        // What was committed before the end is still delivered.
        if epoch != self.epoch && self.link.as_ref().is_some_and(|link| link.head_seq == self.seq) {
            self.follow_chain(&mut out);
        }
        if epoch == self.epoch || !out.is_empty() { Ok(out) } else { Err(Ended::GoingAway) }
    }

    /// Resolves when there may be something to pull.
    pub(crate) async fn changed(&self) {
        self.waker.notified().await;
    }

    /// Resolves when the subscriber has fallen further behind than its outbox holds. A surface
    /// waits on this while its transport is blocked, and pulls again afterwards.
    pub(crate) async fn overflowed(&self) -> Ended {
        let cell = self.workspace.cell();
        let lag = |link: &Arc<Link>| cell.feed.inner.lock().last.total_bytes.saturating_sub(link.total_bytes);
        while self.link.as_ref().map_or(0, lag) <= cell.node.limits.outbox_bytes {
            self.changed().await;
        }
        Ended::TooSlow
    }

    pub(crate) fn is_replaying(&self) -> bool {
        self.replay_to.is_some()
    }

    /// Adds a run's live output, whichever threads are followed.
    pub fn watch(&mut self, run_id: RunId) {
        let live = self.workspace.cell().feed.live(&run_id).filter(|_| self.link.is_some());
        self.watched.retain(|watched| *watched != run_id);
        if self.watched.len() == MAX_WATCHED {
            self.watched.remove(0);
        }
        self.watched.push(run_id);
        live.into_iter().for_each(|live| self.follow_run(&live));
        self.waker.notify_one();
    }

    /// Shows `data` to the workspace's other peers.
    pub fn show(&self, data: Value) -> Result<(), Rejection> {
        let unasked = || Rejection::invalid_state("presence needs `presence: true` in the hello");
        let id = &self.presence.as_ref().ok_or_else(unasked)?.own;
        let cell = self.workspace.cell();
        if measure(&data).bytes > MAX_PRESENCE_BYTES {
            return Err(Rejection::invalid(
                "data",
                format!("is over the presence limit of {MAX_PRESENCE_BYTES} bytes"),
            ));
        }
        cell.node.limits.core().check("data", &data)?;
        cell.set_presence(id, Some(Peer { peer: id.clone(), actor: self.workspace.actor().clone(), data }), None);
        Ok(())
    }

    fn feed_position(&self) -> (u64, u64) {
        let inner = self.workspace.cell().feed.inner.lock();
        (inner.epoch, inner.last.head_seq)
    }

    /// Reads one page from the database, and returns the `seq` that it reaches.
    async fn replay(&self, target: u64, out: &mut Vec<Delivery>) -> Result<u64, Outage> {
        let cell = self.workspace.cell();
        let page =
            cell.node.store.read().await?.events(cell.number(), &self.filter, self.seq, target + 1, u64::MAX).await?;
        let Some(last) = page.last().map(|event| event.seq) else { return Ok(target) };
        out.push(Delivery::Events(Events::new(page)));
        Ok(last)
    }

    fn attach(&mut self) {
        let inner = self.workspace.cell().feed.inner.lock();
        let (link, runs) = (inner.last.clone(), inner.live_runs());
        drop(inner);
        self.link = Some(link);
        runs.iter().for_each(|live| self.follow_run(live));
    }

    fn follow_chain(&mut self, out: &mut Vec<Delivery>) {
        let mut bytes = 0;
        while let Some((link, next)) = self.link.as_ref().and_then(|link| Some((link, link.next.get()?.clone()))) {
            if bytes > PULL_BYTES && !out.is_empty() {
                return;
            }
            bytes += next.total_bytes - link.total_bytes;
            self.take(&next, out);
            (self.seq, self.link) = (next.head_seq, Some(next));
        }
        for (live, cursor) in self.runs.iter_mut().flatten() {
            out.extend(live_frames(live, cursor));
        }
        if let Some(cursor) = &mut self.presence {
            out.extend(self.workspace.cell().feed.presence.lock().read(cursor).into_iter().map(Delivery::from));
        }
    }

    /// Delivers a commit's events, each after the live output that came before it.
    fn take(&mut self, link: &Link, out: &mut Vec<Delivery>) {
        if link.marks.iter().all(|mark| mark.run.is_none() && self.follows(mark.scope.as_ref())) {
            return out.push(Delivery::Events(link.events.clone()));
        }
        for (event, mark) in link.events.events.iter().zip(&link.marks) {
            match (&mark.run, &mut self.runs) {
                (Some(RunMark::Opens(live)), _) => self.follow_run(live),
                (Some(run @ (RunMark::Within(live) | RunMark::Closes(live))), Some(runs)) => {
                    if let Some(at) = runs.iter().position(|(followed, _)| Arc::ptr_eq(followed, live)) {
                        out.extend(live_frames(live, &mut runs[at].1));
                        if matches!(run, RunMark::Closes(_)) {
                            runs.remove(at);
                        }
                    }
                }
                _ => {}
            }
            if self.follows(mark.scope.as_ref()) {
                out.push(Delivery::Events(Events::new(vec![event.clone()])));
            }
        }
    }

    fn follows(&self, scope: Option<&ThreadId>) -> bool {
        match (&self.filter, scope) {
            (EventFilter::Following(threads), Some(thread)) => threads.contains(thread),
            _ => true,
        }
    }

    fn follow_run(&mut self, live: &Arc<LiveRun>) {
        let wanted = self.follows(Some(&live.thread_id)) || self.watched.contains(&live.run_id);
        if let Some(runs) = self.runs.as_mut().filter(|_| wanted)
            && !runs.iter().any(|(followed, _)| Arc::ptr_eq(followed, live))
        {
            live.watch(&self.waker);
            runs.push((live.clone(), LiveCursor::default()));
        }
    }
}

fn live_frames(live: &LiveRun, cursor: &mut LiveCursor) -> impl Iterator<Item = Delivery> {
    live.read(cursor).into_iter().map(|event| ServerFrame::Live { run_id: live.run_id.clone(), event }.into())
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(cursor) = &self.presence {
            self.workspace.cell().set_presence(&cursor.own, None, None);
        }
    }
}
