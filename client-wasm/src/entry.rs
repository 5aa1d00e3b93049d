//! One thing that the user has done and the server has not yet confirmed.

use artifactr_core::{
    Artifact, ArtifactId, Change, Command, CommandId, Data, Limits, MessageId, Object, Outcome, Patch, ProposalId,
    Rejection, ThreadId, command::EditArtifact, diff, merge,
};
use macro_rules_attribute::apply;
use serde_json::Value;

use crate::{Attempted, DataChange, Ticket, delta};

/// No artifact reaches this version, so an edit on it is refused, unless its id has a result already.
const PROBE_VERSION: u64 = (1 << 53) - 1;

pub struct Entry {
    /// Ids sort by time, which is the outbox's order after a reload.
    pub id: CommandId,
    /// Whose it is, once that is known. It is never sent as anyone else.
    pub owner: Option<String>,
    pub intent: Intent,
    pub stage: Stage,
    pub tickets: Vec<Ticket>,
    /// It has been sent, or may have been. Only the server can then say what became of it.
    pub maybe_sent: bool,
    /// It comes from before the confirmed state was loaded, which may or may not hold its effect.
    pub doubtful: bool,
    /// The log has shown its effect, so the view has that from the confirmed state.
    pub in_log: bool,
    pub bytes: usize,
}

/// As much of an entry as outlives a reload.
#[apply(stored)]
struct Stored {
    id: CommandId,
    owner: Option<String>,
    /// An edit's `mine` is empty here, since `changes` give it in far fewer bytes.
    intent: Intent,
    changes: Vec<DataChange>,
}

#[apply(crossing)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Intent {
    Command { command: Box<Command>, after_own: bool },
    Edit(Draft),
}

/// An edit as its author saw it: the data before and after. It has no base version until it is
/// sent, so none is ever guessed.
#[apply(crossing)]
pub struct Draft {
    pub artifact_id: ArtifactId,
    pub kind: String,
    pub base: Data,
    pub mine: Data,
    pub summary: Option<String>,
    pub thread_id: Option<ThreadId>,
}

#[derive(Default)]
pub enum Stage {
    #[default]
    Waiting,
    /// On the current connection.
    Sent,
    /// It waits only for the log to reach the outcome's `seq`.
    Answered(Outcome),
}

impl Entry {
    pub fn new(id: CommandId, owner: Option<String>, intent: Intent, ticket: Ticket, bytes: usize) -> Self {
        Self {
            id,
            owner,
            intent,
            stage: Stage::Waiting,
            tickets: vec![ticket],
            maybe_sent: false,
            doubtful: false,
            in_log: false,
            bytes,
        }
    }

    pub fn to_stored(&self) -> String {
        let (mut intent, mut changes) = (self.intent.clone(), Vec::new());
        if let Intent::Edit(draft) = &mut intent {
            changes = delta::changes(Some(&draft.base), &draft.mine);
            draft.mine = Object::new().into();
        }
        crate::to_json(&Stored { id: self.id.clone(), owner: self.owner.clone(), intent, changes })
    }

    /// Whether it was sent before the reload, and what came of it, only the server knows.
    pub fn from_stored(text: &str) -> Option<Self> {
        let Stored { id, owner, mut intent, changes } = crate::from_json(text).ok()?;
        if let Intent::Edit(draft) = &mut intent {
            draft.mine = changed(&draft.base, changes)?;
        }
        Some(Self {
            maybe_sent: true,
            doubtful: true,
            tickets: Vec::new(),
            ..Self::new(id, owner, intent, 0, text.len())
        })
    }

    pub fn command(&self) -> Option<&Command> {
        if let Intent::Command { command, .. } = &self.intent { Some(command) } else { None }
    }

    /// A stop goes past the others, and is not worth keeping across a reload.
    pub fn is_stop(&self) -> bool {
        matches!(self.command(), Some(Command::StopRun(_)))
    }

    /// The artifact to which it gives a new version.
    pub fn artifact_id(&self) -> Option<&ArtifactId> {
        match &self.intent {
            Intent::Edit(draft) => Some(&draft.artifact_id),
            Intent::Command { command, .. } => match &**command {
                Command::CreateArtifact(create) => create.artifact_id.as_ref(),
                Command::EditArtifact(edit) => Some(&edit.artifact_id),
                Command::ArchiveArtifact(archive) => Some(&archive.artifact_id),
                Command::RestoreArtifact(restore) => Some(&restore.artifact_id),
                _ => None,
            },
        }
    }

    /// Whether it can be sent only once this client's earlier changes to its artifact are in the log.
    pub fn builds_on_own(&self) -> bool {
        matches!(self.intent, Intent::Edit(_) | Intent::Command { after_own: true, .. })
    }

    /// Moves its base on past `version`, which this client itself made on that base.
    pub fn follow_own(&mut self, version: u64) -> bool {
        let Intent::Command { command, after_own: true } = &mut self.intent else { return false };
        let base = match &mut **command {
            Command::ArchiveArtifact(archive) => &mut archive.base_version,
            Command::RestoreArtifact(restore) => &mut restore.base_version,
            _ => return false,
        };
        let follows = *base + 1 == version;
        *base += u64::from(follows);
        follows
    }

    pub fn attempted(&self) -> Attempted {
        match &self.intent {
            Intent::Command { command, .. } => Attempted::Command { command: Command::clone(command) },
            Intent::Edit(draft) => Attempted::Edit {
                artifact_id: draft.artifact_id.clone(),
                base: draft.base.clone(),
                data: draft.mine.clone(),
            },
        }
    }
}

impl Draft {
    /// The draft's change, carried over to `theirs`.
    pub fn onto(&self, theirs: &Data) -> Option<Data> {
        if self.base == *theirs {
            Some(self.mine.clone())
        } else {
            Data::new(merge::three_way(&self.base, &self.mine, theirs)?)
        }
    }

    /// The command that makes this edit on the confirmed version, or `None` if that changes nothing.
    pub fn seal(&self, confirmed: Option<&Artifact>, limits: &Limits) -> Result<Option<Command>, Rejection> {
        let artifact =
            confirmed.ok_or_else(|| Rejection::not_found(artifactr_core::Entity::Artifact, &self.artifact_id))?;
        let merged = self.onto(&artifact.data).ok_or_else(|| self.conflict(artifact.version))?;
        if merged == artifact.data {
            return Ok(None);
        }
        let patch = Some(diff::between(&artifact.data, &merged)).filter(|patch| patch.steps() <= limits.max_patch_ops);
        Ok(Some(self.command(artifact.version, patch.unwrap_or_else(|| diff::whole(&merged)))))
    }

    /// A command that only asks what became of an earlier sending.
    pub fn probe(&self) -> Command {
        self.command(PROBE_VERSION, Patch::JsonPatch { ops: Vec::new() })
    }

    pub fn conflict(&self, head: u64) -> Rejection {
        let message =
            format!("someone else changed the same part of `{}`; redo the edit on what it says now", self.artifact_id);
        Rejection::VersionConflict {
            message,
            artifact_id: self.artifact_id.clone(),
            base: head.saturating_sub(1),
            head,
        }
    }

    /// A refusal as the draft's author should hear it.
    pub fn explain(&self, rejection: Rejection) -> Rejection {
        match rejection {
            Rejection::VersionConflict { base: PROBE_VERSION, head, .. } => self.conflict(head),
            other => other,
        }
    }

    fn command(&self, base_version: u64, patch: Patch) -> Command {
        let Self { artifact_id, summary, thread_id, .. } = self;
        let (artifact_id, summary, thread_id) = (artifact_id.clone(), summary.clone(), thread_id.clone());
        Command::EditArtifact(EditArtifact {
            artifact_id,
            base_version,
            patch,
            summary,
            thread_id,
            proposal_id: None,
            rebase: true,
        })
    }
}

/// A copy of `data` with changes in it, if they fit.
pub fn changed(data: &Data, changes: Vec<DataChange>) -> Option<Data> {
    let mut value = Value::clone(data);
    delta::apply(&mut value, changes).and_then(|()| Data::new(value))
}

/// Gives ids to what a command creates, so that the view can show it under the id that it will keep.
pub fn name_new_things(command: &mut Command, entropy: u128) {
    match command {
        Command::CreateArtifact(create) => _ = create.artifact_id.get_or_insert_with(|| ArtifactId::generate(entropy)),
        Command::CreateThread(create) => _ = create.thread_id.get_or_insert_with(|| ThreadId::generate(entropy)),
        Command::PostMessage(post) => _ = post.message_id.get_or_insert_with(|| MessageId::generate(entropy)),
        Command::ProposeChange(propose) => {
            propose.proposal_id.get_or_insert_with(|| ProposalId::generate(entropy));
            if let Change::CreateArtifact(create) = &mut propose.change {
                create.artifact_id.get_or_insert_with(|| ArtifactId::generate(entropy));
            }
        }
        _ => {}
    }
}
