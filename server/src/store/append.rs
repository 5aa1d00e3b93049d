//! Appending to journals.

use super::{Checkpoint, Conn, Position, Record, Row, WorkspaceKey, sql::sql};
use crate::Outage;

/// What one workspace writes in one go: all of it, or none.
pub(crate) struct Append {
    pub workspace: i64,
    pub key: WorkspaceKey,
    /// Whether the workspace is not stored yet.
    pub is_new: bool,
    /// Where the writer believes the journal ends.
    pub from: Position,
    pub rows: Vec<Row>,
    pub records: Vec<Record>,
    pub checkpoint: Option<Checkpoint>,
}

impl Append {
    /// About how much it writes.
    pub(super) fn bytes(&self) -> usize {
        let saved = self.checkpoint.iter().flat_map(|checkpoint| &checkpoint.saved).map(|saved| &saved.body);
        let records = self.records.iter().map(|record| &record.body);
        self.rows.iter().map(|row| &row.body).chain(records).chain(saved).map(String::len).sum()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Appended {
    Durably,
    /// The journal is not where the writer believed, or another node is writing to it. Nothing was written.
    Stale,
}

impl Conn {
    /// Writes each append whose journal is where it believes, and commits this transaction. No two
    /// may be for one workspace.
    pub async fn append(mut self, appends: &[&Append]) -> Result<Vec<Appended>, Outage> {
        let mut new: Vec<_> = appends.iter().filter(|a| a.is_new).map(|a| (&a.key, a.workspace)).collect();
        // In one order on every node, so that two that create the same workspaces cannot deadlock.
        new.sort();
        let new = new
            .iter()
            .map(|(key, id)| [(*id).into(), (*key.tenant).into(), (*key.id).into(), 0i64.into(), 0i64.into()])
            .collect();
        self.insert("INSERT INTO workspaces (id, tenant, name, seq, step) VALUES", new, "ON CONFLICT DO NOTHING")
            .await?;

        let moved = self.move_heads(appends).await?;
        if moved.is_empty() {
            return Ok(vec![Appended::Stale; appends.len()]);
        }
        let is_fresh = |append: &Append| moved.binary_search(&(append.workspace,)).is_ok();
        let fresh: Vec<_> = appends.iter().copied().filter(|append| is_fresh(append)).collect();
        self.insert_rows(&fresh).await?;
        self.put_records(&fresh).await?;
        for append in fresh {
            if let Some(checkpoint) = &append.checkpoint {
                self.put_checkpoint(append.workspace, checkpoint).await?;
            }
        }
        self.commit().await?;
        Ok(appends.iter().map(|append| if is_fresh(append) { Appended::Durably } else { Appended::Stale }).collect())
    }

    /// The fence: moves each head that is where its writer believes, and returns those workspaces.
    /// A locked one is skipped, so one contended workspace never holds up a group.
    async fn move_heads(&mut self, appends: &[&Append]) -> Result<Vec<(i64,)>, Outage> {
        let moves = appends.iter().map(|append| {
            let (from, to) = (append.from, append.rows.last().map_or(append.from, |row| row.at));
            [append.workspace.into(), from.seq.into(), from.step.into(), to.seq.into(), to.step.into()]
        });
        let unlocked =
            sql!("AND id IN (SELECT id FROM workspaces WHERE id IN (SELECT moved FROM moves) FOR UPDATE SKIP LOCKED)");
        let update =
            sql!("WITH moves (moved, from_seq, from_step, to_seq, to_step) AS (VALUES").values(moves).then(sql!(
                ") UPDATE workspaces SET seq = to_seq, step = to_step FROM moves \
                 WHERE id = moved AND seq = from_seq AND step = from_step"
            ));
        let mut moved = match self.if_postgres(unlocked) {
            Some(unlocked) => self.all(update.then(unlocked).then(sql!("RETURNING id"))).await?,
            // On SQLite only an import makes an append stale. Counting is far cheaper than a row for
            // each, and if the count is short, all of them try again alone.
            None if self.count(update).await? == appends.len() as u64 => {
                appends.iter().map(|append| (append.workspace,)).collect()
            }
            None => Vec::new(),
        };
        moved.sort_unstable();
        Ok(moved)
    }
}
