//! The WebSocket: the upgrade and the handshake. The `session` takes over from there.

mod session;
mod wire;

use std::time::Duration;

use artifactr_core::{
    PROTOCOL, Rejection, WorkspaceId,
    frame::{ClientFrame, Hello, ServerFrame, close},
};
use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, header},
    response::Response,
};
use hyper::upgrade::OnUpgrade;
use tungstenite::{Message, handshake::server::create_response_with_body};

use self::{
    session::Session,
    wire::{Close, Wire},
};
use super::{
    extract::{PathParams, bearer},
    refusal::Refusal,
};
use crate::{Caller, Error, Follow, Server, Start, Workspace};

/// Until the hello, the sender may be anyone.
const MAX_HELLO_BYTES: usize = 64 << 10;
const HELLO_WITHIN: Duration = Duration::from_secs(10);

/// Open a WebSocket, with the subprotocol `artifactr.v1`.
///
/// The client sends `ClientFrame`s, starting with `hello`, and gets `ServerFrame`s.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/stream", tag = "streams",
    responses((status = 101, description = "The socket is open. A refusal comes as its close code.")))]
pub(super) async fn open_socket(
    State(server): State<Server>,
    path: PathParams,
    mut request: Request,
) -> Result<Response, Refusal> {
    let id = path.get("workspace_id")?;
    let not_an_upgrade = |error| Rejection::invalid("upgrade", format!("this route takes only a WebSocket: {error}"));
    let mut response = create_response_with_body(&request, Body::empty).map_err(not_an_upgrade)?;
    let offered =
        request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|value| value.to_str().ok());
    if offered.flat_map(|list| list.split(',')).any(|name| name.trim() == PROTOCOL) {
        response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(PROTOCOL));
    }
    let (upgrade, headers) = (hyper::upgrade::on(&mut request), request.into_parts().0.headers);
    // The handshake is boxed so that what it needs is freed before the socket's long idle life.
    let handshake = Box::pin(handshake(server.clone(), id, headers, upgrade));
    server.node.tasks.spawn(async move {
        let Some((mut wire, opened)) = handshake.await else { return };
        let close = match opened {
            Ok(session) => session.run(&mut wire).await,
            Err(close) => close,
        };
        Box::pin(wire.close(close)).await;
    });
    Ok(response)
}

async fn handshake(
    server: Server,
    id: WorkspaceId,
    headers: HeaderMap,
    upgrade: OnUpgrade,
) -> Option<(Box<Wire>, Result<Box<Session>, Close>)> {
    let mut wire = Box::new(Wire::new(upgrade.await.ok()?, server.node.limits.max_bytes.min(MAX_HELLO_BYTES)));
    let opened = greet(&server, id, &headers, &mut wire).await;
    Some((wire, opened))
}

async fn greet(server: &Server, id: WorkspaceId, headers: &HeaderMap, wire: &mut Wire) -> Result<Box<Session>, Close> {
    let open = async |token: Option<&str>| -> Result<(Caller, Workspace), Rejection> {
        let caller = server.identify(headers, token).await?;
        let workspace = server.open(&caller, id.clone()).await?;
        Ok((caller, super::extract::traced(workspace, headers)))
    };
    let by_header = if bearer(headers).is_some() { Some(open(None).await?) } else { None };
    let no_hello = |_| Close::new(close::NO_HELLO, format!("no `hello` came within {HELLO_WITHIN:?}"));
    let hello = tokio::time::timeout(HELLO_WITHIN, read_hello(server, wire)).await.map_err(no_hello)??;
    let start = Start::of(hello.from_head, hello.resume_after_seq, hello.resume_after_id)
        .map_err(|rejection| Close::new(close::BAD_HELLO, rejection.message()))?;
    let (caller, workspace) = match by_header {
        Some(opened) => opened,
        None => open(hello.token.as_deref()).await?,
    };
    let follow = Follow { start, threads: hello.threads, live: true, presence: hello.presence };
    let (welcome, subscription) = workspace.subscribe(follow).await.map_err(Error::into_rejection)?;
    wire.input.limit(server.node.limits.max_bytes);
    wire.out.frame(&ServerFrame::Welcome(welcome));
    Ok(Box::new(Session::new(workspace, subscription, &caller)))
}

async fn read_hello(server: &Server, wire: &mut Wire) -> Result<Hello, Close> {
    let bad = |reason: &str| Close::new(close::BAD_HELLO, reason);
    let text = loop {
        match wire.input.next().await? {
            Message::Text(text) => break text,
            Message::Binary(_) => return Err(bad("frames are JSON text, not binary")),
            _ => {}
        }
    };
    match server.node.intake.read("", &text).await.map_err(|rejection| bad(rejection.message()))?.0 {
        ClientFrame::Hello(hello) if hello.protocol != PROTOCOL => Err(bad("this server speaks only artifactr.v1")),
        ClientFrame::Hello(hello) => Ok(hello),
        _ => Err(bad("the first frame must be `hello`")),
    }
}
