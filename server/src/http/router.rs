//! Every route.

use axum::{Router, middleware, routing::get};
use utoipa_axum::{router::OpenApiRouter, routes};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::{chat, guard, mcp, openapi, ops, refusal, rest, socket, sse};
use crate::Server;

/// The routes that the OpenAPI document describes.
pub(super) fn described() -> OpenApiRouter<Server> {
    OpenApiRouter::new()
        .routes(routes!(rest::service::get_me))
        .routes(routes!(rest::service::get_types))
        .routes(routes!(rest::service::list_workspaces))
        .routes(routes!(rest::log::send_command))
        .routes(routes!(rest::log::get_snapshot))
        .routes(routes!(rest::log::list_events))
        .routes(routes!(rest::artifacts::list_artifacts))
        .routes(routes!(rest::artifacts::get_artifact))
        .routes(routes!(rest::artifacts::list_revisions))
        .routes(routes!(rest::artifacts::get_revision))
        .routes(routes!(rest::artifacts::list_proposals))
        .routes(routes!(rest::artifacts::get_proposal))
        .routes(routes!(rest::threads::list_threads))
        .routes(routes!(rest::threads::get_thread))
        .routes(routes!(rest::threads::list_thread_events))
        .routes(routes!(rest::threads::list_runs))
        .routes(routes!(rest::threads::get_run))
        .routes(routes!(socket::open_socket))
        .routes(routes!(sse::follow_events))
        .routes(routes!(chat::ag_ui::run_agent))
        .routes(routes!(chat::vercel::send_chat))
        .routes(routes!(chat::vercel::resume_chat))
        .routes(routes!(chat::vercel::list_chat_messages))
        .routes(routes!(ops::get_health))
        .routes(routes!(ops::get_readiness))
}

impl Server {
    /// WebSocket, REST, SSE, MCP and the chat adapters, to serve or to merge into an application's router.
    pub fn router(&self) -> Router {
        let docs = SwaggerUi::new("/v1/docs").config(Config::from("/v1/openapi.json").validator_url("none"));
        Router::from(described())
            .route("/v1/openapi.json", get(openapi::get_document))
            .route("/mcp", mcp::endpoint(self))
            .route("/.well-known/oauth-protected-resource", get(mcp::get_resource_metadata))
            .route("/.well-known/oauth-protected-resource/mcp", get(mcp::get_resource_metadata))
            .route("/v1/{*unknown}", axum::routing::any(refusal::no_route))
            .merge(docs)
            .method_not_allowed_fallback(refusal::wrong_method)
            .layer(middleware::from_fn_with_state(self.clone(), guard::check))
            .with_state(self.clone())
    }
}
