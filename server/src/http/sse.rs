//! The WebSocket's server frames as server-sent events, for where WebSockets are blocked.

use std::{io::Write, ops::ControlFlow};

use artifactr_core::{EventId, Rejection, frame::ServerFrame};
use axum::{http::HeaderMap, response::Response};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    SSE,
    event_stream::{self, Chunks, Dialect},
    extract::{Opened, Query},
    refusal::Refusal,
    rest::log::ThreadFilter,
};
use crate::{Delivery, Error, Follow, Start, StoredEvent};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Position {
    /// Send the events after this one; all, if left out. `Last-Event-ID` goes before it.
    after_seq: Option<u64>,
    /// The id of the event at `after_seq`. If the log has another there, the client is reset.
    after_id: Option<EventId>,
    /// Send only what happens from now on.
    #[serde(default)]
    from_head: bool,
    /// See other connections' presence.
    #[serde(default)]
    presence: bool,
}

/// Follow the workspace as server-sent events.
///
/// Each `data:` is a `ServerFrame`. Only events have an `id:`, and `Last-Event-ID` resumes after it.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/sse", tag = "streams", params(Query<Position>, Query<ThreadFilter>),
    responses((status = 200, description = "The stream.", content_type = "text/event-stream", body = str)))]
pub(super) async fn follow_events(
    opened: Opened,
    headers: HeaderMap,
    Query(position): Query<Position>,
    Query(filter): Query<ThreadFilter>,
) -> Result<Response, Refusal> {
    let start = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => resume_after(id.to_str().unwrap_or_default())
            .ok_or_else(|| Rejection::invalid("Last-Event-ID", "must be `seq:event_id`"))?,
        None => Start::of(position.from_head, position.after_seq.unwrap_or(0), position.after_id)?,
    };
    let from_head = matches!(start, Start::Head);
    let (welcome, subscription) = opened
        .workspace
        .subscribe(Follow { start, threads: filter.threads(), live: true, presence: position.presence })
        .await?;
    let mut first = Chunks::default();
    if from_head {
        // Without a cursor, a client that is cut off before the first event would start from a later head.
        first.raw(format!("id: {}:{}\n", welcome.head_seq, welcome.head_event_id.as_deref().unwrap_or_default()));
    }
    first.data(&ServerFrame::Welcome(welcome));
    Ok(event_stream::respond(first, subscription, Frames, &opened.caller))
}

fn resume_after(last_event_id: &str) -> Option<Start> {
    let (seq, id) = last_event_id.split_once(':')?;
    Some(Start::After(seq.parse().ok()?, if seq == "0" { None } else { Some(id.parse().ok()?) }))
}

struct Frames;

impl Dialect for Frames {
    async fn translate(&mut self, delivery: Delivery, out: &mut Chunks) -> Result<ControlFlow<()>, Error> {
        match delivery {
            Delivery::Events(events) => out.raw(events.encoded(SSE, encode)),
            Delivery::Frame(frame) => out.data(&frame),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn break_off(&mut self, why: &str, out: &mut Chunks) {
        out.data(&ServerFrame::Error { message: why.into(), command_id: None });
    }
}

fn encode(bytes: &mut Vec<u8>, event: &StoredEvent) {
    let _ = write!(bytes, "id: {}:{}\ndata: ", event.seq, event.id().as_deref().unwrap_or_default());
    bytes.extend_from_slice(&event.frame);
    bytes.extend_from_slice(b"\n\n");
}
