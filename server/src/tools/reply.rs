//! Tools' replies, sized for a model's context.

use artifactr_core::{Outcome, Rejection, Verdict, json::measure};
use futures_util::{Stream, StreamExt};
use serde::Serialize;
use serde_json::{Value, json};

use super::Effect;
use crate::{Error, Outage, json};

/// About the most text in one reply.
pub(super) const REPLY_BYTES: usize = 32 << 10;
/// A larger item of a list is abridged.
const ITEM_BYTES: usize = 8 << 10;

pub(crate) struct Reply {
    pub text: String,
    /// How to get the rest. It is kept apart so that `text` stays pure JSON lines.
    pub more: Option<String>,
    pub structured: Value,
    pub effect: Option<Effect>,
}

/// How many items a list has if the caller does not say, and at most.
pub(crate) fn page_size(limit: Option<u64>) -> u64 {
    limit.unwrap_or(50).clamp(1, 1000)
}

impl Reply {
    /// One thing, as a line of JSON.
    pub fn item(item: &impl Serialize) -> Self {
        let structured = abridged(json::to_value(item), REPLY_BYTES);
        Self { text: structured.to_string(), more: None, structured, effect: None }
    }

    /// Up to `limit` items as JSON lines, as many as fit. If `items` has more, the caller is told
    /// to pass the last one's `cursor` field as the argument `argument`.
    pub async fn list(
        items: impl Stream<Item = Result<Value, Outage>>,
        limit: u64,
        cursor: &str,
        argument: &str,
    ) -> Result<Self, Error> {
        let (mut items, mut taken, mut text, mut next) =
            (std::pin::pin!(items), Vec::<Value>::new(), String::new(), None);
        while let Some(item) = items.next().await {
            if taken.len() as u64 >= limit || text.len() >= REPLY_BYTES {
                next = taken.last().map(|last| last.get(cursor).unwrap_or(last).clone());
                break;
            }
            let item = abridged(item?, ITEM_BYTES);
            text += &format!("{}{item}", if taken.is_empty() { "" } else { "\n" });
            taken.push(item);
        }
        let more = match &next {
            Some(next) => Some(format!("There are more. Call again with {argument}={next}.")),
            None => taken.is_empty().then(|| "There are none.".into()),
        };
        Ok(Self { text, more, structured: json!({"items": taken, "next": next}), effect: None })
    }

    /// What a command did, in words.
    pub fn outcome(outcome: &Outcome) -> Self {
        let text = match outcome {
            Outcome::Applied { artifact_id, version, .. } => {
                format!("Artifact `{artifact_id}` is at version {version}.")
            }
            Outcome::Proposed { proposal_id, .. } => {
                format!(
                    "Nothing has changed yet: this is proposal `{proposal_id}`, for someone else to review. Do not send it again."
                )
            }
            Outcome::Resolved { proposal_id, decision: Verdict::Accept, .. } => {
                format!("Proposal `{proposal_id}` is accepted and applied.")
            }
            Outcome::Resolved { proposal_id, .. } => {
                format!("Proposal `{proposal_id}` is closed without being applied.")
            }
            Outcome::Recorded { seq: None, .. } => "It was already so.".into(),
            Outcome::Recorded { thread_id: Some(thread_id), .. } => format!("Thread `{thread_id}` is open."),
            Outcome::Recorded { seq: Some(seq), run_id: Some(run_id), .. } => {
                format!(
                    "Recorded. The thread's agent is at work in run `{run_id}`: follow it with wait_for_events, after_seq={seq}."
                )
            }
            Outcome::Recorded { seq: Some(seq), .. } => format!("Recorded at seq {seq}."),
        };
        Self { text, more: None, structured: json::to_value(outcome), effect: None }
    }

    /// All of its text, for a reader that takes one string.
    pub fn into_text(self) -> String {
        [self.text].into_iter().chain(self.more).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

/// A refusal, as a model reads it.
pub(crate) fn explain(rejection: &Rejection) -> String {
    format!("{}: {rejection}", json::to_value(rejection)["type"].as_str().unwrap_or_default())
}

/// Cuts the long strings, lists and maps in a value until it is about `max_bytes`, saying so where it does.
pub(super) fn abridged(mut value: Value, max_bytes: usize) -> Value {
    let mut allowance = max_bytes / 2;
    while measure(&value).bytes > max_bytes && allowance >= 64 {
        value = cut(&value, allowance, 0);
        allowance /= 4;
    }
    value
}

fn cut(value: &Value, allowance: usize, depth: usize) -> Value {
    // The top levels are our own fields, which all stay.
    let count = if depth < 2 { 64 } else { allowance / 64 };
    let left_out = |what: &str| Value::from(format!("[more {what} left out]"));
    match value {
        Value::String(text) if text.len() > allowance.max(300) => {
            format!("{}[more text left out]", artifactr_core::json::excerpt(text, allowance.max(256))).into()
        }
        Value::Array(items) => {
            let rest = (items.len() > count).then(|| left_out("items"));
            items.iter().take(count).map(|item| cut(item, allowance, depth + 1)).chain(rest).collect()
        }
        Value::Object(map) => {
            let rest = (map.len() > count).then(|| ("…".into(), left_out("keys")));
            map.iter()
                .take(count)
                .map(|(key, item)| (key.clone(), cut(item, allowance, depth + 1)))
                .chain(rest)
                .collect()
        }
        other => other.clone(),
    }
}
