//! Who acts, and how much they may do.

use std::{fmt, sync::Arc};

use macro_rules_attribute::apply;

use crate::{ActorId, RunId, ThreadId};

/// The author of an event.
#[apply(wire)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Actor {
    /// A person.
    User { id: ActorId, name: Option<String> },
    /// A thread's own agent.
    Agent {
        thread_id: ThreadId,
        run_id: Option<RunId>,
        #[serde(default = "assistant")]
        name: String,
        on_behalf_of: Option<Arc<Actor>>,
    },
    /// An agent that joined from outside, usually over MCP.
    ExternalAgent { client_id: ActorId, name: Option<String>, on_behalf_of: Option<Arc<Actor>> },
    /// A backend.
    System {
        #[serde(default = "system")]
        name: String,
    },
    /// A judge of others' work, which may only give feedback.
    Evaluator { name: ActorId, version: String },
}

#[cfg(feature = "schema")]
fn assistant() -> String {
    "assistant".into()
}

#[cfg(feature = "schema")]
fn system() -> String {
    "system".into()
}

impl Actor {
    /// This actor's identity, without its display name or run. Ids hold no control characters,
    /// so the separator keeps different actors apart.
    pub fn participant(&self) -> String {
        match self {
            Self::User { id, .. } => format!("user:{id}"),
            Self::Agent { thread_id, .. } => format!("agent:{thread_id}"),
            Self::ExternalAgent { client_id, on_behalf_of: None, .. } => format!("external:{client_id}"),
            Self::ExternalAgent { client_id, on_behalf_of: Some(person), .. } => {
                format!("external:{client_id}\t{}", person.participant())
            }
            Self::System { name } => format!("system:{}", escaped(name)),
            Self::Evaluator { name, version } => format!("evaluator:{name}\t{}", escaped(version)),
        }
    }

    /// Whether both are the same participant.
    pub fn is(&self, other: &Self) -> bool {
        self.participant() == other.participant()
    }

    /// Whether this is `other`, or acts for it directly or through another agent.
    pub fn acts_as(&self, other: &Self) -> bool {
        self.is(other) || self.on_behalf_of().is_some_and(|principal| principal.acts_as(other))
    }

    /// Whom an agent acts for.
    pub fn on_behalf_of(&self) -> Option<&Self> {
        match self {
            Self::Agent { on_behalf_of, .. } | Self::ExternalAgent { on_behalf_of, .. } => on_behalf_of.as_deref(),
            _ => None,
        }
    }

    /// Whether write policies and suggest mode apply to this actor.
    pub fn is_agent(&self) -> bool {
        matches!(self, Self::Agent { .. } | Self::ExternalAgent { .. })
    }

    /// The run in which a thread's agent acts.
    pub fn run_id(&self) -> Option<&RunId> {
        match self {
            Self::Agent { run_id, .. } => run_id.as_ref(),
            _ => None,
        }
    }
}

/// Text as it stands within a JSON string, and so without control characters.
fn escaped(text: &str) -> String {
    let quoted = crate::json::to_text(&text);
    quoted[1..quoted.len() - 1].into()
}

/// The name to show for an actor.
impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::User { id, name } | Self::ExternalAgent { client_id: id, name, .. } => name.as_deref().unwrap_or(id),
            Self::Agent { name, .. } | Self::System { name } => name,
            Self::Evaluator { name, .. } => name,
        })
    }
}

/// How much a caller may do in a workspace. Each level includes those before it.
#[apply(word)]
#[derive(Default, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Propose,
    #[default]
    Write,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Propose => "propose",
            Self::Write => "write",
        })
    }
}
