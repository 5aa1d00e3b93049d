//! Routes that belong to no one workspace.

use std::sync::Arc;

use artifactr_core::{Access, Actor, TenantId};
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Reply, all, one};
use crate::{
    Server, WorkspacePage,
    http::extract::{Query, Who},
};

/// Whom a token stands for.
#[derive(Serialize, JsonSchema)]
pub struct Me {
    tenant: TenantId,
    actor: Arc<Actor>,
    access: Access,
}

/// Who the caller is.
#[utoipa::path(get, path = "/v1/me", tag = "service",
    responses((status = 200, description = "The caller.", body = ref("#/components/schemas/Me"))))]
pub async fn get_me(Who(caller): Who) -> Reply {
    one(&Me { tenant: caller.tenant, actor: caller.actor, access: caller.access })
}

/// The kinds of artifact and the types of feedback, with their schemas.
#[utoipa::path(get, path = "/v1/types", tag = "service",
    responses((status = 200, description = "The types.", body = ref("#/components/schemas/Types"))))]
pub async fn get_types(_: Who, State(server): State<Server>) -> Reply {
    one(server.types())
}

/// The workspaces that the caller may open.
#[utoipa::path(get, path = "/v1/workspaces", tag = "service", params(Query<WorkspacePage>),
    responses((status = 200, description = "Their ids, in order.", body = ref("#/components/schemas/WorkspaceIdList"))))]
pub async fn list_workspaces(
    Who(caller): Who,
    State(server): State<Server>,
    Query(page): Query<WorkspacePage>,
) -> Reply {
    all(server.workspaces(&caller, page).await?).await
}
