//! Threads, and what is posted to them.

use indexmap::IndexSet;

use super::{Context, Decision, runs};
use crate::{
    Entity, Event, MessageId, MessageKind, Outcome, Rejection, ThreadId,
    command::{CreateThread, PostMessage, RecordEvent, RenameThread, SetFocus, SetThreadMode},
};

/// A thread is rewritten with each of its messages, so what it holds stays small.
const MAX_TITLE_BYTES: usize = 4096;
const MAX_FOCUS: usize = 1000;

pub(super) fn create(cx: Context, create: &CreateThread) -> Result<Decision, Rejection> {
    let thread_id = create.thread_id.clone().unwrap_or_else(|| ThreadId::generate((cx.entropy)()));
    if cx.state.threads.get(&thread_id).is_some() {
        return Err(Rejection::already_exists(Entity::Thread, &thread_id));
    }
    let title = title(create.title.as_deref().unwrap_or_default())?;
    let outcome =
        Outcome::Recorded { seq: cx.seq_after(1), run_id: None, thread_id: Some(thread_id.clone()), message_id: None };
    Ok(Decision { outcome, ..cx.record([Event::ThreadCreated { thread_id, title }]) })
}

pub(super) fn rename(cx: Context, rename: &RenameThread) -> Result<Decision, Rejection> {
    let thread = cx.state.thread(&rename.thread_id)?;
    let title = title(&rename.title)?;
    Ok(cx.record((thread.title != title).then(|| Event::ThreadRenamed { thread_id: thread.id.clone(), title })))
}

pub(super) fn set_mode(cx: Context, set: &SetThreadMode) -> Result<Decision, Rejection> {
    let (thread, mode) = (cx.state.thread(&set.thread_id)?, set.mode);
    Ok(cx.record((thread.mode != mode).then(|| Event::ThreadModeChanged { thread_id: thread.id.clone(), mode })))
}

pub(super) fn set_focus(cx: Context, set: &SetFocus) -> Result<Decision, Rejection> {
    let thread = cx.state.thread(&set.thread_id)?;
    let artifact_ids: Vec<_> = set.artifact_ids.iter().collect::<IndexSet<_>>().into_iter().cloned().collect();
    if artifact_ids.len() > MAX_FOCUS {
        return Err(Rejection::invalid("artifact_ids", format!("is over the limit of {MAX_FOCUS} artifacts")));
    }
    artifact_ids.iter().try_for_each(|id| cx.state.artifact(id).map(drop))?;
    let changed = thread.focus != artifact_ids;
    Ok(cx.record(changed.then(|| Event::FocusChanged { thread_id: thread.id.clone(), artifact_ids })))
}

pub(super) fn post(cx: Context, post: &PostMessage) -> Result<Decision, Rejection> {
    let thread = cx.state.thread(&post.thread_id)?;
    let message_id = post.message_id.clone().unwrap_or_else(|| MessageId::generate((cx.entropy)()));
    if cx.past.message_exists {
        return Err(Rejection::already_exists(Entity::Message, &message_id));
    }
    let kind = post.kind.unwrap_or_default();
    let mut events = vec![Event::MessagePosted {
        thread_id: thread.id.clone(),
        message_id: message_id.clone(),
        content: post.content.clone(),
        run_id: cx.run_id(),
        kind,
        part: None,
    }];
    if let Some(run) = thread.run_id.as_ref().and_then(|id| cx.state.runs.get(id))
        && kind == MessageKind::Message
    {
        events.extend(runs::answers_from_message(run, &post.content));
    }
    let outcome = Outcome::Recorded {
        seq: cx.seq_after(events.len()),
        run_id: None,
        thread_id: None,
        message_id: Some(message_id),
    };
    Ok(Decision { events, patched: None, outcome })
}

pub(super) fn record(cx: Context, record: &RecordEvent) -> Result<Decision, Rejection> {
    cx.check_thread(record.thread_id.as_ref())?;
    let data = record.data.clone().unwrap_or_default();
    cx.limits.check("data", &data)?;
    let (thread_id, name) = (record.thread_id.clone(), record.name.clone());
    Ok(cx.record([Event::AppEvent { thread_id, run_id: cx.run_id(), name, data }]))
}

fn title(title: &str) -> Result<String, Rejection> {
    if title.len() > MAX_TITLE_BYTES {
        return Err(Rejection::invalid("title", format!("is over the limit of {MAX_TITLE_BYTES} bytes")));
    }
    Ok(title.into())
}
