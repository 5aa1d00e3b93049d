//! The reads. Each sees every change that was acknowledged before it, and none that was not.

use std::sync::Arc;

use artifactr_core::{
    Artifact, ArtifactId, Change, Entity, Proposal, ProposalId, ProposalPreview, Rejection, Revision, Run, RunId,
    Snapshot, State, Thread, ThreadId,
    rules::{self, Context, Past},
};
use async_stream::try_stream;
use futures_util::{StreamExt, stream::BoxStream};
use serde::de::DeserializeOwned;

use super::{ArtifactQuery, EventRange, ProposalQuery, RevisionPage, RunQuery, ThreadPage, Workspace, filter_for};
use crate::{
    Error, Outage, json,
    store::{EventFilter, RecordKind, RecordQuery, StoredEvent},
};

/// A list that is read from the database as it is consumed, so its length costs no memory.
pub type Listing<T> = BoxStream<'static, Result<T, Outage>>;

impl Workspace {
    /// Everything current, consistent at one `seq`.
    pub async fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(self.cell.current().await?.state.snapshot())
    }

    /// The `seq` of the newest event.
    pub async fn head_seq(&self) -> Result<u64, Error> {
        Ok(self.cell.current().await?.state.head_seq)
    }

    /// Artifacts, oldest first.
    pub async fn artifacts(&self, query: ArtifactQuery) -> Result<Vec<Arc<Artifact>>, Error> {
        let loaded = self.cell.current().await?;
        let artifacts =
            loaded.state.artifacts.after(query.after.as_deref()).ok_or_else(|| bad_cursor(Entity::Artifact))?;
        let wanted = |artifact: &&Arc<Artifact>| {
            (query.include_archived || !artifact.archived)
                && query.kind.as_ref().is_none_or(|kind| *kind == artifact.kind)
        };
        Ok(artifacts.filter(wanted).take(count(query.limit)).cloned().collect())
    }

    /// One artifact, archived or not.
    pub async fn artifact(&self, id: &ArtifactId) -> Result<Arc<Artifact>, Error> {
        Ok(self.cell.current().await?.state.artifact(id)?.clone())
    }

    /// An artifact's versions, oldest first.
    pub async fn revisions(&self, id: &ArtifactId, page: RevisionPage) -> Result<Listing<Revision>, Error> {
        let loaded = self.cell.current().await?;
        let after = page.after.unwrap_or(0);
        let last = loaded.state.artifact(id)?.version.min(after.saturating_add(page.limit.unwrap_or(u64::MAX)));
        Ok(loaded.lineage(&self.cell.node, id).revisions(after.saturating_add(1)..=last).boxed())
    }

    /// One version of an artifact.
    pub async fn revision(&self, id: &ArtifactId, version: u64) -> Result<Revision, Error> {
        let loaded = self.cell.current().await?;
        if !(1..=loaded.state.artifact(id)?.version).contains(&version) {
            return Err(Rejection::no_version(id, version).into());
        }
        let lineage = loaded.lineage(&self.cell.node, id);
        drop(loaded);
        Ok(lineage.revision(version).await?)
    }

    /// Threads, oldest first.
    pub async fn threads(&self, page: ThreadPage) -> Result<Vec<Arc<Thread>>, Error> {
        let loaded = self.cell.current().await?;
        let threads = loaded.state.threads.after(page.after.as_deref()).ok_or_else(|| bad_cursor(Entity::Thread))?;
        Ok(threads.take(count(page.limit)).cloned().collect())
    }

    /// One thread.
    pub async fn thread(&self, id: &ThreadId) -> Result<Arc<Thread>, Error> {
        Ok(self.cell.current().await?.state.thread(id)?.clone())
    }

    /// Proposals of one status, oldest first.
    pub async fn proposals(&self, query: ProposalQuery) -> Result<Listing<Proposal>, Error> {
        let after = match &query.after {
            Some(id) => {
                self.record::<Proposal>(RecordKind::Proposal, id)
                    .await?
                    .ok_or_else(|| bad_cursor(Entity::Proposal))?
                    .created_seq
            }
            None => 0,
        };
        let status = Some(json::name_of(&query.status.unwrap_or_default()));
        self.records(RecordQuery { kind: RecordKind::Proposal, status, thread_id: None }, after, query.limit).await
    }

    /// One proposal, with the data that it would give now or the reason why it no longer applies.
    pub async fn proposal(&self, id: &ProposalId) -> Result<ProposalPreview, Error> {
        let proposal: Option<Proposal> = self.record(RecordKind::Proposal, id).await?;
        let proposal = proposal.ok_or_else(|| Rejection::not_found(Entity::Proposal, id))?;
        let artifact = {
            let loaded = self.cell.current().await?;
            proposal.change.artifact_id().and_then(|id| loaded.state.artifacts.get(id).cloned())
        };
        let mut past = Past::default();
        if let (Change::EditArtifact(edit), Some(artifact)) = (&proposal.change, &artifact)
            && edit.base_version < artifact.version
        {
            past.revisions.push((edit.base_version, self.revision(&artifact.id, edit.base_version).await?.data));
        }
        let workspace = self.clone();
        let preview = move || {
            let state = &State::from(Snapshot { artifacts: artifact.into_iter().collect(), ..Snapshot::default() });
            let given =
                workspace.sender.in_context(&workspace.cell.node, state, &past, |cx| rules::preview(cx, &proposal));
            ProposalPreview { proposal, problem: given.as_ref().err().cloned(), data: given.ok() }
        };
        Ok(tokio::task::spawn_blocking(preview).await.map_err(Outage::new)?)
    }

    /// Whether this caller's change would become a proposal.
    pub(crate) async fn would_propose(&self, change: &Change) -> Result<bool, Error> {
        let state = &self.cell.current().await?.state;
        let kind = match change {
            Change::CreateArtifact(create) => Some(&create.kind),
            other => other.artifact_id().and_then(|id| state.artifacts.get(id)).map(|artifact| &artifact.kind),
        };
        let review =
            |cx: Context| kind.is_some_and(|kind| rules::needs_review(cx, kind, change.thread_id()) == Ok(true));
        Ok(self.sender.in_context(&self.cell.node, state, &Past::default(), review))
    }

    /// Runs, oldest first.
    pub async fn runs(&self, query: RunQuery) -> Result<Listing<Run>, Error> {
        let after = match &query.after {
            Some(id) => {
                self.record::<Run>(RecordKind::Run, id).await?.ok_or_else(|| bad_cursor(Entity::Run))?.created_seq
            }
            None => 0,
        };
        let status = query.status.as_ref().map(json::name_of);
        self.records(RecordQuery { kind: RecordKind::Run, status, thread_id: query.thread_id }, after, query.limit)
            .await
    }

    /// One run.
    pub async fn run(&self, id: &RunId) -> Result<Run, Error> {
        Ok(self.record(RecordKind::Run, id).await?.ok_or_else(|| Rejection::not_found(Entity::Run, id))?)
    }

    /// The log, as a follower of `threads` or of everything sees it.
    pub async fn events(
        &self,
        range: EventRange,
        threads: Option<Vec<ThreadId>>,
    ) -> Result<Listing<StoredEvent>, Error> {
        self.read_log(range, filter_for(threads)?).await
    }

    /// The events that happened in one thread, including the changes made from it.
    pub async fn thread_events(&self, id: &ThreadId, range: EventRange) -> Result<Listing<StoredEvent>, Error> {
        self.thread(id).await?;
        self.read_log(range, EventFilter::Within(id.clone())).await
    }

    async fn read_log(&self, range: EventRange, filter: EventFilter) -> Result<Listing<StoredEvent>, Error> {
        if range.limit.is_some() && range.last.is_some() {
            return Err(Rejection::invalid("last", "cannot be given together with `limit`").into());
        }
        let before = range.before_seq.unwrap_or(u64::MAX).min(self.head_seq().await? + 1);
        let (node, number) = (self.cell.node.clone(), self.cell.number());
        let mut after = range.after_seq.unwrap_or(0);
        if let Some(last) = range.last {
            after = node.store.read().await?.start_of_last(number, &filter, after, before, last).await?;
        }
        let mut left = range.limit.or(range.last).unwrap_or(u64::MAX);
        Ok(Box::pin(try_stream! {
            while left > 0 && after.saturating_add(1) < before {
                let page = node.store.read().await?.events(number, &filter, after, before, left).await?;
                (after, left) = (page.last().map_or(before, |event| event.seq), left - page.len() as u64);
                for event in page {
                    yield event;
                }
            }
        }))
    }

    async fn record<T: DeserializeOwned>(&self, kind: RecordKind, id: &str) -> Result<Option<T>, Outage> {
        let number = self.cell.current().await?.head.workspace;
        self.cell.node.store.read().await?.record(number, kind, id).await
    }

    async fn records<T>(&self, query: RecordQuery, mut after: u64, limit: Option<u64>) -> Result<Listing<T>, Error>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let (node, number) = (self.cell.node.clone(), self.cell.current().await?.head.workspace);
        let mut left = limit.unwrap_or(u64::MAX);
        Ok(Box::pin(try_stream! {
            while left > 0 {
                let page = node.store.read().await?.records(number, &query, after, left).await?;
                let Some((last, _)) = page.last() else { break };
                (after, left) = (*last, left - page.len() as u64);
                for (_, record) in page {
                    yield record;
                }
            }
        }))
    }
}

fn count(limit: Option<u64>) -> usize {
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

fn bad_cursor(entity: Entity) -> Rejection {
    Rejection::invalid("after", format!("names no {entity}; give the id of the last one on the page before"))
}
