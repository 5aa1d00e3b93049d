//! Creating, editing, archiving and restoring artifacts.

use serde_json::Value;

use super::{Context, Decision, WritePolicy, proposals};
use crate::{
    Access, Artifact, ArtifactId, Change, Data, Entity, Event, Outcome, Patch, ProposalId, Rejection, ThreadId,
    ThreadMode,
    command::{CreateArtifact, EditArtifact, RestoreArtifact},
    diff,
    json::measure,
    merge,
};

/// A change that applies now.
pub(super) struct Effect {
    pub artifact_id: ArtifactId,
    pub kind: String,
    /// The version that it makes.
    pub version: u64,
    pub data: Data,
    pub deed: Deed,
}

pub(super) enum Deed {
    Create,
    Edit { patch: Patch, summary: String },
    Archive,
}

/// Applies a change, or proposes it where the actor may not write directly.
pub(super) fn change(cx: Context, change: Change) -> Result<Decision, Rejection> {
    let effect = try_change(cx, &change)?;
    if needs_review(cx, &effect.kind, change.thread_id())? {
        return proposals::open(cx, change, effect, None, None);
    }
    Ok(effect.decide(cx, change.thread_id(), None))
}

pub(super) fn restore(cx: Context, restore: &RestoreArtifact) -> Result<Decision, Rejection> {
    let artifact = cx.state.artifact(&restore.artifact_id)?;
    check_base(artifact, restore.base_version)?;
    let earlier = cx.data_at(artifact, restore.version);
    let earlier = earlier.ok_or_else(|| Rejection::no_version(&artifact.id, restore.version))?;
    if needs_review(cx, &artifact.kind, restore.thread_id.as_ref())? {
        return Err(Rejection::forbidden("this agent's changes here need review: propose an edit instead"));
    }
    let summary = Some(format!("restored version {}", restore.version));
    Ok(edited(cx, artifact, Value::clone(earlier), None, summary)?.decide(cx, restore.thread_id.as_ref(), None))
}

/// What `change` would do now.
pub(super) fn try_change(cx: Context, change: &Change) -> Result<Effect, Rejection> {
    match change {
        Change::CreateArtifact(create) => created(cx, create, None),
        Change::EditArtifact(edit) => {
            let artifact = changeable(cx, &edit.artifact_id)?;
            if !edit.rebase {
                check_base(artifact, edit.base_version)?;
            }
            let value = patched_at(cx, artifact, edit, artifact.version)?;
            let as_sent = (edit.base_version == artifact.version).then_some(&edit.patch);
            edited(cx, artifact, value, as_sent, edit.summary.clone())
        }
        Change::ArchiveArtifact(archive) => {
            let artifact = changeable(cx, &archive.artifact_id)?;
            check_base(artifact, archive.base_version)?;
            Ok(Effect::on(artifact, artifact.data.clone(), Deed::Archive))
        }
    }
}

/// A new artifact, with a reviewer's `changes` applied to the data as it was proposed.
pub(super) fn created(cx: Context, create: &CreateArtifact, changes: Option<&Patch>) -> Result<Effect, Rejection> {
    let artifact_id = create.artifact_id.clone().unwrap_or_else(|| ArtifactId::generate((cx.entropy)()));
    if cx.state.artifacts.get(&artifact_id).is_some() {
        return Err(Rejection::already_exists(Entity::Artifact, &artifact_id));
    }
    let value = match changes {
        Some(changes) => changes.apply(&create.data, cx.limits)?,
        None => Value::clone(&create.data),
    };
    let (data, _) = conform(cx, &create.kind, value)?;
    Ok(Effect { artifact_id, kind: create.kind.clone(), version: 1, data, deed: Deed::Create })
}

/// The artifact's data at `version` with `edit` in it, carried there from the edit's base.
pub(super) fn patched_at(
    cx: Context,
    artifact: &Artifact,
    edit: &EditArtifact,
    version: u64,
) -> Result<Value, Rejection> {
    let conflict = || Rejection::conflict(&artifact.id, edit.base_version, artifact.version);
    let base = cx.data_at(artifact, edit.base_version).filter(|_| edit.base_version <= version).ok_or_else(conflict)?;
    let mine = edit.patch.apply(base, cx.limits)?;
    if edit.base_version == version {
        return Ok(mine);
    }
    let theirs = cx.data_at(artifact, version).ok_or_else(conflict)?;
    // A `test` is its author's word that the edit depends on a value.
    if edit.patch.tested_paths().any(|path| base.pointer(path) != theirs.pointer(path)) {
        return Err(conflict());
    }
    merge::three_way(base, &mine, theirs).ok_or_else(conflict)
}

/// An artifact's size is reckoned from its events' sizes, so a patch that copies more than this is logged with what it copied.
const SMALL_COPY_BYTES: usize = 4096;

/// The edit that gives `artifact` this value. The patch that was sent is logged if it gives
/// exactly the stored data; otherwise one that does is worked out.
pub(super) fn edited(
    cx: Context,
    artifact: &Artifact,
    value: Value,
    as_sent: Option<&Patch>,
    summary: Option<String>,
) -> Result<Effect, Rejection> {
    let (data, filled) = conform(cx, &artifact.kind, value)?;
    if data == artifact.data && !artifact.archived {
        return Err(Rejection::patch_failed("this would change nothing"));
    }
    let outgrows =
        |patch: &Patch| patch.copies() && measure(&data).bytes > measure(&artifact.data).bytes + SMALL_COPY_BYTES;
    let as_sent = as_sent.filter(|patch| !filled && !outgrows(patch));
    let patch = as_sent.cloned().unwrap_or_else(|| diff::between(&artifact.data, &data));
    let summary = summary.unwrap_or_else(|| patch.summary());
    Ok(Effect::on(artifact, data, Deed::Edit { patch, summary }))
}

pub(super) fn changeable<'a>(cx: Context<'a>, id: &ArtifactId) -> Result<&'a Artifact, Rejection> {
    let artifact = cx.state.artifact(id)?;
    if artifact.archived {
        return Err(Rejection::invalid_state(format!("artifact `{id}` is archived; restore it to change it")));
    }
    Ok(artifact)
}

fn check_base(artifact: &Artifact, base: u64) -> Result<(), Rejection> {
    if base == artifact.version { Ok(()) } else { Err(Rejection::conflict(&artifact.id, base, artifact.version)) }
}

/// Valid data of this kind, and whether defaults were filled in to make it.
fn conform(cx: Context, kind: &str, mut value: Value) -> Result<(Data, bool), Rejection> {
    cx.limits.check("data", &value)?;
    let filled = cx.types.conform_artifact(kind, &mut value)?;
    if filled {
        cx.limits.check("data", &value)?;
    }
    Ok((Data::new(value).ok_or_else(|| Rejection::invalid("data", "must be an object"))?, filled))
}

/// Whether a change to this kind of artifact, made in this thread, becomes a proposal.
pub fn needs_review(cx: Context, kind: &str, thread_id: Option<&ThreadId>) -> Result<bool, Rejection> {
    let thread = thread_id.map(|id| cx.state.thread(id)).transpose()?;
    let suggesting = thread.is_some_and(|thread| thread.mode == ThreadMode::Suggest);
    // Once a kind is no longer declared its policy is unknown, so agents get the careful one.
    let guarded = || cx.types.write_policy(kind) != Ok(WritePolicy::Direct);
    Ok(cx.access < Access::Write || (cx.actor.is_agent() && (suggesting || guarded())))
}

impl Effect {
    fn on(artifact: &Artifact, data: Data, deed: Deed) -> Self {
        Self {
            artifact_id: artifact.id.clone(),
            kind: artifact.kind.clone(),
            version: artifact.version + 1,
            data,
            deed,
        }
    }

    /// The decision to apply it.
    pub(super) fn decide(self, cx: Context, thread_id: Option<&ThreadId>, proposal_id: Option<ProposalId>) -> Decision {
        let Self { artifact_id, kind, version, data, deed } = self;
        let outcome = Outcome::Applied { seq: cx.seq_after(1), artifact_id: artifact_id.clone(), version };
        let (thread_id, run_id) = (thread_id.cloned(), cx.run_id());
        let event = match deed {
            Deed::Create => Event::ArtifactCreated {
                thread_id,
                run_id,
                artifact_id,
                kind,
                version,
                data: data.clone(),
                proposal_id,
            },
            Deed::Edit { patch, summary } => {
                Event::ArtifactChanged { thread_id, run_id, artifact_id, kind, version, patch, summary, proposal_id }
            }
            Deed::Archive => Event::ArtifactArchived { thread_id, run_id, artifact_id, kind, version, proposal_id },
        };
        Decision { events: vec![event], patched: Some(data), outcome }
    }
}
