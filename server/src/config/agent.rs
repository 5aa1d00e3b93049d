//! `[agent]`.

use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;

use super::secret;
use crate::{
    AgentSetup,
    agent::{McpServer, ModelAgent, ModelSettings, RemoteAgent},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AgentConfig {
    provider: Option<String>,
    model: Option<String>,
    base_url: Option<String>,
    api_key: Option<String>,
    api_key_env: Option<String>,
    instructions: Option<String>,
    max_output_tokens: Option<u32>,
    reasoning_effort: Option<String>,
    context_tokens: Option<usize>,
    max_requests: Option<u64>,
    max_retries: Option<usize>,
    stall_seconds: Option<f64>,
    run_seconds: Option<f64>,
    grace_seconds: Option<f64>,
    mcp: Vec<McpConfig>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct McpConfig {
    name: String,
    url: String,
    token: Option<String>,
    token_env: Option<String>,
    #[serde(default)]
    safe: Vec<String>,
}

impl AgentConfig {
    /// Puts `--model PROVIDER:NAME` in place. Another provider's address and key are not sent on.
    pub fn with_model(mut self, model: &str) -> anyhow::Result<Self> {
        let (provider, name) = model.split_once(':').context("--model takes PROVIDER:NAME, as in ollama:qwen3")?;
        if self.provider.as_deref().is_some_and(|configured| configured != provider) {
            (self.base_url, self.api_key, self.api_key_env) = (None, None, None);
        }
        *(if provider == "ag-ui" { &mut self.base_url } else { &mut self.model }) = Some(name.into());
        Ok(Self { provider: Some(provider.into()), ..self })
    }

    pub fn setup(self) -> anyhow::Result<AgentSetup> {
        let seconds = |key: &str, value: Option<f64>, default| {
            value.map_or(Ok(default), Duration::try_from_secs_f64).with_context(|| format!("agent.{key} is not a time"))
        };
        let provider =
            self.provider.context("agent.provider is missing; give openai, anthropic, ollama or ag-ui, for example")?;
        let defaults = ModelSettings::new(&provider, "");
        let settings = ModelSettings {
            model: self.model.unwrap_or_default(),
            base_url: self.base_url,
            api_key: self.api_key,
            api_key_env: self.api_key_env,
            instructions: self.instructions.unwrap_or_default(),
            max_output_tokens: self.max_output_tokens,
            reasoning_effort: self.reasoning_effort,
            max_retries: self.max_retries.unwrap_or(defaults.max_retries),
            stall_timeout: seconds("stall_seconds", self.stall_seconds, defaults.stall_timeout)?,
            ..defaults
        };
        let mut setup = if provider == "ag-ui" {
            AgentSetup::new(RemoteAgent::new(settings)?)
        } else {
            AgentSetup::new(ModelAgent::new(settings)?)
        };
        setup.max_requests = self.max_requests.unwrap_or(setup.max_requests);
        setup.context_bytes = self
            .context_tokens
            .map_or(setup.context_bytes, |tokens| tokens.saturating_mul(AgentSetup::BYTES_PER_TOKEN));
        setup.time_limit = seconds("run_seconds", self.run_seconds, setup.time_limit)?;
        setup.grace = seconds("grace_seconds", self.grace_seconds, setup.grace)?;
        for McpConfig { name, url, token, token_env, safe } in self.mcp {
            let token = secret("agent.mcp.token", token, token_env.as_deref())?;
            setup = setup.with_tools_of(McpServer { name, url, token, safe })?;
        }
        Ok(setup)
    }
}
