//! What both protocols do with a request.

use artifactr_core::{Rejection, ThreadId};
use serde_json::Value;

use super::story::Story;
use crate::{
    Error, Follow, Start, Subscription, Workspace,
    runs::{Goal, Said},
};

pub(super) const NO_FRONTEND_TOOLS: &str =
    "frontend tools are not supported, as a run outlives any one client; give the server an [[agent.mcp]] instead";
pub(super) const NO_SYSTEM_MESSAGES: &str =
    "system messages are not supported; the agent's instructions are the server's";

/// A message that came in parts.
pub(super) fn said(id: String, parts: &[Value]) -> Result<Said, Rejection> {
    let texts: Option<Vec<_>> =
        parts.iter().map(|part| part["text"].as_str().filter(|_| part["type"] == "text")).collect();
    Ok(Said { id, text: texts.ok_or_else(not_text)?.join("\n") })
}

pub(super) fn not_text() -> Rejection {
    Rejection::invalid("messages", "only text is supported, not files, images or data")
}

/// Starts telling `goal` from the event after `after`.
pub(super) async fn follow(
    workspace: &Workspace,
    thread_id: &ThreadId,
    (after, goal): (u64, Goal),
) -> Result<(Story, Subscription), Error> {
    let follow = Follow {
        start: Start::After(after, None),
        threads: Some(vec![thread_id.clone()]),
        live: true,
        presence: false,
    };
    Ok((Story::new(workspace.clone(), thread_id.clone(), after, goal).await?, workspace.subscribe(follow).await?.1))
}
