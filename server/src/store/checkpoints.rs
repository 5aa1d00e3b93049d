//! Checkpoints: what saves a workspace from replaying its whole journal when it is opened.

use artifactr_core::{Artifact, ArtifactId};

use super::{
    Conn, Position,
    sql::{Arg, sql},
};
use crate::{Outage, json};

/// What changed between the checkpoint before and `at`.
pub(crate) struct Checkpoint {
    pub at: Position,
    /// The packed hashes of the command and message ids.
    pub hashes: Vec<u8>,
    pub trails: Vec<(ArtifactId, Trail)>,
    pub saved: Vec<SavedVersion>,
}

/// How to rebuild an artifact: start from `saved_version`, or from nothing if that is 0, and
/// apply the events at `seqs`, each of which makes one version.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trail {
    pub saved_version: u64,
    pub seqs: Vec<u64>,
}

/// An artifact saved whole, with the events that led to it from the saved version before.
pub(crate) struct SavedVersion {
    pub artifact_id: ArtifactId,
    pub version: u64,
    pub seqs: Vec<u64>,
    pub body: String,
}

impl Conn {
    /// Two nodes may each save a checkpoint of their own at one place; either is right.
    pub(super) async fn put_checkpoint(&mut self, workspace: i64, checkpoint: &Checkpoint) -> Result<(), Outage> {
        let Checkpoint { at, hashes, trails, saved } = checkpoint;
        let row = [workspace.into(), at.seq.into(), at.step.into(), Arg::Bytes(hashes)];
        self.insert(
            "INSERT INTO checkpoints (workspace, seq, step, hashes) VALUES",
            vec![row],
            "ON CONFLICT DO NOTHING",
        )
        .await?;

        let seqs: Vec<_> = saved.iter().map(|saved| json::to_text(&saved.seqs)).collect();
        let rows: Vec<_> = (saved.iter().zip(&seqs))
            .map(|(saved, seqs)| {
                [
                    workspace.into(),
                    (*saved.artifact_id).into(),
                    saved.version.into(),
                    (**seqs).into(),
                    (*saved.body).into(),
                ]
            })
            .collect();
        let insert = "INSERT INTO saved_versions (workspace, artifact_id, version, seqs, body) VALUES";
        self.insert(insert, rows, "ON CONFLICT DO NOTHING").await?;

        let seqs: Vec<_> = trails.iter().map(|(_, trail)| json::to_text(&trail.seqs)).collect();
        let rows: Vec<_> = (trails.iter().zip(&seqs))
            .map(|((id, trail), seqs)| [workspace.into(), (**id).into(), trail.saved_version.into(), (**seqs).into()])
            .collect();
        self.insert(
            "INSERT INTO trails (workspace, artifact_id, saved_version, seqs) VALUES",
            rows,
            "ON CONFLICT (workspace, artifact_id) DO UPDATE SET saved_version = excluded.saved_version, seqs = excluded.seqs",
        )
        .await
    }

    /// Where the last checkpoint stands, or the start of the journal.
    pub async fn last_checkpoint(&mut self, workspace: i64) -> Result<Position, Outage> {
        let query = "SELECT seq, step FROM checkpoints WHERE workspace = ? ORDER BY seq DESC, step DESC LIMIT 1";
        Ok(self.first(sql!(query, workspace)).await?.map(|(seq, step)| Position::stored(seq, step)).unwrap_or_default())
    }

    /// The packed hashes of every checkpoint.
    pub async fn hashes(&mut self, workspace: i64) -> Result<Vec<Vec<u8>>, Outage> {
        let rows: Vec<(Vec<u8>,)> =
            self.all(sql!("SELECT hashes FROM checkpoints WHERE workspace = ?", workspace)).await?;
        Ok(rows.into_iter().map(|(hashes,)| hashes).collect())
    }

    /// Every artifact's trail at the last checkpoint, with the JSON of its saved version.
    pub async fn trails(&mut self, workspace: i64) -> Result<Vec<(ArtifactId, Trail, Option<String>)>, Outage> {
        let query = "SELECT t.artifact_id, t.saved_version, t.seqs, s.body FROM trails t LEFT JOIN saved_versions s \
                     ON s.workspace = t.workspace AND s.artifact_id = t.artifact_id AND s.version = t.saved_version \
                     WHERE t.workspace = ?";
        let rows: Vec<(String, i64, String, Option<String>)> = self.all(sql!(query, workspace)).await?;
        let trail = |(id, version, seqs, body): (String, i64, String, _)| {
            let trail = Trail { saved_version: version.cast_unsigned(), seqs: serde_json::from_str(&seqs)? };
            Ok((id.parse().map_err(Outage::new)?, trail, body))
        };
        rows.into_iter().map(trail).collect()
    }

    /// The latest saved version of an artifact before `version`.
    pub async fn saved_before(&mut self, workspace: i64, id: &str, version: u64) -> Result<Option<Artifact>, Outage> {
        let query = "SELECT body FROM saved_versions WHERE workspace = ? AND artifact_id = ? AND version < ? \
                     ORDER BY version DESC LIMIT 1";
        let body: Option<(String,)> = self.first(sql!(query, workspace, id, version)).await?;
        Ok(body.map(|(body,)| serde_json::from_str(&body)).transpose()?)
    }

    /// The finished trail on which `version` was made.
    pub async fn trail_through(&mut self, workspace: i64, id: &str, version: u64) -> Result<Trail, Outage> {
        let query = "SELECT version, seqs FROM saved_versions WHERE workspace = ? AND artifact_id = ? AND version >= ? \
                     ORDER BY version LIMIT 1";
        let row: Option<(i64, String)> = self.first(sql!(query, workspace, id, version)).await?;
        let (end, seqs) = row.ok_or_else(|| Outage::because("a saved version is missing"))?;
        let seqs: Vec<u64> = serde_json::from_str(&seqs)?;
        Ok(Trail { saved_version: end.cast_unsigned().saturating_sub(seqs.len() as u64), seqs })
    }
}
