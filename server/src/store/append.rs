//! Appending to journals, many workspaces to one sync.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::{
    Checkpoint, Conn, Position, Record, Row, WorkspaceKey,
    sql::{Pool, sql},
};
use crate::Outage;

/// What one workspace writes in one go: all of it, or none.
pub(crate) struct Append {
    pub workspace: i64,
    /// Set if the workspace is not stored yet.
    pub create: Option<WorkspaceKey>,
    /// Where the writer believes the journal ends.
    pub from: Position,
    pub rows: Vec<Row>,
    pub records: Vec<Record>,
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Appended {
    Durably,
    /// The journal is not where the writer believed, or another node is writing to it. Nothing was written.
    Stale,
}

pub(super) type Queued = (Arc<Append>, oneshot::Sender<Result<Appended, Outage>>);

const MAX_GROUP: usize = 256;

/// There is no timer: whatever queued during the last sync goes into the next.
pub(super) async fn commit_in_groups(pool: Pool, mut queue: mpsc::UnboundedReceiver<Queued>) {
    let mut group = Vec::new();
    while queue.recv_many(&mut group, MAX_GROUP).await > 0 {
        let started = std::time::Instant::now();
        let committed = async {
            let transaction = pool.begin_write().await?;
            group.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(MAX_GROUP - group.len()));
            transaction.append(&group.iter().map(|(append, _)| &**append).collect::<Vec<_>>()).await
        }
        .await;
        if committed.is_err() {
            // These waited through the same outage, and should not wait through it again.
            group.extend(std::iter::from_fn(|| queue.try_recv().ok()));
        }
        metrics::histogram!("artifactr_commit_seconds").record(started.elapsed());
        for (index, (_, reply)) in group.drain(..).enumerate() {
            let _ = reply.send(committed.as_ref().map(|outcomes| outcomes[index]).map_err(Clone::clone));
        }
    }
}

impl Conn {
    /// Writes each append whose journal is where it believes, and commits this transaction. No two
    /// may be for one workspace.
    pub async fn append(mut self, appends: &[&Append]) -> Result<Vec<Appended>, Outage> {
        let mut new: Vec<_> = appends.iter().filter_map(|a| Some((a.create.as_ref()?, a.workspace))).collect();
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
