//! The rules: what a command does to a workspace, or why it may not.
//!
//! [`decide`] is the entry point. What it needs from history is listed by [`needs`], and comes in
//! as a [`Past`], so that the rules never wait.

mod access;
mod artifacts;
mod feedback;
mod past;
mod proposals;
mod runs;
mod threads;

use std::sync::Arc;

use macro_rules_attribute::apply;
use serde_json::Value;

pub use self::{
    access::permit,
    artifacts::needs_review,
    past::{Need, Past, needs},
    proposals::preview,
};
use crate::{
    Access, Actor, Change, Command, Data, Event, Limits, Outcome, Rejection, RunId, State, ThreadId,
    command::{ProposeChange, TargetKind},
};

/// The application's artifact and feedback types.
pub trait Types {
    /// The write policy of an artifact kind, or `not_found`.
    fn write_policy(&self, kind: &str) -> Result<WritePolicy, Rejection>;

    /// Fills in the kind's defaults and validates the result. Says whether anything was filled in.
    fn conform_artifact(&self, kind: &str, data: &mut Value) -> Result<bool, Rejection>;

    /// Checks that the feedback type allows this kind of target, then does the same for its value.
    fn conform_feedback(&self, feedback_type: &str, target: TargetKind, value: &mut Value) -> Result<(), Rejection>;
}

/// The types of an application that has none: it takes any kind and any data, as they come.
pub struct Untyped;

impl Types for Untyped {
    fn write_policy(&self, _: &str) -> Result<WritePolicy, Rejection> {
        Ok(WritePolicy::Direct)
    }

    fn conform_artifact(&self, _: &str, _: &mut Value) -> Result<bool, Rejection> {
        Ok(false)
    }

    fn conform_feedback(&self, _: &str, _: TargetKind, _: &mut Value) -> Result<(), Rejection> {
        Ok(())
    }
}

/// Whether agents' changes to a kind of artifact apply at once or become proposals.
#[apply(word)]
#[derive(Default)]
pub enum WritePolicy {
    #[default]
    Direct,
    Propose,
}

/// Everything that a command is decided against.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub state: &'a State,
    pub past: &'a Past,
    pub types: &'a dyn Types,
    pub limits: &'a Limits,
    pub actor: &'a Arc<Actor>,
    pub access: Access,
    /// The source of generated ids.
    pub entropy: &'a dyn Fn() -> u128,
}

/// What an accepted command does.
#[derive(Debug)]
pub struct Decision {
    /// The events to append, after the state's head.
    pub events: Vec<Event>,
    /// The data that the `artifact_changed` among them gives.
    pub patched: Option<Data>,
    pub outcome: Outcome,
}

/// Decides a command that [`permit`] has let through.
pub fn decide(cx: Context, command: &Command) -> Result<Decision, Rejection> {
    if let Command::CreateArtifact(create)
    | Command::ProposeChange(ProposeChange { change: Change::CreateArtifact(create), .. }) = command
    {
        cx.types.write_policy(&create.kind)?;
    }
    if matches!(**cx.actor, Actor::Evaluator { .. }) && !matches!(command, Command::GiveFeedback(_)) {
        return Err(Rejection::forbidden("an evaluator may only give feedback"));
    }
    match command {
        Command::CreateArtifact(create) => artifacts::change(cx, Change::CreateArtifact(create.clone())),
        Command::EditArtifact(edit) => artifacts::change(cx, Change::EditArtifact(edit.clone())),
        Command::ArchiveArtifact(archive) => artifacts::change(cx, Change::ArchiveArtifact(archive.clone())),
        Command::RestoreArtifact(restore) => artifacts::restore(cx, restore),
        Command::ProposeChange(propose) => proposals::propose(cx, propose),
        Command::RespondToProposal(respond) => proposals::respond(cx, respond),
        Command::WithdrawProposal(withdraw) => proposals::withdraw(cx, withdraw),
        Command::CreateThread(create) => threads::create(cx, create),
        Command::RenameThread(rename) => threads::rename(cx, rename),
        Command::SetThreadMode(set) => threads::set_mode(cx, set),
        Command::SetFocus(set) => threads::set_focus(cx, set),
        Command::PostMessage(post) => threads::post(cx, post),
        Command::RecordEvent(record) => threads::record(cx, record),
        Command::GiveFeedback(give) => feedback::give(cx, give),
        Command::AnswerDeferred(answer) => runs::answer(cx, answer),
        Command::StopRun(stop) => runs::stop(cx, stop),
        Command::WatchRun(watch) => cx.run(&watch.run_id).map(|_| cx.record([])),
    }
}

impl Context<'_> {
    /// The `seq` of the last of `count` new events.
    fn seq_after(&self, count: usize) -> Option<u64> {
        (count > 0).then_some(self.state.head_seq + count as u64)
    }

    /// The decision to append `events`, with the outcome `recorded`.
    fn record(&self, events: impl IntoIterator<Item = Event>) -> Decision {
        let events: Vec<_> = events.into_iter().collect();
        Decision { outcome: Outcome::recorded(self.seq_after(events.len())), events, patched: None }
    }

    fn run_id(&self) -> Option<RunId> {
        self.actor.run_id().cloned()
    }

    /// Refuses a thread that is named and does not exist.
    fn check_thread(&self, thread_id: Option<&ThreadId>) -> Result<(), Rejection> {
        thread_id.map_or(Ok(()), |id| self.state.thread(id).map(drop))
    }
}
