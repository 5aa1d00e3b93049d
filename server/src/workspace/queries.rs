//! What the reads take. REST reads these from a URL's query, and tools from their arguments.

use artifactr_core::{ArtifactId, ProposalId, ProposalStatus, Rejection, RunId, RunStatus, ThreadId, WorkspaceId};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::store::EventFilter;

const MAX_THREADS: usize = 1000;

/// Which workspaces to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct WorkspacePage {
    /// Start after this id: the last one of the page before.
    pub after: Option<WorkspaceId>,
    /// The most to return.
    pub limit: Option<u64>,
}

/// Which artifacts to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct ArtifactQuery {
    /// Only artifacts of this kind.
    pub kind: Option<String>,
    /// List archived artifacts too.
    #[serde(default)]
    pub include_archived: bool,
    /// Start after this id: the last one of the page before.
    pub after: Option<ArtifactId>,
    /// The most to return.
    pub limit: Option<u64>,
}

/// Which revisions to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct RevisionPage {
    /// Start after this version.
    pub after: Option<u64>,
    /// The most to return.
    pub limit: Option<u64>,
}

/// Which threads to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct ThreadPage {
    /// Start after this id: the last one of the page before.
    pub after: Option<ThreadId>,
    /// The most to return.
    pub limit: Option<u64>,
}

/// Which proposals to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct ProposalQuery {
    /// Only proposals with this status; `pending` if left out.
    pub status: Option<ProposalStatus>,
    /// Start after this id: the last one of the page before.
    pub after: Option<ProposalId>,
    /// The most to return.
    pub limit: Option<u64>,
}

/// Which runs to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct RunQuery {
    /// Only runs in this thread.
    pub thread_id: Option<ThreadId>,
    /// Only runs with this status.
    pub status: Option<RunStatus>,
    /// Start after this id: the last one of the page before.
    pub after: Option<RunId>,
    /// The most to return.
    pub limit: Option<u64>,
}

/// A stretch of the log. Events always come oldest first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct EventRange {
    /// Only events after this `seq`.
    pub after_seq: Option<u64>,
    /// Only events before this `seq`.
    pub before_seq: Option<u64>,
    /// Only the first so many. Not with `last`.
    pub limit: Option<u64>,
    /// Only the last so many. Not with `limit`.
    pub last: Option<u64>,
}

/// The filter of a follower of `threads`, or of everything.
pub(crate) fn filter_for(threads: Option<Vec<ThreadId>>) -> Result<EventFilter, Rejection> {
    match threads {
        Some(threads) if threads.len() > MAX_THREADS => {
            Err(Rejection::invalid("threads", format!("is over the limit of {MAX_THREADS} threads")))
        }
        threads => Ok(threads.map_or(EventFilter::All, EventFilter::Following)),
    }
}
