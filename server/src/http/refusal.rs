//! Refusals as HTTP responses.

use artifactr_core::{Entity, Rejection};
use axum::{
    Json,
    http::{HeaderValue, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Error, Outage};

/// The body of every refusal that is not a command's result.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Refusal {
    pub detail: Rejection,
}

impl From<Rejection> for Refusal {
    fn from(detail: Rejection) -> Self {
        Self { detail }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        error.into_rejection().into()
    }
}

impl From<Outage> for Refusal {
    fn from(outage: Outage) -> Self {
        Error::from(outage).into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        refuse(&self.detail, Json(&self))
    }
}

/// `body`, with the status and headers that go with `rejection`.
pub(super) fn refuse(rejection: &Rejection, body: impl IntoResponse) -> Response {
    let retry_after = |seconds: u64| Some((header::RETRY_AFTER, HeaderValue::from(seconds)));
    let (status, header) = match rejection {
        Rejection::VersionConflict { .. } | Rejection::InvalidState { .. } => (StatusCode::CONFLICT, None),
        Rejection::ValidationFailed { .. } | Rejection::PatchFailed { .. } => (StatusCode::UNPROCESSABLE_ENTITY, None),
        Rejection::NotFound { .. } => (StatusCode::NOT_FOUND, None),
        Rejection::Forbidden { .. } => (StatusCode::FORBIDDEN, None),
        Rejection::Unauthenticated { .. } => {
            (StatusCode::UNAUTHORIZED, Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))))
        }
        Rejection::TooLarge { .. } => (StatusCode::PAYLOAD_TOO_LARGE, None),
        Rejection::RateLimited { retry_after_ms, .. } => {
            (StatusCode::TOO_MANY_REQUESTS, retry_after(retry_after_ms.div_ceil(1000)))
        }
        Rejection::Unavailable { .. } => (StatusCode::SERVICE_UNAVAILABLE, retry_after(1)),
    };
    let mut response = (status, body).into_response();
    response.headers_mut().extend(header);
    response
}

pub(crate) async fn no_route(uri: Uri) -> Response {
    Refusal::from(Rejection::not_found(Entity::Route, uri.path())).into_response()
}

pub(super) async fn wrong_method(method: Method) -> impl IntoResponse {
    (
        StatusCode::METHOD_NOT_ALLOWED,
        Json(Refusal::from(Rejection::invalid("method", format!("this route does not take {method}")))),
    )
}
