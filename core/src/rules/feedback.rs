//! Feedback on artifacts, threads, turns and messages.

use serde_json::Value;

use super::{Context, Decision};
use crate::{
    Event, Rejection,
    command::{FeedbackTarget, GiveFeedback},
};

pub(super) fn give(cx: Context, give: &GiveFeedback) -> Result<Decision, Rejection> {
    let mut value = Value::Object(give.value.clone().unwrap_or_default());
    cx.limits.check("value", &value)?;
    cx.types.conform_feedback(&give.feedback_type, give.target.kind(), &mut value)?;
    let (thread_id, run_id) = match &give.target {
        FeedbackTarget::Artifact { artifact_id, version } => {
            if *version > cx.state.artifact(artifact_id)?.version {
                return Err(Rejection::no_version(artifact_id, *version));
            }
            (None, None)
        }
        FeedbackTarget::Thread { thread_id } => (Some(thread_id), None),
        FeedbackTarget::Turn { run_id } => (Some(&cx.run(run_id)?.thread_id), Some(run_id)),
        FeedbackTarget::Message { thread_id, run_id, .. } => (Some(thread_id), run_id.as_ref()),
    };
    cx.check_thread(thread_id)?;
    run_id.map(|id| cx.run(id)).transpose()?;
    Ok(cx.record([Event::FeedbackGiven {
        feedback_type: give.feedback_type.clone(),
        target: give.target.clone(),
        value: value.as_object_mut().map(std::mem::take).unwrap_or_default(),
        thread_id: thread_id.cloned(),
        run_id: run_id.cloned(),
    }]))
}
