//! Threads and runs.

use super::{Reply, all, events, listing, one};
use crate::{
    EventRange, RunQuery, ThreadPage,
    http::extract::{Opened, Query},
};

/// List threads.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/threads", tag = "threads", params(Query<ThreadPage>),
    responses((status = 200, description = "The threads, oldest first.", body = ref("#/components/schemas/ThreadList"))))]
pub async fn list_threads(opened: Opened, Query(page): Query<ThreadPage>) -> Reply {
    all(opened.workspace.threads(page).await?).await
}

/// Get a thread.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/threads/{thread_id}", tag = "threads",
    responses((status = 200, description = "The thread.", body = ref("#/components/schemas/Thread"))))]
pub async fn get_thread(Opened { workspace, path, .. }: Opened) -> Reply {
    one(&workspace.thread(&path.get("thread_id")?).await?)
}

/// Read the events of one thread, including the changes that were made from it.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/threads/{thread_id}/events", tag = "threads", params(Query<EventRange>),
    responses((status = 200, description = "The events, oldest first.", body = ref("#/components/schemas/EnvelopeList"))))]
pub async fn list_thread_events(Opened { workspace, path, .. }: Opened, Query(range): Query<EventRange>) -> Reply {
    events(workspace.thread_events(&path.get("thread_id")?, range).await?).await
}

/// List runs.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/runs", tag = "threads", params(Query<RunQuery>),
    responses((status = 200, description = "The runs, oldest first.", body = ref("#/components/schemas/RunList"))))]
pub async fn list_runs(opened: Opened, Query(query): Query<RunQuery>) -> Reply {
    listing(opened.workspace.runs(query).await?).await
}

/// Get a run.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/runs/{run_id}", tag = "threads",
    responses((status = 200, description = "The run.", body = ref("#/components/schemas/Run"))))]
pub async fn get_run(Opened { workspace, path, .. }: Opened) -> Reply {
    one(&workspace.run(&path.get("run_id")?).await?)
}
