//! Artifacts as MCP resources, and watching them.

use std::{collections::HashMap, sync::Arc};

use artifactr_core::{Artifact, ArtifactId, Rejection, TenantId, WorkspaceId};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rmcp::{
    ErrorData,
    model::{ListResourcesResult, Resource},
};
use serde_json::json;

use crate::{ArtifactQuery, Caller, Delivery, Ended, Error, Follow, Server, Start, Workspace, WorkspacePage};

pub(super) const TEMPLATE: &str = "artifactr://{tenant}/{workspace}/artifacts/{id}";
pub(super) const MAX_WATCHED: usize = 1000;
const PAGE: usize = 200;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn uri_of(tenant: &str, workspace: &str, id: &str) -> String {
    let [tenant, workspace, id] = [tenant, workspace, id].map(|part| utf8_percent_encode(part, ESCAPED));
    format!("artifactr://{tenant}/{workspace}/artifacts/{id}")
}

fn parse(uri: &str) -> Option<(TenantId, WorkspaceId, ArtifactId)> {
    let mut parts =
        uri.strip_prefix("artifactr://")?.splitn(4, '/').map(|part| percent_decode_str(part).decode_utf8().ok());
    let (tenant, workspace, folder, id) = (parts.next()??, parts.next()??, parts.next()??, parts.next()??);
    (folder == "artifacts").then_some((tenant.parse().ok()?, workspace.parse().ok()?, id.parse().ok()?))
}

/// The artifact at `uri`, if the caller may read it.
pub(super) async fn read(server: &Server, caller: &Caller, uri: &str) -> Result<(Workspace, Arc<Artifact>), ErrorData> {
    let found = async {
        let (tenant, workspace, id) =
            parse(uri).ok_or_else(|| Rejection::invalid("uri", format!("must have the form {TEMPLATE}")))?;
        if tenant != caller.tenant {
            return Err(Rejection::forbidden("this resource is another tenant's").into());
        }
        let workspace = server.open(caller, workspace).await?;
        Ok((workspace.clone(), workspace.artifact(&id).await?))
    };
    found.await.map_err(|error| refuse(error, Some(uri)))
}

fn refuse(error: Error, uri: Option<&str>) -> ErrorData {
    let is_outage = matches!(error, Error::Outage(_));
    let rejection = error.into_rejection();
    let data = Some(json!({"uri": uri, "rejection": rejection}));
    if is_outage {
        ErrorData::internal_error(rejection.to_string(), data)
    } else {
        ErrorData::invalid_params(rejection.to_string(), data)
    }
}

/// A page of the artifacts that the caller may read. The cursor is the URI of the last one before.
pub(super) async fn list(
    server: &Server,
    caller: &Caller,
    cursor: Option<&str>,
) -> Result<ListResourcesResult, ErrorData> {
    let listed = async {
        let place = cursor
            .map(|cursor| parse(cursor).ok_or_else(|| Rejection::invalid("cursor", "is not one that this server gave")))
            .transpose()?;
        let (mut workspace_id, mut after) = place.map(|(_, workspace, id)| (workspace, id)).unzip();
        let mut resources = Vec::new();
        loop {
            if let Some(id) = workspace_id.clone() {
                let query = ArtifactQuery {
                    after: after.take(),
                    limit: Some((PAGE - resources.len()) as u64),
                    ..ArtifactQuery::default()
                };
                for artifact in server.open(caller, id.clone()).await?.artifacts(query).await? {
                    let resource =
                        Resource::new(uri_of(&caller.tenant, &id, &artifact.id), format!("{id}/{}", artifact.id));
                    resources.push(
                        resource.with_description(format!("A `{}`.", artifact.kind)).with_mime_type("application/json"),
                    );
                }
            }
            workspace_id =
                server.workspaces(caller, WorkspacePage { after: workspace_id, limit: Some(1) }).await?.pop();
            if resources.len() == PAGE || workspace_id.is_none() {
                let next_cursor = resources.get(PAGE - 1).map(|last| last.uri.clone());
                return Ok(ListResourcesResult { next_cursor, ..ListResourcesResult::with_all_items(resources) });
            }
        }
    };
    listed.await.map_err(|error| refuse(error, None))
}

/// Resources that a caller may read, with where each workspace's log stood when that was checked.
#[derive(Clone)]
pub(super) struct Watchlist(Vec<Watched>);

#[derive(Clone)]
struct Watched {
    workspace: Workspace,
    seq: u64,
    uris: HashMap<ArtifactId, String>,
}

impl Watchlist {
    pub async fn check(server: &Server, caller: &Caller, uris: &[String]) -> Result<Self, ErrorData> {
        if uris.len() > MAX_WATCHED {
            return Err(ErrorData::invalid_params(
                format!("a subscription is limited to {MAX_WATCHED} resources"),
                None,
            ));
        }
        let mut by_workspace = HashMap::new();
        for uri in uris {
            let (workspace, artifact) = read(server, caller, uri).await?;
            let seq = workspace.head_seq().await.map_err(|error| refuse(error, Some(uri)))?;
            let watched =
                by_workspace.entry(workspace.id().clone()).or_insert(Watched { workspace, seq, uris: HashMap::new() });
            watched.uris.insert(artifact.id.clone(), uri.clone());
        }
        Ok(Self(by_workspace.into_values().collect()))
    }

    /// Calls `notify` with the URI of each artifact event since the check, until it returns false
    /// or the server stops. Starting from the log leaves no gap after the acknowledgement.
    pub async fn watch<F: Future<Output = bool>>(self, notify: impl Fn(String) -> F) {
        match self.0.is_empty() {
            true => std::future::pending().await,
            false => drop(
                futures_util::future::select_all(self.0.into_iter().map(|watched| Box::pin(watched.watch(&notify))))
                    .await,
            ),
        }
    }
}

impl Watched {
    async fn watch<F: Future<Output = bool>>(mut self, notify: &impl Fn(String) -> F) {
        while let Err(Ended::TooSlow | Ended::Outage(_)) = self.follow(notify).await
            && !self.workspace.cell().node.closing.is_cancelled()
        {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    }

    async fn follow<F: Future<Output = bool>>(&mut self, notify: &impl Fn(String) -> F) -> Result<(), Ended> {
        let follow = Follow { start: Start::After(self.seq, None), threads: Some(Vec::new()), ..Follow::default() };
        let (_, mut subscription) = self.workspace.subscribe(follow).await.map_err(crate::Outage::new)?;
        loop {
            for delivery in subscription.next().await? {
                let Delivery::Events(events) = delivery else { continue };
                for event in &events.events {
                    if let Some(uri) = event.envelope()?.event.artifact_id().and_then(|id| self.uris.get(id)) {
                        tokio::select! {
                            biased;
                            delivered = notify(uri.clone()) => if !delivered { return Ok(()) },
                            ended = subscription.overflowed() => return Err(ended),
                        }
                    }
                    self.seq = event.seq;
                }
            }
        }
    }
}
