//! What people can do to a run: answer it and stop it.

use serde_json::Value;

use super::{Context, Decision};
use crate::{
    DeferredKind, Entity, Event, Rejection, Run, RunStatus,
    command::{AnswerDeferred, StopRun},
};

pub(super) fn answer(cx: Context, answer: &AnswerDeferred) -> Result<Decision, Rejection> {
    let (run, id) = (cx.run(&answer.run_id)?, &answer.tool_call_id);
    if run.status != RunStatus::Paused {
        return Err(Rejection::invalid_state(format!("run `{}` is not paused, so it waits for no answer", run.id)));
    }
    let request = run.pending.iter().find(|request| request.tool_call_id == *id);
    let request = request.ok_or_else(|| Rejection::not_found(Entity::DeferredRequest, id))?;
    if run.answers.contains_key(id) {
        return Err(Rejection::invalid_state(format!("request `{id}` is already answered")));
    }
    match (request.kind, &answer.answer, answer.approved) {
        (DeferredKind::Question, Some(_), None) | (DeferredKind::Approval, _, Some(_)) => {}
        (DeferredKind::Question, ..) => {
            return Err(Rejection::invalid_state("a question takes `answer`, not `approved`"));
        }
        (DeferredKind::Approval, ..) => return Err(Rejection::invalid_state("an approval takes `approved`")),
    }
    let value = answer.answer.clone().unwrap_or_default();
    cx.limits.check("answer", &value)?;
    Ok(cx.record([answered(run, id, value, answer.approved)]))
}

/// A message to a paused thread answers the open questions and declines the open approvals.
pub(super) fn answers_from_message(run: &Run, content: &str) -> impl Iterator<Item = Event> {
    run.unanswered().map(move |request| match request.kind {
        DeferredKind::Question => answered(run, &request.tool_call_id, content.into(), None),
        DeferredKind::Approval => answered(run, &request.tool_call_id, Value::Null, Some(false)),
    })
}

fn answered(run: &Run, tool_call_id: &str, answer: Value, approved: Option<bool>) -> Event {
    let (run_id, thread_id) = (run.id.clone(), run.thread_id.clone());
    Event::DeferredAnswered { run_id, thread_id, tool_call_id: tool_call_id.into(), answer, approved }
}

pub(super) fn stop(cx: Context, stop: &StopRun) -> Result<Decision, Rejection> {
    let run = cx.run(&stop.run_id)?;
    if !run.status.is_active() {
        return Err(Rejection::not_found(Entity::RunningRun, &run.id));
    }
    let (run_id, thread_id, status) = (run.id.clone(), run.thread_id.clone(), RunStatus::Stopped);
    Ok(cx.record([Event::RunEnded { run_id, thread_id, status, usage: None, error: None, reason: None }]))
}
