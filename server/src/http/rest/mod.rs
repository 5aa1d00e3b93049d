//! REST: commands and reads as JSON.

pub(super) mod artifacts;
pub(super) mod log;
pub(super) mod service;
pub(super) mod threads;

use async_stream::try_stream;
use axum::{
    body::{Body, Bytes},
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::refusal::Refusal;
use crate::{Listing, Outage, StoredEvent, json};

const CHUNK_BYTES: usize = 128 << 10;

type Reply = Result<Response, Refusal>;

pub(super) fn json_response(body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, const { header::HeaderValue::from_static("application/json") })], body.into())
        .into_response()
}

fn one(item: &impl Serialize) -> Reply {
    Ok(json_response(json::to_text(item)))
}

async fn all<T: Serialize + Send + 'static>(items: Vec<T>) -> Reply {
    listing(stream::iter(items).map(Ok).boxed()).await
}

pub(super) async fn listing<T: Serialize + 'static>(items: Listing<T>) -> Reply {
    array(items.map_ok(|item| json::to_text(&item).into())).await
}

async fn events(events: Listing<StoredEvent>) -> Reply {
    array(events.map_ok(|event| event.frame)).await
}

/// Streams a JSON array at the client's pace. A failure before the first chunk is a refusal; after
/// it the connection is broken off, so that a part of a list is never taken for the whole.
async fn array(items: impl Stream<Item = Result<Bytes, Outage>> + Send + 'static) -> Reply {
    let mut chunks = Box::pin(try_stream! {
        let (mut chunk, mut separator) = (vec![b'['], "");
        for await item in items {
            chunk.extend(std::mem::replace(&mut separator, ",").as_bytes());
            chunk.extend_from_slice(&item?);
            if chunk.len() >= CHUNK_BYTES {
                yield (std::mem::take(&mut chunk), false);
                tokio::task::yield_now().await;
            }
        }
        chunk.push(b']');
        yield (chunk, true);
    });
    let first: Result<_, Outage> = chunks.try_next().await;
    Ok(match first?.unwrap_or_default() {
        (whole, true) => json_response(whole),
        (first, false) => {
            json_response(Body::from_stream(stream::iter([Ok(first)]).chain(chunks.map_ok(|(chunk, _)| chunk))))
        }
    })
}
