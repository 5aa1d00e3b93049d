//! What the runner keeps for a thread. It is journalled, and no client sees it.

use std::sync::Arc;

use artifactr_core::{Access, Actor, MessageId, ProposalId, RunId, ThreadId};
use serde::{Deserialize, Serialize};

use super::Known;
use crate::{
    json,
    store::{Record, RecordKind},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Desk {
    pub thread_id: ThreadId,
    /// The messages that no turn has taken yet, in log order.
    pub waiting: Vec<Waiting>,
    pub turn: Option<Turn>,
    pub memory: Memory,
}

impl artifactr_core::Keyed for Desk {
    fn key(&self) -> &std::sync::Arc<str> {
        self.thread_id.as_ref()
    }
}

/// A request for a turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub message_id: MessageId,
    pub seq: u64,
    pub author: Arc<Actor>,
    /// The author's rights when they wrote it.
    pub access: Access,
}

/// The run that holds the thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub run_id: RunId,
    pub author: Arc<Actor>,
    /// The least of the rights of everyone whose message or answer the run has taken.
    pub access: Access,
    pub traceparent: Option<String>,
    pub stage: Stage,
    /// How many steps have been committed, by which a step that is sent twice is told.
    pub steps: u64,
    /// The model requests so far, across pauses.
    pub requests: u64,
    /// The live parts before this one are settled.
    pub next_part: u32,
    /// The tool calls that a person has approved, and that are not begun.
    pub approved: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// Nothing has been done yet, so any node may claim it.
    Open,
    Claimed(Claim),
    Paused,
}

/// One driver's hold on a turn. Every write for the run carries it, so a driver that lost the run cannot write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub node: String,
    pub token: u32,
}

/// What the thread's agent has been told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    pub seen: Known,
    /// Its proposals whose fate it has not heard.
    pub proposals: Vec<ProposalId>,
}

impl Desk {
    pub fn new(thread_id: ThreadId) -> Self {
        Self { thread_id, waiting: Vec::new(), turn: None, memory: Memory::default() }
    }

    pub fn record(&self) -> Record {
        let (status, owner) = match self.turn.as_ref().map(|turn| &turn.stage) {
            Some(Stage::Open) => (Record::WORKING, None),
            Some(Stage::Claimed(claim)) => (Record::WORKING, Some(claim.node.clone())),
            Some(Stage::Paused) | None => ("", None),
        };
        let (id, body) = (self.thread_id.to_string(), json::to_text(self));
        Record { kind: RecordKind::Desk, id, created_seq: 0, status: status.into(), thread_id: None, owner, body }
    }
}

impl Turn {
    /// The actor of the run's events.
    pub fn agent(&self, thread_id: &ThreadId) -> Arc<Actor> {
        Arc::new(Actor::Agent {
            thread_id: thread_id.clone(),
            run_id: Some(self.run_id.clone()),
            name: "assistant".into(),
            on_behalf_of: principal(&self.author).cloned(),
        })
    }
}

/// Whom a run acts for when it answers `author`. A backend's run acts for nobody.
pub(super) fn principal(author: &Arc<Actor>) -> Option<&Arc<Actor>> {
    Some(author).filter(|author| matches!(***author, Actor::User { .. } | Actor::ExternalAgent { .. }))
}
