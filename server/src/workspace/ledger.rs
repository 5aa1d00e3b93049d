//! When a checkpoint is due, and what goes into it.
//!
//! An artifact is saved whole only once its patches since the last time outweigh it twice over, so
//! saving adds at most half to what the edits cost, and rebuilding any version reads little more
//! than the artifact's size.

use std::collections::HashMap;

use artifactr_core::{ArtifactId, Envelope, State};

use crate::{
    json,
    store::{Checkpoint, Position, Row, SavedVersion, Trail},
};

/// The journal past the last checkpoint is replayed when a workspace is opened, so it stays this short.
const TAIL_ROWS: std::ops::RangeInclusive<usize> = 512..=4096;
const TAIL_BYTES: usize = 8 << 20;
/// Each patch costs a search of the whole text to replay, however small it is.
const MAX_TRAIL: usize = 1500;

#[derive(Default)]
pub(super) struct Ledger {
    accounts: HashMap<ArtifactId, Account>,
    changed: Vec<ArtifactId>,
    tail_rows: usize,
    tail_bytes: usize,
    artifact_bytes: usize,
}

#[derive(Default)]
struct Account {
    trail: Trail,
    saved_bytes: usize,
    trail_bytes: usize,
    changed: bool,
}

impl Ledger {
    /// Starts an artifact's account from a checkpoint. Its trail's events are then [weighed](Self::weigh).
    pub fn restore(&mut self, id: ArtifactId, trail: Trail, saved_bytes: usize) {
        self.artifact_bytes += saved_bytes;
        self.accounts.insert(id, Account { trail, saved_bytes, ..Account::default() });
    }

    /// Counts an event's bytes towards its artifact's next saving.
    pub fn weigh(&mut self, envelope: &Envelope, bytes: usize) {
        self.account_for(envelope, bytes);
    }

    /// Takes note of a committed row.
    pub fn observe(&mut self, row: &Row, envelope: Option<&Envelope>) {
        self.tail_rows += 1;
        self.tail_bytes += row.body.len();
        let Some((id, account)) = envelope.and_then(|envelope| self.account_for(envelope, row.body.len())) else {
            return;
        };
        account.trail.seqs.push(row.at.seq);
        if !std::mem::replace(&mut account.changed, true) {
            self.changed.push(id.clone());
        }
    }

    fn account_for<'a>(&mut self, envelope: &'a Envelope, bytes: usize) -> Option<(&'a ArtifactId, &mut Account)> {
        let id = envelope.event.artifact_id()?;
        let account = self.accounts.entry(id.clone()).or_default();
        self.artifact_bytes += bytes;
        // The event that creates an artifact holds all of it, so it counts as the first saving.
        *(if account.saved_bytes == 0 { &mut account.saved_bytes } else { &mut account.trail_bytes }) += bytes;
        Some((id, account))
    }

    /// The events since an artifact was last saved whole.
    pub fn trail(&self, id: &str) -> Trail {
        self.accounts.get(id).map(|account| account.trail.clone()).unwrap_or_default()
    }

    /// No less than the size of an artifact, in bytes.
    pub fn size_of(&self, id: &str) -> usize {
        self.accounts.get(id).map_or(0, |account| account.saved_bytes + account.trail_bytes)
    }

    pub fn artifact_bytes(&self) -> usize {
        self.artifact_bytes
    }

    /// A checkpoint at `at`, if one is due. It costs a row for each changed artifact, so with
    /// many of those it waits for more journal rows to share that cost.
    pub fn checkpoint(&self, state: &State, at: Position, hashes: &[u8]) -> Option<Checkpoint> {
        let due_at = (8 * self.changed.len()).clamp(*TAIL_ROWS.start(), *TAIL_ROWS.end());
        if self.tail_rows < due_at && self.tail_bytes < TAIL_BYTES {
            return None;
        }
        let mut checkpoint = Checkpoint { at, hashes: hashes.to_vec(), trails: Vec::new(), saved: Vec::new() };
        for id in &self.changed {
            let (account, artifact) = (self.accounts.get(id)?, state.artifacts.get(id)?);
            let mut trail = account.trail.clone();
            if account.trail_bytes >= 2 * account.saved_bytes || trail.seqs.len() >= MAX_TRAIL {
                let (version, body) = (artifact.version, json::to_text(artifact));
                checkpoint.saved.push(SavedVersion { artifact_id: id.clone(), version, seqs: trail.seqs, body });
                trail = Trail { saved_version: version, seqs: Vec::new() };
            }
            checkpoint.trails.push((id.clone(), trail));
        }
        Some(checkpoint)
    }

    pub fn checkpointed(&mut self, checkpoint: &Checkpoint) {
        for saved in &checkpoint.saved {
            self.artifact_bytes -= self.size_of(&saved.artifact_id);
            self.restore(
                saved.artifact_id.clone(),
                Trail { saved_version: saved.version, seqs: Vec::new() },
                saved.body.len(),
            );
        }
        for id in self.changed.drain(..) {
            self.accounts.entry(id).or_default().changed = false;
        }
        (self.tail_rows, self.tail_bytes) = (0, 0);
    }
}
