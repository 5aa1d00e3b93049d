//! Tools for threads, their runs, and feedback.

use artifactr_core::{
    ArtifactId, Command, MessageId, Object, RunId, ThreadId,
    command::{self, FeedbackTarget, TargetKind},
};
use futures_util::{TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Impact, Operation, Reply, page_size};
use crate::{Error, RunQuery, ThreadPage, json};

/// Declares a tool whose arguments are exactly a command's fields.
macro_rules! command_tools {
    ($($(#[$doc:meta])* $tool:ident: $name:literal, $impact:ident, $command:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        pub(super) struct $tool(command::$command);

        impl Operation for $tool {
            const NAME: &str = $name;
            const IMPACT: Impact = Impact::$impact;

            async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
                call.perform(Command::$command(self.0)).await
            }
        }
    )*};
}

command_tools! {
    /// Open a thread, in which to talk to people and to the workspace's own agent.
    OpenThread: "create_thread", Adds, CreateThread;
    /// Give a thread a new title.
    Rename: "rename_thread", Alters, RenameThread;
    /// Set whether agents' changes in a thread apply at once (`edit`) or become proposals (`suggest`).
    SetMode: "set_thread_mode", Alters, SetThreadMode;
    /// Set the artifacts whose changes a thread's agent is told of. This replaces the list.
    Focus: "set_focus", Alters, SetFocus;
    /// Post to a thread. A `message` (the default) is for the thread's agent too, and sets it to work; a `notice` only informs people.
    Post: "post_message", Adds, PostMessage;
    /// Answer a paused run, whose `pending` requests get_run shows: give `answer` to a question, or `approved` to an approval.
    Answer: "answer_deferred", Adds, AnswerDeferred;
    /// Stop a running or paused run.
    Stop: "stop_run", Alters, StopRun;
    /// Log an event of the application's own, with a name and any JSON as data.
    Record: "record_event", Adds, RecordEvent;
}

/// List the workspace's threads, each with its last activity and the state of its run.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListThreads(ThreadPage);

impl Operation for ListThreads {
    const NAME: &str = "list_threads";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let limit = page_size(self.0.limit);
        let threads = call.workspace.threads(ThreadPage { limit: Some(limit + 1), ..self.0 }).await?;
        Reply::list(stream::iter(threads.into_iter().map(|thread| Ok(json::to_value(&thread)))), limit, "id", "after")
            .await
    }
}

/// Get a thread's title, mode, focus and run. For its messages, use read_thread.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetThread {
    thread_id: ThreadId,
}

impl Operation for GetThread {
    const NAME: &str = "get_thread";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        Ok(Reply::item(&call.workspace.thread(&self.thread_id).await?))
    }
}

/// List the runs (turns) of the workspace's own agent.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListRuns(RunQuery);

impl Operation for ListRuns {
    const NAME: &str = "list_runs";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let limit = page_size(self.0.limit);
        let runs = call.workspace.runs(RunQuery { limit: Some(limit + 1), ..self.0 }).await?;
        Reply::list(runs.map_ok(|run| json::to_value(&run)), limit, "id", "after").await
    }
}

/// Get a run's status, and what it waits for if it is paused.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetRun {
    run_id: RunId,
}

impl Operation for GetRun {
    const NAME: &str = "get_run";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        Ok(Reply::item(&call.workspace.run(&self.run_id).await?))
    }
}

/// Give feedback of one of the types that list_types shows.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Feedback {
    feedback_type: String,
    #[schemars(with = "Target")]
    target: FeedbackTarget,
    /// It must fit the feedback type's schema.
    value: Option<Object>,
}

/// What it is about. An artifact takes artifact_id and version; a thread, thread_id; a turn, run_id; a message, message_id and thread_id.
#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used: clients cannot take the union itself")]
struct Target {
    kind: TargetKind,
    artifact_id: Option<ArtifactId>,
    version: Option<u64>,
    thread_id: Option<ThreadId>,
    run_id: Option<RunId>,
    message_id: Option<MessageId>,
}

impl Operation for Feedback {
    const NAME: &str = "give_feedback";
    const IMPACT: Impact = Impact::Adds;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let Self { feedback_type, target, value } = self;
        call.perform(Command::GiveFeedback(command::GiveFeedback { feedback_type, target, value })).await
    }
}
