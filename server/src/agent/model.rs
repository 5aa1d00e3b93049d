//! The built-in agent: a language model, through the `genai` library.

use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use futures_util::StreamExt;
use genai::{
    Client, ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{
        ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, MessageContent, ReasoningEffort, StopReason, StreamEnd,
    },
    resolver::{AuthData, Endpoint},
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    Agent, Failure, Message, Output, Reason, Reply, Request, fit,
    prompt::Prompt,
    retry::{Retries, Setback, complaint},
    tool_deltas::Calls,
};

/// Anthropic requires a bound above the thinking budget, which is 24,000 at high effort. Every current model allows this one.
const ANTHROPIC_OUTPUT_TOKENS: u32 = 32_000;
/// How often the history is halved when the provider says that it is too long.
const MAX_HALVINGS: usize = 5;

/// Which model answers, and how.
#[derive(Clone)]
pub struct ModelSettings {
    /// `openai` (or anything that speaks its format), `anthropic`, `ollama`, `gemini`, and so on.
    pub provider: String,
    pub model: String,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    /// The environment variable that holds the key. The provider's usual one is read only if
    /// there is no `base_url`, so that its key never goes to another server.
    pub api_key_env: Option<String>,
    pub instructions: String,
    pub max_output_tokens: Option<u32>,
    /// `low`, `medium` or `high`, for a model that can think before it answers.
    pub reasoning_effort: Option<String>,
    pub max_retries: usize,
    /// How long the provider may send nothing.
    pub stall_timeout: Duration,
}

impl ModelSettings {
    /// The defaults for this provider's model.
    pub fn new(provider: &str, model: &str) -> Self {
        Self {
            provider: provider.into(),
            model: model.into(),
            base_url: None,
            api_key: None,
            api_key_env: None,
            instructions: String::new(),
            max_output_tokens: None,
            reasoning_effort: None,
            max_retries: 4,
            stall_timeout: Duration::from_secs(120),
        }
    }

    /// The key, if one is needed. A missing one fails the run, where the person who can mend it sees it.
    pub(super) fn key(&self, usual_variable: Option<&str>) -> Result<Option<String>, Failure> {
        let variable = self.api_key_env.as_deref().or(usual_variable.filter(|_| self.base_url.is_none()));
        let Some(variable) = variable.filter(|_| self.api_key.is_none()) else { return Ok(self.api_key.clone()) };
        let missing =
            || Failure::new(Reason::Configuration, format!("the server has no API key; set {variable} and restart it"));
        std::env::var(variable)
            .ok()
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty())
            .map(Some)
            .ok_or_else(missing)
    }
}

/// An [`Agent`] that is a language model.
pub struct ModelAgent {
    client: Client,
    adapter: AdapterKind,
    options: ChatOptions,
    settings: ModelSettings,
}

impl ModelAgent {
    /// Checks the settings. Nothing is sent until a run needs it.
    pub fn new(mut settings: ModelSettings) -> anyhow::Result<Self> {
        ensure!(!settings.model.is_empty(), "agent.model is missing");
        let adapter = match &*settings.provider {
            "ollama" => {
                settings.base_url.get_or_insert_with(|| "http://127.0.0.1:11434/v1".into());
                AdapterKind::OpenAI
            }
            name => AdapterKind::from_lower_str(name).with_context(|| {
                format!("agent.provider `{name}` is not known; for a server that speaks OpenAI's format, give `openai` and a `base_url`")
            })?,
        };
        if let Some(url) = &mut settings.base_url {
            let parsed = url::Url::parse(url).ok().filter(|url| url.scheme().starts_with("http"));
            let mut parsed = parsed.context("agent.base_url must be an http or https URL")?;
            parsed.set_path(&format!("{}/", parsed.path().trim_end_matches('/')));
            *url = parsed.into();
        }
        let mut options = ChatOptions::default().with_capture_usage(true).with_capture_reasoning_content(true);
        options.max_tokens =
            settings.max_output_tokens.or((adapter == AdapterKind::Anthropic).then_some(ANTHROPIC_OUTPUT_TOKENS));
        if let Some(effort) = &settings.reasoning_effort {
            options.reasoning_effort = Some(
                ReasoningEffort::from_keyword(effort).context("agent.reasoning_effort must be low, medium or high")?,
            );
        } else if ReasoningEffort::from_model_name(&settings.model).0.is_some()
            && !["anthropic", "gemini", "vertex", "bedrock", "ollama"]
                .iter()
                .any(|own| adapter.as_lower_str().starts_with(own))
        {
            // The library would cut `qwen3-max` into a model and an effort. A budget stops that, and OpenAI's format does not send it.
            options.reasoning_effort = Some(ReasoningEffort::Budget(0));
        }
        // Without a key, the library turns off OpenAI's prompt cache.
        if matches!(adapter, AdapterKind::OpenAI | AdapterKind::OpenAIResp)
            && (settings.base_url.is_none() || settings.model.starts_with("gpt-"))
        {
            options.prompt_cache_key = Some("artifactr".into());
        }
        Ok(Self { client: Client::new()?, adapter, options, settings })
    }

    async fn target(&self, key: Option<&str>) -> Result<ServiceTarget, Failure> {
        let model = ModelIden::new(self.adapter, self.settings.model.clone());
        let unusable = |error: genai::Error| Failure::new(Reason::Configuration, error.to_string());
        let mut target = self.client.resolve_service_target(model).await.map_err(unusable)?;
        target.auth = AuthData::from_single(key.unwrap_or("none"));
        if let Some(url) = &self.settings.base_url {
            target.endpoint = Endpoint::from_owned(url.clone());
        }
        Ok(target)
    }

    async fn attempt(
        &self,
        target: ServiceTarget,
        request: ChatRequest,
        output: &mut Output,
    ) -> Result<Reply, Setback> {
        // The library drops tool deltas that have no index and joins parallel calls that share
        // one, so OpenAI-style calls are read from the raw frames.
        let (frame_sender, mut frames) = mpsc::unbounded_channel();
        let options = self.options.clone().with_raw_frame_fn(move |_, frame| {
            if ["\"tool_calls\"", "\"reasoning_details\"", "\"finish_reason\":\"", "\"finish_reason\": \""]
                .iter()
                .any(|sign| frame.data.contains(sign))
            {
                let _ = frame_sender.send(frame.json().unwrap_or_default());
            }
        });
        let setback = |error, output: &Output| classify(error, output.is_empty());
        let mut stream = self
            .client
            .exec_chat_stream(target, request, Some(&options))
            .await
            .map_err(|error| setback(error, output))?
            .stream;
        let mut reading = Reading::default();
        loop {
            let event = tokio::select! {
                event = stream.next() => Some(event),
                Some(frame) = frames.recv() => reading.take_frame(&frame, output).map(|()| None)?,
                () = tokio::time::sleep(self.settings.stall_timeout) => return Err(Setback::stalled(self.settings.stall_timeout)),
            };
            match &event {
                Some(Some(Ok(ChatStreamEvent::Chunk(chunk)))) => output.text(&chunk.content)?,
                Some(Some(Ok(ChatStreamEvent::ReasoningChunk(chunk)))) => output.thinking(&chunk.content)?,
                _ => {}
            }
            std::iter::from_fn(|| frames.try_recv().ok()).try_for_each(|frame| reading.take_frame(&frame, output))?;
            match event {
                Some(Some(Ok(ChatStreamEvent::ToolCallChunk(chunk)))) if !reading.has_raw_calls => {
                    let genai::chat::ToolCall { call_id, fn_name, fn_arguments, .. } = chunk.tool_call;
                    match fn_arguments {
                        Value::String(so_far) => reading.calls.take_so_far(&call_id, &fn_name, &so_far, output)?,
                        whole if self.adapter == AdapterKind::Gemini => {
                            reading.calls.take_whole(call_id, fn_name, &whole, output)?
                        }
                        whole => reading.calls.take_so_far(&call_id, &fn_name, &whole.to_string(), output)?,
                    }
                }
                // The library ends Gemini's stream properly however it ended.
                Some(Some(Ok(ChatStreamEvent::End(StreamEnd {
                    captured_stop_reason: reason @ (None | Some(StopReason::Other(_))),
                    ..
                }))))
                    if self.adapter == AdapterKind::Gemini =>
                {
                    let gave_up = |reason| Setback::passing(Reason::Provider, format!("the model gave up: {reason}"));
                    return Err(reason.map_or_else(Setback::cut_short, gave_up));
                }
                Some(Some(Ok(ChatStreamEvent::End(end)))) => return Ok(self.reply(reading, end)?),
                Some(Some(Err(error))) => return Err(setback(error, output)),
                // Some servers leave out the closing `[DONE]`. Without a finish reason too, the reply was cut.
                Some(None) => {
                    let captured_stop_reason =
                        Some(reading.finish_reason.take().ok_or_else(Setback::cut_short)?.into());
                    return Ok(self.reply(reading, StreamEnd { captured_stop_reason, ..StreamEnd::default() })?);
                }
                _ => {}
            }
        }
    }

    fn reply(&self, reading: Reading, end: StreamEnd) -> Result<Reply, Failure> {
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
        let calls = reading.calls.finish();
        // Providers need thinking back only beside the tool calls that it led to.
        let mut parts = end.captured_content.map(MessageContent::into_parts).unwrap_or_default();
        parts.extend(reading.reasoning_details.into_iter().map(|detail| ContentPart::from_custom(detail, None)));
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
}

#[async_trait]
impl Agent for ModelAgent {
    async fn respond(&self, request: Request<'_>, output: &mut Output) -> Result<Reply, Failure> {
        let key = self.settings.key(self.adapter.default_key_env_name())?;
        let mut retries = Retries::new(self.settings.max_retries, key.as_deref());
        let (mut history, mut halvings) = (request.history.to_vec(), 0);
        loop {
            let prompt = Prompt { settings: &self.settings, adapter: self.adapter }.of(request, &history);
            match self.attempt(self.target(key.as_deref()).await?, prompt, output).await {
                Ok(reply) => return Ok(reply),
                Err(setback) if setback.failure.reason == Reason::ContextLength && halvings < MAX_HALVINGS => {
                    let half = history.iter().map(Message::bytes).sum::<usize>() / 2;
                    (history, halvings) = (fit(history, half.max(2048)), halvings + 1);
                }
                Err(setback)
                    if output.is_empty() && refuses_thinking(&setback.failure) && forget_thinking(&mut history) => {}
                Err(setback) => retries.after(setback, output.is_empty()).await?,
            }
        }
    }
}

/// Anthropic binds signed thinking to all that came before it, and the focus, the tools and a cut history change that.
fn refuses_thinking(failure: &Failure) -> bool {
    failure.reason == Reason::Provider && failure.message.contains("thinking") && failure.message.contains("block")
}

/// Returns whether there was any.
fn forget_thinking(history: &mut [Message]) -> bool {
    let thinking = history.iter_mut().filter_map(|message| match message {
        Message::Assistant { opaque, .. } => opaque.take(),
        _ => None,
    });
    thinking.count() > 0
}

#[derive(Default)]
struct Reading {
    calls: Calls,
    has_raw_calls: bool,
    finish_reason: Option<String>,
    /// Signed or encrypted reasoning, as OpenRouter streams it.
    reasoning_details: Vec<Value>,
}

impl Reading {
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

fn classify(error: genai::Error, nothing_came: bool) -> Setback {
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
