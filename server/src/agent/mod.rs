//! The thread's agent: the [`Agent`] trait, and the two that come built in.
//!
//! An agent only answers one request at a time, as a model does. The server keeps the history,
//! makes the tool calls, pauses for people, and survives crashes, whichever agent it has.

mod conversation;
mod model;
mod output;
mod prompt;
mod reading;
mod remote;
mod retry;
mod tool_deltas;
mod toolbox;

use std::time::Duration;

use artifactr_core::{Object, RunId, ThreadId};
use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

pub(crate) use self::conversation::fit;
pub use self::{
    conversation::{Message, ToolCall},
    model::{ModelAgent, ModelSettings},
    output::{CallPart, Output},
    remote::RemoteAgent,
    toolbox::McpServer,
};
use crate::{Workspace, tools};

/// The tool that pauses a run with a question.
pub const ASK_USER: &str = "ask_user";

/// The result of an agent's own [interrupt](ToolCall::interrupt) once a person has approved it.
pub const APPROVED: &str = "Approved.";

/// How the result of a call that a person declined starts. Their reason, if any, follows.
pub const DECLINED: &str = "A person declined this call, so it was not made.";

/// What answers in a thread.
#[async_trait]
pub trait Agent: Send + Sync + 'static {
    /// Answers the conversation so far. Text written to `output` streams to viewers and becomes
    /// the agent's message. If the reply has tool calls, the server makes them and asks again;
    /// otherwise the run ends. When a run is stopped, this future is dropped.
    async fn respond(&self, request: Request<'_>, output: &mut Output) -> Result<Reply, Failure>;
}

/// What an agent is asked.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// A handle that acts as the agent, with the rights of whom it acts for, until the run ends.
    pub workspace: &'a Workspace,
    pub thread_id: &'a ThreadId,
    pub run_id: &'a RunId,
    /// How the workspace works and which kinds of artifact it has, for a system prompt.
    pub context: &'a str,
    /// The newest of the thread's history. Every tool call in it has its result.
    pub history: &'a [Message],
    pub tools: &'a [ToolSpec],
}

/// What an agent answers, beside the text that it wrote to its [`Output`].
#[derive(Debug, Default)]
pub struct Reply {
    pub calls: Vec<ToolCall>,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Anything that the agent needs back with this reply in later requests, such as signed thinking.
    pub opaque: Option<Value>,
}

/// A tool that an agent may call.
#[derive(Clone, Debug, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Object,
}

/// Why a run failed. Everyone in the workspace sees it, so it must hold no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
}

/// The `reason` of a failed run's `run_ended`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The key is missing or refused, or the model is not known.
    Configuration,
    /// The provider still limited the rate after every retry.
    RateLimited,
    /// The provider could not be reached, or kept failing.
    Unreachable,
    /// The provider refused the request, or sent what cannot be understood.
    Provider,
    /// The history did not fit the model's context, even when cut down.
    ContextLength,
    /// Nothing came for too long.
    Stalled,
    /// The stream ended before the reply did.
    CutShort,
    /// The reply reached the model's or the server's size limit.
    OutputLimit,
    StepLimit,
    TimeLimit,
    /// The node that drove the run died.
    Abandoned,
    /// The run outlasted a shutdown's grace period.
    Shutdown,
    Storage,
    /// An application's own agent gave up.
    Agent,
}

impl Failure {
    /// A failure with a message that tells a person what to do.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: artifactr_core::json::excerpt(&message.into(), 1000) }
    }
}

/// An agent, with the bounds on its runs and the application's tools.
pub struct AgentSetup {
    pub(crate) agent: Box<dyn Agent>,
    pub(crate) toolbox: toolbox::Toolbox,
    /// The most requests to the agent in one run.
    pub max_requests: u64,
    /// The longest that a run may go on without a pause.
    pub time_limit: Duration,
    /// The most history in one request.
    pub context_bytes: usize,
    /// How long runs get to finish when the server is stopped.
    pub grace: Duration,
}

impl AgentSetup {
    /// A careful guess: English has about four bytes to a token, and JSON and CJK text about three.
    pub const BYTES_PER_TOKEN: usize = 3;

    /// `agent`, with the default bounds.
    pub fn new(agent: impl Agent) -> Self {
        Self {
            agent: Box::new(agent),
            toolbox: Default::default(),
            max_requests: 50,
            time_limit: Duration::from_secs(1800),
            context_bytes: 100_000 * Self::BYTES_PER_TOKEN,
            grace: Duration::from_secs(20),
        }
    }

    /// Lets the agent call an MCP server's tools.
    pub fn with_tools_of(mut self, server: McpServer) -> anyhow::Result<Self> {
        self.toolbox.add(server)?;
        Ok(self)
    }

    pub(crate) async fn tools(&self) -> Vec<ToolSpec> {
        tools::for_agent().into_iter().chain(self.toolbox.tools().await).collect()
    }
}
