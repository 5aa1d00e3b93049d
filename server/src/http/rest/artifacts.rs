//! Artifacts, their revisions, and proposals.

use super::{Reply, all, listing, one};
use crate::{
    ArtifactQuery, ProposalQuery, RevisionPage,
    http::extract::{Opened, Query},
};

/// List artifacts.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/artifacts", tag = "artifacts", params(Query<ArtifactQuery>),
    responses((status = 200, description = "The artifacts, oldest first.", body = ref("#/components/schemas/ArtifactList"))))]
pub async fn list_artifacts(opened: Opened, Query(query): Query<ArtifactQuery>) -> Reply {
    all(opened.workspace.artifacts(query).await?).await
}

/// Get an artifact.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/artifacts/{artifact_id}", tag = "artifacts",
    responses((status = 200, description = "The artifact.", body = ref("#/components/schemas/Artifact"))))]
pub async fn get_artifact(Opened { workspace, path, .. }: Opened) -> Reply {
    one(&workspace.artifact(&path.get("artifact_id")?).await?)
}

/// List an artifact's revisions.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/artifacts/{artifact_id}/revisions", tag = "artifacts", params(Query<RevisionPage>),
    responses((status = 200, description = "The revisions, oldest first.", body = ref("#/components/schemas/RevisionList"))))]
pub async fn list_revisions(Opened { workspace, path, .. }: Opened, Query(page): Query<RevisionPage>) -> Reply {
    listing(workspace.revisions(&path.get("artifact_id")?, page).await?).await
}

/// Get one version of an artifact.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/artifacts/{artifact_id}/revisions/{version}", tag = "artifacts",
    responses((status = 200, description = "The revision.", body = ref("#/components/schemas/Revision"))))]
pub async fn get_revision(Opened { workspace, path, .. }: Opened) -> Reply {
    one(&workspace.revision(&path.get("artifact_id")?, path.get("version")?).await?)
}

/// List proposals.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/proposals", tag = "proposals", params(Query<ProposalQuery>),
    responses((status = 200, description = "The proposals, oldest first.", body = ref("#/components/schemas/ProposalList"))))]
pub async fn list_proposals(opened: Opened, Query(query): Query<ProposalQuery>) -> Reply {
    listing(opened.workspace.proposals(query).await?).await
}

/// Get a proposal, with the data that it would give now or the reason why it no longer applies.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/proposals/{proposal_id}", tag = "proposals",
    responses((status = 200, description = "The proposal.", body = ref("#/components/schemas/ProposalPreview"))))]
pub async fn get_proposal(Opened { workspace, path, .. }: Opened) -> Reply {
    one(&workspace.proposal(&path.get("proposal_id")?).await?)
}
