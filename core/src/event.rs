//! Events: what the log holds.

use std::sync::Arc;

use macro_rules_attribute::apply;
use serde_json::Value;

use crate::{
    Actor, ArtifactId, Change, CommandId, Data, DeferredRequest, EventId, MessageId, MessageKind, Object, Patch,
    ProposalId, RunId, RunStatus, ThreadId, ThreadMode, Usage, Verdict, WorkspaceId, command::FeedbackTarget,
};

/// An event with its place in the log.
#[apply(wire)]
pub struct Envelope {
    /// Its position in the workspace's log: from 1, with no gaps.
    pub seq: u64,
    pub id: EventId,
    /// When it was decided, in RFC 3339.
    #[cfg_attr(feature = "schema", schemars(extend("format" = "date-time")))]
    pub ts: String,
    pub workspace_id: WorkspaceId,
    pub thread_id: Option<ThreadId>,
    pub run_id: Option<RunId>,
    pub actor: Arc<Actor>,
    /// The W3C trace context of the request that caused it.
    pub traceparent: Option<String>,
    /// The command that caused it.
    pub command_id: Option<CommandId>,
    pub event: Event,
}

impl Envelope {
    /// The thread whose followers alone get this event. Artifact and proposal events go to all.
    pub fn scope(&self) -> Option<&ThreadId> {
        let for_all = self.event.artifact_id().is_some()
            || matches!(self.event, Event::ProposalCreated { .. } | Event::ProposalResolved { .. });
        self.thread_id.as_ref().filter(|_| !for_all)
    }

    /// The trace id within `traceparent`.
    pub fn trace_id(&self) -> Option<&str> {
        self.traceparent.as_deref()?.split('-').nth(1)
    }
}

/// Something that happened in a workspace.
#[apply(wire)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    ThreadCreated {
        thread_id: ThreadId,
        title: String,
    },
    ThreadRenamed {
        thread_id: ThreadId,
        title: String,
    },
    ThreadModeChanged {
        thread_id: ThreadId,
        mode: ThreadMode,
    },
    FocusChanged {
        thread_id: ThreadId,
        artifact_ids: Vec<ArtifactId>,
    },
    MessagePosted {
        thread_id: ThreadId,
        message_id: MessageId,
        content: String,
        run_id: Option<RunId>,
        #[serde(default)]
        kind: MessageKind,
        /// The live part of the run that this message settles.
        part: Option<u32>,
    },
    ArtifactCreated {
        thread_id: Option<ThreadId>,
        run_id: Option<RunId>,
        artifact_id: ArtifactId,
        kind: String,
        version: u64,
        data: Data,
        proposal_id: Option<ProposalId>,
    },
    /// `patch` turns the version before into exactly this one. It also un-archives.
    ArtifactChanged {
        thread_id: Option<ThreadId>,
        run_id: Option<RunId>,
        artifact_id: ArtifactId,
        kind: String,
        version: u64,
        patch: Patch,
        summary: String,
        proposal_id: Option<ProposalId>,
    },
    ArtifactArchived {
        thread_id: Option<ThreadId>,
        run_id: Option<RunId>,
        artifact_id: ArtifactId,
        kind: String,
        version: u64,
        proposal_id: Option<ProposalId>,
    },
    ProposalCreated {
        thread_id: Option<ThreadId>,
        run_id: Option<RunId>,
        proposal_id: ProposalId,
        change: Change,
        rationale: Option<String>,
    },
    ProposalResolved {
        thread_id: Option<ThreadId>,
        run_id: Option<RunId>,
        proposal_id: ProposalId,
        decision: Verdict,
        proposed_by: Arc<Actor>,
        artifact_id: ArtifactId,
        changes: Option<Patch>,
        reason: Option<String>,
        version: Option<u64>,
        /// Its author took it back.
        #[serde(default)]
        withdrawn: bool,
    },
    RunStarted {
        run_id: RunId,
        thread_id: ThreadId,
        trigger: Trigger,
        trace_id: Option<String>,
        message_ids: Vec<MessageId>,
    },
    ToolCalled {
        run_id: RunId,
        thread_id: ThreadId,
        tool_call_id: String,
        tool_name: String,
        args_summary: String,
    },
    ToolReturned {
        run_id: RunId,
        thread_id: ThreadId,
        tool_call_id: String,
        status: ToolStatus,
        summary: String,
        tool_name: String,
    },
    RunPaused {
        run_id: RunId,
        thread_id: ThreadId,
        requests: Vec<DeferredRequest>,
        usage: Option<Usage>,
    },
    DeferredAnswered {
        run_id: RunId,
        thread_id: ThreadId,
        tool_call_id: String,
        #[serde(default)]
        answer: Value,
        approved: Option<bool>,
    },
    RunEnded {
        run_id: RunId,
        thread_id: ThreadId,
        /// `completed`, `stopped` or `failed`.
        status: RunStatus,
        usage: Option<Usage>,
        /// What went wrong, in words.
        error: Option<String>,
        /// What went wrong, as a code.
        reason: Option<String>,
    },
    FeedbackGiven {
        feedback_type: String,
        target: FeedbackTarget,
        value: Object,
        thread_id: Option<ThreadId>,
        run_id: Option<RunId>,
    },
    AppEvent {
        thread_id: Option<ThreadId>,
        run_id: Option<RunId>,
        name: String,
        #[serde(default)]
        data: Value,
    },
    /// An event of a later version of the protocol. It still holds a `seq`.
    #[serde(other)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    #[cfg_attr(feature = "typescript", ts(skip))]
    Unknown,
}

/// Why a run started.
#[apply(word)]
pub enum Trigger {
    Message,
    Resume,
    Api,
}

/// How a tool call ended. `retry` is a refusal that the model can repair.
#[apply(word)]
pub enum ToolStatus {
    Ok,
    Error,
    Retry,
}

impl Event {
    /// The thread and the run in which it happened.
    pub fn origin(&self) -> (Option<&ThreadId>, Option<&RunId>) {
        match self {
            Self::ThreadCreated { thread_id, .. }
            | Self::ThreadRenamed { thread_id, .. }
            | Self::ThreadModeChanged { thread_id, .. }
            | Self::FocusChanged { thread_id, .. } => (Some(thread_id), None),
            Self::MessagePosted { thread_id, run_id, .. } => (Some(thread_id), run_id.as_ref()),
            Self::RunStarted { thread_id, run_id, .. }
            | Self::ToolCalled { thread_id, run_id, .. }
            | Self::ToolReturned { thread_id, run_id, .. }
            | Self::RunPaused { thread_id, run_id, .. }
            | Self::DeferredAnswered { thread_id, run_id, .. }
            | Self::RunEnded { thread_id, run_id, .. } => (Some(thread_id), Some(run_id)),
            Self::ArtifactCreated { thread_id, run_id, .. }
            | Self::ArtifactChanged { thread_id, run_id, .. }
            | Self::ArtifactArchived { thread_id, run_id, .. }
            | Self::ProposalCreated { thread_id, run_id, .. }
            | Self::ProposalResolved { thread_id, run_id, .. }
            | Self::FeedbackGiven { thread_id, run_id, .. }
            | Self::AppEvent { thread_id, run_id, .. } => (thread_id.as_ref(), run_id.as_ref()),
            Self::Unknown => (None, None),
        }
    }

    /// The artifact that it gives a new version.
    pub fn artifact_id(&self) -> Option<&ArtifactId> {
        match self {
            Self::ArtifactCreated { artifact_id, .. }
            | Self::ArtifactChanged { artifact_id, .. }
            | Self::ArtifactArchived { artifact_id, .. } => Some(artifact_id),
            _ => None,
        }
    }
}
