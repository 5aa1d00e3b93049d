//! An agent in any language, behind an AG-UI endpoint.

mod input;
mod reading;

use anyhow::Context;
use artifactr_core::RunId;
use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::Value;
use sse_stream::SseStream;

use self::reading::Reading;
use super::{
    Agent, Failure, ModelSettings, Output, Reason, Reply, Request,
    retry::{Retries, Setback},
};

/// A stream may carry state and metadata beside the reply, but not without end.
const MAX_STREAM_BYTES: usize = 256 << 20;

/// An [`Agent`] that is a remote AG-UI endpoint. Each request is one AG-UI run: the server's tools
/// are its frontend tools, and its interrupts pause the thread's run.
pub struct RemoteAgent {
    client: reqwest::Client,
    url: url::Url,
    settings: ModelSettings,
}

impl RemoteAgent {
    /// An agent at `settings.base_url`. The key, if there is one, is sent as a bearer token.
    pub fn new(settings: ModelSettings) -> anyhow::Result<Self> {
        let url = settings.base_url.as_deref().context("agent.base_url is missing: it is the AG-UI endpoint")?;
        Ok(Self {
            client: reqwest::Client::builder().build()?,
            url: url.parse().context("agent.base_url is not a URL")?,
            settings,
        })
    }

    async fn attempt(
        &self,
        input: &Value,
        run_id: &RunId,
        key: Option<&str>,
        output: &mut Output,
    ) -> Result<Reply, Setback> {
        let stall = self.settings.stall_timeout;
        let request = self.client.post(self.url.clone()).header("accept", "text/event-stream").json(input);
        let sent =
            tokio::time::timeout(stall, key.into_iter().fold(request, reqwest::RequestBuilder::bearer_auth).send())
                .await;
        // An answer that may have arrived is not sent again, or an approved call could be made twice.
        let once = |setback: Setback, was_refused: bool| {
            if was_refused || input.get("resume").is_none() { setback } else { setback.failure.into() }
        };
        let response = (sent.map_err(|_| Setback::stalled(stall))?)
            .map_err(|error| once(Setback::transport(&error, true), error.is_connect()))?;
        if !response.status().is_success() {
            let (status, headers) = (response.status(), response.headers().clone());
            let start = tokio::time::timeout(stall, response.bytes_stream().next())
                .await
                .ok()
                .flatten()
                .and_then(Result::ok)
                .unwrap_or_default();
            return Err(once(Setback::status(status, &headers, &String::from_utf8_lossy(&start)), status == 429));
        }
        if !response.headers().get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            return Err(nonsense("its answer is not an event stream").into());
        }
        let mut left = MAX_STREAM_BYTES;
        let bytes = response.bytes_stream().try_take_while(move |bytes| {
            std::future::ready(Ok(left.checked_sub(bytes.len()).map(|rest| left = rest).is_some()))
        });
        let (mut events, mut reading) = (std::pin::pin!(SseStream::from_bytes_stream(bytes)), Reading::default());
        loop {
            // The agent may have acted by now, so a stream that breaks is never tried again.
            let data = match tokio::time::timeout(stall, events.next()).await.map_err(|_| Setback::stalled(stall))? {
                Some(Ok(event)) => event.data,
                Some(Err(sse_stream::Error::Body(_))) | None => return Err(Setback::cut_short().failure.into()),
                Some(Err(error)) => return Err(nonsense(&error.to_string()).into()),
            };
            let Some(data) = data else { continue };
            if artifactr_core::json::scan(&data) == Err(artifactr_core::json::Inexact::Key) {
                return Err(nonsense("an event has a reserved key").into());
            }
            let event: Value = serde_json::from_str(&data).map_err(|_| nonsense("an event is not JSON"))?;
            if reading.take(&event, output)? {
                return Ok(reading.finish(&event, run_id)?);
            }
        }
    }
}

#[async_trait]
impl Agent for RemoteAgent {
    async fn respond(&self, request: Request<'_>, output: &mut Output) -> Result<Reply, Failure> {
        let (key, input) = (self.settings.key(None)?, input::run_input(request, &self.settings.instructions));
        let mut retries = Retries::new(self.settings.max_retries, key.as_deref());
        loop {
            match self.attempt(&input, request.run_id, key.as_deref(), output).await {
                Ok(reply) => return Ok(reply),
                Err(setback) => retries.after(setback, output.is_empty()).await?,
            }
        }
    }
}

fn nonsense(what: &str) -> Failure {
    Failure::new(Reason::Provider, format!("the remote agent does not speak AG-UI: {what}"))
}
