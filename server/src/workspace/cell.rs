//! A workspace in this node's memory, kept in step with the database.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use artifactr_core::{PeerId, frame::Peer};
use parking_lot::Mutex;
use tokio::sync::{MappedMutexGuard, MutexGuard};

use super::{Loaded, writer::Queue};
use crate::{
    Outage,
    cluster::Relayed,
    feed::Feed,
    node::Node,
    store::{Head, Row, WorkspaceKey},
};

/// Further behind than this, with nobody following, loading afresh is cheaper than catching up.
const MAX_CATCH_UP: u64 = 8192;
const PRESENCE_EVERY: std::time::Duration = std::time::Duration::from_millis(40);

pub(crate) struct Cell {
    pub node: Arc<Node>,
    pub key: WorkspaceKey,
    pub feed: Feed,
    /// The writer holds this from its first decision until the commit, so no read sees what is not on disk.
    pub(super) loaded: tokio::sync::Mutex<Option<Loaded>>,
    pub(super) queue: Mutex<Queue>,
    /// What can be known of `loaded` without waiting for it.
    glance: Mutex<Glance>,
    catching_up: AtomicBool,
}

#[derive(Default)]
struct Glance {
    number: i64,
    /// The head, if the workspace is stored.
    head: Option<Head>,
    /// An append failed in a way that leaves open whether it happened.
    in_doubt: bool,
    weight: usize,
}

impl Cell {
    pub(super) fn new(node: Arc<Node>, key: WorkspaceKey) -> Self {
        Self {
            node,
            key,
            feed: Feed::default(),
            loaded: Default::default(),
            queue: Default::default(),
            glance: Default::default(),
            catching_up: false.into(),
        }
    }

    /// The state, with every commit that any node had acknowledged when this was called.
    pub async fn current(&self) -> Result<MappedMutexGuard<'_, Loaded>, Outage> {
        let behind = self.may_be_behind() && !self.is_at(self.node.store.read().await?.head(&self.key).await?.as_ref());
        let mut slot = self.loaded.lock().await;
        self.ready(&mut slot, behind).await?;
        MutexGuard::try_map(slot, Option::as_mut).map_err(|_| Outage::because("the workspace is not loaded"))
    }

    /// The number under which the workspace is stored. It holds once [`current`](Self::current) has returned.
    pub fn number(&self) -> i64 {
        self.glance.lock().number
    }

    /// Roughly the memory that it holds.
    pub(super) fn weight(&self) -> usize {
        2048 + self.glance.lock().weight
    }

    /// Whether something other than this cell may have written to the workspace. An import may create it.
    pub(super) fn may_be_behind(&self) -> bool {
        let glance = self.glance.lock();
        self.node.store.is_shared() || glance.in_doubt || glance.head.is_none()
    }

    pub(super) fn is_at(&self, head: Option<&Head>) -> bool {
        self.glance.lock().head.as_ref() == head
    }

    pub(super) fn doubt(&self) {
        self.glance.lock().in_doubt = true;
    }

    /// Brings subscribers and drivers up to date with another node's commits, in the background.
    pub fn catch_up_soon(self: &Arc<Self>) {
        if self.catching_up.swap(true, Ordering::AcqRel) {
            return;
        }
        let cell = self.clone();
        self.node.in_background(async move {
            let mut slot = cell.loaded.lock().await;
            cell.catching_up.store(false, Ordering::Release);
            if let Err(outage) = cell.ready(&mut slot, true).await {
                tracing::debug!(%outage, "cannot catch up; the next poll tries again");
            }
        });
    }

    /// Loads the workspace if it is not loaded, and with `check`, catches up with the journal.
    pub(super) async fn ready<'a>(&self, slot: &'a mut Option<Loaded>, check: bool) -> Result<&'a mut Loaded, Outage> {
        let check = check || self.glance.lock().in_doubt;
        if let Some(loaded) = slot.as_mut().filter(|_| check)
            && !Box::pin(self.catch_up(loaded)).await?
        {
            *slot = None;
        }
        let loaded = match slot {
            Some(loaded) => loaded,
            None => {
                let loaded = Box::pin(Loaded::read(&self.node.store, &self.key)).await?;
                self.feed.restart(&loaded.state);
                self.note(&loaded);
                slot.insert(loaded)
            }
        };
        Ok(loaded)
    }

    /// Folds in the rows past the cached head. Returns false if the cache must be loaded afresh instead.
    async fn catch_up(&self, loaded: &mut Loaded) -> Result<bool, Outage> {
        let mut conn = self.node.store.read().await?;
        let head = conn.head(&self.key).await?;
        let head = match (head, loaded.stored) {
            (None, false) => loaded.head,
            (Some(head), false) => {
                (loaded.head.workspace, loaded.stored) = (head.workspace, true);
                self.note(loaded);
                head
            }
            (Some(head), true) if head.workspace == loaded.head.workspace && head.at >= loaded.head.at => head,
            (_, true) => return Ok(false),
        };
        // After a restore or a failover, the journal may have grown past this head by another way.
        if head.at > loaded.head.at
            && conn.event_id(head.workspace, loaded.head.at.seq).await? != loaded.state.head_event_id
        {
            return Ok(false);
        }
        if head.at.seq - loaded.head.at.seq > MAX_CATCH_UP && !self.feed.is_followed() {
            return Ok(false);
        }
        // A commit can span pages, and no reader may see half of one, so it stays in doubt until the end.
        while loaded.head.at < head.at {
            self.doubt();
            let mut rows = conn.rows_after(head.workspace, loaded.head.at).await?;
            rows.retain(|row| row.at <= head.at);
            match loaded.fold(&rows) {
                Ok(envelopes) if !rows.is_empty() => self.settle(loaded, &rows, &envelopes),
                _ => return Ok(false),
            }
        }
        self.note(loaded);
        Ok(true)
    }

    /// Keeps what has been folded into `loaded`, now that it is known to be on disk, and tells the subscribers.
    pub(super) fn settle(&self, loaded: &mut Loaded, rows: &[Row], envelopes: &[artifactr_core::Envelope]) {
        loaded.settle(rows, envelopes);
        let frames = rows.iter().filter(|row| row.kind.is_event()).map(|row| &*row.body);
        self.feed.publish(frames.zip(envelopes));
    }

    /// Records that `loaded` is at the journal's head.
    pub(super) fn note(&self, loaded: &Loaded) {
        let (number, head) = (loaded.head.workspace, loaded.stored.then_some(loaded.head));
        *self.glance.lock() = Glance { number, head, in_doubt: false, weight: loaded.weight() };
    }

    /// Sets or clears what a peer shows; `node` is where its connection is, if not here. Changes
    /// are announced in steps, which bounds what viewers get however fast peers send.
    pub fn set_presence(self: &Arc<Self>, id: &PeerId, peer: Option<Peer>, node: Option<&str>) {
        if !self.feed.presence.lock().set(id, peer, node) {
            return;
        }
        let cell = self.clone();
        self.node.in_background(async move {
            tokio::time::sleep(PRESENCE_EVERY).await;
            let changed = cell.feed.presence.lock().announce();
            for (id, peer) in changed {
                cell.node.relay(|| Relayed::Presence(cell.key.clone(), id, peer));
            }
        });
    }
}
