//! A workspace's one writer: it takes what has queued, decides it, and commits it.

use std::{
    collections::VecDeque,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use artifactr_core::{Command, CommandId, Outcome, Rejection};
use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::{Batch, Cell, Loaded, Sender, pipeline::Lane};
use crate::{
    Outage,
    cluster::Relayed,
    intake::Room,
    runs::{self, RunOp},
    store::{Append, Appended, Conn, Head},
};

const MAX_BATCH: usize = 256;
/// For this long after another node wrote first, lock the workspace before deciding. Otherwise
/// the node that wrote last would always be first again.
const CONTENTION: Duration = Duration::from_millis(500);
const MAX_ATTEMPTS: usize = 5;

/// Something that changes a workspace.
pub(crate) enum Work {
    Command { sender: Arc<Sender>, command_id: CommandId, command: Arc<Command>, on_socket: bool },
    Run(Arc<RunOp>),
}

pub(super) type Answer = Result<Outcome, Rejection>;

pub(super) struct Request {
    pub work: Work,
    pub reply: Reply,
}

pub(super) enum Reply {
    Once(oneshot::Sender<Result<Answer, Outage>>),
    /// A connection's pipeline, the size of the command's frame, and the room that it takes up.
    Lane(Arc<Lane>, usize, Room),
}

#[derive(Default)]
pub(super) struct Queue {
    requests: VecDeque<Request>,
    writing: bool,
}

impl Request {
    fn finish(self, answer: Result<Answer, Outage>) {
        match self.reply {
            Reply::Once(sender) => drop(sender.send(answer)),
            Reply::Lane(lane, bytes, _room) => lane.finish(self.work, bytes, answer),
        }
    }

    fn is_stop(&self) -> bool {
        matches!(&self.work, Work::Command { command, .. } if matches!(**command, Command::StopRun(_)))
    }

    /// A command must not overtake one from its connection that failed.
    fn is_void(&self) -> bool {
        matches!(&self.reply, Reply::Lane(lane, ..) if lane.is_broken())
    }
}

impl Cell {
    /// Queues work, and waits for its commit.
    pub async fn submit(self: &Arc<Self>, work: Work) -> Result<Answer, Outage> {
        let (reply, answer) = oneshot::channel();
        self.enqueue(Request { work, reply: Reply::Once(reply) });
        answer.await.map_err(|_| Outage::because("the server is stopping"))?
    }

    pub(super) fn enqueue(self: &Arc<Self>, request: Request) {
        let mut queue = self.queue.lock();
        if request.is_stop() {
            queue.requests.push_front(request)
        } else {
            queue.requests.push_back(request)
        }
        if !std::mem::replace(&mut queue.writing, true) {
            self.node.tasks.spawn(self.clone().write_queue());
        }
    }

    async fn write_queue(self: Arc<Self>) {
        while let Some(requests) = self.take_requests() {
            let mut slot = self.loaded.lock().await;
            let committed = AssertUnwindSafe(self.commit(&mut slot, &requests)).catch_unwind().await;
            let mut requests = requests.into_iter();
            match committed.unwrap_or_else(|_| Err(forget(&mut slot))) {
                Ok(answers) => {
                    answers.into_iter().zip(requests.by_ref()).for_each(|(answer, request)| request.finish(Ok(answer)));
                    self.put_back(requests);
                    self.checkpoint(slot.as_mut()).await;
                }
                Err(outage) => {
                    slot.iter_mut().for_each(Loaded::roll_back);
                    self.doubt();
                    // What queued meanwhile has waited through the same outage.
                    let queued = std::mem::take(&mut self.queue.lock().requests);
                    requests.chain(queued).for_each(|request| request.finish(Err(outage.clone())));
                }
            }
        }
    }

    fn take_requests(&self) -> Option<Vec<Request>> {
        let mut queue = self.queue.lock();
        let requests = std::iter::from_fn(|| queue.requests.pop_front());
        let requests: Vec<_> = requests.filter(|request| !request.is_void()).take(MAX_BATCH).collect();
        queue.writing = !requests.is_empty();
        queue.writing.then_some(requests)
    }

    /// Returns what a batch left undecided to the front of the queue, behind any stops.
    fn put_back(&self, requests: std::vec::IntoIter<Request>) {
        if requests.len() > 0 {
            let queue = &mut self.queue.lock().requests;
            let stops = queue.iter().take_while(|request| request.is_stop()).count();
            requests.rev().for_each(|request| queue.insert(stops, request));
        }
    }

    /// Commits as many of `requests` as make one batch, and returns their answers.
    async fn commit(self: &Arc<Self>, slot: &mut Option<Loaded>, requests: &[Request]) -> Result<Vec<Answer>, Outage> {
        for _ in 0..MAX_ATTEMPTS {
            let is_contended =
                slot.as_ref().and_then(|loaded| loaded.contended_at).is_some_and(|at| at.elapsed() < CONTENTION);
            let lock = if is_contended { Some(Box::pin(self.lock_and_catch_up(slot)).await?) } else { None };
            let loaded = self.ready(slot, false).await?;
            let mut batch = Batch::new(self, loaded);
            let answers = batch.decide(requests).await?;
            let (rows, envelopes) = batch.finish();
            let append = Arc::new(loaded.append(&self.key, rows));
            if self.write(&append, lock).await? == Appended::Durably {
                let has_desks = loaded.desks.changed().next().is_some();
                self.settle(loaded, &append.rows, &envelopes);
                self.note(loaded);
                metrics::counter!("artifactr_commands_total").increment(answers.len() as u64);
                metrics::counter!("artifactr_events_total").increment(envelopes.len() as u64);
                if !envelopes.is_empty() {
                    self.node.relay(|| Relayed::Moved(self.key.clone()));
                }
                if has_desks {
                    runs::drive_new(self, &envelopes);
                }
                return Ok(answers);
            }
            loaded.roll_back();
            loaded.contended_at = Some(Instant::now());
            if !loaded.stored {
                loaded.head = Head::fresh();
            }
        }
        Err(Outage::because("other nodes keep writing to the workspace first"))
    }

    /// Takes the workspace's lock in the database, so that no other node can write before this one.
    async fn lock_and_catch_up(&self, slot: &mut Option<Loaded>) -> Result<Box<Conn>, Outage> {
        // The long way first, so that the lock is held only for the last few rows.
        let before = slot.as_ref().map(|loaded| loaded.head);
        self.ready(slot, true).await?;
        let mut transaction = self.node.store.write().await?;
        transaction.lock(&self.key).await?;
        let loaded = self.ready(slot, true).await?;
        if before != Some(loaded.head) {
            loaded.contended_at = Some(Instant::now());
        }
        Ok(Box::new(transaction))
    }

    async fn write(&self, append: &Arc<Append>, lock: Option<Box<Conn>>) -> Result<Appended, Outage> {
        match lock {
            _ if append.rows.is_empty() => Box::pin(self.confirm_head()).await,
            Some(transaction) => Ok(Box::pin(transaction.append(&[append])).await?[0]),
            None => self.node.store.append(append.clone()).await,
        }
    }

    /// Answers that write nothing pass no fence, so the cache that gave them is checked instead.
    async fn confirm_head(&self) -> Result<Appended, Outage> {
        let stale = self.may_be_behind() && !self.is_at(self.node.store.read().await?.head(&self.key).await?.as_ref());
        Ok(if stale { Appended::Stale } else { Appended::Durably })
    }

    /// Writes a checkpoint if one is due. One that fails is simply still due after the next commit.
    async fn checkpoint(&self, loaded: Option<&mut Loaded>) {
        let Some(loaded) = loaded else { return };
        let Some(append) = loaded.checkpoint(&self.key).map(Arc::new) else { return };
        if let Ok(Appended::Durably) = self.node.store.append(append.clone()).await {
            loaded.checkpointed(&append);
            self.note(loaded);
        }
    }
}

/// After a panic the cached state cannot be trusted, but the journal can.
fn forget(slot: &mut Option<Loaded>) -> Outage {
    *slot = None;
    Outage::because("deciding a command panicked")
}
