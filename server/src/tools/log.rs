//! Tools that read the log.

use std::time::Duration;

use artifactr_core::ThreadId;
use futures_util::StreamExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Call, Impact, Operation, Reply, artifacts::outline, page_size};
use crate::{Delivery, Error, EventRange, Follow, Listing, Start, StoredEvent};

const MAX_WAIT_SECONDS: u64 = 50;

/// Get an overview of a workspace: its newest artifacts and threads, what waits for review, and `head_seq` to follow it from.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Overview {}

impl Operation for Overview {
    const NAME: &str = "get_snapshot";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        fn newest<T>(all: &[T]) -> &[T] {
            &all[all.len().saturating_sub(20)..]
        }
        let snapshot = call.workspace.snapshot().await?;
        Ok(Reply::item(&json!({
            "head_seq": snapshot.head_seq,
            "artifact_count": snapshot.artifacts.len(),
            "thread_count": snapshot.threads.len(),
            "pending_proposal_count": snapshot.proposals.len(),
            "artifacts": newest(&snapshot.artifacts).iter().map(|artifact| outline(artifact)).collect::<Vec<_>>(),
            "threads": newest(&snapshot.threads),
            "pending_proposal_ids": newest(&snapshot.proposals).iter().map(|proposal| &proposal.id).collect::<Vec<_>>(),
            "active_runs": newest(&snapshot.runs),
        })))
    }
}

/// Read the workspace's log of everything that happened, oldest first: the first 50 events unless you give `limit` or `last`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadEvents {
    #[serde(flatten)]
    range: EventRange,
    /// Leave out other threads' messages and runs. Artifact and proposal events always come.
    threads: Option<Vec<ThreadId>>,
}

impl Operation for ReadEvents {
    const NAME: &str = "read_events";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let (range, limit) = paged(self.range);
        events_reply(call.workspace.events(range, self.threads).await?, limit).await
    }
}

/// Read one thread's messages, runs and changes: the last 50 events unless you give `after_seq`, `limit` or `last`. For earlier ones, give the first one's seq as `before_seq`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadThread {
    thread_id: ThreadId,
    #[serde(flatten)]
    range: EventRange,
}

impl Operation for ReadThread {
    const NAME: &str = "read_thread";
    const IMPACT: Impact = Impact::Reads;

    async fn run(mut self, call: Call<'_>) -> Result<Reply, Error> {
        if self.range.after_seq.or(self.range.limit).is_none() {
            self.range.last = Some(page_size(self.range.last));
        }
        let (range, limit) = paged(self.range);
        events_reply(call.workspace.thread_events(&self.thread_id, range).await?, limit).await
    }
}

/// Wait until something happens in the workspace, and return it. If nothing does in time, the list is empty.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WaitForEvents {
    /// The last `seq` that you have seen. If left out, only what happens from now on counts.
    after_seq: Option<u64>,
    /// Leave out other threads' messages and runs. Artifact and proposal events always come.
    threads: Option<Vec<ThreadId>>,
    /// How long to wait: 25 if left out, and at most 50.
    timeout_seconds: Option<u64>,
}

impl Operation for WaitForEvents {
    const NAME: &str = "wait_for_events";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let start = self.after_seq.map_or(Start::Head, |seq| Start::After(seq, None));
        let (welcome, mut subscription) =
            call.workspace.subscribe(Follow { start, threads: self.threads.clone(), ..Follow::default() }).await?;
        if welcome.reset {
            return Err(artifactr_core::Rejection::invalid(
                "after_seq",
                format!("is past the newest event, {}", welcome.head_seq),
            )
            .into());
        }
        let is_event = |delivery: &Delivery| matches!(delivery, Delivery::Events(_));
        let happening =
            async { while subscription.next().await.is_ok_and(|deliveries| !deliveries.iter().any(is_event)) {} };
        let _ = tokio::time::timeout(
            Duration::from_secs(self.timeout_seconds.unwrap_or(25).min(MAX_WAIT_SECONDS)),
            happening,
        )
        .await;
        let after_seq = self.after_seq.unwrap_or(welcome.head_seq);
        let mut reply = ReadEvents {
            range: EventRange { after_seq: Some(after_seq), ..EventRange::default() },
            threads: self.threads,
        }
        .run(call)
        .await?;
        if reply.text.is_empty() {
            reply.structured["next"] = after_seq.into();
            reply.more =
                Some(format!("Nothing has happened yet. To go on waiting, call again with after_seq={after_seq}."));
        }
        Ok(reply)
    }
}

/// The range that reads one page and the event after it, and the size of that page.
fn paged(range: EventRange) -> (EventRange, u64) {
    let size = page_size(range.limit.or(range.last));
    let limit = (range.limit.is_some() || range.last.is_none()).then_some(size + 1);
    (EventRange { limit, last: range.last.map(|_| size), ..range }, size)
}

async fn events_reply(events: Listing<StoredEvent>, limit: u64) -> Result<Reply, Error> {
    Reply::list(events.map(|event| Ok(serde_json::from_slice(&event?.frame)?)), limit, "seq", "after_seq").await
}
