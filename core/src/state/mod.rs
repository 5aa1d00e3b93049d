//! A workspace's current state, which is the fold of its log.

mod fold;
mod table;

use std::sync::Arc;

pub use self::table::{Keyed, Table};
use crate::{
    Artifact, ArtifactId, Entity, EventId, Proposal, ProposalStatus, Rejection, Run, Snapshot, Thread, ThreadId,
};

/// What a workspace holds now. Settled proposals and ended runs are history, and leave it at the
/// next [`settle`](Self::settle).
#[derive(Clone, Debug, Default)]
pub struct State {
    pub head_seq: u64,
    pub head_event_id: Option<EventId>,
    pub artifacts: Table<Artifact>,
    pub threads: Table<Thread>,
    pub proposals: Table<Proposal>,
    pub runs: Table<Run>,
    settled_head: (u64, Option<EventId>),
}

macro_rules! keyed_by_id {
    ($($entity:ty),*) => {$(
        impl Keyed for $entity {
            fn key(&self) -> &Arc<str> {
                self.id.as_ref()
            }
        }
    )*};
}

keyed_by_id!(Artifact, Thread, Proposal, Run);

impl State {
    /// Keeps the events applied since the last call.
    pub fn settle(&mut self) {
        self.settled_head = (self.head_seq, self.head_event_id.clone());
        self.artifacts.settle();
        self.threads.settle();
        self.proposals.settle_keeping(|proposal| proposal.status == ProposalStatus::Pending);
        self.runs.settle_keeping(|run| run.status.is_active());
    }

    /// Undoes the events applied since the last [`settle`](Self::settle).
    pub fn roll_back(&mut self) {
        (self.head_seq, self.head_event_id) = self.settled_head.clone();
        self.artifacts.roll_back();
        self.threads.roll_back();
        self.proposals.roll_back();
        self.runs.roll_back();
    }

    /// The state as it goes on the wire.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            head_seq: self.head_seq,
            head_event_id: self.head_event_id.clone(),
            artifacts: self.artifacts.values().cloned().collect(),
            threads: self.threads.values().cloned().collect(),
            proposals: self.proposals.values().cloned().collect(),
            runs: self.runs.values().cloned().collect(),
        }
    }

    /// The artifact with this id, or `not_found`.
    pub fn artifact(&self, id: &ArtifactId) -> Result<&Arc<Artifact>, Rejection> {
        self.artifacts.get(id).ok_or_else(|| Rejection::not_found(Entity::Artifact, id))
    }

    /// The thread with this id, or `not_found`.
    pub fn thread(&self, id: &ThreadId) -> Result<&Arc<Thread>, Rejection> {
        self.threads.get(id).ok_or_else(|| Rejection::not_found(Entity::Thread, id))
    }
}

impl From<Snapshot> for State {
    fn from(snapshot: Snapshot) -> Self {
        Self {
            settled_head: (snapshot.head_seq, snapshot.head_event_id.clone()),
            head_seq: snapshot.head_seq,
            head_event_id: snapshot.head_event_id,
            artifacts: Table::new(snapshot.artifacts),
            threads: Table::new(snapshot.threads),
            proposals: Table::new(snapshot.proposals),
            runs: Table::new(snapshot.runs),
        }
    }
}
