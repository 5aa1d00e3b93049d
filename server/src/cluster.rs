//! Several nodes acting as one: leases, and the relay that carries wake-ups, live output and presence.
//!
//! Nothing here is needed for correctness of the log. If all of it fails, events still arrive by
//! polling, and only live output and presence are lost.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use artifactr_core::{LiveEvent, PeerId, RunId, ThreadId, frame::Peer};
use backon::{ExponentialBuilder, Retryable};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::{
    Outage,
    feed::LiveCursor,
    json,
    node::Node,
    store::{LEASE, WorkspaceKey},
};

const RENEW_EVERY: Duration = Duration::from_secs(1);
/// The least time between two batches, which is what makes them batches.
const BATCH_EVERY: Duration = Duration::from_millis(2);
/// How often the relay is read when no wake-up comes, as behind PgBouncer's transaction mode.
const POLL_EVERY: Duration = Duration::from_millis(200);
/// A node relays something at each renewal and hears its own wake-up, so this much silence means a dead listener.
const LISTENER_SILENCE: Duration = Duration::from_secs(7);
const MAX_QUEUED: usize = 50_000;

/// What one node tells the others.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Relayed {
    /// The workspace has new events.
    Moved(WorkspaceKey),
    Live(WorkspaceKey, RunId, ThreadId, LiveEvent),
    /// Live output again, in answer to a `Resend`.
    Kept(WorkspaceKey, RunId, ThreadId, LiveEvent),
    /// The run's driver is done.
    RunLeft(WorkspaceKey, RunId),
    Presence(WorkspaceKey, PeerId, Option<Peer>),
    /// Forget the sender's peers: all that are still there follow.
    ResetPresence,
    /// The sender is new or has missed a batch: send all live output and presence again.
    Resend,
    Alive,
}

/// This node's side of the relay, and what it knows of the other nodes.
#[derive(Default)]
pub(crate) struct Outbox {
    queued: Mutex<(Vec<Relayed>, HashSet<WorkspaceKey>)>,
    to_send: Notify,
    to_read: Notify,
    leases: Mutex<Leases>,
}

#[derive(Default)]
struct Leases {
    alive: HashSet<String>,
    /// When this node's unbroken run of renewals began, and when it last renewed.
    renewing: Option<(Instant, Instant)>,
    /// The nodes that had no lease at the last renewal, though they had work before it.
    suspects: HashMap<String, Instant>,
}

impl Node {
    /// Tells the other nodes something, if there can be any.
    pub fn relay(&self, message: impl FnOnce() -> Relayed) {
        let Some(outbox) = &self.relay else { return };
        let message = message();
        let (queued, moved) = &mut *outbox.queued.lock();
        match message {
            Relayed::Moved(key) => drop(moved.insert(key)),
            message if queued.len() < MAX_QUEUED => queued.push(message),
            _ => {}
        }
        outbox.to_send.notify_one();
    }
}

/// Takes a lease, before any run can be claimed under it, and starts the relay.
pub(crate) async fn join(node: &Arc<Node>) -> Result<(), Outage> {
    let Some(outbox) = &node.relay else { return Ok(()) };
    // A busy database may be slow to give the first connection, which is no reason not to start.
    (|| renew(node, outbox)).retry(ExponentialBuilder::new().with_max_times(3)).await?;
    node.relay(|| Relayed::Resend);
    let held = (node.clone(), outbox.clone());
    node.in_background(async move {
        let (node, outbox) = &held;
        tokio::join!(keep_lease(node, outbox), send(node, outbox), listen(node, outbox), receive(node, outbox));
    });
    Ok(())
}

/// Gives up the lease, so that the other nodes need not wait it out.
pub(crate) async fn leave(node: &Node) {
    if let (Some(_), Ok(mut conn)) = (&node.relay, node.store.read().await) {
        let _ = conn.end_lease(&node.id).await;
    }
}

/// Whether another node may still be driving its runs. It is dead only if it lacks a lease at a
/// renewal after the first time that this was asked, so a node that has just started is safe. And
/// after an outage every lease has run out, so the others first get time to renew theirs.
pub(crate) fn is_alive(node: &Node, other: &str) -> bool {
    let Some(outbox) = &node.relay else { return false };
    let mut leases = outbox.leases.lock();
    let Some((since, renewed)) = leases.renewing.filter(|_| !leases.alive.contains(other)) else { return true };
    let suspected = *leases.suspects.entry(other.into()).or_insert_with(Instant::now);
    renewed < suspected || renewed - since < LEASE / 2
}

async fn keep_lease(node: &Node, outbox: &Outbox) {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        if let Err(outage) = renew(node, outbox).await {
            tracing::warn!(%outage, "cannot renew this node's lease");
            outbox.leases.lock().renewing = None;
        }
        node.relay(|| Relayed::Alive);
    }
}

async fn renew(node: &Node, outbox: &Outbox) -> Result<(), Outage> {
    let (now, mut conn) = (Instant::now(), node.store.read().await?);
    let alive: HashSet<_> = conn.renew_lease(&node.id).await?.into_iter().collect();
    conn.tidy_cluster().await?;
    let mut leases = outbox.leases.lock();
    let gone: Vec<_> = leases.alive.difference(&alive).cloned().collect();
    let returned = alive.iter().any(|node| !leases.alive.contains(node));
    let since = leases.renewing.filter(|(_, last)| now - *last < LEASE / 2).map_or(now, |(since, _)| since);
    leases.suspects.retain(|node, at| !alive.contains(node) && at.elapsed() < Duration::from_secs(600));
    (leases.alive, leases.renewing) = (alive, Some((since, now)));
    drop(leases);
    gone.iter().for_each(|other| forget_peers(node, other));
    if returned {
        node.relay(|| Relayed::Resend);
    }
    Ok(())
}

async fn send(node: &Node, outbox: &Outbox) {
    // A batch that fails still uses up its number, and the gap makes the others ask again.
    for number in 1.. {
        outbox.to_send.notified().await;
        let (mut batch, moved) = std::mem::take(&mut *outbox.queued.lock());
        batch.extend(moved.into_iter().map(Relayed::Moved));
        let sent = async { node.store.read().await?.relay(&node.id, number, &json::to_text(&batch)).await };
        if let Err(outage) = sent.await {
            tracing::debug!(%outage, "cannot relay to the other nodes");
        }
        tokio::time::sleep(BATCH_EVERY).await;
    }
}

async fn listen(node: &Node, outbox: &Outbox) {
    loop {
        if let Ok(Ok(mut listener)) = tokio::time::timeout(LISTENER_SILENCE, node.store.listen()).await {
            while let Ok(Ok(sender)) = tokio::time::timeout(LISTENER_SILENCE, listener.next()).await {
                if sender.as_ref() != Some(&node.id) {
                    outbox.to_read.notify_one();
                }
            }
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}

async fn receive(node: &Arc<Node>, outbox: &Outbox) {
    let mut read = HashMap::new();
    loop {
        let _ = tokio::time::timeout(POLL_EVERY, outbox.to_read.notified()).await;
        let Ok(batches) = async { node.store.read().await?.relayed(&node.id, &read).await }.await else { continue };
        for (sender, number, batch) in batches {
            if read.insert(sender.clone(), number).unwrap_or(0) + 1 != number {
                node.relay(|| Relayed::Resend);
            }
            // A newer node may send what this one does not know; polling covers for it.
            for message in serde_json::from_str::<Vec<Relayed>>(&batch).unwrap_or_default() {
                take(node, &sender, message);
            }
        }
        if read.len() > 256 {
            read.retain(|sender, _| outbox.leases.lock().alive.contains(sender));
        }
    }
}

fn take(node: &Arc<Node>, sender: &str, message: Relayed) {
    match message {
        Relayed::Moved(key) => {
            node.registry.get(&key).iter().filter(|cell| cell.feed.is_followed()).for_each(|cell| cell.catch_up_soon())
        }
        Relayed::Live(key, run_id, thread_id, event) => node.cell(key).feed.mirror(&run_id, &thread_id).emit(&event),
        Relayed::Kept(key, run_id, thread_id, event) => node.cell(key).feed.mirror(&run_id, &thread_id).fill_in(&event),
        Relayed::RunLeft(key, run_id) => {
            node.registry
                .get(&key)
                .iter()
                .for_each(|cell| cell.feed.drop_mirrors(|live| live.run_id == run_id || !live.is_recent()));
        }
        Relayed::Presence(key, id, peer) => node.cell(key).set_presence(&id, peer, Some(sender)),
        Relayed::ResetPresence => forget_peers(node, sender),
        Relayed::Resend => resend(node),
        Relayed::Alive => {}
    }
}

fn resend(node: &Node) {
    node.relay(|| Relayed::ResetPresence);
    for cell in node.registry.cells() {
        for live in cell.feed.live_runs().into_iter().filter(|live| live.is_driven()) {
            for event in live.read(&mut LiveCursor::default()) {
                node.relay(|| Relayed::Kept(cell.key.clone(), live.run_id.clone(), live.thread_id.clone(), event));
            }
        }
        let peers = cell.feed.presence.lock().peers_on(|node| node.is_none());
        peers
            .into_iter()
            .for_each(|peer| node.relay(|| Relayed::Presence(cell.key.clone(), peer.peer.clone(), Some(peer))));
    }
}

fn forget_peers(node: &Node, other: &str) {
    for cell in node.registry.cells() {
        let peers = cell.feed.presence.lock().peers_on(|node| node == Some(other));
        peers.iter().for_each(|peer| cell.set_presence(&peer.peer, None, Some(other)));
    }
}
