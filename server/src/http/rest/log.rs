//! Commands, the log and the snapshot.

use artifactr_core::{
    ThreadId,
    frame::{CommandFrame, ServerFrame},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Reply, events, one};
use crate::{
    EventRange, Outage,
    http::{
        extract::{JsonBody, Opened, Query},
        refusal::refuse,
    },
};

#[derive(Deserialize, JsonSchema)]
pub struct ThreadFilter {
    /// Leave out other threads' messages and runs. May be repeated. Artifact and proposal events always come.
    thread_id: Option<Vec<ThreadId>>,
    /// Leave those out for every thread that `thread_id` does not name, even if it names none.
    #[serde(default)]
    filtered: bool,
}

impl ThreadFilter {
    pub fn threads(self) -> Option<Vec<ThreadId>> {
        self.thread_id.or(self.filtered.then(Vec::new))
    }
}

/// Send a command.
///
/// The result comes once it is on disk. Sending the same `command_id` again changes nothing and
/// returns the first result. A rejection is a result too, with a status that matches its type.
#[utoipa::path(post, path = "/v1/workspaces/{workspace_id}/commands", tag = "log",
    request_body(content = ref("#/components/schemas/CommandRequest"), content_type = "application/json"),
    responses((status = 200, description = "The command was applied.", body = ref("#/components/schemas/CommandResult"))))]
pub async fn send_command(opened: Opened, JsonBody(frame, _room): JsonBody<CommandFrame>) -> Reply {
    let result = opened.workspace.execute(frame.command, frame.command_id).await?;
    let rejection = result.rejection.clone();
    let response = one(&ServerFrame::CommandResult(result))?;
    Ok(match rejection {
        Some(rejection) => refuse(&rejection, response),
        None => response,
    })
}

/// Everything current, consistent at one `seq`.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/snapshot", tag = "log",
    responses((status = 200, description = "The snapshot.", body = ref("#/components/schemas/Snapshot"))))]
pub async fn get_snapshot(opened: Opened) -> Reply {
    let snapshot = opened.workspace.snapshot().await?;
    tokio::task::spawn_blocking(move || one(&snapshot)).await.map_err(Outage::new)?
}

/// Read the log.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/events", tag = "log", params(Query<EventRange>, Query<ThreadFilter>),
    responses((status = 200, description = "The events, oldest first.", body = ref("#/components/schemas/EnvelopeList"))))]
pub async fn list_events(opened: Opened, Query(range): Query<EventRange>, Query(filter): Query<ThreadFilter>) -> Reply {
    events(opened.workspace.events(range, filter.threads()).await?).await
}
