//! Storage, on SQLite or PostgreSQL. Every query stands once, and only this module knows SQL.
//!
//! The journal is the truth. Records and checkpoints can be rebuilt from it.

mod append;
mod checkpoints;
mod cluster;
mod connect;
mod groups;
mod journal;
mod records;
mod sql;
mod workspaces;

use std::{fs::File, sync::Arc};

use tokio::sync::mpsc;

pub use self::journal::StoredEvent;
use self::sql::Pool;
pub(crate) use self::{
    append::{Append, Appended},
    checkpoints::{Checkpoint, SavedVersion, Trail},
    cluster::LEASE,
    connect::Role,
    journal::{EventFilter, Kind, Position, Row},
    records::{Record, RecordKind, RecordQuery},
    sql::Conn,
    workspaces::{Head, WorkspaceKey},
};
use crate::Outage;

/// An open database.
pub(crate) struct Store {
    /// Apart from `writers`, so that a transaction can read on the side without waiting for itself.
    readers: Pool,
    writers: Pool,
    /// Apart from `writers`, so that transactions which wait for a lock cannot hold up every commit.
    groups: Pool,
    appends: mpsc::UnboundedSender<groups::Queued>,
    /// Held for as long as this is the one server on a SQLite file.
    _lock: Option<File>,
}

impl Store {
    /// Whether other nodes may be writing to this database.
    pub fn is_shared(&self) -> bool {
        matches!(self.readers, Pool::Postgres(_))
    }

    /// A connection on which each query sees the latest commit.
    pub async fn read(&self) -> Result<Conn, Outage> {
        self.readers.acquire().await
    }

    /// A connection on which all queries see one moment.
    pub async fn read_consistently(&self) -> Result<Conn, Outage> {
        self.readers.begin("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
    }

    /// A transaction of its own, outside the group commit.
    pub async fn write(&self) -> Result<Conn, Outage> {
        self.writers.begin_write().await
    }

    /// Appends in the next group commit, and returns once that is synced.
    pub async fn append(&self, append: Arc<Append>) -> Result<Appended, Outage> {
        let (reply, answer) = tokio::sync::oneshot::channel();
        let _ = self.appends.send((append, reply));
        answer.await.map_err(|_| Outage::because("the database is closed"))?
    }

    /// Waits for the connections to finish, and closes them.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
        self.groups.close().await;
    }
}
