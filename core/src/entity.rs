//! What a workspace holds, as reads return it.

use std::{collections::BTreeMap, sync::Arc};

use macro_rules_attribute::apply;
use serde_json::Value;

use crate::{
    Actor, ArtifactId, Change, Data, Envelope, Event, EventId, Object, Patch, ProposalId, Rejection, RunId, ThreadId,
};

/// A typed, versioned JSON document.
#[apply(wire)]
pub struct Artifact {
    pub id: ArtifactId,
    pub kind: String,
    pub version: u64,
    pub data: Data,
    pub updated_by: Arc<Actor>,
    pub archived: bool,
    /// The `seq` of the event that created it. Lists are in this order.
    pub created_seq: u64,
}

/// One version of an artifact.
#[apply(wire)]
pub struct Revision {
    pub artifact_id: ArtifactId,
    pub version: u64,
    pub kind: String,
    pub data: Data,
    /// What turned the version before into this one; null for a creation or an archiving.
    pub patch: Option<Patch>,
    pub actor: Arc<Actor>,
    pub proposal_id: Option<ProposalId>,
    pub archived: bool,
    pub trace_id: Option<String>,
    pub seq: u64,
    pub ts: String,
    pub summary: Option<String>,
}

impl Revision {
    /// The revision that `envelope` made, given the artifact as it left it.
    pub fn new(artifact: &Artifact, envelope: Envelope) -> Self {
        let trace_id = envelope.trace_id().map(str::to_owned);
        let (patch, summary, proposal_id) = match envelope.event {
            Event::ArtifactChanged { patch, summary, proposal_id, .. } => (Some(patch), Some(summary), proposal_id),
            Event::ArtifactCreated { proposal_id, .. } | Event::ArtifactArchived { proposal_id, .. } => {
                (None, None, proposal_id)
            }
            _ => (None, None, None),
        };
        let Artifact { id: artifact_id, kind, version, data, archived, .. } = artifact.clone();
        let Envelope { actor, seq, ts, .. } = envelope;
        Self { artifact_id, version, kind, data, patch, actor, proposal_id, archived, trace_id, seq, ts, summary }
    }
}

/// A change that waits for review, or once did.
#[apply(wire)]
pub struct Proposal {
    pub id: ProposalId,
    pub change: Change,
    pub proposed_by: Arc<Actor>,
    pub rationale: Option<String>,
    pub status: ProposalStatus,
    pub thread_id: Option<ThreadId>,
    pub created_seq: u64,
    /// Who settled it.
    pub resolved_by: Option<Arc<Actor>>,
    /// The reason that they gave.
    pub reason: Option<String>,
}

/// A proposal, with what accepting it would do now.
#[apply(written)]
pub struct ProposalPreview {
    #[serde(flatten)]
    pub proposal: Proposal,
    /// The artifact's data if the proposal were accepted now.
    pub data: Option<Data>,
    /// Why it cannot be accepted now.
    pub problem: Option<Rejection>,
}

/// Where a proposal stands.
#[apply(word)]
#[derive(Default)]
pub enum ProposalStatus {
    #[default]
    Pending,
    Accepted,
    Rejected,
}

/// A reviewer's decision.
#[apply(word)]
pub enum Verdict {
    Accept,
    Reject,
}

/// A chat between people and the thread's agent.
#[apply(wire)]
pub struct Thread {
    pub id: ThreadId,
    pub title: String,
    pub mode: ThreadMode,
    /// The artifacts whose changes the thread's agent is told of.
    pub focus: Vec<ArtifactId>,
    pub created_seq: u64,
    /// The `seq` of its last activity: its creation, a message, or a run starting or ending.
    pub last_seq: u64,
    /// The time of that activity.
    pub last_ts: String,
    /// The run that is running or paused in it.
    pub run_id: Option<RunId>,
    pub run_status: Option<RunStatus>,
}

/// In `suggest` mode, agents' changes in a thread become proposals.
#[apply(word)]
#[derive(Default)]
pub enum ThreadMode {
    #[default]
    Edit,
    Suggest,
}

/// A `message` is for the thread's agent too; a `notice` only informs people.
#[apply(word)]
#[derive(Default)]
pub enum MessageKind {
    #[default]
    Message,
    Notice,
}

/// An agent's turn in a thread.
#[apply(wire)]
pub struct Run {
    pub id: RunId,
    pub thread_id: ThreadId,
    pub status: RunStatus,
    /// What a paused run waits for.
    pub pending: Vec<DeferredRequest>,
    /// The answers so far, by `tool_call_id`.
    pub answers: BTreeMap<String, DeferredAnswer>,
    pub trace_ids: Vec<String>,
    /// The agent, with whom it acts for.
    pub actor: Arc<Actor>,
    pub created_seq: u64,
}

impl Run {
    /// The requests that nobody has answered yet.
    pub fn unanswered(&self) -> impl Iterator<Item = &DeferredRequest> {
        self.pending.iter().filter(|request| !self.answers.contains_key(&request.tool_call_id))
    }
}

/// Where a run stands.
#[apply(word)]
pub enum RunStatus {
    Running,
    Paused,
    Completed,
    Stopped,
    Failed,
}

impl RunStatus {
    /// Whether the run still holds its thread.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }
}

/// A tool call that waits for a person.
#[apply(wire)]
pub struct DeferredRequest {
    pub tool_call_id: String,
    pub tool_name: String,
    pub kind: DeferredKind,
    #[serde(default)]
    pub args: Object,
}

/// A question takes an `answer`; an approval takes `approved`.
#[apply(word)]
pub enum DeferredKind {
    Question,
    Approval,
}

/// What a person said to a deferred request.
#[apply(wire)]
pub struct DeferredAnswer {
    #[serde(default)]
    pub answer: Value,
    pub approved: Option<bool>,
}

/// What one attempt of a run used, up to a pause or its end.
#[apply(wire)]
#[derive(Copy, Default)]
pub struct Usage {
    pub requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// A workspace as it stood at `head_seq`. Resuming from there misses nothing.
#[apply(wire)]
#[derive(Default)]
pub struct Snapshot {
    pub head_seq: u64,
    pub head_event_id: Option<EventId>,
    /// Every artifact, archived ones included.
    pub artifacts: Vec<Arc<Artifact>>,
    pub threads: Vec<Arc<Thread>>,
    /// The pending proposals.
    pub proposals: Vec<Arc<Proposal>>,
    /// The running and paused runs.
    pub runs: Vec<Arc<Run>>,
}
