//! Probes for an orchestrator. They need no token and tell nothing.

use std::time::Duration;

use artifactr_core::Rejection;
use axum::extract::State;

use super::refusal::Refusal;
use crate::{Outage, Server};

/// Whether the process is alive.
#[utoipa::path(get, path = "/healthz", tag = "operations", responses((status = 200, description = "It is.", body = str)))]
pub(super) async fn get_health() -> &'static str {
    "ok\n"
}

/// Whether this node should be sent requests: its database answers, and it is not stopping.
#[utoipa::path(get, path = "/readyz", tag = "operations", responses((status = 200, description = "It should.", body = str)))]
pub(super) async fn get_readiness(State(server): State<Server>) -> Result<&'static str, Refusal> {
    if server.node.draining.is_cancelled() {
        return Err(Rejection::Unavailable { message: "the server is stopping".into() }.into());
    }
    let ping = async { server.node.store.read().await?.ping().await };
    tokio::time::timeout(Duration::from_secs(3), ping).await.map_err(Outage::new)??;
    Ok("ready\n")
}
