//! What a remote agent is sent: the thread as AG-UI's `RunAgentInput`.

use std::collections::HashMap;

use artifactr_core::{DeferredKind, RunId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    agent::{APPROVED, DECLINED, Message, Request, ToolCall},
    runs::NO_RESULT,
};

/// What is kept with a remote agent's reply, beyond its text and calls.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Kept {
    pub run_id: Option<RunId>,
    /// Its interrupts as it sent them, each with the id of the call that stands for it here.
    pub interrupts: Vec<(String, Value)>,
    /// Results that it gave for calls of earlier replies, once those were approved.
    pub results: HashMap<String, String>,
    /// Whether its text came after the results of its own calls.
    pub text_last: bool,
}

impl Kept {
    fn with(message: &Message) -> Self {
        let Message::Assistant { opaque: Some(opaque), .. } = message else { return Self::default() };
        Self::deserialize(opaque).unwrap_or_default()
    }

    fn interrupt(&self, call_id: &str) -> Option<&Value> {
        self.interrupts.iter().find(|(call, _)| call == call_id).map(|(_, interrupt)| interrupt)
    }

    /// Whether a call was made up here, for an interrupt that was about none.
    fn made_up(&self, call_id: &str) -> bool {
        self.interrupt(call_id).is_some_and(|interrupt| interrupt["toolCallId"] != call_id)
    }
}

pub(super) fn run_input(request: Request, instructions: &str) -> Value {
    let Request { workspace, thread_id, run_id, .. } = request;
    let context = [("instructions", instructions), ("workspace", request.context)];
    let context = context.into_iter().filter(|(_, value)| !value.is_empty());
    let context: Vec<_> =
        context.map(|(description, value)| json!({"description": description, "value": value})).collect();
    // An agent that keeps state by thread must not mix up threads of one name in different workspaces.
    let unique_thread = hash(&format!("{}\n{}\n{thread_id}", workspace.tenant(), workspace.id()));
    let (messages, resume) = conversation(request.history, run_id);
    let mut input = json!({
        "protocolVersion": "1.0",
        "threadId": unique_thread,
        "runId": format!("{run_id}-{:08x}", rand::random::<u32>()),
        "state": {},
        "messages": messages,
        "tools": request.tools,
        "context": context,
        "forwardedProps": {
            "tenant": workspace.tenant(),
            "workspace_id": workspace.id(),
            "thread_id": thread_id,
            "actor": workspace.actor(),
            "access": workspace.access(),
        },
    });
    if !resume.is_empty() {
        input["resume"] = resume.into();
    }
    input
}

/// The history as AG-UI messages, and the answers to the last reply's interrupts.
fn conversation(history: &[Message], run_id: &RunId) -> (Vec<Value>, Vec<Value>) {
    let later_results: HashMap<_, _> = history.iter().flat_map(|message| Kept::with(message).results).collect();
    let last_reply = history.iter().rposition(|message| matches!(message, Message::Assistant { .. }));
    let (mut messages, mut resume) = (Vec::new(), Vec::new());
    for (at, message) in history.iter().enumerate() {
        let (text, calls) = match message {
            Message::Assistant { text, calls, .. } => (text, calls),
            Message::User { text } | Message::Notes { text } => {
                messages.push(json!({"role": "user", "content": text}));
                continue;
            }
            Message::Tool { .. } => continue,
        };
        let kept = Kept::with(message);
        let (before, after) = if kept.text_last { ("", &**text) } else { (&**text, "") };
        messages.extend(assistant(before, calls.iter().filter(|call| !kept.made_up(&call.id))));
        for (call, result) in calls.iter().zip(&history[at + 1..]) {
            let Message::Tool { content, .. } = result else { break };
            // An answer is given once, by the run that got it: again, it would have an approved call made twice.
            let is_due = Some(at) == last_reply && (kept.run_id.as_ref() == Some(run_id) || content == NO_RESULT);
            match kept.interrupt(&call.id) {
                Some(interrupt) if is_due => resume.push(answer(interrupt, call, content)),
                _ if kept.made_up(&call.id) => {}
                _ => messages.push(json!({"role": "tool", "toolCallId": call.id, "content": later_results.get(&call.id).unwrap_or(content)})),
            }
        }
        messages.extend(assistant(after, [].into_iter()));
    }
    // The history's start moves, and agents that keep state tell messages apart by id, so ids come from content.
    let mut previous = String::new();
    for message in &mut messages {
        let own = message.to_string();
        message["id"] = hash(&(std::mem::replace(&mut previous, own.clone()) + &own)).into();
    }
    (messages, resume)
}

fn assistant<'a>(text: &str, calls: impl Iterator<Item = &'a ToolCall>) -> Option<Value> {
    let calls: Vec<_> = calls.map(|call| json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})).collect();
    match calls.is_empty() {
        true => (!text.is_empty()).then(|| json!({"role": "assistant", "content": text})),
        false => Some(json!({"role": "assistant", "content": text, "toolCalls": calls})),
    }
}

fn answer(interrupt: &Value, call: &ToolCall, said: &str) -> Value {
    let wants_text = interrupt["responseSchema"].get("type").is_none_or(|kind| kind == "string");
    let payload = match (call.interrupt, said.strip_prefix(DECLINED).map(str::trim)) {
        _ if said == NO_RESULT => return json!({"interruptId": interrupt["id"], "status": "cancelled"}),
        (Some(DeferredKind::Approval), Some(reason)) if !reason.is_empty() => {
            json!({"approved": false, "reason": reason})
        }
        (Some(DeferredKind::Approval), _) => json!({"approved": said == APPROVED}),
        _ if wants_text => json!(said),
        _ => crate::tools::json_or_text(said),
    };
    json!({"interruptId": interrupt["id"], "status": "resolved", "payload": payload})
}

fn hash(text: &str) -> String {
    format!("{:032x}", xxh3_128(text.as_bytes()))
}
