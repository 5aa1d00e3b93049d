//! What handlers take from a request. Each refuses with a [`Refusal`] that names the field at fault.

use std::{str::FromStr, time::Duration};

use artifactr_core::Rejection;
use axum::{
    body::{Body, Bytes},
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
    http::{HeaderMap, header, request::Parts},
};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;

use super::refusal::Refusal;
use crate::{Caller, Credentials, Server, Workspace, intake::Room, json};

const BODY_WITHIN: Duration = Duration::from_secs(60);

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Server {
    pub(super) async fn identify(&self, headers: &HeaderMap, token: Option<&str>) -> Result<Caller, Rejection> {
        self.node.auth.resolve_actor(Credentials { token: bearer(headers).or(token), headers }).await
    }
}

/// The authenticated caller.
pub(super) struct Who(pub Caller);

impl FromRequestParts<Server> for Who {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, Refusal> {
        Ok(Self(server.identify(&parts.headers, None).await?))
    }
}

/// The parameters in a route's path.
pub(super) struct PathParams(RawPathParams);

impl PathParams {
    pub fn get<T: FromStr<Err: ToString>>(&self, name: &str) -> Result<T, Rejection> {
        let value = self.0.iter().find_map(|(key, value)| (key == name).then_some(value)).unwrap_or_default();
        value.parse().map_err(|error: T::Err| Rejection::invalid(name, error.to_string()))
    }
}

impl FromRequestParts<Server> for PathParams {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, Refusal> {
        let params = RawPathParams::from_request_parts(parts, server).await;
        Ok(Self(params.map_err(|error| Rejection::invalid("path", error.body_text()))?))
    }
}

/// The workspace that the path names, opened for the caller.
pub(super) struct Opened {
    pub workspace: Workspace,
    pub path: PathParams,
    pub caller: Caller,
}

impl FromRequestParts<Server> for Opened {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, Refusal> {
        let Who(caller) = Who::from_request_parts(parts, server).await?;
        let path = PathParams::from_request_parts(parts, server).await?;
        let workspace = traced(server.open(&caller, path.get("workspace_id")?).await?, &parts.headers);
        parts.extensions.insert(caller.tenant.clone());
        Ok(Self { workspace, path, caller })
    }
}

/// The handle, with the request's trace context if it has one.
pub(super) fn traced(workspace: Workspace, headers: &HeaderMap) -> Workspace {
    match headers.get("traceparent").and_then(|value| value.to_str().ok()) {
        Some(traceparent) => workspace.traced(traceparent),
        None => workspace,
    }
}

/// A URL's query.
pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Server> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &Server) -> Result<Self, Refusal> {
        Ok(Self(json::from_query(parts.uri.query().unwrap_or_default())?))
    }
}

/// A JSON body, whatever its declared type. It takes its turn as the tenant that [`Opened`] found.
pub(super) struct JsonBody<T>(pub T, pub Room);

impl<T: DeserializeOwned + Send + 'static> FromRequest<Server> for JsonBody<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, server: &Server) -> Result<Self, Refusal> {
        let tenant = request.extensions().get::<artifactr_core::TenantId>().cloned();
        let body = read_body(request.into_body(), server).await?;
        let (value, room) = server.node.intake.read(tenant.as_deref().unwrap_or_default(), body_text(&body)?).await?;
        Ok(Self(value, room))
    }
}

/// A client that is cut off while it sends sees a broken connection, not the refusal, and tries
/// again for ever. So a body that is not far over the limit is read to its end and thrown away.
pub(super) async fn read_body(mut body: Body, server: &Server) -> Result<Bytes, Rejection> {
    let limit = server.node.limits.max_bytes;
    let (mut chunks, mut length) = (Vec::new(), 0);
    let announced = axum::body::HttpBody::size_hint(&body).lower().try_into().unwrap_or(usize::MAX);
    let read = async {
        while length.max(announced) <= 4 * limit.max(1 << 20)
            && let Some(frame) = body.frame().await
        {
            let chunk = frame?.into_data().unwrap_or_default();
            length += chunk.len();
            chunks.extend((length.max(announced) <= limit).then_some(chunk));
        }
        Ok::<_, axum::Error>(())
    };
    let within = if announced > limit { Duration::from_secs(2) } else { BODY_WITHIN };
    match tokio::time::timeout(within, read).await {
        _ if length.max(announced) > limit => {
            Err(Rejection::TooLarge { message: format!("the body is over the size limit of {limit} bytes") })
        }
        Ok(Ok(())) if chunks.len() == 1 => Ok(chunks.remove(0)),
        Ok(Ok(())) => Ok(chunks.concat().into()),
        Ok(Err(_)) => Err(Rejection::invalid("body", "was cut short")),
        Err(_) => Err(Rejection::invalid("body", format!("did not arrive within {BODY_WITHIN:?}"))),
    }
}

/// A body's text, without the byte-order mark of a file that a Windows editor saved.
pub(super) fn body_text(body: &[u8]) -> Result<&str, Rejection> {
    let text =
        std::str::from_utf8(body).map_err(|error| Rejection::invalid("body", format!("is not UTF-8: {error}")))?;
    Ok(text.trim_start_matches('\u{feff}'))
}
