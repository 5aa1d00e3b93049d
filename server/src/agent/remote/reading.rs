//! What a remote agent sends back: AG-UI events, read into live output and a reply.

use artifactr_core::{DeferredKind, RunId};
use serde_json::{Value, json};

use super::{input::Kept, nonsense};
use crate::agent::{ASK_USER, Failure, Output, Reason, Reply, ToolCall, retry::complaint, tool_deltas::Calls};

#[derive(Default)]
pub(super) struct Reading {
    calls: Calls,
    kept: Kept,
    message_id: Value,
    has_own_results: bool,
}

impl Reading {
    /// Takes one event, and says whether it finishes the run. Kinds that mean nothing here are passed over.
    pub fn take(&mut self, event: &Value, output: &mut Output) -> Result<bool, Failure> {
        let text =
            |field: &str| event[field].as_str().ok_or_else(|| nonsense(&format!("{} has no `{field}`", event["type"])));
        let delta = event["delta"].as_str().unwrap_or_default();
        match event["type"].as_str().ok_or_else(|| nonsense("an event has no `type`"))? {
            "TEXT_MESSAGE_CONTENT" => self.say(event, text("delta")?, output)?,
            "TEXT_MESSAGE_CHUNK" => self.say(event, delta, output)?,
            "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK" | "THINKING_TEXT_MESSAGE_CONTENT" => {
                output.thinking(delta)?
            }
            "TEXT_MESSAGE_END" | "REASONING_MESSAGE_END" => output.end_part(),
            "TOOL_CALL_START" => self.calls.take_so_far(text("toolCallId")?, text("toolCallName")?, "", output)?,
            "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK" => {
                if let (Some(id), Some(name)) = (event["toolCallId"].as_str(), event["toolCallName"].as_str()) {
                    self.calls.take_so_far(id, name, "", output)?;
                }
                if !self.calls.take_more(event["toolCallId"].as_str(), delta, output)? {
                    return Err(nonsense("arguments came for a tool call that was not started"));
                }
            }
            "TOOL_CALL_RESULT" => self.take_result(text("toolCallId")?, &event["content"]),
            "CUSTOM" => output.app_live(text("name")?, event["value"].clone())?,
            "RUN_ERROR" => {
                return Err(Failure::new(Reason::Agent, format!("the remote agent failed: {}", complaint(event))));
            }
            "RUN_FINISHED" if event["outcome"]["type"] == "cancelled" => {
                return Err(Failure::new(Reason::Agent, "the remote agent cancelled its run"));
            }
            "RUN_FINISHED" => return Ok(true),
            _ => {}
        }
        Ok(false)
    }

    fn say(&mut self, event: &Value, delta: &str, output: &mut Output) -> Result<(), Failure> {
        if event.get("messageId").is_some_and(|id| std::mem::replace(&mut self.message_id, id.clone()) != *id) {
            output.end_part();
        }
        self.kept.text_last = self.has_own_results;
        output.text(delta)
    }

    fn take_result(&mut self, call_id: &str, content: &Value) {
        let content =
            artifactr_core::json::excerpt(&content.as_str().map_or_else(|| content.to_string(), Into::into), 64 << 10);
        match self.calls.get_mut(call_id) {
            Some(call) => (call.result, self.has_own_results) = (Some(content), true),
            None if self.kept.results.len() < 64 => drop(self.kept.results.insert(call_id.into(), content)),
            None => {}
        }
    }

    /// The reply, given the `RUN_FINISHED` event.
    pub fn finish(mut self, event: &Value, run_id: &RunId) -> Result<Reply, Failure> {
        let mut questions = Vec::new();
        for interrupt in event["outcome"]["interrupts"].as_array().into_iter().flatten() {
            if !interrupt["id"].is_string() || artifactr_core::json::measure(interrupt).depth > 64 {
                return Err(nonsense("an interrupt has no `id`, or is nested too deeply"));
            }
            let is_approval = interrupt["reason"] == "tool_call"
                || interrupt["responseSchema"]["properties"].get("approved").is_some();
            let call =
                match interrupt["toolCallId"].as_str().and_then(|id| self.calls.get_mut(id)).filter(|_| is_approval) {
                    Some(call) => call,
                    None => questions.push_mut(question(interrupt)),
                };
            (call.interrupt, call.result) =
                (Some(if is_approval { DeferredKind::Approval } else { DeferredKind::Question }), None);
            self.kept.interrupts.push((call.id.clone(), interrupt.clone()));
        }
        let calls = [self.calls.finish(), questions].concat();
        self.kept.text_last &= calls.iter().all(|call| call.result.is_some());
        self.kept.run_id = Some(run_id.clone());
        let tokens = |field: &str| {
            let counts = event["usage"].as_array().into_iter().flatten().filter_map(|usage| usage[field].as_u64());
            counts.fold(0, u64::saturating_add)
        };
        let opaque = Some(crate::json::to_value(&self.kept));
        Ok(Reply { calls, input_tokens: tokens("inputTokens"), output_tokens: tokens("outputTokens"), opaque })
    }
}

/// The call that stands for an interrupt which is about no call.
fn question(interrupt: &Value) -> ToolCall {
    let asked = interrupt.get("message").filter(|message| message.is_string()).unwrap_or(&interrupt["reason"]);
    let mut arguments = json!({"question": asked});
    let choices = ["enum", "examples"].into_iter().find_map(|keyword| interrupt["responseSchema"][keyword].as_array());
    if let Some(choices) = choices.filter(|choices| !choices.is_empty() && choices.iter().all(Value::is_string)) {
        arguments["choices"] = choices.clone().into();
    }
    ToolCall {
        id: format!("call_{:016x}", rand::random::<u64>()),
        name: ASK_USER.into(),
        arguments: arguments.to_string(),
        ..ToolCall::default()
    }
}
