//! What the rules need from history, which the state does not hold.

use std::sync::Arc;

use super::Context;
use crate::{
    Artifact, ArtifactId, Change, Command, Data, Entity, MessageId, Proposal, ProposalId, Rejection, Run, RunId, State,
    command::{FeedbackTarget, GiveFeedback},
};

/// One thing to look up before a command is decided.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// An artifact's data at an earlier version, which it did have.
    Revision(ArtifactId, u64),
    /// The settled proposal with this id, if there is one.
    Proposal(ProposalId),
    /// The ended run with this id, if there is one.
    Run(RunId),
    /// Whether a message has this id.
    Message(MessageId),
}

/// The answers to a command's [`Need`]s.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// Earlier versions of the one artifact that the command is about.
    pub revisions: Vec<(u64, Data)>,
    pub proposal: Option<Arc<Proposal>>,
    pub run: Option<Arc<Run>>,
    pub message_exists: bool,
}

/// What deciding `command` needs beyond `state`. For most commands that is nothing.
pub fn needs(state: &State, command: &Command) -> Vec<Need> {
    let revision = |id: &ArtifactId, version: u64| {
        let earlier = state.artifacts.get(id).is_some_and(|artifact| (1..artifact.version).contains(&version));
        earlier.then(|| Need::Revision(id.clone(), version))
    };
    let proposal =
        |id: Option<&ProposalId>| id.filter(|id| state.proposals.get(id).is_none()).cloned().map(Need::Proposal);
    let run = |id: Option<&RunId>| id.filter(|id| state.runs.get(id).is_none()).cloned().map(Need::Run);
    let needs = match command {
        Command::CreateArtifact(create) => [proposal(create.proposal_id.as_ref()), None],
        Command::ArchiveArtifact(archive) => [proposal(archive.proposal_id.as_ref()), None],
        Command::EditArtifact(edit) => [
            proposal(edit.proposal_id.as_ref()),
            revision(&edit.artifact_id, edit.base_version).filter(|_| edit.rebase),
        ],
        Command::RestoreArtifact(restore) => [revision(&restore.artifact_id, restore.version), None],
        Command::ProposeChange(propose) => {
            let base = match &propose.change {
                Change::EditArtifact(edit) if edit.rebase => revision(&edit.artifact_id, edit.base_version),
                _ => None,
            };
            [proposal(propose.proposal_id.as_ref()), base]
        }
        Command::RespondToProposal(respond) => match state.proposals.get(&respond.proposal_id).map(|p| &p.change) {
            Some(Change::EditArtifact(edit)) => {
                [Some(edit.base_version), respond.base_version].map(|version| revision(&edit.artifact_id, version?))
            }
            _ => [proposal(Some(&respond.proposal_id)), None],
        },
        Command::WithdrawProposal(withdraw) => [proposal(Some(&withdraw.proposal_id)), None],
        Command::PostMessage(post) => [post.message_id.clone().map(Need::Message), None],
        Command::AnswerDeferred(answer) => [run(Some(&answer.run_id)), None],
        Command::StopRun(stop) => [run(Some(&stop.run_id)), None],
        Command::WatchRun(watch) => [run(Some(&watch.run_id)), None],
        Command::GiveFeedback(GiveFeedback { target: FeedbackTarget::Turn { run_id }, .. }) => {
            [run(Some(run_id)), None]
        }
        Command::GiveFeedback(GiveFeedback { target: FeedbackTarget::Message { run_id, .. }, .. }) => {
            [run(run_id.as_ref()), None]
        }
        _ => [None, None],
    };
    needs.into_iter().flatten().collect()
}

impl<'a> Context<'a> {
    pub(super) fn proposal(&self, id: &ProposalId) -> Result<&'a Arc<Proposal>, Rejection> {
        let settled = self.past.proposal.as_ref().filter(|proposal| proposal.id == *id);
        self.state.proposals.get(id).or(settled).ok_or_else(|| Rejection::not_found(Entity::Proposal, id))
    }

    pub(super) fn run(&self, id: &RunId) -> Result<&'a Arc<Run>, Rejection> {
        self.state.runs.get(id).or(self.past.run.as_ref()).ok_or_else(|| Rejection::not_found(Entity::Run, id))
    }

    /// The artifact's data at `version`, if it had such a version.
    pub(super) fn data_at(&self, artifact: &'a Artifact, version: u64) -> Option<&'a Data> {
        let earlier = || self.past.revisions.iter().find(|(known, _)| *known == version).map(|(_, data)| data);
        if version == artifact.version { Some(&artifact.data) } else { earlier() }
    }
}
