//! The chain of recent commits, shared by all of a workspace's subscribers.

use std::sync::{Arc, OnceLock};

use artifactr_core::ThreadId;
use bytes::Bytes;

use super::LiveRun;
use crate::store::StoredEvent;

/// Some events, in order.
#[derive(Debug, Default)]
pub struct Events {
    pub events: Vec<StoredEvent>,
    encoded: [OnceLock<Bytes>; 2],
}

impl Events {
    pub(crate) fn new(events: Vec<StoredEvent>) -> Arc<Self> {
        Arc::new(Self { events, encoded: Default::default() })
    }

    /// These events as one transport frames them. The first subscriber does the work, and all
    /// others on that transport send the same bytes.
    pub(crate) fn encoded(&self, transport: usize, encode: fn(&mut Vec<u8>, &StoredEvent)) -> Bytes {
        let encode_all = || {
            let mut bytes = Vec::with_capacity(self.events.iter().map(|event| event.frame.len() + 16).sum());
            self.events.iter().for_each(|event| encode(&mut bytes, event));
            bytes.into()
        };
        self.encoded[transport].get_or_init(encode_all).clone()
    }
}

/// What a subscriber must know of an event without parsing it.
pub(super) struct Mark {
    /// The thread whose followers alone get it.
    pub scope: Option<ThreadId>,
    pub run: Option<RunMark>,
}

/// How an event stands to a run's live output.
pub(super) enum RunMark {
    Opens(Arc<LiveRun>),
    Within(Arc<LiveRun>),
    Closes(Arc<LiveRun>),
}

/// One commit.
#[derive(Default)]
pub(super) struct Link {
    pub head_seq: u64,
    /// The bytes of all events on the chain up to here, by which a subscriber's lag is measured.
    pub total_bytes: usize,
    pub events: Arc<Events>,
    pub marks: Vec<Mark>,
    pub next: OnceLock<Arc<Link>>,
}

impl Link {
    pub fn start(head_seq: u64) -> Self {
        Self { head_seq, total_bytes: 0, events: Arc::default(), marks: Vec::new(), next: OnceLock::new() }
    }

    /// Adds the next link, and returns it.
    pub fn extend(&self, head_seq: u64, events: Vec<StoredEvent>, marks: Vec<Mark>) -> Arc<Self> {
        let total_bytes = self.total_bytes + events.iter().map(|event| event.frame.len()).sum::<usize>();
        let link = Self { head_seq, total_bytes, events: Events::new(events), marks, next: OnceLock::new() };
        self.next.get_or_init(|| Arc::new(link)).clone()
    }
}

/// Frees the links one by one: left to itself, a long chain would overflow the stack.
impl Drop for Link {
    fn drop(&mut self) {
        let mut next = self.next.take();
        while let Some(mut link) = next.and_then(Arc::into_inner) {
            next = link.next.take();
        }
    }
}
