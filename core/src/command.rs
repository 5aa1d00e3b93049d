//! Commands: every way to change a workspace.

use macro_rules_attribute::apply;
use serde_json::Value;

use crate::{
    ArtifactId, Data, MessageId, MessageKind, Object, Patch, ProposalId, RunId, ThreadId, ThreadMode, Verdict,
};

/// A command's fields: unknown ones are refused, and optional ones may be left out.
macro_rules! fields {
    ($(#[doc = $doc:tt])* pub struct $name:ident $body:tt) => {
        wire! {
            $(#[doc = $doc])*
            #[serde(deny_unknown_fields)]
            #[cfg_attr(feature = "typescript", ts(optional_fields = nullable))]
            pub struct $name $body
        }
    };
}

/// A request to change a workspace.
#[apply(wire)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Command {
    CreateArtifact(CreateArtifact),
    EditArtifact(EditArtifact),
    ArchiveArtifact(ArchiveArtifact),
    RestoreArtifact(RestoreArtifact),
    ProposeChange(ProposeChange),
    RespondToProposal(RespondToProposal),
    WithdrawProposal(WithdrawProposal),
    CreateThread(CreateThread),
    RenameThread(RenameThread),
    SetThreadMode(SetThreadMode),
    SetFocus(SetFocus),
    PostMessage(PostMessage),
    AnswerDeferred(AnswerDeferred),
    GiveFeedback(GiveFeedback),
    RecordEvent(RecordEvent),
    StopRun(StopRun),
    WatchRun(WatchRun),
}

/// A change to one artifact, as a proposal holds it.
#[apply(wire)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Change {
    CreateArtifact(CreateArtifact),
    EditArtifact(EditArtifact),
    ArchiveArtifact(ArchiveArtifact),
}

impl Change {
    /// The artifact that it changes. A stored proposal always names one.
    pub fn artifact_id(&self) -> Option<&ArtifactId> {
        match self {
            Self::CreateArtifact(create) => create.artifact_id.as_ref(),
            Self::EditArtifact(edit) => Some(&edit.artifact_id),
            Self::ArchiveArtifact(archive) => Some(&archive.artifact_id),
        }
    }

    /// The thread in which it was made.
    pub fn thread_id(&self) -> Option<&ThreadId> {
        match self {
            Self::CreateArtifact(create) => create.thread_id.as_ref(),
            Self::EditArtifact(edit) => edit.thread_id.as_ref(),
            Self::ArchiveArtifact(archive) => archive.thread_id.as_ref(),
        }
    }
}

impl From<Change> for Command {
    fn from(change: Change) -> Self {
        match change {
            Change::CreateArtifact(create) => Self::CreateArtifact(create),
            Change::EditArtifact(edit) => Self::EditArtifact(edit),
            Change::ArchiveArtifact(archive) => Self::ArchiveArtifact(archive),
        }
    }
}

/// Creates an artifact at version 1. Defaults that its type declares are filled in.
#[apply(fields)]
pub struct CreateArtifact {
    pub artifact_id: Option<ArtifactId>,
    pub kind: String,
    pub data: Data,
    pub thread_id: Option<ThreadId>,
    /// The id to use if this becomes a proposal.
    pub proposal_id: Option<ProposalId>,
}

/// Applies a patch to an artifact.
#[apply(fields)]
pub struct EditArtifact {
    pub artifact_id: ArtifactId,
    /// The version that the patch was made on.
    #[cfg_attr(feature = "schema", schemars(range(min = 1)))]
    pub base_version: u64,
    pub patch: Patch,
    pub summary: Option<String>,
    pub thread_id: Option<ThreadId>,
    /// The id to use if this becomes a proposal.
    pub proposal_id: Option<ProposalId>,
    /// Carry the edit over changes made since `base_version`, unless they overlap it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "typescript", ts(as = "Option<bool>", optional))]
    pub rebase: bool,
}

/// Archives an artifact: it can still be read, and no longer be changed.
#[apply(fields)]
pub struct ArchiveArtifact {
    pub artifact_id: ArtifactId,
    #[cfg_attr(feature = "schema", schemars(range(min = 1)))]
    pub base_version: u64,
    pub thread_id: Option<ThreadId>,
    /// The id to use if this becomes a proposal.
    pub proposal_id: Option<ProposalId>,
}

/// Makes an earlier version's data the next version, and un-archives the artifact.
#[apply(fields)]
pub struct RestoreArtifact {
    pub artifact_id: ArtifactId,
    /// The current version, so that nothing unseen is undone.
    #[cfg_attr(feature = "schema", schemars(range(min = 1)))]
    pub base_version: u64,
    /// The version to bring back.
    #[cfg_attr(feature = "schema", schemars(range(min = 1)))]
    pub version: u64,
    pub thread_id: Option<ThreadId>,
}

/// Proposes a change, whatever the write policy. It must apply now.
#[apply(fields)]
pub struct ProposeChange {
    pub proposal_id: Option<ProposalId>,
    pub change: Change,
    pub rationale: Option<String>,
}

/// Accepts or rejects someone else's proposal.
#[apply(fields)]
pub struct RespondToProposal {
    pub proposal_id: ProposalId,
    pub decision: Verdict,
    /// The reviewer's own patch, applied after the proposal's.
    pub changes: Option<Patch>,
    pub reason: Option<String>,
    /// The artifact's version when the reviewer made `changes`.
    pub base_version: Option<u64>,
}

/// Takes back one's own pending proposal.
#[apply(fields)]
pub struct WithdrawProposal {
    pub proposal_id: ProposalId,
    pub reason: Option<String>,
}

/// Opens a thread.
#[apply(fields)]
pub struct CreateThread {
    /// A name of your choice. One is made up if this is left out.
    pub thread_id: Option<ThreadId>,
    pub title: Option<String>,
}

/// Gives a thread a new title.
#[apply(fields)]
pub struct RenameThread {
    pub thread_id: ThreadId,
    pub title: String,
}

/// Sets whether agents edit or suggest in a thread.
#[apply(fields)]
pub struct SetThreadMode {
    pub thread_id: ThreadId,
    pub mode: ThreadMode,
}

/// Sets the artifacts that a thread follows.
#[apply(fields)]
pub struct SetFocus {
    pub thread_id: ThreadId,
    pub artifact_ids: Vec<ArtifactId>,
}

/// Posts to a thread. A message starts, steers or resumes a run.
#[apply(fields)]
pub struct PostMessage {
    pub thread_id: ThreadId,
    /// One is made up if this is left out.
    pub message_id: Option<MessageId>,
    #[cfg_attr(feature = "schema", schemars(length(min = 1)))]
    pub content: String,
    pub kind: Option<MessageKind>,
}

/// Answers a paused run's question, or decides its approval.
#[apply(fields)]
pub struct AnswerDeferred {
    pub run_id: RunId,
    /// That of one of the run's `pending` requests.
    pub tool_call_id: String,
    /// For a question, any JSON; for an approval, a reason if you have one.
    pub answer: Option<Value>,
    /// For an approval.
    pub approved: Option<bool>,
}

/// Records a judgement of a configured feedback type.
#[apply(fields)]
pub struct GiveFeedback {
    pub feedback_type: String,
    pub target: FeedbackTarget,
    pub value: Option<Object>,
}

/// What feedback is about.
#[apply(wire)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum FeedbackTarget {
    Artifact {
        artifact_id: ArtifactId,
        #[cfg_attr(feature = "schema", schemars(range(min = 1)))]
        version: u64,
    },
    Thread {
        thread_id: ThreadId,
    },
    Turn {
        run_id: RunId,
    },
    Message {
        message_id: MessageId,
        thread_id: ThreadId,
        #[cfg_attr(feature = "typescript", ts(optional = nullable))]
        run_id: Option<RunId>,
    },
}

/// The kinds of thing that feedback can be about.
#[apply(word)]
pub enum TargetKind {
    Artifact,
    Thread,
    Turn,
    Message,
}

impl FeedbackTarget {
    /// Its kind.
    pub fn kind(&self) -> TargetKind {
        match self {
            Self::Artifact { .. } => TargetKind::Artifact,
            Self::Thread { .. } => TargetKind::Thread,
            Self::Turn { .. } => TargetKind::Turn,
            Self::Message { .. } => TargetKind::Message,
        }
    }
}

/// Logs an event of the application's own.
#[apply(fields)]
pub struct RecordEvent {
    #[cfg_attr(feature = "schema", schemars(length(min = 1)))]
    pub name: String,
    pub data: Option<Value>,
    pub thread_id: Option<ThreadId>,
}

/// Ends a running or paused run as `stopped`.
#[apply(fields)]
pub struct StopRun {
    pub run_id: RunId,
}

/// Sends a run's live frames to this socket, whichever threads it follows.
#[apply(fields)]
pub struct WatchRun {
    pub run_id: RunId,
}
