//! The optimistic view, and what changed in it.
//!
//! The outbox is laid over the confirmed state as provisional changes, which are read off and
//! rolled back. So a rebuild costs what is pending and what changed, not the size of the workspace.

use std::sync::Arc;

use artifactr_core::{Actor, Artifact, ArtifactId, Data, Proposal, Run, Thread, ThreadId};
use indexmap::map::Entry;

use crate::{
    ArtifactHeader, Effect, Item, Map, Place, delta, outbox::Outbox, overlay::overlay, replica::Replica, rows,
    timeline::part_key,
};

#[derive(Default)]
pub struct View {
    /// What the driver has been told.
    shown: Map<Place, Shown>,
    /// The places that pending commands changed at the last rebuild.
    overlaid: Vec<Place>,
    /// The messages in the outbox.
    unsent: Map<Place, Shown>,
    /// The threads whose items the driver is told of. Most are never looked at.
    watched: Map<ThreadId, ()>,
}

#[derive(Clone, PartialEq)]
enum Shown {
    Artifact(Arc<ArtifactHeader>, Data),
    /// With whether it has older items.
    Thread(Arc<Thread>, bool),
    Proposal(Arc<Proposal>),
    Run(Arc<Run>),
    Item(ThreadId, Arc<Item>),
}

impl View {
    /// The artifact as it is shown.
    pub fn artifact(&self, id: &ArtifactId) -> Option<(&ArtifactHeader, &Data)> {
        match self.shown.get(&Place::Artifact { id: id.clone() })? {
            Shown::Artifact(header, data) => Some((header, data)),
            _ => None,
        }
    }

    pub fn watched(&self) -> impl Iterator<Item = &ThreadId> {
        self.watched.keys()
    }

    /// Rebuilds the view, and says what changed. An unsent edit that no longer fits is refused here.
    pub fn rebuild(&mut self, replica: &mut Replica, outbox: &mut Outbox, me: &Arc<Actor>, out: &mut Vec<Effect>) {
        let mut places = std::mem::take(&mut self.overlaid);
        replica.settle(&mut places);
        if std::mem::take(&mut replica.is_new) {
            self.watched().for_each(|thread_id| replica.item_places(thread_id, &mut places));
            self.shown.keys().for_each(|place| places.push(place.clone()));
        }
        self.unsent.clear();
        for (thread_id, item) in overlay(replica, outbox, me) {
            let place = Place::Item { thread_id: thread_id.clone(), key: item.key.clone() };
            self.unsent.insert(self.overlaid.push_mut(place).clone(), Shown::Item(thread_id, Arc::new(item)));
        }
        replica.entity_places(false, &mut self.overlaid);
        self.overlaid.iter().for_each(|place| places.push(place.clone()));

        self.show(replica, places, out);
        replica.state.roll_back();
    }

    /// Says what items a thread has, and from now on how they change.
    pub fn watch(&mut self, replica: &Replica, thread_id: ThreadId, out: &mut Vec<Effect>) {
        let mut places = Vec::new();
        replica.item_places(&thread_id, &mut places);
        let is_unsent = |place: &&Place| matches!(place, Place::Item { thread_id: own, .. } if *own == thread_id);
        self.overlaid.iter().filter(is_unsent).for_each(|place| places.push(place.clone()));
        self.watched.insert(thread_id, ());
        self.show(replica, places, out);
    }

    fn show(&mut self, replica: &Replica, places: Vec<Place>, out: &mut Vec<Effect>) {
        for place in places {
            if matches!(&place, Place::Item { thread_id, .. } if !self.watched.contains_key(thread_id)) {
                continue;
            }
            let now = look(replica, &place).or_else(|| self.unsent.get(&place).cloned());
            match (self.shown.entry(place), now) {
                (Entry::Vacant(_), None) => {}
                (Entry::Vacant(entry), Some(now)) => entry.insert(now).tell(None, out),
                (Entry::Occupied(entry), None) => out.push(Effect::Gone { what: entry.swap_remove_entry().0 }),
                (Entry::Occupied(mut entry), Some(now)) => {
                    let before = entry.insert(now);
                    if before != *entry.get() {
                        entry.get().tell(Some(before), out);
                    }
                }
            }
        }
    }
}

/// What the replica has to show at a place.
fn look(replica: &Replica, place: &Place) -> Option<Shown> {
    let state = &replica.state;
    Some(match place {
        Place::Artifact { id } => {
            let (now, confirmed) = (state.artifacts.get(id)?, state.artifacts.settled(id));
            let Artifact { id, kind, archived, updated_by, created_seq, data, .. } = Artifact::clone(now);
            let version = confirmed.map_or(0, |confirmed| confirmed.version);
            let pending = !confirmed.is_some_and(|confirmed| Arc::ptr_eq(confirmed, now));
            let header = ArtifactHeader { id, kind, version, archived, updated_by, created_seq, pending };
            Shown::Artifact(Arc::new(header), data)
        }
        Place::Thread { id } => Shown::Thread(state.threads.get(id)?.clone(), replica.has_older(id)),
        Place::Proposal { id } => Shown::Proposal(state.proposals.get(id)?.clone()),
        Place::Run { id } => Shown::Run(state.runs.get(id)?.clone()),
        Place::Item { thread_id, key } => {
            let stored = replica.timelines.get(thread_id).and_then(|timeline| timeline.items.get(key));
            Shown::Item(thread_id.clone(), stored.cloned().or_else(|| live_item(replica, thread_id, key))?)
        }
        Place::Peer { .. } => return None,
    })
}

fn live_item(replica: &Replica, thread_id: &ThreadId, key: &str) -> Option<Arc<Item>> {
    let (run, parts) = replica.live_in(thread_id)?;
    Item::live(run, parts.iter().rfind(|part| part_key(&run.id, part.part) == key)?).map(Arc::new)
}

impl Shown {
    /// Tells the driver of it, given what it was told before.
    fn tell(&self, before: Option<Self>, out: &mut Vec<Effect>) {
        let effect = match self {
            Self::Artifact(header, data) => {
                let changes = match &before {
                    Some(Self::Artifact(_, before)) if before == data => Vec::new(),
                    Some(Self::Artifact(_, before)) => delta::changes(Some(before), data),
                    _ => delta::changes(None, data),
                };
                Effect::Artifact { artifact: header.clone(), changes }
            }
            Self::Thread(thread, has_older) => Effect::Thread { thread: thread.clone(), has_older: *has_older },
            Self::Proposal(proposal) => Effect::Proposal { proposal: proposal.clone() },
            Self::Run(run) => Effect::Run { run: run.clone() },
            Self::Item(thread_id, item) => return rows::push(out, thread_id, item, before.is_none()),
        };
        out.push(effect);
    }
}
