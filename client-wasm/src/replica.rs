//! The confirmed state: what the server has said, and nothing that this client only hopes for.

use std::sync::Arc;

use artifactr_core::{
    Envelope, Event, Keyed, LiveEvent, Part, Parts, Rejection, Run, RunId, RunStatus, Snapshot, State, Table, ThreadId,
};
use macro_rules_attribute::apply;

use crate::{
    Identity, Map, Place,
    timeline::{Recent, Timeline, part_key},
};

/// A cache in another format is not used, and the workspace is loaded afresh.
const CACHE_FORMAT: u32 = 1;

#[derive(Default)]
pub struct Replica {
    /// Its head is the position to resume from.
    pub state: State,
    pub timelines: Map<ThreadId, Timeline>,
    pub live: Map<RunId, Parts>,
    /// What changed since the view last looked, beside the state.
    pub touched: Vec<Place>,
    /// Whether it is another state altogether since the view last looked.
    pub is_new: bool,
}

#[apply(stored)]
struct Cache {
    format: u32,
    /// A position holds only for the filter that it was reached with.
    threads: Option<Vec<ThreadId>>,
    me: Identity,
    snapshot: Snapshot,
    timelines: Vec<Recent>,
}

impl Replica {
    /// Threads that are not followed are left out, since nothing would keep them current.
    pub fn from_snapshot(mut snapshot: Snapshot, threads: Option<&[ThreadId]>) -> Self {
        let follows = |id: &ThreadId| threads.is_none_or(|threads| threads.contains(id));
        snapshot.threads.retain(|thread| follows(&thread.id));
        snapshot.runs.retain(|run| follows(&run.thread_id));
        let unread = || Timeline { complete_from: snapshot.head_seq + 1, ..Timeline::default() };
        let timelines = snapshot.threads.iter().map(|thread| (thread.id.clone(), unread())).collect();
        Self { state: snapshot.into(), timelines, is_new: true, ..Self::default() }
    }

    pub fn from_cache(text: &str, threads: Option<&[ThreadId]>) -> Option<(Self, Identity)> {
        let cache: Cache = crate::from_json(text).ok()?;
        (cache.format == CACHE_FORMAT && cache.threads.as_deref() == threads).then(|| {
            (
                Self {
                    timelines: cache
                        .timelines
                        .into_iter()
                        .map(|recent| (recent.thread_id.clone(), recent.into()))
                        .collect(),
                    ..Self::from_snapshot(cache.snapshot, threads)
                },
                cache.me,
            )
        })
    }

    pub fn to_cache(&self, threads: Option<Vec<ThreadId>>, me: Identity) -> String {
        let mut snapshot = self.state.snapshot();
        snapshot.proposals.retain(|proposal| proposal.resolved_by.is_none());
        snapshot.runs.retain(|run| run.status.is_active());
        let timelines = self.timelines.iter().map(|(id, timeline)| timeline.recent(id, snapshot.head_seq)).collect();
        crate::to_json(&Cache { format: CACHE_FORMAT, threads, me, snapshot, timelines })
    }

    pub fn apply(&mut self, envelope: &Envelope) -> Result<(), Rejection> {
        self.state.apply(envelope)?;
        match &envelope.event {
            Event::ThreadCreated { thread_id, .. } => {
                drop(self.timelines.insert(thread_id.clone(), Timeline::default()))
            }
            Event::RunPaused { run_id, thread_id, .. } | Event::RunEnded { run_id, thread_id, .. } => {
                for part in self.live.swap_remove(run_id).unwrap_or_default().0 {
                    self.touched.push(Place::Item { thread_id: thread_id.clone(), key: part_key(run_id, part.part) });
                }
            }
            _ => {}
        }
        self.add_to_timeline(envelope);
        Ok(())
    }

    pub fn add_to_timeline(&mut self, envelope: &Envelope) {
        let Some(thread_id) = envelope.scope() else { return };
        if let Some(key) = self.timelines.get_mut(thread_id).and_then(|timeline| timeline.take(envelope)) {
            self.touched.push(Place::Item { thread_id: thread_id.clone(), key });
        }
    }

    pub fn apply_live(&mut self, run_id: &RunId, event: &LiveEvent) {
        let Some(run) = self.state.runs.get(run_id).filter(|run| run.status == RunStatus::Running) else { return };
        let (LiveEvent::PartStarted { part, .. }
        | LiveEvent::TextDelta { part, .. }
        | LiveEvent::ThinkingDelta { part, .. }
        | LiveEvent::ToolArgsDelta { part, .. }
        | LiveEvent::PartEnded { part }) = event
        else {
            return;
        };
        self.live.entry(run_id.clone()).or_default().apply(event);
        let touched = Place::Item { thread_id: run.thread_id.clone(), key: part_key(run_id, *part) };
        if self.touched.last() != Some(&touched) {
            self.touched.push(touched);
        }
    }

    /// Keeps the events applied so far, and adds the places that have changed since the last call.
    pub fn settle(&mut self, places: &mut Vec<Place>) {
        self.entity_places(self.is_new, places);
        self.state.settle();
        places.append(&mut self.touched);
    }

    /// Adds the places of the state's entities: `all` of them, or those with provisional changes.
    pub fn entity_places(&self, all: bool, places: &mut Vec<Place>) {
        fn each<V: Keyed>(table: &Table<V>, all: bool, add: impl FnMut(&Arc<V>)) {
            if all { table.values().for_each(add) } else { table.changed().for_each(add) }
        }
        let State { artifacts, threads, proposals, runs, .. } = &self.state;
        each(artifacts, all, |artifact| places.push(Place::Artifact { id: artifact.id.clone() }));
        each(threads, all, |thread| places.push(Place::Thread { id: thread.id.clone() }));
        each(proposals, all, |proposal| places.push(Place::Proposal { id: proposal.id.clone() }));
        each(runs, all, |run| places.push(Place::Run { id: run.id.clone() }));
    }

    /// Adds the places of a thread's items, stored and live.
    pub fn item_places(&self, thread_id: &ThreadId, places: &mut Vec<Place>) {
        let mut add = |key| places.push(Place::Item { thread_id: thread_id.clone(), key });
        if let Some(timeline) = self.timelines.get(thread_id) {
            timeline.items.keys().for_each(|key| add(key.clone()));
        }
        if let Some((run, parts)) = self.live_in(thread_id) {
            parts.iter().for_each(|part| add(part_key(&run.id, part.part)));
        }
    }

    /// The run that is writing in a thread, and its output so far.
    pub fn live_in(&self, thread_id: &ThreadId) -> Option<(&Run, &[Part])> {
        let run = self.state.runs.get(self.state.threads.get(thread_id)?.run_id.as_ref()?)?;
        Some((run, &self.live.get(&run.id)?.0))
    }

    /// Whether the thread has events from before those that are held.
    pub fn has_older(&self, thread_id: &ThreadId) -> bool {
        let held = self.timelines.get(thread_id).zip(self.state.threads.get(thread_id));
        held.is_some_and(|(timeline, thread)| {
            timeline.complete_from > thread.created_seq && thread.last_seq > thread.created_seq
        })
    }
}
