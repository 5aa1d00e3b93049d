//! What a thread's agent has seen of each artifact, so that its changes land on nothing else.

use std::collections::BTreeMap;

use artifactr_core::{ArtifactId, Rejection};
use serde::{Deserialize, Serialize};

/// The version of each artifact that the agent last read or heard of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Known {
    pub(super) versions: BTreeMap<ArtifactId, u64>,
}

impl Known {
    /// The version that the agent's change is made on. A model may name one that it has never seen.
    pub fn base(&self, id: &ArtifactId, named: Option<u64>) -> Option<u64> {
        named.into_iter().chain(self.versions.get(id).copied()).min()
    }

    /// A JSON Patch can replace what its author has never looked at. A text edit quotes it, and archiving keeps it.
    pub fn check_may_patch(&self, id: &ArtifactId) -> Result<(), Rejection> {
        let unread = || format!("read artifact `{id}` with read_artifact before you change it this way");
        self.versions.get(id).map(drop).ok_or_else(|| Rejection::invalid_state(unread()))
    }

    pub(super) fn read(&mut self, id: &ArtifactId, version: u64) {
        let known = self.versions.entry(id.clone()).or_default();
        *known = version.max(*known);
    }

    /// An edit that was merged over others' leaves the agent still to be told of theirs.
    pub(super) fn changed(&mut self, id: &ArtifactId, base: u64, version: u64) {
        self.versions.insert(id.clone(), if version == base + 1 { version } else { base });
    }
}
