//! A run's output as it is made. None of it is stored.

use macro_rules_attribute::apply;
use serde_json::Value;

use crate::{ArtifactId, Data};

/// A piece of a run's output. `part` is unique within the run, and `offset` counts the UTF-16
/// units of the part that came before `delta`, so a repeat is harmless.
#[apply(wire)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum LiveEvent {
    PartStarted {
        part: u32,
        part_kind: PartKind,
        tool_name: Option<String>,
    },
    TextDelta {
        part: u32,
        delta: String,
        offset: usize,
    },
    ThinkingDelta {
        part: u32,
        delta: String,
        offset: usize,
    },
    ToolArgsDelta {
        part: u32,
        delta: String,
        offset: usize,
    },
    PartEnded {
        part: u32,
    },
    /// An artifact as the agent is about to write it.
    Draft {
        kind: String,
        data: Data,
        artifact_id: Option<ArtifactId>,
    },
    /// Anything that the application's agent wants to show.
    AppLive {
        name: String,
        #[serde(default)]
        data: Value,
    },
}

/// What a part of a run's output holds.
#[apply(word)]
pub enum PartKind {
    Text,
    Thinking,
    ToolCall,
}

impl LiveEvent {
    /// The delta event for a part of this kind.
    pub fn delta(kind: PartKind, part: u32, delta: String, offset: usize) -> Self {
        match kind {
            PartKind::Text => Self::TextDelta { part, delta, offset },
            PartKind::Thinking => Self::ThinkingDelta { part, delta, offset },
            PartKind::ToolCall => Self::ToolArgsDelta { part, delta, offset },
        }
    }
}

/// One part of a run's output, put together from its live events.
#[apply(wire)]
pub struct Part {
    pub part: u32,
    pub kind: PartKind,
    pub tool_name: Option<String>,
    pub text: String,
    /// The length of `text` in UTF-16 units.
    pub length: usize,
    pub ended: bool,
}

/// The parts of a run's output so far, in order.
#[derive(Clone, Debug, Default)]
pub struct Parts(pub Vec<Part>);

impl Parts {
    /// Takes in one event. What is already there is passed over, and so is a delta that would
    /// leave a hole. Returns how many bytes of text it added.
    pub fn apply(&mut self, event: &LiveEvent) -> usize {
        match event {
            LiveEvent::PartStarted { part, part_kind, tool_name } => {
                if let Err(at) = self.find(*part) {
                    let (part, kind, tool_name) = (*part, *part_kind, tool_name.clone());
                    self.0.insert(at, Part { part, kind, tool_name, text: String::new(), length: 0, ended: false });
                }
            }
            LiveEvent::TextDelta { part, delta, offset }
            | LiveEvent::ThinkingDelta { part, delta, offset }
            | LiveEvent::ToolArgsDelta { part, delta, offset } => {
                return self.find(*part).map_or(0, |at| self.0[at].extend(delta, *offset));
            }
            LiveEvent::PartEnded { part } => {
                if let Ok(at) = self.find(*part) {
                    self.0[at].ended = true;
                }
            }
            LiveEvent::Draft { .. } | LiveEvent::AppLive { .. } => {}
        }
        0
    }

    fn find(&self, part: u32) -> Result<usize, usize> {
        self.0.binary_search_by_key(&part, |known| known.part)
    }
}

impl Part {
    fn extend(&mut self, delta: &str, offset: usize) -> usize {
        let Some(mut repeated) = self.length.checked_sub(offset) else { return 0 };
        let mut rest = delta.chars();
        while repeated > 0 {
            repeated = rest.next().map_or(0, |char| repeated.saturating_sub(char.len_utf16()));
        }
        let fresh = rest.as_str();
        self.text.push_str(fresh);
        self.length += fresh.encode_utf16().count();
        fresh.len()
    }
}
