//! A thread's history as an agent gets it.

use artifactr_core::{DeferredKind, json::excerpt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One message of the history.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// What a person said, after their name.
    User {
        text: String,
    },
    /// The server's notes on what others changed. A model takes them in the user's role.
    Notes {
        text: String,
    },
    Assistant {
        text: String,
        calls: Vec<ToolCall>,
        opaque: Option<Value>,
    },
    /// The result of a call in the assistant message before it.
    Tool {
        call_id: String,
        name: String,
        content: String,
    },
}

/// A call that an agent wants made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// May be left empty, and the server makes one.
    pub id: String,
    pub name: String,
    /// A JSON object, as text. If it is not one, the agent is told and can try again.
    pub arguments: String,
    /// Set if the agent made the call itself. It is then only logged.
    pub result: Option<String>,
    /// Set if this is no call to make but the agent's own request to a person, which pauses the run.
    pub interrupt: Option<DeferredKind>,
}

impl Message {
    /// The tool calls in it.
    pub fn calls(&self) -> &[ToolCall] {
        if let Self::Assistant { calls, .. } = self { calls } else { &[] }
    }

    pub(super) fn bytes(&self) -> usize {
        32 + match self {
            Self::User { text } | Self::Notes { text } | Self::Tool { content: text, .. } => text.len(),
            Self::Assistant { text, calls, .. } => {
                text.len() + calls.iter().map(|call| 64 + call.arguments.len()).sum::<usize>()
            }
        }
    }

    fn is_user(&self) -> bool {
        matches!(self, Self::User { .. } | Self::Notes { .. })
    }
}

/// Cuts a history down to about `budget` bytes. Old turns go first, then the oldest exchanges of
/// the latest turn; what a person last said stays, and no call is parted from its result.
pub(crate) fn fit(mut messages: Vec<Message>, budget: usize) -> Vec<Message> {
    for message in &mut messages {
        let (text, share) = match message {
            Message::User { text } | Message::Assistant { text, .. } => (text, budget / 2),
            Message::Tool { content: text, .. } | Message::Notes { text } => (text, budget / 4),
        };
        if text.len() > share {
            *text = excerpt(text, share) + "\n[The rest is left out: it does not fit the context.]";
        }
    }
    let Some(last_said) = messages.iter().rposition(|message| matches!(message, Message::User { .. })) else {
        return messages;
    };
    let turn_start = messages[..last_said]
        .iter()
        .rposition(|message| !matches!(message, Message::Notes { .. }))
        .map_or(0, |before| before + 1);
    let mut excess = messages.iter().map(Message::bytes).sum::<usize>().saturating_sub(budget);
    let mut droppable = |messages: &[Message], starts_unit: fn(&Message) -> bool| {
        let goes = |message: &&Message| {
            let goes = excess > 0 || !starts_unit(message);
            excess = excess.saturating_sub(message.bytes());
            goes
        };
        messages.iter().take_while(goes).count()
    };
    let old_turns = droppable(&messages[..turn_start], Message::is_user);
    let is_reply = |message: &Message| matches!(message, Message::Assistant { .. });
    let last_reply = messages.iter().rposition(is_reply).unwrap_or(0).max(last_said + 1);
    let old_exchanges = droppable(&messages[last_said + 1..last_reply], is_reply);
    messages.drain(last_said + 1..last_said + 1 + old_exchanges);
    messages.drain(..old_turns);
    messages
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `u`, `a` and `t` are messages of 100 bytes from the user, the assistant and a tool.
    fn check(history: &str, budget: usize, expected: &str) {
        let text = || "x".repeat(68);
        let messages = history.chars().map(|role| match role {
            'u' => Message::User { text: text() },
            'a' => Message::Assistant { text: text(), calls: Vec::new(), opaque: None },
            _ => Message::Tool { call_id: "c".into(), name: "n".into(), content: text() },
        });
        let role = |message: &Message| match message {
            Message::User { .. } | Message::Notes { .. } => 'u',
            Message::Assistant { .. } => 'a',
            Message::Tool { .. } => 't',
        };
        assert_eq!(fit(messages.collect(), budget).iter().map(role).collect::<String>(), expected);
    }

    #[test]
    fn old_turns_go_whole_and_the_history_starts_with_a_person() {
        check("uatauau", 700, "uatauau");
        check("uatauau", 600, "uau");
        check("atau", 700, "u");
    }

    #[test]
    fn a_long_turn_keeps_its_prompt_and_its_latest_exchanges() {
        check("uauatatatt", 600, "uatatt");
        check("uatatt", 300, "uatt");
    }
}
