//! Which web pages, and which host names, may reach the server.

use std::time::Duration;

use artifactr_core::{Rejection, json::excerpt};
use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use tower_http::cors::{Cors, CorsLayer};
use tower_service::Service;
use wildmatch::WildMatch;

use super::refusal::Refusal;
use crate::{Server, auth::is_loopback};

/// The `[http]` of a server.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSettings {
    /// The other origins whose pages may call, as in `https://app.example.com`. `*` stands for any text.
    pub origins: Vec<String>,
    /// The `Host` names that requests may carry. If there are none, any is allowed, unless
    /// [`Server::serve`] listens on loopback.
    pub hosts: Vec<String>,
}

/// Marks the requests of a listener on loopback. Pages on loopback may call it, and other host
/// names are refused, which is what stops DNS rebinding.
#[derive(Clone)]
pub(super) struct OnLoopback;

impl HttpSettings {
    fn check(&self, headers: &HeaderMap, on_loopback: bool) -> Result<(), Rejection> {
        let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or("?"));
        let lists = |patterns: &[String], text: &str| {
            patterns.iter().any(|pattern| WildMatch::new_case_insensitive(pattern.trim_end_matches('/')).matches(text))
        };
        let is_local = |authority: &str| {
            on_loopback && authority.parse().is_ok_and(|authority: Authority| is_loopback(authority.host()))
        };

        let host = text(header::HOST).unwrap_or_default();
        let name = host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(host, |(name, _)| name);
        let any_host = self.hosts.is_empty() && !on_loopback;
        if !(any_host || (on_loopback && is_loopback(name)) || lists(&self.hosts, name) || lists(&self.hosts, host)) {
            return Err(Rejection::forbidden(format!(
                "the host `{}` is not allowed; add it to `hosts` in [http]",
                excerpt(host, 200)
            )));
        }
        let Some(origin) = text(header::ORIGIN) else { return Ok(()) };
        let authority = origin.split_once("://").map_or("", |(_, authority)| authority);
        if !(lists(&self.origins, origin)
            || is_local(authority)
            || (!host.is_empty() && authority.eq_ignore_ascii_case(host)))
        {
            return Err(Rejection::forbidden(format!(
                "the origin `{}` is not allowed; add it to `origins` in [http]",
                excerpt(origin, 200)
            )));
        }
        Ok(())
    }
}

pub(super) async fn check(State(server): State<Server>, request: Request, next: Next) -> Response {
    // Probes come under whatever name the orchestrator has for the node, and learn nothing.
    let is_probe = matches!(request.uri().path(), "/healthz" | "/readyz");
    match server.http.check(request.headers(), request.extensions().get::<OnLoopback>().is_some()) {
        Err(rejection) if !is_probe => Refusal::from(rejection).into_response(),
        Ok(()) if request.headers().contains_key(header::ORIGIN) => {
            let Ok(response) = cors(next).call(request).await;
            response
        }
        _ => next.run(request).await,
    }
}

/// The origin has been checked, so it is mirrored.
fn cors(next: Next) -> Cors<Next> {
    let exposed = ["mcp-session-id", "retry-after", "www-authenticate", "x-vercel-ai-ui-message-stream"]
        .map(HeaderName::from_static);
    tower_layer::Layer::layer(
        &CorsLayer::very_permissive().expose_headers(exposed).max_age(Duration::from_secs(600)),
        next,
    )
}
