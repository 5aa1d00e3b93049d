//! Vercel AI's UI message chunks, and the messages that they build.

use std::collections::HashSet;

use artifactr_core::{DeferredKind, Envelope, Event, PartKind, RunStatus, event::ToolStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::story::Beat;
use crate::agent::ASK_USER;

/// A message as `useChat` holds it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UiMessage {
    pub id: String,
    pub role: String,
    #[schemars(with = "Vec<artifactr_core::Object>")]
    pub parts: Vec<Value>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub metadata: Value,
}

/// Turns beats into chunks.
#[derive(Default)]
pub(super) struct Chunker {
    /// The calls in the client's current message. A result for any other would make it throw.
    pub calls: HashSet<String>,
    /// Those of them that the client knows to need an approval.
    pub asked: HashSet<String>,
    started: bool,
    in_step: bool,
    /// Whether the last step ends in an answer that the client gave, with nothing left to answer.
    ends_answered: bool,
}

impl Chunker {
    /// The stream's last chunks. A client sends its last step's answers by itself, again and again,
    /// unless another step follows them.
    pub fn finish(&self) -> Vec<Value> {
        match self.ends_answered {
            true => vec![json!({"type": "start-step"}), json!({"type": "finish", "messageMetadata": {}})],
            false => vec![json!({"type": "finish"})],
        }
    }

    pub fn chunks(&mut self, beat: Beat) -> Vec<Value> {
        let mut chunks = Vec::new();
        match &beat {
            Beat::Reply { id, run_id } if !self.started => {
                chunks.push(json!({"type": "start", "messageId": id, "messageMetadata": {"run_id": run_id}}))
            }
            Beat::Changed(envelope) if envelope.run_id.is_none() => return chunks,
            _ if !self.started => chunks.push(json!({"type": "start"})),
            _ => {}
        }
        self.started = true;
        self.ends_answered = matches!(beat, Beat::Ended { .. }) && !self.in_step && !self.calls.is_empty();
        match &beat {
            Beat::Open { .. } | Beat::Called { .. } if !std::mem::replace(&mut self.in_step, true) => {
                chunks.push(json!({"type": "start-step"}))
            }
            Beat::Returned { .. } | Beat::Answered { .. } => self.in_step = false,
            _ => {}
        }
        let of_part = |kind: PartKind, phase: &str| {
            format!("{}-{phase}", if kind == PartKind::Text { "text" } else { "reasoning" })
        };
        match beat {
            Beat::Open { id, kind } => chunks.push(json!({"type": of_part(kind, "start"), "id": id})),
            Beat::Delta { id, kind, text } => {
                chunks.push(json!({"type": of_part(kind, "delta"), "id": id, "delta": text}))
            }
            Beat::Close { id, kind } => chunks.push(json!({"type": of_part(kind, "end"), "id": id})),
            Beat::Called { id, name, arguments } => {
                let input = crate::tools::json_or_text(&arguments);
                // A question is the client's to answer; the server makes every other call.
                chunks.push(json!({"type": "tool-input-available", "toolCallId": id, "toolName": name, "input": input, "providerExecuted": name != ASK_USER}));
                self.calls.insert(id);
            }
            Beat::Returned { id, .. } | Beat::Answered { id, .. } if !self.calls.contains(&id) => {}
            Beat::Returned { id, status: ToolStatus::Ok, summary } => {
                chunks.push(json!({"type": "tool-output-available", "toolCallId": id, "output": summary}))
            }
            Beat::Returned { id, summary, .. } => {
                chunks.push(json!({"type": "tool-output-error", "toolCallId": id, "errorText": summary}))
            }
            Beat::Answered { id, answer, approved: None } => {
                chunks.push(json!({"type": "tool-output-available", "toolCallId": id, "output": answer}))
            }
            Beat::Answered { id, approved: Some(false), .. } if !self.asked.contains(&id) => {
                chunks.push(json!({"type": "tool-output-error", "toolCallId": id, "errorText": "Declined."}));
            }
            Beat::Answered { id, approved: Some(false), .. } => {
                chunks.push(json!({"type": "tool-output-denied", "toolCallId": id}))
            }
            Beat::Paused { requests, .. } => {
                self.asked.extend(requests.iter().map(|request| request.tool_call_id.clone()));
                let approvals = requests.into_iter().filter(|request| {
                    request.kind == DeferredKind::Approval && self.calls.contains(&request.tool_call_id)
                });
                chunks.extend(approvals.map(|request| json!({"type": "tool-approval-request", "approvalId": request.tool_call_id, "toolCallId": request.tool_call_id})));
            }
            Beat::Ended { status: RunStatus::Failed, error, .. } => {
                chunks.push(json!({"type": "error", "errorText": error.unwrap_or_default()}))
            }
            Beat::Changed(envelope) => chunks.extend(data_part(*envelope)),
            Beat::Reply { .. } | Beat::Answered { .. } | Beat::Ended { .. } => {}
        }
        chunks
    }
}

fn data_part(envelope: Envelope) -> Option<Value> {
    let kind = match &envelope.event {
        Event::ProposalCreated { .. } => "data-proposal",
        event => event.artifact_id().map(|_| "data-artifact")?,
    };
    Some(json!({"type": kind, "id": envelope.id, "data": envelope.event}))
}

impl UiMessage {
    /// Applies a chunk of stored history, as the client would.
    pub(super) fn apply(&mut self, mut chunk: Value) {
        let kind = chunk["type"].as_str().unwrap_or_default().to_owned();
        let call =
            self.parts.iter_mut().rfind(|part| part.get("toolCallId").is_some_and(|id| *id == chunk["toolCallId"]));
        match (&*kind, call) {
            ("start", _) => self.metadata = chunk["messageMetadata"].take(),
            ("error", _) => self.metadata["error"] = chunk["errorText"].take(),
            ("start-step", _) => self.parts.push(json!({"type": "step-start"})),
            ("text-delta", _) => self.parts.push(json!({"type": "text", "text": chunk["delta"], "state": "done"})),
            ("data-artifact" | "data-proposal", _) => self.parts.push(chunk),
            ("tool-input-available", _) => self.parts.push(json!({
                "type": format!("tool-{}", chunk["toolName"].as_str().unwrap_or_default()),
                "toolCallId": chunk["toolCallId"],
                "state": "input-available",
                "input": chunk["input"],
                "providerExecuted": chunk["providerExecuted"],
            })),
            ("tool-approval-request", Some(call)) => {
                (call["state"], call["approval"]) = ("approval-requested".into(), json!({"id": chunk["approvalId"]}))
            }
            ("tool-output-available" | "tool-output-error" | "tool-output-denied", Some(call)) => {
                call["state"] = kind.trim_start_matches("tool-").into();
                if let Some(approval) = call.get_mut("approval") {
                    approval["approved"] = (kind != "tool-output-denied").into();
                }
                for (field, value) in
                    ["output", "errorText"].into_iter().filter_map(|field| Some((field, chunk.get(field)?)))
                {
                    call[field] = value.clone();
                }
            }
            _ => {}
        }
    }
}
