//! The optimistic view, and what changed in it.
//!
//! The outbox is laid over the confirmed state as provisional changes, which are read off and
//! rolled back. So a rebuild costs what is pending and what changed, not the size of the workspace.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use artifactr_core::{
    Actor, Artifact, ArtifactId, Command, Data, Envelope, Event, Limits, Proposal, ProposalId, Rejection, Run, RunId,
    State, Table, Thread, ThreadId,
    command::{
        ArchiveArtifact, CreateArtifact, CreateThread, EditArtifact, PostMessage, RenameThread, SetFocus, SetThreadMode,
    },
};

use crate::{
    ArtifactHeader, Effect, Gone, Item, ItemBody, Progress, delta,
    entry::{Draft, Entry, Intent},
    outbox::Outbox,
    replica::Replica,
    timeline::{UNSENT, message_key, part_key},
};

#[derive(Default)]
pub struct View {
    artifacts: Shown<ArtifactId, Artifact>,
    headers: HashMap<ArtifactId, ArtifactHeader>,
    threads: Shown<ThreadId, Thread>,
    proposals: Shown<ProposalId, Proposal>,
    runs: Shown<RunId, Run>,
    items: HashMap<(ThreadId, String), Item>,
    unsent: Vec<(ThreadId, String)>,
    /// The threads whose history grew, and so whose `has_older` may have changed.
    pub paged: Vec<ThreadId>,
}

/// What the driver has been told of one kind of entity.
struct Shown<K, V> {
    rows: HashMap<K, Arc<V>>,
    /// Those that pending commands changed at the last rebuild.
    overlaid: Vec<K>,
}

impl<K, V> Default for Shown<K, V> {
    fn default() -> Self {
        Self { rows: HashMap::new(), overlaid: Vec::new() }
    }
}

/// An entity's id, and how it was shown before and is now.
type Difference<K, V> = (K, Option<Arc<V>>, Option<Arc<V>>);

impl<K: Clone + Eq + Hash + std::borrow::Borrow<str>, V: Clone> Shown<K, V> {
    /// Brings the entities that may have changed up to date with `table`, and returns them.
    fn update(
        &mut self,
        table: &Table<K, V>,
        confirmed: &[Arc<V>],
        all: bool,
        id: fn(&V) -> &K,
        visible: fn(&V) -> bool,
    ) -> Vec<Difference<K, V>> {
        let mut ids = std::mem::replace(&mut self.overlaid, table.changed().map(|row| id(row).clone()).collect());
        ids.extend(confirmed.iter().map(|row| id(row)).chain(&self.overlaid).cloned());
        if all {
            ids.extend(table.values().map(|row| id(row)).chain(self.rows.keys()).cloned());
        }
        let mut differences = Vec::new();
        for key in ids {
            let now = table.get(key.borrow()).filter(|row| visible(row)).cloned();
            let before = match &now {
                Some(row) => self.rows.insert(key.clone(), row.clone()),
                None => self.rows.remove::<K>(&key),
            };
            differences.push((key, before, now));
        }
        differences
    }
}

impl View {
    /// The artifact as it is shown.
    pub fn artifact(&self, id: &ArtifactId) -> Option<&Arc<Artifact>> {
        self.artifacts.rows.get(id)
    }

    /// Rebuilds the view, and says what changed. An unsent edit that no longer fits is refused here.
    pub fn rebuild(&mut self, replica: &mut Replica, outbox: &mut Outbox, me: &Arc<Actor>, out: &mut Vec<Effect>) {
        let (confirmed, all) = (replica.state.settle(), std::mem::take(&mut replica.is_new));
        let unsent = overlay(replica, outbox, me);
        let state = &replica.state;

        let artifacts = self.artifacts.update(&state.artifacts, &confirmed.artifacts, all, |a| &a.id, |_| true);
        let mut threads = self.threads.update(&state.threads, &confirmed.threads, all, |t| &t.id, |_| true);
        threads.extend(self.paged.drain(..).map(|id| (id.clone(), None, state.threads.get(&id).cloned())));
        for (id, _, now) in threads.into_iter().filter(|(_, before, now)| all || before != now) {
            out.push(now.map_or(Effect::Gone { what: Gone::Thread { id: id.clone() } }, |thread| Effect::Thread {
                thread,
                has_older: replica.has_older(&id),
            }));
        }
        let proposals =
            self.proposals.update(&state.proposals, &confirmed.proposals, all, |p| &p.id, |p| p.resolved_by.is_none());
        for (id, _, now) in proposals.into_iter().filter(|(_, before, now)| before != now) {
            out.push(
                now.map_or(Effect::Gone { what: Gone::Proposal { id } }, |proposal| Effect::Proposal { proposal }),
            );
        }
        let runs = self.runs.update(&state.runs, &confirmed.runs, all, |r| &r.id, |r| r.status.is_active());
        for (id, _, now) in runs.into_iter().filter(|(_, before, now)| before != now) {
            out.push(now.map_or(Effect::Gone { what: Gone::Run { id } }, |run| Effect::Run { run }));
        }
        replica.state.roll_back();
        for (id, before, now) in artifacts {
            let version = replica.state.artifacts.get(&id).map_or(0, |confirmed| confirmed.version);
            self.show_artifact(id, version, before, now, out);
        }
        self.show_items(replica, unsent, all, out);
    }

    fn show_artifact(
        &mut self,
        id: ArtifactId,
        version: u64,
        before: Option<Arc<Artifact>>,
        now: Option<Arc<Artifact>>,
        out: &mut Vec<Effect>,
    ) {
        let Some(now) = now else {
            return out.extend(self.headers.remove(&id).map(|_| Effect::Gone { what: Gone::Artifact { id } }));
        };
        let Artifact { kind, archived, updated_by, created_seq, data, .. } = Artifact::clone(&now);
        let pending = self.artifacts.overlaid.contains(&id);
        let artifact = ArtifactHeader { id: id.clone(), kind, version, archived, updated_by, created_seq, pending };
        let changes = match before.map(|before| before.data.clone()) {
            Some(before) if before == data => Vec::new(),
            before => delta::changes(before.as_deref(), &data),
        };
        if self.headers.insert(id, artifact.clone()).as_ref() != Some(&artifact) || !changes.is_empty() {
            out.push(Effect::Artifact { artifact, changes });
        }
    }

    fn show_items(&mut self, replica: &mut Replica, unsent: Vec<(ThreadId, Item)>, all: bool, out: &mut Vec<Effect>) {
        let mut keys = std::mem::replace(
            &mut self.unsent,
            unsent.iter().map(|(thread, item)| (thread.clone(), item.key.clone())).collect(),
        );
        keys.extend(self.unsent.iter().cloned().chain(replica.touched.drain(..)));
        if all {
            let stored = replica
                .timelines
                .iter()
                .flat_map(|(id, timeline)| timeline.items.keys().map(move |key| (id.clone(), key.clone())));
            keys.extend(stored.chain(self.items.keys().cloned()));
        }
        let unsent: HashMap<_, _> =
            unsent.into_iter().map(|(thread, item)| ((thread, item.key.clone()), item)).collect();
        for place in keys {
            let (thread_id, key) = place.clone();
            let stored = replica.timelines.get(&thread_id).and_then(|timeline| timeline.items.get(&key));
            match stored.or(unsent.get(&place)).cloned().or_else(|| live_item(replica, &thread_id, &key)) {
                Some(item) if self.items.get(&place) == Some(&item) => {}
                Some(item) => {
                    self.items.insert(place, item.clone());
                    out.push(Effect::Item { thread_id, item: Box::new(item) });
                }
                None => {
                    out.extend(self.items.remove(&place).map(|_| Effect::Gone { what: Gone::Item { thread_id, key } }))
                }
            }
        }
    }
}

fn live_item(replica: &Replica, thread_id: &ThreadId, key: &str) -> Option<Item> {
    let run = replica.state.runs.get(replica.state.threads.get(thread_id)?.run_id.as_ref()?)?;
    Item::live(run, replica.live.get(&run.id)?.0.iter().rfind(|part| part_key(&run.id, part.part) == key)?)
}

/// Applies the outbox to the state, provisionally, and returns the messages in it.
fn overlay(replica: &mut Replica, outbox: &mut Outbox, me: &Arc<Actor>) -> Vec<(ThreadId, Item)> {
    let (mut unsent, mut frozen, mut at) = (Vec::new(), Vec::new(), 0);
    while let Some((Entry { intent, maybe_sent, doubtful, in_log, .. }, later)) = outbox.entries[at..].split_first_mut()
    {
        let is_logged = |id| later.iter().any(|later| later.in_log && later.artifact_id() == Some(id));
        let refusal = match intent {
            _ if *in_log => None,
            // Edits land in order, so the confirmed data is past this one too.
            Intent::Edit(draft) if *doubtful && is_logged(&draft.artifact_id) => None,
            Intent::Command { command, .. } => {
                overlay_command(&mut replica.state, command, me, *doubtful, UNSENT + at as u64, &mut unsent);
                None
            }
            Intent::Edit(draft) if *doubtful || frozen.contains(&draft.artifact_id) => {
                overlay_frozen(&mut replica.state, draft, me, frozen.contains(&draft.artifact_id));
                frozen.push(draft.artifact_id.clone());
                None
            }
            Intent::Edit(draft) => overlay_draft(&mut replica.state, draft, me, *maybe_sent).err(),
        };
        match refusal {
            Some(rejection) => outbox.fail(at, rejection.into()),
            None => at += 1,
        }
    }
    unsent
}

/// An unsent draft moves onto the data under it, so that later edits can join it. A sent one that
/// no longer fits is only left out: the server has the last word on it.
fn overlay_draft(state: &mut State, draft: &mut Draft, me: &Arc<Actor>, maybe_sent: bool) -> Result<(), Rejection> {
    let Some(under) = state.artifacts.get(&draft.artifact_id).cloned() else { return Ok(()) };
    let Some(data) = draft.onto(&under.data) else {
        return if maybe_sent { Ok(()) } else { Err(draft.conflict(under.version)) };
    };
    if !maybe_sent {
        (draft.base, draft.mine) = (under.data.clone(), data.clone());
    }
    state.artifacts.put(under.id.clone(), Artifact { data, updated_by: me.clone(), ..Artifact::clone(&under) });
    Ok(())
}

/// The confirmed data may be older than a doubtful draft, or may hold it already, so it cannot be
/// merged with. Until the server has settled the draft, the artifact is shown as its author left it.
fn overlay_frozen(state: &mut State, draft: &Draft, me: &Arc<Actor>, follows_another: bool) {
    let under = state.artifacts.get(&draft.artifact_id);
    let data = under
        .filter(|_| follows_another)
        .and_then(|under| draft.onto(&under.data))
        .unwrap_or_else(|| draft.mine.clone());
    let (version, created_seq) = under.map_or((0, state.head_seq + 1), |under| (under.version, under.created_seq));
    let (id, kind) = (draft.artifact_id.clone(), draft.kind.clone());
    state
        .artifacts
        .put(id.clone(), Artifact { id, kind, version, data, updated_by: me.clone(), archived: false, created_seq });
}

/// Shows a command as the event that it will most likely become. Whether it does is the server's to say.
fn overlay_command(
    state: &mut State,
    command: &Command,
    me: &Arc<Actor>,
    doubtful: bool,
    order: u64,
    unsent: &mut Vec<(ThreadId, Item)>,
) -> Option<()> {
    let (thread_id, run_id, proposal_id, kind) = (None, None, None, String::new());
    // What creates something under an id cannot show twice. Of a doubtful change to something, only the server knows.
    let event = match command.clone() {
        Command::PostMessage(PostMessage { thread_id, message_id, content, kind }) => {
            let key = message_key(message_id.as_ref()?);
            let body = ItemBody::Message {
                id: message_id,
                content,
                kind: kind.unwrap_or_default(),
                progress: Progress::Unsent,
            };
            unsent.extend(
                state
                    .threads
                    .get(&thread_id)
                    .map(|_| (thread_id, Item { key, order, actor: me.clone(), run_id, ts: None, body })),
            );
            return None;
        }
        Command::CreateArtifact(CreateArtifact { artifact_id: Some(artifact_id), kind, data, .. })
            if state.artifacts.get(&artifact_id).is_none() =>
        {
            Event::ArtifactCreated { thread_id, run_id, artifact_id, kind, version: 1, data, proposal_id }
        }
        Command::CreateThread(CreateThread { thread_id: Some(thread_id), title })
            if state.threads.get(&thread_id).is_none() =>
        {
            Event::ThreadCreated { thread_id, title: title.unwrap_or_default() }
        }
        _ if doubtful => return None,
        Command::EditArtifact(EditArtifact { artifact_id, base_version, patch, .. }) => {
            let mut artifact =
                Artifact::clone(state.artifacts.get(&artifact_id).filter(|artifact| artifact.version == base_version)?);
            (artifact.data, artifact.version) =
                (Data::new(patch.apply(&artifact.data, &Limits::default()).ok()?)?, base_version + 1);
            state.artifacts.put(artifact_id, artifact);
            return None;
        }
        Command::ArchiveArtifact(ArchiveArtifact { artifact_id, base_version, .. }) => {
            Event::ArtifactArchived { thread_id, run_id, artifact_id, kind, version: base_version + 1, proposal_id }
        }
        Command::RenameThread(RenameThread { thread_id, title }) => Event::ThreadRenamed { thread_id, title },
        Command::SetThreadMode(SetThreadMode { thread_id, mode }) => Event::ThreadModeChanged { thread_id, mode },
        Command::SetFocus(SetFocus { thread_id, artifact_ids }) => Event::FocusChanged { thread_id, artifact_ids },
        _ => return None,
    };
    let (seq, id, ts, workspace_id) =
        (state.head_seq + 1, "pending".parse().ok()?, String::new(), "pending".parse().ok()?);
    state
        .apply(&Envelope {
            seq,
            id,
            ts,
            workspace_id,
            thread_id: None,
            run_id: None,
            actor: me.clone(),
            traceparent: None,
            command_id: None,
            event,
        })
        .ok()
}
