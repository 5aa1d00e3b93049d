//! The table of workspaces: names, and where each journal ends.

use artifactr_core::{TenantId, WorkspaceId};
use serde::{Deserialize, Serialize};

use super::{Conn, Position, sql::sql};
use crate::Outage;

const PIECE_SEQS: usize = 10_000;

/// A workspace's full name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct WorkspaceKey {
    pub tenant: TenantId,
    pub id: WorkspaceId,
}

impl WorkspaceKey {
    pub(super) fn stored(tenant: &str, name: &str) -> Result<Self, Outage> {
        Ok(Self { tenant: tenant.parse().map_err(Outage::new)?, id: name.parse().map_err(Outage::new)? })
    }
}

/// A workspace's number, and the end of its journal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Head {
    pub workspace: i64,
    pub at: Position,
}

impl Head {
    /// The head of a workspace that is not stored yet. Its number is random, so that it needs no
    /// round trip; if it is taken, the first append is stale and another is drawn.
    pub fn fresh() -> Self {
        Self { workspace: rand::random_range(1..1 << 47), at: Position::default() }
    }

    fn stored(workspace: i64, seq: i64, step: i64) -> Self {
        Self { workspace, at: Position::stored(seq, step) }
    }
}

impl Conn {
    pub async fn head(&mut self, key: &WorkspaceKey) -> Result<Option<Head>, Outage> {
        let query = sql!("SELECT id, seq, step FROM workspaces WHERE tenant = ? AND name = ?", &*key.tenant, &*key.id);
        Ok(self.first(query).await?.map(|(id, seq, step)| Head::stored(id, seq, step)))
    }

    /// Keeps other nodes from appending to the workspace until this transaction ends.
    pub async fn lock(&mut self, key: &WorkspaceKey) -> Result<(), Outage> {
        let query = sql!("SELECT id FROM workspaces WHERE tenant = ? AND name = ?", &*key.tenant, &*key.id);
        self.run(query.then_some(self.if_postgres(sql!("FOR UPDATE")))).await
    }

    /// The heads of those of `keys` that are stored, or of every workspace.
    pub async fn heads(&mut self, keys: Option<&[&WorkspaceKey]>) -> Result<Vec<(WorkspaceKey, Head)>, Outage> {
        let among = keys.map(|keys| {
            let names = keys.iter().map(|key| [(*key.tenant).into(), (*key.id).into()]);
            sql!("AND (tenant, name) IN (VALUES").values(names).then(sql!(")"))
        });
        let query = sql!("SELECT tenant, name, id, seq, step FROM workspaces WHERE tenant <> ''").then_some(among);
        let rows: Vec<(String, String, i64, i64, i64)> = self.all(query.then(sql!("ORDER BY tenant, name"))).await?;
        (rows.into_iter())
            .map(|(tenant, name, id, seq, step)| {
                Ok((WorkspaceKey::stored(&tenant, &name)?, Head::stored(id, seq, step)))
            })
            .collect()
    }

    /// A tenant's workspaces that have events, in the order of their bytes.
    pub async fn workspaces(&mut self, tenant: &str, after: &str, limit: u64) -> Result<Vec<WorkspaceId>, Outage> {
        let query = "SELECT name FROM workspaces WHERE tenant = ? AND name > ? AND seq > 0 ORDER BY name LIMIT ?";
        let names: Vec<(String,)> = self.all(sql!(query, tenant, after, limit)).await?;
        names.into_iter().map(|(name,)| name.parse().map_err(Outage::new)).collect()
    }

    /// Adds a workspace that nobody can open until it is named: no tenant's id is empty. Until then its name sorts by time.
    pub async fn create_unnamed(&mut self, workspace: i64, at_seconds: u64) -> Result<(), Outage> {
        let insert = "INSERT INTO workspaces (id, tenant, name, seq, step) VALUES (?, '', ?, 0, 0)";
        self.run(sql!(insert, workspace, &*format!("{at_seconds:012} {workspace}"))).await
    }

    pub async fn unnamed_before(&mut self, seconds: u64) -> Result<Vec<i64>, Outage> {
        let before = format!("{seconds:012}");
        let found = self.all(sql!("SELECT id FROM workspaces WHERE tenant = '' AND name < ?", &*before)).await?;
        Ok(found.into_iter().map(|(id,)| id).collect())
    }

    /// Names an unnamed workspace, unless it has been given up, and returns whether it did. It fails if the name is taken.
    pub async fn name(&mut self, workspace: i64, key: &WorkspaceKey) -> Result<bool, Outage> {
        let update = "UPDATE workspaces SET tenant = ?, name = ? WHERE id = ? AND seq >= 0";
        Ok(self.count(sql!(update, &*key.tenant, &*key.id, workspace)).await? == 1)
    }

    /// Keeps a workspace from being added to or named, if it is still unnamed, and returns whether it is.
    pub async fn give_up(&mut self, workspace: i64) -> Result<bool, Outage> {
        Ok(self.count(sql!("UPDATE workspaces SET seq = -1 WHERE id = ? AND tenant = ''", workspace)).await? == 1)
    }

    /// Where each piece of a journal starts. A statement on the whole could take so long that it is taken for an outage.
    pub async fn pieces(&mut self, workspace: i64) -> Result<impl Iterator<Item = i64> + use<>, Outage> {
        let last = self.first(sql!("SELECT coalesce(max(seq), 0) FROM journal WHERE workspace = ?", workspace)).await?;
        Ok((0..=last.map_or(0, |(seq,): (i64,)| seq)).step_by(PIECE_SEQS))
    }

    pub async fn delete_piece(&mut self, workspace: i64, from: i64) -> Result<(), Outage> {
        let delete = "DELETE FROM journal WHERE workspace = ? AND seq >= ? AND seq < ?";
        self.run(sql!(delete, workspace, from, from + PIECE_SEQS as i64)).await
    }

    /// Removes a workspace with all that it holds. The head goes first, which fences off every writer.
    pub async fn delete(&mut self, workspace: i64) -> Result<(), Outage> {
        self.run(sql!("DELETE FROM workspaces WHERE id = ?", workspace)).await?;
        for from in self.pieces(workspace).await? {
            self.delete_piece(workspace, from).await?;
        }
        for delete in [
            "DELETE FROM records WHERE workspace = ?",
            "DELETE FROM checkpoints WHERE workspace = ?",
            "DELETE FROM trails WHERE workspace = ?",
            "DELETE FROM saved_versions WHERE workspace = ?",
        ] {
            self.run(sql!(delete, workspace)).await?;
        }
        Ok(())
    }
}
