//! Promise 7: a slow client costs bounded memory and delays nobody.

use std::time::Duration;

use serde_json::json;

use crate::app::{App, app_event, seqs};

const EVENT_BYTES: usize = 256 << 10;
/// Several times what a socket's buffers in the kernel hold.
const EVENTS: u64 = 128;

#[tokio::test]
async fn a_viewer_that_falls_behind_is_closed_with_4429_and_resumes_without_loss() {
    let app = App::with_limits("outbox_bytes = 1048576").await;
    let (alice, bob) = (app.client("alice", "w"), app.client("bob", "w"));
    let (mut slow, mut quick) = (bob.live().await, bob.live().await);
    for seq in 1..=EVENTS {
        alice.send(app_event(EVENT_BYTES)).await;
        assert_eq!(quick.next().await.unwrap()["seq"], seq);
    }
    let (mut seen, code) = slow.rest().await;
    assert_eq!(code, 4429);
    seen.extend(seqs(&bob.socket(json!({"resume_after_seq": seen.len()})).await.until("replay_complete").await));
    assert_eq!(seen, (1..=EVENTS).collect::<Vec<_>>());
}

#[tokio::test]
async fn replay_goes_at_the_sockets_pace_and_a_socket_that_takes_nothing_is_dropped() {
    let app = App::with_limits("outbox_bytes = 1048576").await;
    let alice = app.client("alice", "w");
    for _ in 0..EVENTS {
        alice.send(app_event(EVENT_BYTES)).await;
    }
    let before = app.memory().await;
    let mut stalled = futures_util::future::join_all((0..20).map(|_| alice.socket(json!({})))).await;
    let mut late = alice.socket(json!({})).await;
    // More than an outbox is committed while they all wait in their replay.
    for _ in 0..8 {
        alice.send(app_event(EVENT_BYTES)).await;
    }
    let mut seen = seqs(&late.until("replay_complete").await);
    while (seen.len() as u64) < EVENTS + 8 {
        seen.extend(late.next().await.unwrap()["seq"].as_u64());
    }
    assert_eq!(seen, (1..=EVENTS + 8).collect::<Vec<_>>());
    let whole_logs = stalled.len() as u64 * EVENTS * EVENT_BYTES as u64;
    assert!(app.memory().await.saturating_sub(before) < whole_logs / 4);

    tokio::time::sleep(Duration::from_secs(36)).await;
    let (seen, code) = stalled[0].rest().await;
    assert!(code == 1006 && (seen.len() as u64) < EVENTS, "{code} after {} events", seen.len());
}
