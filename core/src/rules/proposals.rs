//! Proposing changes, and settling proposals.

use super::{
    Context, Decision,
    artifacts::{self, Deed, Effect},
};
use crate::{
    Actor, Change, Data, Entity, Event, Outcome, Patch, Proposal, ProposalId, ProposalStatus, Rejection, Verdict,
    command::{ProposeChange, RespondToProposal, WithdrawProposal},
    merge,
};

pub(super) fn propose(cx: Context, propose: &ProposeChange) -> Result<Decision, Rejection> {
    let id = unused_id(cx, propose.proposal_id.as_ref())?;
    let effect = artifacts::try_change(cx, &propose.change)?;
    cx.check_thread(propose.change.thread_id())?;
    open(cx, propose.change.clone(), effect, Some(id), propose.rationale.clone())
}

/// Opens a proposal for a change that applies now. The stored change names its artifact, has a
/// summary, and stands on the current version.
pub(super) fn open(
    cx: Context,
    mut change: Change,
    effect: Effect,
    id: Option<ProposalId>,
    rationale: Option<String>,
) -> Result<Decision, Rejection> {
    let own_id = match &mut change {
        Change::CreateArtifact(create) => {
            create.artifact_id = Some(effect.artifact_id);
            &mut create.proposal_id
        }
        Change::EditArtifact(edit) => {
            if let Deed::Edit { patch, summary } = effect.deed {
                if edit.base_version != effect.version - 1 {
                    (edit.base_version, edit.patch) = (effect.version - 1, patch);
                }
                (edit.summary, edit.rebase) = (Some(summary), false);
            }
            &mut edit.proposal_id
        }
        Change::ArchiveArtifact(archive) => &mut archive.proposal_id,
    };
    let proposal_id = id.map_or_else(|| unused_id(cx, own_id.as_ref()), Ok)?;
    own_id.get_or_insert_with(|| proposal_id.clone());
    let outcome = Outcome::Proposed { seq: cx.seq_after(1), proposal_id: proposal_id.clone() };
    let thread_id = change.thread_id().cloned();
    let event = Event::ProposalCreated { thread_id, run_id: cx.run_id(), proposal_id, change, rationale };
    Ok(Decision { events: vec![event], patched: None, outcome })
}

pub(super) fn respond(cx: Context, respond: &RespondToProposal) -> Result<Decision, Rejection> {
    let proposal = pending(cx.proposal(&respond.proposal_id)?)?;
    if speaks_for_author(cx.actor, &proposal.proposed_by) {
        return Err(Rejection::forbidden(
            "a proposal is resolved by someone other than its author, who can withdraw it",
        ));
    }
    respond.changes.as_ref().map_or(Ok(()), |changes| changes.check(cx.limits))?;
    let effect = match respond.decision {
        Verdict::Accept => Some(accepted(cx, proposal, respond.changes.as_ref(), respond.base_version)?),
        Verdict::Reject => None,
    };
    let is_own_work = respond.changes.is_some() || proposal.proposed_by.acts_as(cx.actor);
    if let Some(effect) = effect.as_ref().filter(|_| is_own_work && cx.actor.is_agent())
        && artifacts::needs_review(cx, &effect.kind, proposal.thread_id.as_ref())?
    {
        return Err(Rejection::forbidden(
            "an agent's own changes here need a person's review, so it cannot add `changes`, or accept what was proposed for it",
        ));
    }
    resolve(cx, proposal, effect, respond.changes.clone(), respond.reason.clone(), false)
}

pub(super) fn withdraw(cx: Context, withdraw: &WithdrawProposal) -> Result<Decision, Rejection> {
    let proposal = pending(cx.proposal(&withdraw.proposal_id)?)?;
    if !proposal.proposed_by.acts_as(cx.actor) {
        return Err(Rejection::forbidden("only its author, or whom the author acted for, may withdraw a proposal"));
    }
    resolve(cx, proposal, None, None, withdraw.reason.clone(), true)
}

/// The data that accepting `proposal` would give now, or why it no longer applies.
pub fn preview(cx: Context, proposal: &Proposal) -> Result<Data, Rejection> {
    Ok(accepted(cx, pending(proposal)?, None, None)?.data)
}

/// The proposal's change on the current version, then the reviewer's. `seen` is the version on
/// which the reviewer made theirs.
fn accepted(cx: Context, proposal: &Proposal, changes: Option<&Patch>, seen: Option<u64>) -> Result<Effect, Rejection> {
    let edit = match (&proposal.change, changes) {
        (Change::EditArtifact(edit), _) => edit,
        (Change::CreateArtifact(create), _) => return artifacts::created(cx, create, changes),
        (archive, None) => return artifacts::try_change(cx, archive),
        (_, Some(_)) => return Err(Rejection::patch_failed("a proposal to archive takes no `changes`")),
    };
    let artifact = artifacts::changeable(cx, &edit.artifact_id)?;
    let seen = seen.unwrap_or(artifact.version);
    let mut value = artifacts::patched_at(cx, artifact, edit, seen)?;
    if let Some(changes) = changes {
        changes.apply_in_place(&mut value, Some(cx.limits))?;
    }
    if seen != artifact.version {
        let merged = cx.data_at(artifact, seen).and_then(|base| merge::three_way(base, &value, &artifact.data));
        value = merged.ok_or_else(|| Rejection::conflict(&artifact.id, seen, artifact.version))?;
    }
    let as_sent = (changes.is_none() && edit.base_version == artifact.version).then_some(&edit.patch);
    artifacts::edited(cx, artifact, value, as_sent, edit.summary.clone())
}

/// Accepts the proposal if there is an `effect`, and rejects it otherwise.
fn resolve(
    cx: Context,
    proposal: &Proposal,
    effect: Option<Effect>,
    changes: Option<Patch>,
    reason: Option<String>,
    withdrawn: bool,
) -> Result<Decision, Rejection> {
    let artifact_id = proposal.change.artifact_id();
    let artifact_id = artifact_id.ok_or_else(|| Rejection::invalid_state("the proposal names no artifact"))?.clone();
    let (proposal_id, thread_id) = (proposal.id.clone(), proposal.thread_id.clone());
    let version = effect.as_ref().map(|effect| effect.version);
    let (decision, Decision { mut events, patched, .. }) = match effect {
        Some(effect) => (Verdict::Accept, effect.decide(cx, thread_id.as_ref(), Some(proposal_id.clone()))),
        None => (Verdict::Reject, cx.record([])),
    };
    events.push(Event::ProposalResolved {
        thread_id,
        run_id: cx.run_id(),
        proposal_id: proposal_id.clone(),
        decision,
        proposed_by: proposal.proposed_by.clone(),
        artifact_id,
        changes,
        reason,
        version,
        withdrawn,
    });
    let outcome = Outcome::Resolved { seq: cx.seq_after(events.len()), proposal_id, decision, version };
    Ok(Decision { events, patched, outcome })
}

/// Whether `reviewer` would be reviewing their own work. What a person's own MCP client writes is
/// theirs; what a thread's agent proposes to them is not.
fn speaks_for_author(reviewer: &Actor, author: &Actor) -> bool {
    let owner = match author {
        Actor::ExternalAgent { on_behalf_of: Some(person), .. } => person,
        author => author,
    };
    reviewer.acts_as(owner)
}

fn pending(proposal: &Proposal) -> Result<&Proposal, Rejection> {
    if proposal.status != ProposalStatus::Pending {
        return Err(Rejection::invalid_state(format!("proposal `{}` is already settled", proposal.id)));
    }
    Ok(proposal)
}

fn unused_id(cx: Context, wanted: Option<&ProposalId>) -> Result<ProposalId, Rejection> {
    match wanted {
        Some(id) if cx.proposal(id).is_ok() => Err(Rejection::already_exists(Entity::Proposal, id)),
        Some(id) => Ok(id.clone()),
        None => Ok(ProposalId::generate((cx.entropy)())),
    }
}
