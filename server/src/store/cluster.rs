//! What only several nodes need, and so only PostgreSQL has: leases, the relay and wake-ups.

use std::{collections::HashMap, time::Duration};

use sqlx::postgres::{PgListener, PgPoolOptions};

use super::{
    Conn, Store,
    sql::{Pool, sql},
};
use crate::{Outage, json};

/// How long a node may stay silent before its runs are taken to be abandoned.
pub(crate) const LEASE: Duration = Duration::from_secs(8);

const CHANNEL: &str = "artifactr";

impl Conn {
    /// Extends this node's lease, and returns every node that has one.
    pub async fn renew_lease(&mut self, node: &str) -> Result<Vec<String>, Outage> {
        let renew = "INSERT INTO nodes (id, expires_at) VALUES (?, now() + ? * interval '1 second') \
                     ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at";
        self.run(sql!(renew, node, LEASE.as_secs())).await?;
        let nodes: Vec<(String,)> = self.all(sql!("SELECT id FROM nodes WHERE expires_at > now()")).await?;
        Ok(nodes.into_iter().map(|(id,)| id).collect())
    }

    pub async fn end_lease(&mut self, node: &str) -> Result<(), Outage> {
        self.run(sql!("DELETE FROM nodes WHERE id = ?", node)).await
    }

    /// Drops old leases, and relayed batches that every node has had time to read.
    pub async fn tidy_cluster(&mut self) -> Result<(), Outage> {
        self.run(sql!("DELETE FROM nodes WHERE expires_at < now() - interval '1 minute'")).await?;
        self.run(sql!("DELETE FROM relay WHERE sent_at < now() - interval '10 seconds'")).await
    }

    /// Offers a batch to the other nodes and wakes them. `NOTIFY` takes a database-wide lock at
    /// commit, so it goes here and never with the journal.
    pub async fn relay(&mut self, node: &str, number: u64, body: &str) -> Result<(), Outage> {
        let send = "WITH sent AS (INSERT INTO relay (node, number, body) VALUES (?, ?, ?)) \
                    SELECT set_config('synchronous_commit', 'off', true), pg_notify(?, ?)";
        self.run(sql!(send, node, number, body, CHANNEL, node)).await
    }

    /// The other nodes' batches past those that `read` gives for each, in each node's order.
    pub async fn relayed(
        &mut self,
        node: &str,
        read: &HashMap<String, u64>,
    ) -> Result<Vec<(String, u64, String)>, Outage> {
        let query = "SELECT id, number, body FROM nodes, LATERAL (SELECT number, body FROM relay \
                     WHERE node = id AND number > coalesce((?::jsonb ->> id)::bigint, 0) ORDER BY number LIMIT 256) AS unread \
                     WHERE id <> ? ORDER BY id, number";
        let rows: Vec<(String, i64, String)> = self.all(sql!(query, &*json::to_text(read), node)).await?;
        Ok(rows.into_iter().map(|(node, number, body)| (node, number.cast_unsigned(), body)).collect())
    }
}

/// A connection that hears when a node has relayed something.
pub(crate) struct Listener(PgListener);

impl Store {
    pub async fn listen(&self) -> Result<Listener, Outage> {
        let Pool::Postgres(pool) = &self.readers else { return Err(Outage::because("SQLite has no other nodes")) };
        // A pool of its own, since a listener that has gone silent never gives its connection back.
        let own = PgPoolOptions::new()
            .max_connections(1)
            .idle_timeout(None)
            .max_lifetime(None)
            .connect_lazy_with((*pool.connect_options()).clone());
        let mut listener = PgListener::connect_with(&own).await?;
        listener.listen(CHANNEL).await?;
        Ok(Listener(listener))
    }
}

impl Listener {
    /// The node that sent the next wake-up, or `None` if some may have been lost.
    pub async fn next(&mut self) -> Result<Option<String>, Outage> {
        Ok(self.0.try_recv().await?.map(|notification| notification.payload().into()))
    }
}
