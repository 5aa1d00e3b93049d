//! A thread's model history: entries in the journal, read back as a conversation that any provider accepts.

use std::collections::HashMap;

use artifactr_core::{Event, ThreadId, json::excerpt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Outage,
    agent::{Message, ToolCall},
    store::Position,
    workspace::Cell,
};

pub(crate) const NO_RESULT: &str = "The run was interrupted before this call returned. It may or may not have taken effect: \
                         check before you repeat it.";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Entry {
    /// The message at this `seq`.
    Posted {
        seq: u64,
    },
    Notes {
        text: String,
    },
    Assistant {
        text: String,
        calls: Vec<ToolCall>,
        opaque: Option<Value>,
    },
    Result {
        call_id: String,
        content: String,
    },
}

impl Entry {
    /// What the agent had said when it was cut off.
    pub fn interrupted(parts: &[(u32, String)]) -> Option<Self> {
        let text: String = parts.iter().map(|(_, text)| &**text).collect();
        (!text.trim().is_empty()).then(|| Self::Assistant { text, calls: Vec::new(), opaque: None })
    }
}

/// Refuses a row that is no entry.
pub(crate) fn check_transcript(body: &str) -> serde_json::Result<()> {
    serde_json::from_str::<Entry>(body).map(drop)
}

/// A thread's entries, newest first, a page at a time.
struct Backwards<'a> {
    cell: &'a Cell,
    thread_id: &'a ThreadId,
    at: Position,
    page: std::vec::IntoIter<crate::store::Row>,
}

impl<'a> Backwards<'a> {
    fn new(cell: &'a Cell, thread_id: &'a ThreadId) -> Self {
        Self { cell, thread_id, at: Position { seq: u64::MAX, step: 0 }, page: Default::default() }
    }

    /// The next entry, with the size of its JSON.
    async fn next(&mut self) -> Result<Option<(Entry, usize)>, Outage> {
        if self.page.len() == 0 {
            let mut conn = self.cell.node.store.read().await?;
            self.page = conn.transcript_before(self.cell.number(), self.thread_id, self.at).await?.into_iter();
        }
        let Some(row) = self.page.next() else { return Ok(None) };
        self.at = row.at;
        Ok(Some((serde_json::from_str(&row.body)?, row.body.len())))
    }
}

/// The tool calls of the agent's last reply.
pub(super) async fn last_calls(cell: &Cell, thread_id: &ThreadId) -> Result<Vec<ToolCall>, Outage> {
    let mut entries = Backwards::new(cell, thread_id);
    while let Some((entry, _)) = entries.next().await? {
        if let Entry::Assistant { calls, .. } = entry {
            return Ok(calls);
        }
    }
    Ok(Vec::new())
}

/// The newest history that fits `budget` bytes. The latest message is always in it.
pub(super) async fn read(cell: &Cell, thread_id: &ThreadId, budget: usize) -> Result<Vec<Message>, Outage> {
    let (mut entries, mut kept, mut seqs, mut bytes) = (Backwards::new(cell, thread_id), Vec::new(), Vec::new(), 0);
    while let Some((entry, size)) = entries.next().await? {
        // Results are cut to fit later, so a large one must not crowd out the call that it answers.
        bytes += size.min(budget / 4);
        match entry {
            _ if bytes > budget && !seqs.is_empty() => break,
            Entry::Posted { seq } => seqs.push(seq),
            _ if bytes > budget => continue,
            _ => {}
        }
        kept.push(entry);
    }
    let posted = posted_texts(cell, seqs, budget).await?;
    Ok(crate::agent::fit(converse(kept.into_iter().rev(), &posted), budget))
}

/// The text of each message in `seqs`, which are newest first, until `budget` is spent.
async fn posted_texts(cell: &Cell, seqs: Vec<u64>, budget: usize) -> Result<HashMap<u64, String>, Outage> {
    let (mut texts, mut bytes) = (HashMap::new(), 0);
    for chunk in seqs.chunks(32) {
        let mut unread: Vec<_> = chunk.to_vec();
        unread.sort_unstable();
        while !unread.is_empty() {
            let events = cell.node.store.read().await?.events_at(cell.number(), &unread).await?;
            unread.drain(..events.len());
            for envelope in events.iter().map(|event| event.envelope()) {
                let envelope = envelope?;
                let Event::MessagePosted { content, .. } = envelope.event else { continue };
                let text = format!("{}: {}", envelope.actor, excerpt(&content, budget));
                bytes += text.len();
                texts.insert(envelope.seq, text);
            }
        }
        if bytes > budget {
            break;
        }
    }
    Ok(texts)
}

/// Puts entries, oldest first, in the order that providers require: each call is followed at once
/// by its result. Notes go before the messages that they came with.
fn converse(entries: impl Iterator<Item = Entry>, posted: &HashMap<u64, String>) -> Vec<Message> {
    let mut messages: Vec<Message> = Vec::new();
    for entry in entries {
        match entry {
            Entry::Notes { text } => {
                let said = messages.iter().rev().take_while(|message| matches!(message, Message::User { .. })).count();
                messages.insert(messages.len() - said, Message::Notes { text });
            }
            Entry::Posted { seq } => match posted.get(&seq) {
                Some(text) => messages.push(Message::User { text: text.clone() }),
                None => messages.clear(),
            },
            Entry::Assistant { text, calls, opaque } => {
                let unanswered = |call: &ToolCall| Message::Tool {
                    call_id: call.id.clone(),
                    name: call.name.clone(),
                    content: NO_RESULT.into(),
                };
                let results: Vec<_> = calls.iter().map(unanswered).collect();
                messages.push(Message::Assistant { text, calls, opaque });
                messages.extend(results);
            }
            Entry::Result { call_id: id, content: result } => {
                let since_reply =
                    messages.iter_mut().rev().take_while(|message| !matches!(message, Message::Assistant { .. }));
                for message in since_reply {
                    if let Message::Tool { call_id, content, .. } = message
                        && *call_id == id
                    {
                        content.clone_from(&result);
                    }
                }
            }
        }
    }
    messages
}
