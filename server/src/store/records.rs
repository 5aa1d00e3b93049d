//! Threads, desks, proposals and runs. They change far less often than artifacts do, so each is
//! written with the events that change it, and history is a plain query.

use artifactr_core::ThreadId;
use serde::de::DeserializeOwned;

use super::{Append, Conn, WorkspaceKey, sql::sql};
use crate::Outage;

#[derive(Clone, Copy, Debug)]
pub(crate) enum RecordKind {
    Thread,
    Desk,
    Proposal,
    Run,
}

impl RecordKind {
    fn name(self) -> &'static str {
        match self {
            Self::Thread => "thread",
            Self::Desk => "desk",
            Self::Proposal => "proposal",
            Self::Run => "run",
        }
    }
}

pub(crate) struct Record {
    pub kind: RecordKind,
    pub id: String,
    pub created_seq: u64,
    pub status: String,
    pub thread_id: Option<ThreadId>,
    /// The node that has claimed a desk's turn.
    pub owner: Option<String>,
    pub body: String,
}

impl Record {
    /// The status of a desk whose run needs a driver.
    pub const WORKING: &str = "working";
}

/// Which records of a kind to list, in the order of their creation.
#[derive(Clone, Debug)]
pub(crate) struct RecordQuery {
    pub kind: RecordKind,
    pub status: Option<String>,
    pub thread_id: Option<ThreadId>,
}

impl Conn {
    pub(super) async fn put_records(&mut self, appends: &[&Append]) -> Result<(), Outage> {
        let mut rows = Vec::new();
        for append in appends {
            rows.extend(append.records.iter().map(
                |Record { kind, id, created_seq, status, thread_id, owner, body }| {
                    let (workspace, kind, thread_id, owner) =
                        (append.workspace, kind.name(), thread_id.as_deref(), owner.as_deref());
                    [
                        workspace.into(),
                        kind.into(),
                        (**id).into(),
                        (*created_seq).into(),
                        (**status).into(),
                        thread_id.into(),
                        owner.into(),
                        (**body).into(),
                    ]
                },
            ));
        }
        self.insert(
            "INSERT INTO records (workspace, kind, id, created_seq, status, thread_id, owner, body) VALUES",
            rows,
            "ON CONFLICT (workspace, kind, id) DO UPDATE SET status = excluded.status, owner = excluded.owner, body = excluded.body",
        )
        .await
    }

    pub async fn record<T: DeserializeOwned>(
        &mut self,
        workspace: i64,
        kind: RecordKind,
        id: &str,
    ) -> Result<Option<T>, Outage> {
        let query =
            sql!("SELECT body FROM records WHERE workspace = ? AND kind = ? AND id = ?", workspace, kind.name(), id);
        let body: Option<(String,)> = self.first(query).await?;
        Ok(body.map(|(body,)| serde_json::from_str(&body)).transpose()?)
    }

    /// All records of a kind that have one of these statuses.
    pub async fn records_with<T: DeserializeOwned>(
        &mut self,
        workspace: i64,
        kind: RecordKind,
        statuses: &[&str],
    ) -> Result<Vec<T>, Outage> {
        let query =
            sql!("SELECT body FROM records WHERE workspace = ? AND kind = ? AND status IN", workspace, kind.name());
        let bodies: Vec<(String,)> =
            self.all(query.list(statuses.iter().copied()).then(sql!("ORDER BY created_seq"))).await?;
        bodies.iter().map(|(body,)| Ok(serde_json::from_str(body)?)).collect()
    }

    /// The next page of records created after `after_seq`, each with its `created_seq`.
    pub async fn records<T: DeserializeOwned>(
        &mut self,
        workspace: i64,
        query: &RecordQuery,
        after_seq: u64,
        limit: u64,
    ) -> Result<Vec<(u64, T)>, Outage> {
        let rows = || {
            sql!(
                "FROM records WHERE workspace = ? AND kind = ? AND created_seq > ?",
                workspace,
                query.kind.name(),
                after_seq
            )
            .then_some(query.status.as_deref().map(|status| sql!("AND status = ?", status)))
            .then_some(query.thread_id.as_deref().map(|id| sql!("AND thread_id = ?", id)))
            .then(sql!("ORDER BY created_seq"))
        };
        let count = self.rows_that_fit(&rows, limit.min(512)).await?;
        let page: Vec<(i64, String)> =
            self.all(sql!("SELECT created_seq, body").then(rows()).then(sql!("LIMIT ?", count))).await?;
        page.iter().map(|(seq, body)| Ok((seq.cast_unsigned(), serde_json::from_str(body)?))).collect()
    }

    /// Each workspace with a running run, and the node that has claimed it, if any has.
    pub async fn at_work(&mut self) -> Result<Vec<(WorkspaceKey, Option<String>)>, Outage> {
        let query = "SELECT DISTINCT tenant, name, owner FROM records CROSS JOIN workspaces \
                     WHERE status = 'working' AND workspaces.id = workspace AND tenant <> ''";
        let rows: Vec<(String, String, Option<String>)> = self.all(sql!(query)).await?;
        rows.into_iter().map(|(tenant, name, owner)| Ok((WorkspaceKey::stored(&tenant, &name)?, owner))).collect()
    }
}
