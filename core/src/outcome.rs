//! The answer to a command.

use macro_rules_attribute::apply;

use crate::{ArtifactId, CommandId, MessageId, ProposalId, Rejection, RunId, ThreadId, Verdict};

/// The one answer that a command gets, however often it is sent.
#[apply(wire)]
pub struct CommandResult {
    pub command_id: CommandId,
    pub ok: bool,
    /// What the command did, if `ok`.
    pub outcome: Option<Outcome>,
    /// Why it did nothing, if not `ok`.
    pub rejection: Option<Rejection>,
}

impl CommandResult {
    /// The result that carries `answer`.
    pub fn new(command_id: CommandId, answer: Result<Outcome, Rejection>) -> Self {
        match answer {
            Ok(outcome) => Self { command_id, ok: true, outcome: Some(outcome), rejection: None },
            Err(rejection) => Self { command_id, ok: false, outcome: None, rejection: Some(rejection) },
        }
    }

    /// The outcome, or the rejection.
    pub fn into_result(self) -> Result<Outcome, Rejection> {
        let neither = || Rejection::invalid_state("the result holds neither an outcome nor a rejection");
        self.outcome.ok_or_else(|| self.rejection.unwrap_or_else(neither))
    }
}

/// What a command did. `seq` is that of its last event, or null if it wrote none.
#[apply(wire)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Outcome {
    /// An artifact is at a new version.
    Applied { seq: Option<u64>, artifact_id: ArtifactId, version: u64 },
    /// The change waits for review.
    Proposed { seq: Option<u64>, proposal_id: ProposalId },
    /// A proposal is settled.
    Resolved { seq: Option<u64>, proposal_id: ProposalId, decision: Verdict, version: Option<u64> },
    /// Anything else.
    Recorded {
        seq: Option<u64>,
        /// The run that a message or an answer started or resumed.
        run_id: Option<RunId>,
        /// The thread that was created.
        thread_id: Option<ThreadId>,
        /// The message that was posted.
        message_id: Option<MessageId>,
    },
}

impl Outcome {
    /// `recorded`, naming nothing.
    pub fn recorded(seq: Option<u64>) -> Self {
        Self::Recorded { seq, run_id: None, thread_id: None, message_id: None }
    }

    /// The `seq` of the command's last event.
    pub fn seq(&self) -> Option<u64> {
        match self {
            Self::Applied { seq, .. }
            | Self::Proposed { seq, .. }
            | Self::Resolved { seq, .. }
            | Self::Recorded { seq, .. } => *seq,
        }
    }
}
