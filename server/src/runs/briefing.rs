//! What the agent is told before each model request: how things stand, and what others did since it last looked.

use std::{fmt::Write, sync::Arc};

use artifactr_core::{Event, Proposal, ProposalStatus, ThreadId, ThreadMode, json::excerpt};
use futures_util::TryStreamExt;

use super::desk::Memory;
use crate::{Outage, store::RecordKind, workspace::Cell};

/// Of a long run of changes to one artifact, only the last few are named.
const NAMED_CHANGES: u64 = 8;
const QUOTE_BYTES: usize = 500;

/// The change notes, if there is news, and the standing context. `memory` is moved on to match.
pub(super) async fn brief(
    cell: &Arc<Cell>,
    thread_id: &ThreadId,
    memory: &mut Memory,
) -> Result<(Option<String>, String), Outage> {
    let loaded = cell.current().await?;
    let thread = loaded.state.thread(thread_id).map_err(Outage::new)?.clone();
    let followed = thread.focus.iter().filter_map(|id| loaded.state.artifacts.get(id));
    let changed = followed.filter(|artifact| memory.seen.versions.get(&artifact.id) != Some(&artifact.version));
    let changed: Vec<_> =
        changed.map(|artifact| (artifact.clone(), loaded.lineage(&cell.node, &artifact.id))).collect();
    let settled: Vec<_> = memory.proposals.extract_if(.., |id| loaded.state.proposals.get(id).is_none()).collect();
    let number = loaded.head.workspace;
    drop(loaded);

    let mut notes = String::new();
    for (artifact, lineage) in changed {
        let seen = memory.seen.versions.insert(artifact.id.clone(), artifact.version).unwrap_or(0);
        let first = (seen + 1).max(artifact.version.saturating_sub(NAMED_CHANGES - 1));
        let _ =
            writeln!(notes, "Artifact `{}` ({}) is now at version {}:", artifact.id, artifact.kind, artifact.version);
        if first > seen + 1 {
            let _ = writeln!(notes, "- {} earlier changes", first - seen - 1);
        }
        let mut events = Box::pin(lineage.events(first..=artifact.version));
        while let Some(envelope) = events.try_next().await? {
            let deed = match &envelope.event {
                Event::ArtifactChanged { summary, .. } => format!("changed it: {:?}", excerpt(summary, QUOTE_BYTES)),
                Event::ArtifactArchived { .. } => "archived it".into(),
                _ => "created it".into(),
            };
            let _ = writeln!(notes, "- {} {deed}", envelope.actor);
        }
    }
    for id in settled {
        let proposal: Option<Proposal> =
            cell.node.store.read().await?.record(number, RecordKind::Proposal, &id).await?;
        let Some(Proposal { status, resolved_by: Some(reviewer), reason, .. }) = proposal else { continue };
        let fate = if status == ProposalStatus::Accepted { "accepted" } else { "rejected" };
        let reason = reason.map(|reason| format!(": {:?}", excerpt(&reason, QUOTE_BYTES))).unwrap_or_default();
        let _ = writeln!(notes, "Your proposal `{id}` was {fate} by {reviewer}{reason}");
    }
    let notes = (!notes.is_empty()).then(|| {
        format!("[Workspace notes, from the server. Read an artifact again before you rely on what it says.]\n{notes}")
    });
    Ok((notes, context(cell, thread.mode, &thread.focus)))
}

fn context(cell: &Cell, mode: ThreadMode, focus: &[artifactr_core::ArtifactId]) -> String {
    let mut context = String::from(
        "You work in a shared workspace, where people and other agents edit artifacts (typed JSON documents) while you do. \
         Several people may write in this thread, and each message starts with its author's name; yours do not. \
         Read an artifact before you edit it, and keep edits small. If a tool refuses a call, its answer says how to repair it.\n",
    );
    if mode == ThreadMode::Suggest {
        context += "This thread is in suggest mode: your changes become proposals for a person to review.\n";
    }
    if !focus.is_empty() {
        let _ = writeln!(context, "This thread follows the artifacts {}.", crate::json::to_text(&focus));
    }
    context + "The kinds of artifact, with their JSON Schemas:\n" + &cell.node.types.for_a_model()
}
