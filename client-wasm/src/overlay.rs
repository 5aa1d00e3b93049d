//! The outbox, laid over the confirmed state as provisional changes.

use std::sync::Arc;

use artifactr_core::{
    Actor, Artifact, Command, Data, Envelope, Event, Limits, Rejection, State, ThreadId,
    command::{
        ArchiveArtifact, CreateArtifact, CreateThread, EditArtifact, PostMessage, RenameThread, SetFocus, SetThreadMode,
    },
};

use crate::{
    Item, ItemBody, Progress,
    entry::{Draft, Entry, Intent},
    outbox::Outbox,
    replica::Replica,
    timeline::{UNSENT, message_key},
};

/// Applies the outbox to the state, provisionally, and returns the messages in it.
pub fn overlay(replica: &mut Replica, outbox: &mut Outbox, me: &Arc<Actor>) -> Vec<(ThreadId, Item)> {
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
    state.artifacts.put(Artifact { data, updated_by: me.clone(), ..Artifact::clone(&under) });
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
    state.artifacts.put(Artifact { id, kind, version, data, updated_by: me.clone(), archived: false, created_seq });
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
            state.artifacts.put(artifact);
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
