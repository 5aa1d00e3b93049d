//! The built-in agent: a language model, through the `genai` library.

use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use genai::{
    Client, ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatOptions, ChatRequest, ReasoningEffort},
    resolver::{AuthData, Endpoint},
};
use serde_json::json;
use tokio::sync::mpsc;

use super::{
    Agent, Failure, Message, Output, Reason, Reply, Request, fit,
    prompt::Prompt,
    reading::{Reading, classify},
    retry::{Retries, Setback},
};

/// Anthropic requires a bound above the thinking budget, which is 24,000 at high effort. Every current model allows this one.
const ANTHROPIC_OUTPUT_TOKENS: u32 = 32_000;
/// How often the history is halved when the provider says that it is too long.
const MAX_HALVINGS: usize = 5;

/// Marks a reply that was made without the thinking before it, which would be refused again.
const AFRESH: &str = "afresh";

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
        let (frame_sender, frames) = mpsc::unbounded_channel();
        let options = self.options.clone().with_raw_frame_fn(move |_, frame| {
            if Reading::needs_raw(frame.data) {
                let _ = frame_sender.send(frame.json().unwrap_or_default());
            }
        });
        let response = self.client.exec_chat_stream(target, request, Some(&options)).await;
        let stream = response.map_err(|error| classify(error, output.is_empty()))?.stream;
        Reading::new(&self.settings, self.adapter).read(stream, frames, output).await
    }
}

#[async_trait]
impl Agent for ModelAgent {
    async fn respond(&self, request: Request<'_>, output: &mut Output) -> Result<Reply, Failure> {
        let key = self.settings.key(self.adapter.default_key_env_name())?;
        let mut retries = Retries::new(self.settings.max_retries, key.as_deref());
        let (mut history, mut halvings) = (request.history.to_vec(), 0);
        let afresh = history.iter().rposition(
            |message| matches!(message, Message::Assistant { opaque: Some(opaque), .. } if opaque[AFRESH] == true),
        );
        forget_thinking(&mut history[..afresh.unwrap_or(0)]);
        let mut is_afresh = false;
        loop {
            let prompt = Prompt { settings: &self.settings, adapter: self.adapter }.of(request, &history);
            match self.attempt(self.target(key.as_deref()).await?, prompt, output).await {
                Ok(mut reply) => {
                    if is_afresh {
                        reply.opaque.get_or_insert_default()[AFRESH] = json!(true);
                    }
                    return Ok(reply);
                }
                Err(setback) if setback.failure.reason == Reason::ContextLength && halvings < MAX_HALVINGS => {
                    let half = history.iter().map(Message::bytes).sum::<usize>() / 2;
                    (history, halvings) = (fit(history, half.max(2048)), halvings + 1);
                }
                Err(setback)
                    if output.is_empty() && refuses_thinking(&setback.failure) && forget_thinking(&mut history) =>
                {
                    is_afresh = true
                }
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
