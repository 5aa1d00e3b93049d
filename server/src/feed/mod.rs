//! What a workspace's subscribers follow: committed events, runs' live output, and presence.
//!
//! Events go on a chain that subscribers walk at their own pace, so a writer never waits for a
//! reader and an event leaves memory when the last reader has passed it. Live output and presence
//! are state that a subscriber compares with what it has sent, so a slow one gets them merged.

mod chain;
mod live;
mod presence;
mod subscription;
mod watchers;

use std::{collections::HashMap, sync::Arc};

use artifactr_core::{Envelope, Event, RunId, RunStatus, State, ThreadId};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::{
    chain::Events,
    subscription::{Delivery, Ended, Follow, Start, Subscription},
};
use self::{
    chain::{Link, Mark, RunMark},
    watchers::Watchers,
};
pub(crate) use self::{
    live::{LiveCursor, LiveRun},
    presence::Presence,
};
use crate::store::StoredEvent;

#[derive(Default)]
pub(crate) struct Feed {
    inner: Mutex<Inner>,
    pub presence: Mutex<Presence>,
}

#[derive(Default)]
struct Inner {
    /// The newest link of the chain.
    last: Arc<Link>,
    /// A subscription lasts for one epoch.
    epoch: u64,
    watchers: Watchers,
    runs: HashMap<RunId, Channel>,
}

struct Channel {
    live: Arc<LiveRun>,
    /// Whether the log has shown the run to be running. Another node's output can come first.
    logged: bool,
}

impl Feed {
    /// Starts the feed at a freshly loaded state. Subscribers cannot follow it across the jump.
    pub fn restart(&self, state: &State) {
        let mut inner = self.inner.lock();
        inner.epoch += 1;
        inner.last = Arc::new(Link::start(state.head_seq));
        inner.runs.retain(|id, channel| {
            let running = state.runs.get(id).is_some_and(|run| run.status == RunStatus::Running);
            if channel.logged && !running {
                channel.live.close();
            }
            running || !channel.logged
        });
        for run in state.runs.values().filter(|run| run.status == RunStatus::Running) {
            inner.channel(&run.id, &run.thread_id).logged = true;
        }
        inner.watchers.wake();
    }

    /// Ends every subscription.
    pub fn end(&self) {
        let mut inner = self.inner.lock();
        inner.epoch += 1;
        inner.watchers.wake();
    }

    /// Hands committed events to the subscribers.
    pub fn publish<'a>(&self, events: impl Iterator<Item = (&'a str, &'a Envelope)>) {
        let mut inner = self.inner.lock();
        let (mut stored, mut marks, mut head) = (Vec::new(), Vec::new(), inner.last.head_seq);
        let watched = !inner.watchers.is_empty();
        for (frame, envelope) in events {
            head = envelope.seq;
            let run = inner.track_run(envelope);
            if watched {
                stored.push(StoredEvent { seq: envelope.seq, frame: bytes::Bytes::copy_from_slice(frame.as_bytes()) });
                marks.push(Mark { scope: envelope.scope().cloned(), run });
            }
        }
        if head > inner.last.head_seq {
            inner.last = inner.last.extend(head, stored, marks);
            inner.watchers.wake();
        }
    }

    /// The output of a run that the log shows to be running.
    pub fn live(&self, run_id: &RunId) -> Option<Arc<LiveRun>> {
        self.inner.lock().runs.get(run_id).filter(|channel| channel.logged).map(|channel| channel.live.clone())
    }

    /// The output of every run that the log shows to be running.
    pub fn live_runs(&self) -> Vec<Arc<LiveRun>> {
        self.inner.lock().live_runs()
    }

    /// Where to put the output of a run that another node drives.
    pub fn mirror(&self, run_id: &RunId, thread_id: &ThreadId) -> Arc<LiveRun> {
        self.inner.lock().channel(run_id, thread_id).live.clone()
    }

    /// Drops the mirrored output that `gone` picks, unless the log will say when to.
    pub fn drop_mirrors(&self, gone: impl Fn(&LiveRun) -> bool) {
        self.inner.lock().runs.retain(|_, channel| channel.logged || !gone(&channel.live));
    }

    /// Whether a subscriber, or the driver of a run, waits on what other nodes commit.
    pub fn is_followed(&self) -> bool {
        let mut inner = self.inner.lock();
        !inner.watchers.is_empty() || inner.runs.values().any(|channel| channel.live.is_driven())
    }

    /// Whether it holds something from other nodes that could not be loaded again.
    pub fn holds_mirrors(&self) -> bool {
        self.inner.lock().runs.values().any(|channel| channel.live.is_recent()) || !self.presence.lock().is_empty()
    }

    /// Wakes `waker` at each commit from now on, and returns the epoch.
    fn watch(&self, waker: &Arc<Notify>) -> u64 {
        let mut inner = self.inner.lock();
        inner.watchers.add(waker);
        inner.epoch
    }
}

impl Inner {
    fn channel(&mut self, run_id: &RunId, thread_id: &ThreadId) -> &mut Channel {
        let open = || Channel { live: Arc::new(LiveRun::new(run_id.clone(), thread_id.clone())), logged: false };
        self.runs.entry(run_id.clone()).or_insert_with(open)
    }

    fn live_runs(&self) -> Vec<Arc<LiveRun>> {
        self.runs.values().filter(|channel| channel.logged).map(|channel| channel.live.clone()).collect()
    }

    /// Opens and closes live channels as the log says.
    fn track_run(&mut self, envelope: &Envelope) -> Option<RunMark> {
        match &envelope.event {
            Event::RunStarted { run_id, thread_id, .. } => {
                let channel = self.channel(run_id, thread_id);
                channel.logged = true;
                Some(RunMark::Opens(channel.live.clone()))
            }
            Event::RunPaused { run_id, .. } | Event::RunEnded { run_id, .. } => {
                let live = self.runs.remove(run_id)?.live;
                live.close();
                Some(RunMark::Closes(live))
            }
            event => {
                let live = &self.runs.get(envelope.run_id.as_ref()?)?.live;
                if let Event::MessagePosted { part: Some(part), content, .. } = event {
                    live.settle(*part, content);
                }
                Some(RunMark::Within(live.clone()))
            }
        }
    }
}
