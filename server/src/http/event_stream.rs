//! Server-sent events over a subscription: what SSE, AG-UI and Vercel AI share.

use std::{convert::Infallible, ops::ControlFlow, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::header,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use tokio::sync::mpsc;

use crate::{Caller, Delivery, Error, Subscription, json};

/// Proxies cut streams that are idle for long.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// What is about to be sent.
#[derive(Default)]
pub(super) struct Chunks(Vec<Bytes>);

impl Chunks {
    /// Adds an event whose data is this JSON, which is always one line.
    pub fn data(&mut self, data: &impl Serialize) {
        self.raw(format!("data: {}\n\n", json::to_text(data)));
    }

    pub fn raw(&mut self, bytes: impl Into<Bytes>) {
        self.0.push(bytes.into());
    }
}

/// Turns deliveries into one protocol's events.
pub(super) trait Dialect: Send + 'static {
    /// Adds what a delivery means, and says whether the stream is over.
    fn translate(
        &mut self,
        delivery: Delivery,
        out: &mut Chunks,
    ) -> impl Future<Output = Result<ControlFlow<()>, Error>> + Send;

    /// Adds the stream's last words, when it cannot go on.
    fn break_off(&mut self, why: &str, out: &mut Chunks);
}

/// A response that sends `first` and then follows the subscription.
pub(super) fn respond(first: Chunks, subscription: Subscription, dialect: impl Dialect, caller: &Caller) -> Response {
    let (sender, mut receiver) = mpsc::channel(2);
    // A task of its own, since a response's body is not polled while its client is not reading,
    // and a subscription that falls too far behind must be let go even then.
    tokio::spawn(pump(first, subscription, dialect, caller.expiry(), sender));
    let batches = futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx));
    let chunks = futures_util::StreamExt::flat_map(batches, |Chunks(chunks)| {
        futures_util::stream::iter(chunks.into_iter().map(Ok::<_, Infallible>))
    });
    response(Body::from_stream(chunks))
}

/// A response that is over at once.
pub(super) fn respond_once(chunks: Chunks) -> Response {
    response(chunks.0.concat().into())
}

fn response(body: Body) -> Response {
    let no_buffering = (header::HeaderName::from_static("x-accel-buffering"), "no");
    (
        [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache, no-transform"), no_buffering],
        body,
    )
        .into_response()
}

async fn pump(
    mut out: Chunks,
    mut subscription: Subscription,
    mut dialect: impl Dialect,
    expiry: impl Future<Output = ()>,
    sender: mpsc::Sender<Chunks>,
) {
    let mut expiry = std::pin::pin!(expiry);
    let mut keep_alive = tokio::time::interval_at(tokio::time::Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
    keep_alive.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let broken = 'stream: loop {
        if !out.0.is_empty() {
            tokio::select! {
                biased;
                permit = sender.reserve() => match permit {
                    Ok(permit) => permit.send(std::mem::take(&mut out)),
                    Err(_) => return,
                },
                ended = subscription.overflowed() => break Some(ended.to_string()),
            }
        }
        let deliveries = tokio::select! {
            biased;
            () = &mut expiry => break Some("the token has expired".into()),
            _ = keep_alive.tick() => {
                out.raw(": keep-alive\n\n");
                continue;
            }
            deliveries = subscription.next() => match deliveries {
                Ok(deliveries) => deliveries,
                Err(ended) => break Some(ended.to_string()),
            },
            () = sender.closed() => return,
        };
        for delivery in deliveries {
            match dialect.translate(delivery, &mut out).await {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => break 'stream None,
                Err(error) => break 'stream Some(error.into_rejection().to_string()),
            }
        }
    };
    drop(subscription);
    broken.iter().for_each(|why| dialect.break_off(why, &mut out));
    let _ = sender.send(out).await;
}
