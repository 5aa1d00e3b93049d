//! What each connection to a workspace shows the others. The latest value wins.

use std::{collections::HashMap, sync::Arc};

use artifactr_core::{
    PeerId,
    frame::{Peer, ServerFrame},
};
use tokio::sync::Notify;

use super::Watchers;

#[derive(Default)]
pub(crate) struct Presence {
    peers: HashMap<PeerId, Shown>,
    /// Counts the changes.
    version: u64,
    /// The version that viewers have been woken for. They see changes only in these steps.
    announced: u64,
    /// This node's peers that changed or left since the last announcement.
    changed_here: Vec<PeerId>,
    watchers: Watchers,
}

struct Shown {
    peer: Peer,
    version: u64,
    /// The other node that holds the connection.
    node: Option<String>,
}

/// What one viewer has been sent.
pub(super) struct PresenceCursor {
    pub own: PeerId,
    announced: Option<u64>,
    sent: HashMap<PeerId, u64>,
}

impl Presence {
    /// Sets or clears what a peer shows. Returns whether an announcement is now needed and was not before.
    pub fn set(&mut self, id: &PeerId, peer: Option<Peer>, node: Option<&str>) -> bool {
        let was_quiet = self.version == self.announced;
        match peer {
            Some(peer) => drop(
                self.peers.insert(id.clone(), Shown { peer, version: self.version + 1, node: node.map(Into::into) }),
            ),
            None if self.peers.remove(id).is_none() => return false,
            None => {}
        }
        self.version += 1;
        if node.is_none() && !self.changed_here.contains(id) {
            self.changed_here.push(id.clone());
        }
        was_quiet
    }

    /// Wakes the viewers, and returns what changed on this node.
    pub fn announce(&mut self) -> Vec<(PeerId, Option<Peer>)> {
        self.announced = self.version;
        self.watchers.wake();
        let shown = |id: PeerId| (id.clone(), self.peers.get(&id).map(|shown| shown.peer.clone()));
        std::mem::take(&mut self.changed_here).into_iter().map(shown).collect()
    }

    /// The peers whose connections are on a node that `picks`; `None` is this one.
    pub fn peers_on(&self, picks: impl Fn(Option<&str>) -> bool) -> Vec<Peer> {
        self.peers.values().filter(|shown| picks(shown.node.as_deref())).map(|shown| shown.peer.clone()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.peers.is_empty()
    }

    pub(super) fn join(&mut self, waker: &Arc<Notify>) -> PresenceCursor {
        self.watchers.add(waker);
        PresenceCursor { own: PeerId::generate(rand::random()), announced: None, sent: HashMap::new() }
    }

    /// The frames that bring a viewer up to date.
    pub(super) fn read(&self, cursor: &mut PresenceCursor) -> Vec<ServerFrame> {
        if cursor.announced.replace(self.announced) == Some(self.announced) {
            return Vec::new();
        }
        let left = cursor.sent.extract_if(|id, _| !self.peers.contains_key(id));
        let mut frames: Vec<_> = left.map(|(peer, _)| ServerFrame::PeerLeft { peer }).collect();
        for (id, shown) in self.peers.iter().filter(|(id, _)| **id != cursor.own) {
            if cursor.sent.insert(id.clone(), shown.version) != Some(shown.version) {
                frames.push(ServerFrame::PeerPresence(shown.peer.clone()));
            }
        }
        frames
    }
}
