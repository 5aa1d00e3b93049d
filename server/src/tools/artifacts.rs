//! Tools that read and change artifacts.

use artifactr_core::{
    ArtifactId, Change, Command, Data, Object, Patch, Rejection, TextEdit, ThreadId,
    command::{ArchiveArtifact, CreateArtifact, EditArtifact, ProposeChange, RestoreArtifact},
};
use futures_util::{TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Call, Effect, Impact, Operation, Reply, page_size,
    reply::{REPLY_BYTES, abridged},
};
use crate::{ArtifactQuery, Error, RevisionPage, json};

/// List the workspace's artifacts, each with its id, kind, version and the start of its data.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListArtifacts(ArtifactQuery);

impl Operation for ListArtifacts {
    const NAME: &str = "list_artifacts";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let limit = page_size(self.0.limit);
        let artifacts = call.workspace.artifacts(ArtifactQuery { limit: Some(limit + 1), ..self.0 }).await?;
        Reply::list(stream::iter(artifacts.into_iter().map(|artifact| Ok(outline(&artifact)))), limit, "id", "after")
            .await
    }
}

/// An artifact with only a glimpse of its data.
pub(super) fn outline(artifact: &artifactr_core::Artifact) -> Value {
    let fields = artifact.data.as_object().into_iter().flatten().take(8);
    let glimpse = fields.map(|(name, value)| {
        let value = match value {
            Value::String(text) => artifactr_core::json::excerpt(text, 80).into(),
            Value::Array(items) => format!("[{} items]", items.len()).into(),
            Value::Object(map) => format!("[{} keys]", map.len()).into(),
            scalar => scalar.clone(),
        };
        (name.clone(), value)
    });
    let artifactr_core::Artifact { id, kind, version, archived, .. } = artifact;
    json!({"id": id, "kind": kind, "version": version, "archived": archived, "glimpse": glimpse.collect::<Object>()})
}

/// Read an artifact's data and version. A large one comes in parts, and the reply says how to get the next.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadArtifact {
    artifact_id: ArtifactId,
    /// An earlier version to read instead of the current one.
    version: Option<u64>,
    /// Where to go on reading a large artifact, as the part before gave it.
    offset: Option<usize>,
}

impl Operation for ReadArtifact {
    const NAME: &str = "read_artifact";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let current = call.workspace.artifact(&self.artifact_id).await?;
        let (version, data, archived) = match self.version.filter(|version| *version != current.version) {
            Some(version) => {
                call.workspace.revision(&current.id, version).await.map(|old| (version, old.data, old.archived))?
            }
            None => (current.version, current.data.clone(), current.archived),
        };
        let mut structured = json!({"id": current.id, "kind": current.kind, "version": version, "archived": archived});
        let (header, whole) = (structured.to_string(), json::to_text(&data));
        let part_bytes =
            call.thread.map_or(REPLY_BYTES, |_| call.workspace.cell().node.runner.result_bytes().min(REPLY_BYTES));
        let start = whole.floor_char_boundary(self.offset.unwrap_or(0));
        if start == whole.len() {
            return Err(
                Rejection::invalid("offset", format!("is past the end; the data has {} bytes", whole.len())).into()
            );
        }
        let end = whole.floor_char_boundary(start + part_bytes);
        let next = (end < whole.len()).then_some(end);
        if start == 0 && next.is_none() {
            structured["data"] = Value::clone(&data);
        } else {
            (structured["part"], structured["next_offset"]) = (whole[start..end].into(), json!(next));
        }
        let more = next.map(|next| format!("[That was bytes {start} to {next} of {}. For more, call again with version={version} and offset={next}.]", whole.len()));
        let effect = Some(Effect::Read(self.artifact_id, version));
        Ok(Reply { text: format!("{header}\n{}", &whole[start..end]), more, structured, effect })
    }
}

/// List an artifact's versions, oldest first, with who made each and how.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListRevisions {
    artifact_id: ArtifactId,
    /// Start after this version.
    after: Option<u64>,
    /// The most to return.
    limit: Option<u64>,
}

impl Operation for ListRevisions {
    const NAME: &str = "list_revisions";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let limit = page_size(self.limit);
        let revisions = call
            .workspace
            .revisions(&self.artifact_id, RevisionPage { after: self.after, limit: Some(limit + 1) })
            .await?;
        Reply::list(revisions.map_ok(|revision| abridged(json::to_value(&revision), 2048)), limit, "version", "after")
            .await
    }
}

/// Where a change goes, and whether it asks for review.
struct Routing {
    propose: Option<bool>,
    rationale: Option<String>,
}

impl Call<'_> {
    fn thread_or(&self, named: Option<ThreadId>) -> Option<ThreadId> {
        self.thread.map(|(own, _)| own.clone()).or(named)
    }

    /// The version that a change is made on: the current one, if nothing says otherwise.
    async fn base(&self, id: &ArtifactId, named: Option<u64>) -> Result<u64, Error> {
        match self.thread.map_or(named, |(_, known)| known.base(id, named)) {
            Some(0) => Err(Rejection::invalid("base_version", "versions start at 1").into()),
            Some(version) => Ok(version),
            None => match self.workspace.artifact(id).await {
                // The command is still sent, as it may be a retry, or follow one that is on its way.
                Err(Error::Rejected(_)) => Ok(1),
                found => Ok(found?.version),
            },
        }
    }

    async fn change(&self, change: Change, base: u64, routing: Routing) -> Result<Reply, Error> {
        let artifact_id = change.artifact_id().filter(|_| base > 0).cloned();
        // Only `propose_change` carries a rationale, so it is used for a change that is to be reviewed anyway.
        let Routing { propose, rationale } = routing;
        let command =
            match propose == Some(true) || (rationale.is_some() && self.workspace.would_propose(&change).await?) {
                true => Command::ProposeChange(ProposeChange { proposal_id: None, change, rationale }),
                false => change.into(),
            };
        let outcome = self.execute(command).await?;
        Ok(Reply {
            effect: Some(Effect::Changed { outcome: outcome.clone(), artifact_id, base }),
            ..Reply::outcome(&outcome)
        })
    }
}

/// Create an artifact. Its data must fit the JSON Schema of its kind.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Create {
    /// One of the kinds that this server has.
    kind: String,
    /// The artifact's content.
    data: Data,
    /// A short name for it. One is made up if this is left out.
    artifact_id: Option<ArtifactId>,
    /// The thread that this belongs to.
    thread_id: Option<ThreadId>,
    /// Ask for review instead of applying it.
    propose: Option<bool>,
    /// If it becomes a proposal: why, for the reviewer.
    rationale: Option<String>,
}

impl Operation for Create {
    const NAME: &str = "create_artifact";
    const IMPACT: Impact = Impact::Adds;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let Self { kind, data, artifact_id, thread_id, propose, rationale } = self;
        let create =
            CreateArtifact { artifact_id, kind, data, thread_id: call.thread_or(thread_id), proposal_id: None };
        call.change(Change::CreateArtifact(create), 0, Routing { propose, rationale }).await
    }
}

/// What both ways of editing take.
#[derive(Deserialize, JsonSchema)]
struct Editing {
    /// One line on what this changes, for the history.
    summary: Option<String>,
    /// With `base_version`: merge with changes made since, unless they overlap this one.
    rebase: Option<bool>,
    /// The thread that this belongs to.
    thread_id: Option<ThreadId>,
    /// Ask for review instead of applying it.
    propose: Option<bool>,
    /// If it becomes a proposal: why, for the reviewer.
    rationale: Option<String>,
}

impl Editing {
    async fn edit(
        self,
        call: Call<'_>,
        artifact_id: ArtifactId,
        named: Option<u64>,
        patch: Patch,
    ) -> Result<Reply, Error> {
        let Self { summary, rebase, thread_id, propose, rationale } = self;
        let base_version = call.base(&artifact_id, named).await?;
        let rebase = rebase.unwrap_or(named.is_none() || call.thread.is_some());
        let edit = EditArtifact {
            artifact_id,
            base_version,
            patch,
            summary,
            thread_id: call.thread_or(thread_id),
            proposal_id: None,
            rebase,
        };
        call.change(Change::EditArtifact(edit), base_version, Routing { propose, rationale }).await
    }
}

/// Replace one passage in an artifact's text. To insert, repeat a passage in `new` with the addition beside it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct EditText {
    artifact_id: ArtifactId,
    /// The exact text to replace. It must occur exactly once. Empty only to write into an empty field.
    old: String,
    /// What to put in its place. Empty to delete it.
    new: String,
    /// The top-level field that holds the text; `text` if left out.
    field: Option<String>,
    /// Refuse the edit if the artifact has changed since this version.
    base_version: Option<u64>,
    #[serde(flatten)]
    editing: Editing,
}

impl Operation for EditText {
    const NAME: &str = "edit_text";
    const IMPACT: Impact = Impact::Alters;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let Self { artifact_id, old, new, field, base_version, editing } = self;
        let patch =
            Patch::TextEdits { field: field.unwrap_or_else(|| "text".into()), edits: vec![TextEdit { old, new }] };
        editing.edit(call, artifact_id, base_version, patch).await
    }
}

/// Change an artifact's structured data with JSON Patch (RFC 6902). For prose, use edit_text.
#[derive(Deserialize, JsonSchema)]
pub(super) struct EditData {
    artifact_id: ArtifactId,
    /// The version that you read.
    base_version: u64,
    /// Applied in order; all of them or none.
    #[schemars(with = "Vec<PatchOperation>")]
    ops: Vec<Object>,
    #[serde(flatten)]
    editing: Editing,
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
pub(super) struct PatchOperation {
    #[schemars(extend("enum" = ["add", "remove", "replace", "move", "copy", "test"]))]
    op: String,
    /// A JSON Pointer into the data, such as /tasks/a/status. End it with /- to append to an array.
    path: String,
    /// For add, replace and test: any JSON value.
    value: Option<Value>,
    /// For move and copy: the JSON Pointer of the source.
    from: Option<String>,
}

impl Operation for EditData {
    const NAME: &str = "edit_artifact";
    const IMPACT: Impact = Impact::Alters;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        if let Some(Err(unread)) = call.thread.map(|(_, known)| known.check_may_patch(&self.artifact_id)) {
            call.workspace.artifact(&self.artifact_id).await?;
            return Err(unread.into());
        }
        self.editing.edit(call, self.artifact_id, Some(self.base_version), Patch::JsonPatch { ops: self.ops }).await
    }
}

/// Archive an artifact. It can still be read and restored, and no longer be edited.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Archive {
    artifact_id: ArtifactId,
    /// Refuse if the artifact has changed since this version.
    base_version: Option<u64>,
    /// The thread that this belongs to.
    thread_id: Option<ThreadId>,
    /// Ask for review instead of applying it.
    propose: Option<bool>,
    /// If it becomes a proposal: why, for the reviewer.
    rationale: Option<String>,
}

impl Operation for Archive {
    const NAME: &str = "archive_artifact";
    const IMPACT: Impact = Impact::Alters;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let Self { artifact_id, base_version, thread_id, propose, rationale } = self;
        let base_version = call.base(&artifact_id, base_version).await?;
        let archive =
            ArchiveArtifact { artifact_id, base_version, thread_id: call.thread_or(thread_id), proposal_id: None };
        call.change(Change::ArchiveArtifact(archive), base_version, Routing { propose, rationale }).await
    }
}

/// Bring back an earlier version's data as a new version. This also un-archives.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Restore(RestoreArtifact);

impl Operation for Restore {
    const NAME: &str = "restore_artifact";
    const IMPACT: Impact = Impact::Alters;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        call.perform(Command::RestoreArtifact(self.0)).await
    }
}
