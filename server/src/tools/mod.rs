//! The workspace as tools for a model. Each is defined once, for MCP clients and for the thread's own agent.

mod arguments;
mod artifacts;
mod log;
mod proposals;
mod reply;
mod threads;

use std::sync::LazyLock;

use artifactr_core::{ArtifactId, Command, CommandId, Object, Outcome, Rejection, ThreadId};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

pub(crate) use self::{
    arguments::{arguments_from_text, json_or_text, read as read_arguments},
    reply::{Reply, explain, page_size},
};
use crate::{
    Error, Workspace,
    agent::{ASK_USER, ToolSpec},
    runs::Known,
    schema,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    Mcp,
    Agent,
}

/// What a tool does to the workspace.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Impact {
    Reads,
    Adds,
    Alters,
}

/// Who calls a tool.
pub(crate) struct Call<'a> {
    pub workspace: &'a Workspace,
    pub command_id: CommandId,
    /// For a thread's own agent: its thread, and what it knows.
    pub thread: Option<(&'a ThreadId, &'a Known)>,
}

/// What a call means for what the thread's agent knows.
pub(crate) enum Effect {
    Read(ArtifactId, u64),
    /// A change made on version `base`, to this artifact if it existed.
    Changed {
        outcome: Outcome,
        artifact_id: Option<ArtifactId>,
        base: u64,
    },
}

/// A tool, as the type of its arguments. Its doc comment is what the model reads.
trait Operation: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const IMPACT: Impact;

    fn run(self, call: Call<'_>) -> impl Future<Output = Result<Reply, Error>> + Send;
}

type Run = for<'a> fn(Call<'a>, Object, &'a Object) -> BoxFuture<'a, Result<Reply, Error>>;

pub(crate) struct Tool {
    pub spec: ToolSpec,
    pub impact: Impact,
    for_agent: bool,
    run: Run,
}

impl Tool {
    fn of<T: Operation>(for_agent: bool) -> Self {
        let run: Run =
            |call, arguments, schema| Box::pin(async move { arguments::read::<T>(arguments, schema)?.run(call).await });
        Self { spec: spec::<T>(T::NAME), impact: T::IMPACT, for_agent, run }
    }

    pub async fn call(&self, call: Call<'_>, arguments: Object) -> Result<Reply, Error> {
        (self.run)(call, arguments, &self.spec.parameters).await
    }
}

pub(crate) static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    use self::{artifacts::*, log::*, proposals::*, threads::*};
    vec![
        Tool::of::<ListArtifacts>(true),
        Tool::of::<ReadArtifact>(true),
        Tool::of::<Create>(true),
        Tool::of::<EditText>(true),
        Tool::of::<EditData>(true),
        Tool::of::<Archive>(true),
        Tool::of::<ListRevisions>(false),
        Tool::of::<Restore>(false),
        Tool::of::<ListProposals>(false),
        Tool::of::<GetProposal>(false),
        Tool::of::<Respond>(false),
        Tool::of::<Withdraw>(false),
        Tool::of::<ListThreads>(false),
        Tool::of::<GetThread>(false),
        Tool::of::<ReadThread>(false),
        Tool::of::<OpenThread>(false),
        Tool::of::<Rename>(false),
        Tool::of::<SetMode>(false),
        Tool::of::<Focus>(false),
        Tool::of::<Post>(false),
        Tool::of::<ListRuns>(false),
        Tool::of::<GetRun>(false),
        Tool::of::<Answer>(false),
        Tool::of::<Stop>(false),
        Tool::of::<Feedback>(false),
        Tool::of::<Record>(false),
        Tool::of::<Overview>(false),
        Tool::of::<ReadEvents>(false),
        Tool::of::<WaitForEvents>(false),
    ]
});

pub(crate) fn find(name: &str, audience: Audience) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.spec.name == name && (tool.for_agent || audience == Audience::Mcp))
}

/// The tool whose arguments are a `T`.
pub(crate) fn spec<T: JsonSchema>(name: &str) -> ToolSpec {
    let mut parameters = schema::flat::<T>();
    let description =
        parameters.remove("description").and_then(|text| Some(text.as_str()?.to_owned())).unwrap_or_default();
    ToolSpec { name: name.into(), description, parameters }
}

/// Ask the people in this thread a question, and wait for the answer. Use it only when you cannot go on without one.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code, reason = "the arguments go to people as they came, and are only checked here")]
struct Question {
    question: String,
    /// Answers to offer.
    choices: Option<Vec<String>>,
}

static QUESTION: LazyLock<ToolSpec> = LazyLock::new(|| spec::<Question>(ASK_USER));

/// The tools of a thread's agent. It works in its own thread, so it has no say in which.
pub(crate) fn for_agent() -> Vec<ToolSpec> {
    let mut specs: Vec<_> = TOOLS.iter().filter(|tool| tool.for_agent).map(|tool| tool.spec.clone()).collect();
    for properties in specs.iter_mut().filter_map(|spec| spec.parameters.get_mut("properties")?.as_object_mut()) {
        properties.shift_remove("thread_id");
    }
    specs.push(QUESTION.clone());
    specs
}

pub(crate) fn check_question(arguments: &Object) -> Result<(), Rejection> {
    arguments::read::<Question>(arguments.clone(), &QUESTION.parameters).map(drop)
}

impl Call<'_> {
    async fn execute(&self, command: Command) -> Result<Outcome, Error> {
        Ok(self.workspace.execute(command, self.command_id.clone()).await?.into_result()?)
    }

    /// Executes a command, and says what it did.
    async fn perform(&self, command: Command) -> Result<Reply, Error> {
        Ok(Reply::outcome(&self.execute(command).await?))
    }
}
