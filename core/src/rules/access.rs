//! What each level of access may do.

use crate::{Access, Actor, Command, Rejection, State};

/// Refuses a command that needs more access than the caller has. It is apart from
/// [`decide`](super::decide) because these refusals are not remembered: the same command may come
/// again with a better token.
pub fn permit(state: &State, actor: &Actor, access: Access, command: &Command) -> Result<(), Rejection> {
    let (needed, deed) = match command {
        Command::WatchRun(_) => return Ok(()),
        Command::RespondToProposal(_) => (Access::Write, "resolving a proposal"),
        Command::RestoreArtifact(_) => (Access::Write, "restoring an artifact"),
        Command::RenameThread(_) => (Access::Write, "renaming a thread"),
        Command::SetThreadMode(_) => (Access::Write, "setting a thread's mode"),
        Command::RecordEvent(_) => (Access::Write, "recording an event"),
        Command::AnswerDeferred(answer) if answer.approved == Some(true) => (Access::Write, "approving a tool call"),
        Command::StopRun(stop) => {
            let anothers = state.runs.get(&stop.run_id).is_some_and(|run| !run.actor.acts_as(actor));
            if anothers { (Access::Write, "stopping another's run") } else { (Access::Propose, "stopping a run") }
        }
        Command::CreateArtifact(_)
        | Command::EditArtifact(_)
        | Command::ArchiveArtifact(_)
        | Command::ProposeChange(_)
        | Command::WithdrawProposal(_)
        | Command::CreateThread(_)
        | Command::SetFocus(_)
        | Command::PostMessage(_)
        | Command::AnswerDeferred(_)
        | Command::GiveFeedback(_) => (Access::Propose, "this command"),
    };
    if access < needed {
        return Err(Rejection::forbidden(format!("{deed} needs `{needed}` access, and the caller has `{access}`")));
    }
    Ok(())
}
