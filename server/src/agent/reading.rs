//! A provider's stream, read into a reply.

use futures_util::StreamExt;
use genai::{
    adapter::AdapterKind,
    chat::{ChatStream, ChatStreamEvent, ContentPart, MessageContent, StopReason, StreamEnd, ToolCall},
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    Failure, ModelSettings, Output, Reason, Reply,
    retry::{Setback, complaint},
    tool_deltas::Calls,
};

pub(super) struct Reading<'a> {
    settings: &'a ModelSettings,
    adapter: AdapterKind,
    calls: Calls,
    has_raw_calls: bool,
    finish_reason: Option<String>,
    /// Signed or encrypted reasoning, as OpenRouter streams it.
    reasoning_details: Vec<Value>,
}

impl<'a> Reading<'a> {
    pub fn new(settings: &'a ModelSettings, adapter: AdapterKind) -> Self {
        Self {
            settings,
            adapter,
            calls: Calls::default(),
            has_raw_calls: false,
            finish_reason: None,
            reasoning_details: Vec::new(),
        }
    }

    /// The library drops tool deltas that have no index and joins parallel calls that share
    /// one, so OpenAI-style calls are read from the raw frames.
    pub fn needs_raw(frame: &str) -> bool {
        ["\"tool_calls\"", "\"reasoning_details\"", "\"finish_reason\":\"", "\"finish_reason\": \""]
            .iter()
            .any(|sign| frame.contains(sign))
    }

    pub async fn read(
        mut self,
        mut stream: ChatStream,
        mut frames: mpsc::UnboundedReceiver<Value>,
        output: &mut Output,
    ) -> Result<Reply, Setback> {
        let patience = self.settings.stall_timeout;
        loop {
            let event = tokio::select! {
                event = stream.next() => Some(event),
                Some(frame) = frames.recv() => self.take_frame(&frame, output).map(|()| None)?,
                () = tokio::time::sleep(patience) => return Err(Setback::stalled(patience)),
            };
            match &event {
                Some(Some(Ok(ChatStreamEvent::Chunk(chunk)))) => output.text(&chunk.content)?,
                Some(Some(Ok(ChatStreamEvent::ReasoningChunk(chunk)))) => output.thinking(&chunk.content)?,
                _ => {}
            }
            std::iter::from_fn(|| frames.try_recv().ok()).try_for_each(|frame| self.take_frame(&frame, output))?;
            match event {
                Some(Some(Ok(ChatStreamEvent::ToolCallChunk(chunk)))) => self.take_call(chunk.tool_call, output)?,
                Some(Some(Ok(ChatStreamEvent::End(end)))) => return self.end(end),
                Some(Some(Err(error))) => return Err(classify(error, output.is_empty())),
                // Some servers leave out the closing `[DONE]`. Without a finish reason too, the reply was cut.
                Some(None) => {
                    let captured_stop_reason = Some(self.finish_reason.take().ok_or_else(Setback::cut_short)?.into());
                    return self.end(StreamEnd { captured_stop_reason, ..StreamEnd::default() });
                }
                _ => {}
            }
        }
    }

    fn take_call(&mut self, call: ToolCall, output: &mut Output) -> Result<(), Failure> {
        let ToolCall { call_id, fn_name, fn_arguments, .. } = call;
        match fn_arguments {
            _ if self.has_raw_calls => Ok(()),
            whole if self.adapter == AdapterKind::Gemini => self.calls.take_whole(call_id, fn_name, &whole, output),
            Value::String(so_far) => self.calls.take_so_far(&call_id, &fn_name, &so_far, output),
            whole => self.calls.take_so_far(&call_id, &fn_name, &whole.to_string(), output),
        }
    }

    /// The library ends Gemini's stream properly however it ended.
    fn end(self, end: StreamEnd) -> Result<Reply, Setback> {
        match (self.adapter, &end.captured_stop_reason) {
            (AdapterKind::Gemini, None) => Err(Setback::cut_short()),
            (AdapterKind::Gemini, Some(reason @ StopReason::Other(_))) => {
                Err(Setback::passing(Reason::Provider, format!("the model gave up: {reason}")))
            }
            _ => Ok(self.reply(end)?),
        }
    }

    fn reply(self, end: StreamEnd) -> Result<Reply, Failure> {
        match end.captured_stop_reason {
            Some(StopReason::MaxTokens(_)) => Err(Failure::new(
                Reason::OutputLimit,
                "the reply reached the model's output limit; ask it to go on, or raise agent.max_output_tokens",
            )),
            Some(StopReason::ContentFilter(_)) => {
                Err(Failure::new(Reason::Provider, "the provider's content filter stopped the reply"))
            }
            _ => Ok(()),
        }?;
        let calls = self.calls.finish();
        // Providers need thinking back only beside the tool calls that it led to.
        let mut parts = end.captured_content.map(MessageContent::into_parts).unwrap_or_default();
        parts.extend(self.reasoning_details.into_iter().map(|detail| ContentPart::from_custom(detail, None)));
        for part in &mut parts {
            // The library cannot read its own JSON for this field, and does not need it back.
            if let ContentPart::Custom(custom) = part {
                custom.model_iden = None;
            }
        }
        if parts.is_empty() {
            parts.extend(end.captured_reasoning_content.map(ContentPart::ReasoningContent));
        }
        let opaque =
            (!calls.is_empty() && !parts.is_empty()).then(|| json!({"model": self.settings.model, "parts": parts}));
        let tokens = |count: Option<i32>| count.and_then(|count| count.try_into().ok()).unwrap_or(0);
        let usage = end.captured_usage.unwrap_or_default();
        Ok(Reply {
            calls,
            input_tokens: tokens(usage.prompt_tokens),
            output_tokens: tokens(usage.completion_tokens),
            opaque,
        })
    }

    fn take_frame(&mut self, frame: &Value, output: &mut Output) -> Result<(), Failure> {
        let choice = &frame["choices"][0];
        for delta in choice["delta"]["tool_calls"].as_array().into_iter().flatten() {
            self.has_raw_calls = true;
            self.calls.take_delta(delta, output)?;
        }
        for detail in choice["delta"]["reasoning_details"].as_array().into_iter().flatten() {
            self.take_detail(detail, output)?;
        }
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason.into());
        }
        Ok(())
    }

    /// A block of reasoning comes in pieces that share its `index` and `type`, and its signature covers the whole.
    fn take_detail(&mut self, piece: &Value, output: &mut Output) -> Result<(), Failure> {
        output.count(artifactr_core::json::measure(piece).bytes / 8)?;
        let same = |block: &&mut Value| {
            block["type"] == piece["type"] && block["index"] == piece["index"] && piece.get("data").is_none()
        };
        let Some(block) = self.reasoning_details.last_mut().filter(same).and_then(Value::as_object_mut) else {
            self.reasoning_details.push(piece.clone());
            return Ok(());
        };
        for (field, value) in piece.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            match (block.get_mut(field), value) {
                (Some(Value::String(text)), Value::String(more)) if field == "text" || field == "summary" => {
                    *text += more
                }
                _ => drop(block.insert(field.clone(), value.clone())),
            }
        }
        Ok(())
    }
}

pub(super) fn classify(error: genai::Error, nothing_came: bool) -> Setback {
    match error {
        genai::Error::HttpError { status, headers, body, .. } => Setback::status(status, &headers, &body),
        genai::Error::WebStream { error, .. } => match error.downcast() {
            Ok(inner) => classify(*inner, nothing_came),
            Err(error) => Setback::transport(&*error, nothing_came),
        },
        genai::Error::ChatResponse { body, .. } => {
            Setback::passing(Reason::Provider, format!("the provider failed in mid-reply: {}", complaint(&body)))
        }
        genai::Error::StreamParse { .. } => Failure::new(
            Reason::Provider,
            "the provider's stream cannot be read; check agent.provider and agent.base_url",
        )
        .into(),
        other => Failure::new(Reason::Provider, other.to_string()).into(),
    }
}
