//! What drivers and the sweep ask of the writer. Each is checked against the turn's claim in the
//! commit that carries it, which is what fences off a driver that has lost its run.

use artifactr_core::{DeferredRequest, Event, Outcome, Rejection, RunId, RunStatus, ThreadId, Usage};

use super::{
    desk::{Claim, Memory, Stage, Turn},
    history::Entry,
    planner,
    turns::AtDesk,
};
use crate::{
    Failure, Outage,
    workspace::{Batch, Loaded},
};

pub(crate) struct RunOp {
    pub thread_id: ThreadId,
    pub run_id: RunId,
    pub claim: Claim,
    pub action: Action,
}

#[allow(clippy::large_enum_variant, reason = "an op is always behind a pointer")]
pub(crate) enum Action {
    /// Take an open turn.
    Claim,
    /// The step with this number, which is ignored if it has been committed before.
    Step(u64, Step),
    /// End the run as failed, keeping what it had said.
    Fail(Failure, Option<Usage>),
}

/// One piece of a run's progress, committed whole.
#[derive(Default)]
pub(crate) struct Step {
    /// A model request was answered: its text parts, and the number of the next part.
    pub reply: Option<(Vec<(u32, String)>, u32)>,
    pub events: Vec<Event>,
    pub entries: Vec<Entry>,
    pub memory: Option<Memory>,
    pub then: Then,
}

#[derive(Default)]
pub(crate) enum Then {
    #[default]
    GoOn,
    /// Take the messages that steer the run, ahead of a model request.
    TakeSteering,
    Pause(Vec<DeferredRequest>, Usage),
    /// End the run, unless a message has come to steer it.
    Complete(Usage),
}

/// The turn on which `claim` holds.
pub(crate) fn held<'a>(loaded: &'a Loaded, thread_id: &ThreadId, claim: &Claim) -> Result<&'a Turn, Rejection> {
    let turn = loaded.desks.get(thread_id).and_then(|desk| desk.turn.as_ref());
    let turn = turn.filter(|turn| matches!(&turn.stage, Stage::Claimed(held) if held == claim));
    turn.ok_or_else(|| Rejection::invalid_state("the run has ended"))
}

pub(crate) fn apply(batch: &mut Batch, op: &RunOp) -> Result<Result<Outcome, Rejection>, Outage> {
    let done = Ok(Ok(Outcome::recorded(None)));
    let steps = held(batch.loaded, &op.thread_id, &op.claim).map(|turn| turn.steps);
    let mut thread = AtDesk::open(batch, &op.thread_id);
    match (&op.action, steps, &mut thread.desk.turn) {
        (Action::Claim, Ok(_), _) => return done,
        (Action::Claim, _, Some(turn)) if turn.stage == Stage::Open && turn.run_id == op.run_id => {
            turn.stage = Stage::Claimed(op.claim.clone());
        }
        (_, Err(lost), _) => return Ok(Err(lost)),
        (Action::Step(number, _), Ok(steps), _) if *number < steps => return done,
        (Action::Step(_, step), ..) => take_step(&mut thread, op, step)?,
        (Action::Fail(failure, usage), ..) => {
            thread.keep_unsaid()?;
            end(&mut thread, op, *usage, Some(failure))?;
        }
    }
    thread.advance(None, None)?;
    done
}

fn take_step(thread: &mut AtDesk, op: &RunOp, step: &Step) -> Result<(), Outage> {
    if let Some(turn) = &mut thread.desk.turn {
        turn.steps += 1;
        turn.approved.clear();
        if let Some((_, next_part)) = &step.reply {
            (turn.requests, turn.next_part) = (turn.requests + 1, *next_part);
        }
    }
    thread.say(step.reply.iter().flat_map(|(parts, _)| parts.clone()))?;
    step.events.iter().try_for_each(|event| thread.emit(event.clone()))?;
    step.entries.iter().for_each(|entry| thread.remember(entry));
    if let Some(memory) = &step.memory {
        thread.desk.memory.clone_from(memory);
    }
    match &step.then {
        Then::TakeSteering => drop(thread.take(planner::steering(&thread.desk))),
        Then::Pause(requests, usage) => {
            let (run_id, thread_id) = (op.run_id.clone(), op.thread_id.clone());
            thread.emit(Event::RunPaused { run_id, thread_id, requests: requests.clone(), usage: Some(*usage) })?;
            thread.desk.turn.iter_mut().for_each(|turn| turn.stage = Stage::Paused);
        }
        Then::Complete(usage) if planner::steering(&thread.desk) == 0 => end(thread, op, Some(*usage), None)?,
        Then::Complete(_) | Then::GoOn => {}
    }
    Ok(())
}

fn end(thread: &mut AtDesk, op: &RunOp, usage: Option<Usage>, failure: Option<&Failure>) -> Result<(), Outage> {
    thread.emit(Event::RunEnded {
        run_id: op.run_id.clone(),
        thread_id: op.thread_id.clone(),
        status: if failure.is_some() { RunStatus::Failed } else { RunStatus::Completed },
        usage,
        error: failure.map(|failure| failure.message.clone()),
        reason: failure.map(|failure| crate::json::name_of(&failure.reason)),
    })?;
    thread.desk.turn = None;
    Ok(())
}
