//! An artifact's earlier versions, rebuilt from a saved version and the events after it.

use std::{collections::VecDeque, ops::RangeInclusive, sync::Arc};

use artifactr_core::{Artifact, ArtifactId, Data, Envelope, Revision};
use async_stream::try_stream;
use futures_util::{Stream, TryStreamExt};

use super::Loaded;
use crate::{Outage, node::Node, store::Trail};

/// A way into one artifact's history that holds no lock.
#[derive(Clone)]
pub(crate) struct Lineage {
    node: Arc<Node>,
    number: i64,
    id: ArtifactId,
    /// The trail that no saved version ends yet.
    trail: Trail,
}

impl Loaded {
    pub fn lineage(&self, node: &Arc<Node>, id: &ArtifactId) -> Lineage {
        Lineage { node: node.clone(), number: self.head.workspace, id: id.clone(), trail: self.ledger.trail(id) }
    }
}

impl Lineage {
    /// The events that made these versions, all of which must be committed.
    pub fn events(self, versions: RangeInclusive<u64>) -> impl Stream<Item = Result<Envelope, Outage>> {
        let (mut next, last) = versions.into_inner();
        try_stream! {
            while next <= last {
                let trail = match next > self.trail.saved_version {
                    true => self.trail.clone(),
                    false => self.node.store.read().await?.trail_through(self.number, &self.id, next).await?,
                };
                let skipped = next.saturating_sub(trail.saved_version + 1) as usize;
                let seqs: Vec<_> = trail.seqs.into_iter().skip(skipped).take((last - next + 1) as usize).collect();
                let events = self.node.store.read().await?.events_at(self.number, &seqs).await?;
                if events.is_empty() {
                    Err(Outage::because("a version is missing from its trail"))?;
                }
                for event in events {
                    tokio::task::consume_budget().await;
                    next += 1;
                    yield event.envelope()?;
                }
            }
        }
    }

    /// These versions, one at a time.
    pub fn revisions(self, versions: RangeInclusive<u64>) -> impl Stream<Item = Result<Revision, Outage>> {
        try_stream! {
            if versions.is_empty() {
                return;
            }
            let mut artifact = self.node.store.read().await?.saved_before(self.number, &self.id, *versions.start()).await?;
            let first = artifact.as_ref().map_or(1, |saved| saved.version + 1);
            for await envelope in self.events(first..=*versions.end()) {
                let envelope = envelope?;
                let artifact = advance(&mut artifact, &envelope)?;
                if versions.contains(&artifact.version) {
                    yield Revision::new(artifact, envelope);
                }
            }
        }
    }

    pub async fn revision(self, version: u64) -> Result<Revision, Outage> {
        let revision = Box::pin(self.revisions(version..=version)).try_next().await?;
        revision.ok_or_else(|| Outage::because("a version is missing from the journal"))
    }
}

/// Moves an artifact, or the lack of one, to the version that `envelope` makes.
pub(super) fn advance<'a>(artifact: &'a mut Option<Artifact>, envelope: &Envelope) -> Result<&'a Artifact, Outage> {
    match artifact {
        Some(artifact) => artifact.advance(envelope, None).map_err(Outage::new)?,
        None => *artifact = Artifact::created_by(envelope),
    }
    artifact.as_ref().ok_or_else(|| Outage::because("an artifact's history does not start with its creation"))
}

/// The last few versions that merging edits replaced. People who type together send edits on
/// exactly those, so their merges need no query.
#[derive(Default)]
pub(super) struct Recent {
    versions: VecDeque<(ArtifactId, u64, Data, usize)>,
    bytes: usize,
}

impl Recent {
    const MAX_VERSIONS: usize = 64;
    const MAX_BYTES: usize = 16 << 20;

    pub fn keep(&mut self, id: &ArtifactId, version: u64, data: &Data, bytes: usize) {
        self.versions.push_back((id.clone(), version, data.clone(), bytes));
        self.bytes += bytes;
        while self.versions.len() > Self::MAX_VERSIONS || self.bytes > Self::MAX_BYTES {
            self.bytes -= self.versions.pop_front().map_or(0, |(.., bytes)| bytes);
        }
    }

    pub fn get(&self, id: &ArtifactId, version: u64) -> Option<Data> {
        self.versions.iter().find(|kept| kept.1 == version && kept.0 == *id).map(|kept| kept.2.clone())
    }

    pub fn weight(&self) -> usize {
        self.bytes
    }
}
