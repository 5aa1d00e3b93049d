//! MCP over Streamable HTTP. This file is the gate in front of rmcp: it authenticates, ties
//! sessions to their callers, and refuses subscriptions before rmcp would acknowledge them.
//!
//! Only a 2025 client's subscriptions need its session. All else is served without one, and so
//! works at any node.

mod handler;
mod resources;
mod sessions;

use std::sync::Arc;

use artifactr_core::{Entity, Rejection};
use axum::{
    Json,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::{MethodRouter, any},
};
use rmcp::{
    ErrorData,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService,
        session::{local::LocalSessionManager, never::NeverSessionManager},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use self::{handler::Handler, resources::Watchlist, sessions::Sessions};
use super::{
    extract::{body_text, read_body},
    refusal::Refusal,
};
use crate::{Caller, Server};

const SESSION_HEADER: &str = "mcp-session-id";

struct Gate {
    server: Server,
    stateless: StreamableHttpService<Handler, NeverSessionManager>,
    in_session: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Sessions,
}

/// As much of a JSON-RPC message as the gate needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Peek {
    id: Option<Box<RawValue>>,
    method: String,
    params: Option<PeekParams>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PeekParams {
    name: String,
    notifications: rmcp::model::SubscriptionFilter,
}

pub(super) fn endpoint(server: &Server) -> MethodRouter<Server> {
    let config = || {
        (StreamableHttpServerConfig::default())
            .disable_allowed_hosts()
            .with_cancellation_token(server.node.closing.child_token())
            .with_max_request_body_bytes(server.node.limits.max_bytes)
    };
    let manager = Arc::new(LocalSessionManager::default());
    let handlers = || {
        let (server, manager) = (server.clone(), manager.clone());
        move || Ok(Handler::new(server.clone(), manager.clone()))
    };
    let gate = Arc::new(Gate {
        stateless: StreamableHttpService::new(
            handlers(),
            Arc::default(),
            config().with_legacy_session_mode(false).with_json_response(true),
        ),
        in_session: StreamableHttpService::new(handlers(), manager.clone(), config()),
        sessions: Sessions::new(manager),
        server: server.clone(),
    });
    any(async move |request: Request| gate.pass(request).await)
}

impl Gate {
    async fn pass(&self, request: Request) -> Response {
        let (parts, body) = request.into_parts();
        match self.server.identify(&parts.headers, None).await {
            Ok(caller) => self.route(caller.over_mcp(), parts, body).await.into_response(),
            Err(rejection) => self.challenge(rejection, &parts.headers),
        }
    }

    async fn route(&self, caller: Caller, mut parts: Parts, body: Body) -> Result<Response, Refusal> {
        let body = read_body(body, &self.server).await?;
        let text = body_text(&body)?;
        let peek: Peek = serde_json::from_str(text).unwrap_or_default();
        let room = match self.server.node.intake.admit(&caller.tenant, text).await {
            Ok(room) => room,
            Err(rejection) => return Ok(peek.fail(ErrorData::invalid_params(rejection.to_string(), None))),
        };
        // Others would wait for its room for as long as it waits.
        if room.is_some() && peek.params.as_ref().is_some_and(|params| params.name == "wait_for_events") {
            return Ok(peek.fail(ErrorData::invalid_params("the request is too large for `wait_for_events`", None)));
        }
        if peek.method == "subscriptions/listen" {
            let uris = peek.params.as_ref().and_then(|params| params.notifications.resource_subscriptions.as_deref());
            match Watchlist::check(&self.server, &caller, uris.unwrap_or_default()).await {
                Ok(watchlist) => drop(parts.extensions.insert(watchlist)),
                Err(error) => return Ok(peek.fail(error)),
            }
        }
        parts.extensions.insert(caller.clone());
        let session = parts.headers.get(SESSION_HEADER).and_then(|id| id.to_str().ok()).map(str::to_owned);
        let is_here = match &session {
            Some(id) if self.sessions.was_ended(id) => return Ok(StatusCode::NOT_FOUND.into_response()),
            Some(id) => self.sessions.is_here(id, &caller).await?,
            None => false,
        };
        let (is_post, is_get) = (parts.method == Method::POST, parts.method == Method::GET);
        if let Some(id) = session.as_deref().filter(|_| is_here && parts.method == Method::DELETE) {
            self.sessions.end(id);
        }
        let has_no_sessions =
            parts.headers.get("mcp-protocol-version").is_some_and(|version| *version >= *"2026-07-28");
        let request = Request::from_parts(parts, Body::from(body));
        let response = match &*peek.method {
            "initialize" => {
                let response = self.in_session.handle(request).await;
                if let Some(id) = response.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok()) {
                    self.sessions.bind(id, &caller).await;
                }
                response
            }
            _ if is_post && has_no_sessions => self.stateless.handle(request).await,
            "resources/subscribe" | "resources/unsubscribe"
                if !is_here && session.is_some() && !self.server.node.store.is_shared() =>
            {
                return Ok(StatusCode::NOT_FOUND.into_response());
            }
            "resources/subscribe" | "resources/unsubscribe" if !is_here => {
                let message = "this session is not on this node, so its notifications could not be delivered; \
                               initialize again with sticky routing, or use the wait_for_events tool";
                return Ok(peek.fail(ErrorData::invalid_request(message, None)));
            }
            "resources/subscribe" | "resources/unsubscribe" | "notifications/initialized" if is_here => {
                self.in_session.handle(request).await
            }
            _ if is_post => self.stateless.handle(request).await,
            _ if is_here => self.in_session.handle(request).await,
            // On one node the session is over, and a client that is told so starts another.
            _ if session.is_some() && !(is_get && self.server.node.store.is_shared()) => {
                return Ok(StatusCode::NOT_FOUND.into_response());
            }
            _ => return Ok((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response()),
        };
        Ok(response.map(Body::new))
    }

    /// A 401 that tells an MCP client where to sign in, if there is such a place.
    fn challenge(&self, rejection: Rejection, headers: &HeaderMap) -> Response {
        let mut response = Refusal::from(rejection).into_response();
        let challenge =
            format!("Bearer resource_metadata=\"{}/.well-known/oauth-protected-resource/mcp\"", own_origin(headers));
        if let (Ok(challenge), Some(_)) =
            (HeaderValue::try_from(challenge), self.server.node.auth.authorization_server())
        {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}

impl Peek {
    fn fail(&self, error: ErrorData) -> Response {
        #[derive(Serialize)]
        struct Failed<'a> {
            jsonrpc: &'a str,
            id: Option<&'a RawValue>,
            error: ErrorData,
        }
        Json(Failed { jsonrpc: "2.0", id: self.id.as_deref(), error }).into_response()
    }
}

/// The protected-resource metadata of RFC 9728.
pub(super) async fn get_resource_metadata(
    State(server): State<Server>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    let issuer = server
        .node
        .auth
        .authorization_server()
        .ok_or_else(|| Rejection::not_found(Entity::Route, "/.well-known/oauth-protected-resource"))?;
    Ok(Json(json!({
        "resource": format!("{}/mcp", own_origin(&headers)),
        "resource_name": "artifactr",
        "authorization_servers": [issuer],
        "bearer_methods_supported": ["header"],
    })))
}

/// The origin by which the client reached this server. Off loopback, OAuth needs https.
fn own_origin(headers: &HeaderMap) -> String {
    let host = headers.get(header::HOST).and_then(|host| axum::http::uri::Authority::try_from(host.as_bytes()).ok());
    let is_local = host.as_ref().is_none_or(|host| crate::auth::is_loopback(host.host()));
    format!("{}://{}", if is_local { "http" } else { "https" }, host.as_ref().map_or("localhost", |host| host.as_str()))
}
