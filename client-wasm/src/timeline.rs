//! What a thread shows: its messages, the agent's tool calls, and runs that did not complete.

use std::sync::Arc;

use artifactr_core::{
    Actor, Envelope, Event, MessageId, MessageKind, Part, PartKind, Run, RunId, RunStatus, ThreadId, event::ToolStatus,
};
use macro_rules_attribute::apply;

use crate::Map;

/// What is not in the log yet is ordered after all that is: first live output, then unsent messages.
const LIVE: u64 = 1 << 50;
pub const UNSENT: u64 = 1 << 51;

/// How many of a thread's items the cache keeps.
const CACHED_ITEMS: usize = 200;

/// One thing in a thread.
#[apply(crossing)]
pub struct Item {
    /// It stays the same as a streamed or unsent message becomes a stored one.
    pub key: String,
    /// Its `seq`, once it has one.
    pub order: u64,
    pub actor: Arc<Actor>,
    pub run_id: Option<RunId>,
    pub ts: Option<String>,
    pub body: ItemBody,
}

/// What an [`Item`] is.
#[apply(crossing)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ItemBody {
    Message {
        id: Option<MessageId>,
        content: String,
        kind: MessageKind,
        progress: Progress,
    },
    /// The agent's reasoning, which is there only while its run is running.
    Thinking {
        content: String,
    },
    /// `status` is null until the call returns or is answered, and `id` while it is being written.
    Tool {
        id: Option<String>,
        name: String,
        arguments: String,
        status: Option<ToolStatus>,
        result: Option<String>,
    },
    /// A run was stopped, or failed.
    Ended {
        status: RunStatus,
        error: Option<String>,
        reason: Option<String>,
    },
}

/// How far a message has come.
#[apply(word)]
pub enum Progress {
    Unsent,
    Streaming,
    Stored,
}

impl Item {
    /// The item that an event makes, if it makes one.
    pub fn of(envelope: &Envelope) -> Option<Self> {
        let tool = |run_id: &RunId, id: &String, name: &str, arguments: &str, status, result| {
            (
                format!("{run_id}:{id}"),
                ItemBody::Tool { id: Some(id.clone()), name: name.into(), arguments: arguments.into(), status, result },
            )
        };
        let (key, body) = match &envelope.event {
            Event::MessagePosted { message_id, content, run_id, kind, part, .. } => {
                let key = run_id
                    .as_ref()
                    .zip(*part)
                    .map_or_else(|| message_key(message_id), |(run_id, part)| part_key(run_id, part));
                (
                    key,
                    ItemBody::Message {
                        id: Some(message_id.clone()),
                        content: content.clone(),
                        kind: *kind,
                        progress: Progress::Stored,
                    },
                )
            }
            Event::ToolCalled { run_id, tool_call_id, tool_name, args_summary, .. } => {
                tool(run_id, tool_call_id, tool_name, args_summary, None, None)
            }
            Event::ToolReturned { run_id, tool_call_id, tool_name, status, summary, .. } => {
                tool(run_id, tool_call_id, tool_name, "", Some(*status), Some(summary.clone()))
            }
            Event::DeferredAnswered { run_id, tool_call_id, approved: Some(false), .. } => {
                tool(run_id, tool_call_id, "", "", Some(ToolStatus::Error), Some("Declined.".into()))
            }
            Event::DeferredAnswered { run_id, tool_call_id, answer, approved: None, .. } => tool(
                run_id,
                tool_call_id,
                "",
                "",
                Some(ToolStatus::Ok),
                Some(answer.as_str().map_or_else(|| crate::to_json(answer), Into::into)),
            ),
            Event::RunEnded { run_id, status, error, reason, .. } if *status != RunStatus::Completed => {
                (run_id.to_string(), ItemBody::Ended { status: *status, error: error.clone(), reason: reason.clone() })
            }
            _ => return None,
        };
        Some(Self {
            key,
            order: envelope.seq,
            actor: envelope.actor.clone(),
            run_id: envelope.run_id.clone(),
            ts: Some(envelope.ts.clone()),
            body,
        })
    }

    /// The item that shows a part of a run's live output. A finished tool call is shown by its events instead.
    pub fn live(run: &Run, part: &Part) -> Option<Self> {
        let content = part.text.clone();
        let body = match part.kind {
            PartKind::Text => {
                ItemBody::Message { id: None, content, kind: MessageKind::Message, progress: Progress::Streaming }
            }
            PartKind::Thinking => ItemBody::Thinking { content },
            PartKind::ToolCall if part.ended => return None,
            PartKind::ToolCall => ItemBody::Tool {
                id: None,
                name: part.tool_name.clone()?,
                arguments: content,
                status: None,
                result: None,
            },
        };
        let (key, order) = (part_key(&run.id, part.part), LIVE + u64::from(part.part));
        Some(Self { key, order, actor: run.actor.clone(), run_id: Some(run.id.clone()), ts: None, body })
    }
}

pub fn message_key(message_id: &MessageId) -> String {
    ["message:", message_id].concat()
}

pub fn part_key(run_id: &RunId, part: u32) -> String {
    format!("{run_id}.{part}")
}

/// The stored items of one thread that this client holds.
#[derive(Default)]
pub struct Timeline {
    /// It has all of the thread's events from this `seq` on.
    pub complete_from: u64,
    pub items: Map<String, Arc<Item>>,
}

/// The newest part of a timeline, as the cache holds it.
#[apply(stored)]
pub struct Recent {
    pub thread_id: ThreadId,
    complete_from: u64,
    items: Vec<Arc<Item>>,
}

impl Timeline {
    /// Takes in an event, in any order, and returns the key of the item that it changed.
    pub fn take(&mut self, envelope: &Envelope) -> Option<String> {
        let new = Arc::new(Item::of(envelope)?);
        let item = self.items.entry(new.key.clone()).or_insert_with(|| new.clone());
        // A call and its result are one item, whichever page of history comes first.
        if !Arc::ptr_eq(item, &new) {
            let later = if item.order < new.order { new } else { std::mem::replace(item, new) };
            if let (
                ItemBody::Tool { status, result, .. },
                ItemBody::Tool { status: ended @ Some(_), result: returned, .. },
            ) = (&mut Arc::make_mut(item).body, &later.body)
            {
                (*status, *result) = (*ended, returned.clone());
            }
        }
        Some(item.key.clone())
    }

    pub fn recent(&self, thread_id: &ThreadId, head_seq: u64) -> Recent {
        let since = |from: u64| self.items.values().filter(move |item| item.order >= from);
        let mut complete_from = self.complete_from;
        while since(complete_from).count() > CACHED_ITEMS {
            complete_from += 1 + head_seq.saturating_sub(complete_from) / 8;
        }
        Recent { thread_id: thread_id.clone(), complete_from, items: since(complete_from).cloned().collect() }
    }
}

impl From<Recent> for Timeline {
    fn from(recent: Recent) -> Self {
        Self {
            complete_from: recent.complete_from,
            items: recent.items.into_iter().map(|item| (item.key.clone(), item)).collect(),
        }
    }
}
