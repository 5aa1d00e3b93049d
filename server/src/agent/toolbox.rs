//! The application's own tools, on MCP servers.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use artifactr_core::{Object, event::ToolStatus};
use reqwest::redirect::{Action, Attempt, Policy};
use rmcp::{
    RoleClient,
    model::{CallToolRequestParams, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};

use super::{ToolSpec, prompt::is_plain_name};

const LIST_WITHIN: Duration = Duration::from_secs(5);
const CALL_WITHIN: Duration = Duration::from_secs(120);
/// How long a list of tools is used, and how long a server that gave none is left alone.
const LIST_FOR: Duration = Duration::from_secs(60);
const DOWN_FOR: Duration = Duration::from_secs(5);
/// Between a server's name and its tool's, in the name that the agent calls.
const SEPARATOR: &str = "__";

/// An MCP server whose tools the agent may call.
#[derive(Clone)]
pub struct McpServer {
    /// The agent sees its tool `search` as `NAME__search`.
    pub name: String,
    /// Its Streamable HTTP endpoint.
    pub url: String,
    /// A bearer token for it.
    pub token: Option<String>,
    /// The tools that need no approval.
    pub safe: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Toolbox(Vec<Source>);

struct Source {
    server: McpServer,
    client: reqwest::Client,
    /// The tools as last listed, and when to ask again.
    listed: tokio::sync::Mutex<(Vec<ToolSpec>, Instant)>,
}

impl Toolbox {
    pub fn add(&mut self, server: McpServer) -> anyhow::Result<()> {
        let name = &server.name;
        let is_plain = !name.is_empty() && name.chars().all(|char| char.is_ascii_alphanumeric() || char == '-');
        ensure!(is_plain, "agent.mcp name `{name}` may hold only letters, digits and `-`");
        ensure!(self.0.iter().all(|source| source.server.name != *name), "agent.mcp name `{name}` is used twice");
        url::Url::parse(&server.url).with_context(|| format!("the url of agent.mcp `{name}`"))?;
        self.0.push(Source {
            server,
            client: reqwest::Client::builder().redirect(Policy::custom(within_origin)).build()?,
            listed: (Vec::new(), Instant::now()).into(),
        });
        Ok(())
    }

    pub async fn tools(&self) -> Vec<ToolSpec> {
        futures_util::future::join_all(self.0.iter().map(Source::tools)).await.concat()
    }

    pub fn needs_approval(&self, name: &str) -> bool {
        self.find(name).is_some_and(|(source, tool)| !source.server.safe.iter().any(|safe| safe == tool))
    }

    /// Makes a call, once. Whatever goes wrong is its result, for the model to deal with.
    pub async fn call(&self, name: &str, arguments: Object) -> (ToolStatus, String) {
        let Some((source, tool)) = self.find(name) else {
            return (ToolStatus::Retry, format!("There is no tool `{name}`. Use one of those that you were given."));
        };
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let called =
            tokio::time::timeout(CALL_WITHIN, async { anyhow::Ok(source.connect().await?.call_tool(request).await) });
        let server = &source.server.name;
        match called.await {
            Ok(Ok(Ok(result))) => {
                let texts: Vec<_> = result
                    .content
                    .iter()
                    .map(|block| block.as_text().map_or("[content that is not text]", |text| &text.text))
                    .collect();
                let text = result
                    .structured_content
                    .filter(|_| texts.is_empty())
                    .map_or_else(|| texts.join("\n"), |value| value.to_string());
                (if result.is_error == Some(true) { ToolStatus::Error } else { ToolStatus::Ok }, text)
            }
            Ok(Ok(Err(rmcp::ServiceError::McpError(error)))) => (ToolStatus::Retry, error.message.into()),
            Ok(Err(_)) => {
                (ToolStatus::Error, format!("The tool server `{server}` cannot be reached, so the call was not made."))
            }
            _ => (
                ToolStatus::Error,
                format!("The tool server `{server}` did not answer. The call may or may not have taken effect."),
            ),
        }
    }

    fn find<'a>(&self, name: &'a str) -> Option<(&Source, &'a str)> {
        let (server, tool) = name.split_once(SEPARATOR)?;
        Some((self.0.iter().find(|source| source.server.name == server)?, tool))
    }
}

impl Source {
    /// Each use has a session of its own, so that nothing a server keeps passes between tenants.
    async fn connect(&self) -> anyhow::Result<RunningService<RoleClient, ()>> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(&*self.server.url);
        config.auth_header.clone_from(&self.server.token);
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        let transport = StreamableHttpClientTransport::with_client(self.client.clone(), config);
        Ok(().serve_with_lifecycle(transport, lifecycle).await?)
    }

    async fn tools(&self) -> Vec<ToolSpec> {
        let (tools, expires) = &mut *self.listed.lock().await;
        if *expires <= Instant::now() {
            match tokio::time::timeout(LIST_WITHIN, self.list()).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(listed) => (*tools, *expires) = (listed, Instant::now() + LIST_FOR),
                Err(error) => {
                    // A URL may hold a secret.
                    let cause = format!("{error:#}")
                        .split(' ')
                        .filter(|word| !word.contains("://"))
                        .collect::<Vec<_>>()
                        .join(" ");
                    tracing::warn!(server = self.server.name, cause, "cannot list an MCP server's tools");
                    *expires = Instant::now() + DOWN_FOR;
                }
            }
        }
        tools.clone()
    }

    async fn list(&self) -> anyhow::Result<Vec<ToolSpec>> {
        let listed = self.connect().await?.list_all_tools().await?.into_iter().map(|tool| ToolSpec {
            name: [&self.server.name, SEPARATOR, &tool.name].concat(),
            description: tool.description.unwrap_or_default().into(),
            parameters: Object::clone(&tool.input_schema),
        });
        // One tool that providers refuse would fail every request.
        let is_callable = |spec: &ToolSpec| {
            let is_union = ["oneOf", "anyOf", "allOf"].iter().any(|keyword| spec.parameters.contains_key(*keyword));
            is_plain_name(&spec.name) && !is_union
        };
        let (callable, others): (Vec<_>, Vec<_>) = listed.partition(is_callable);
        for spec in others {
            tracing::warn!(tool = spec.name, "a tool is left out: models do not accept its name or its schema");
        }
        Ok(callable)
    }
}

/// A call's arguments go to no other server than the one that was configured.
fn within_origin(attempt: Attempt) -> Action {
    let stays = attempt.previous().iter().all(|earlier| earlier.origin() == attempt.url().origin());
    if stays && attempt.previous().len() < 10 { attempt.follow() } else { attempt.stop() }
}
