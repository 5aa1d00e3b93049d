//! One way to write a query, and to run it on either database.

use std::{fmt::Write, time::Duration};

use sqlx::{
    AssertSqlSafe, FromRow, PgPool, Postgres, Sqlite, SqlitePool, Transaction, pool::PoolConnection, postgres::PgRow,
    sqlite::SqliteRow,
};

use crate::Outage;

/// A database that stays silent this long is taken to be away.
const PATIENCE: Duration = Duration::from_secs(15);

/// A query with `?` for each argument. Its text comes only from literals, so users' text stays text.
pub(super) struct Sql<'a> {
    text: String,
    args: Vec<Arg<'a>>,
}

pub(super) enum Arg<'a> {
    Int(i64),
    Text(Option<&'a str>),
    Bytes(&'a [u8]),
}

impl From<i64> for Arg<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

/// Clients may name positions past any that exist.
impl From<u64> for Arg<'_> {
    fn from(number: u64) -> Self {
        Self::Int(number.try_into().unwrap_or(i64::MAX))
    }
}

impl<'a> From<&'a str> for Arg<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl<'a> From<Option<&'a str>> for Arg<'a> {
    fn from(text: Option<&'a str>) -> Self {
        Self::Text(text)
    }
}

/// `sql!("… ? … ?", a, b)`.
macro_rules! sql {
    ($text:expr $(, $arg:expr)* $(,)?) => { $crate::store::sql::Sql::new($text, vec![$($arg.into()),*]) };
}
pub(super) use sql;

impl<'a> Sql<'a> {
    pub fn new(text: &'static str, args: Vec<Arg<'a>>) -> Self {
        Self { text: text.into(), args }
    }

    pub fn then(mut self, more: Self) -> Self {
        self.text += " ";
        self.text += &more.text;
        self.args.extend(more.args);
        self
    }

    pub fn then_some(self, more: Option<Self>) -> Self {
        more.into_iter().fold(self, Self::then)
    }

    /// Appends `(?, ?), (?, ?), …`, one group for each row.
    pub fn values<const N: usize>(mut self, rows: impl IntoIterator<Item = [Arg<'a>; N]>) -> Self {
        let group = format!(" ({}?),", "?,".repeat(N - 1));
        for row in rows {
            self.text += &group;
            self.args.extend(row);
        }
        self.text.pop();
        self
    }

    /// Appends `(?, ?, …)`, as `IN` takes it. An empty list matches nothing.
    pub fn list(mut self, items: impl IntoIterator<Item = impl Into<Arg<'a>>>) -> Self {
        let before = self.args.len();
        self.args.extend(items.into_iter().map(Into::into));
        let _ = write!(self.text, " ({}NULL)", "?,".repeat(self.args.len() - before));
        self
    }

    /// The text with PostgreSQL's numbered placeholders. SQLite takes them too, but looks each one
    /// up by name, which costs the square of their number.
    fn numbered(&self) -> String {
        let mut text = String::with_capacity(self.text.len() * 2);
        for (index, piece) in self.text.split('?').enumerate() {
            let _ = if index == 0 { write!(text, "{piece}") } else { write!(text, "${index}{piece}") };
        }
        text
    }
}

#[derive(Clone)]
pub(super) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// A connection, or a transaction on one. Dropping a transaction rolls it back.
pub(crate) struct Conn(Link);

enum Link {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTx(Transaction<'static, Sqlite>),
    Postgres(PoolConnection<Postgres>),
    PostgresTx(Transaction<'static, Postgres>),
}

impl Pool {
    pub async fn acquire(&self) -> Result<Conn, Outage> {
        Ok(Conn(match self {
            Self::Sqlite(pool) => Link::Sqlite(pool.acquire().await?),
            Self::Postgres(pool) => Link::Postgres(pool.acquire().await?),
        }))
    }

    pub async fn begin(&self, on_sqlite: &'static str, on_postgres: &'static str) -> Result<Conn, Outage> {
        Ok(Conn(match self {
            Self::Sqlite(pool) => Link::SqliteTx(pool.begin_with(on_sqlite).await?),
            Self::Postgres(pool) => Link::PostgresTx(patiently(pool.begin_with(on_postgres)).await?),
        }))
    }

    /// On PostgreSQL, the settings make a commit durable whatever the server's default, and free
    /// the locks of a node that froze in mid-transaction. `LOCAL` keeps them safe behind PgBouncer.
    pub async fn begin_write(&self) -> Result<Conn, Outage> {
        let on_postgres = "BEGIN ISOLATION LEVEL READ COMMITTED; \
            SELECT set_config('idle_in_transaction_session_timeout', '4s', true), \
                   set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)";
        self.begin("BEGIN IMMEDIATE", on_postgres).await
    }

    /// Has SQLite copy what it can of its write-ahead log into the file. If that fails, the log still holds it.
    pub async fn copy_log(&self) {
        if let Self::Sqlite(pool) = self {
            let _ = sqlx::raw_sql("PRAGMA wal_checkpoint(PASSIVE)").execute(pool).await;
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

/// Binds a query's arguments and runs it, on whichever database the connection is to.
macro_rules! run {
    ($conn:expr, $sql:expr, $query:ident, $run:ident $(, $then:ident)?) => {{
        macro_rules! on {
            ($link:expr, $text:expr) => {
                ($sql.args.iter())
                    .fold(sqlx::$query(AssertSqlSafe($text)), |query, arg| match *arg {
                        Arg::Int(number) => query.bind(number),
                        Arg::Text(text) => query.bind(text),
                        Arg::Bytes(bytes) => query.bind(bytes),
                    })
                    .$run(&mut **$link)
            };
        }
        Ok(match &mut $conn.0 {
            Link::Sqlite(link) => on!(link, $sql.text).await?$(.$then())?,
            Link::SqliteTx(link) => on!(link, $sql.text).await?$(.$then())?,
            Link::Postgres(link) => patiently(on!(link, $sql.numbered())).await?$(.$then())?,
            Link::PostgresTx(link) => patiently(on!(link, $sql.numbered())).await?$(.$then())?,
        })
    }};
}

impl Conn {
    /// `clause` on PostgreSQL, and nothing on SQLite.
    pub(super) fn if_postgres<'a>(&self, clause: Sql<'a>) -> Option<Sql<'a>> {
        self.is_postgres().then_some(clause)
    }

    pub(super) fn is_postgres(&self) -> bool {
        matches!(self.0, Link::Postgres(_) | Link::PostgresTx(_))
    }

    pub(super) async fn all<T>(&mut self, sql: Sql<'_>) -> Result<Vec<T>, Outage>
    where
        T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        run!(self, sql, query_as, fetch_all)
    }

    /// Runs a statement, and returns how many rows it changed.
    pub(super) async fn count(&mut self, sql: Sql<'_>) -> Result<u64, Outage> {
        run!(self, sql, query, execute, rows_affected)
    }

    pub(super) async fn first<T>(&mut self, sql: Sql<'_>) -> Result<Option<T>, Outage>
    where
        T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        Ok(self.all(sql).await?.into_iter().next())
    }

    pub(super) async fn run(&mut self, sql: Sql<'_>) -> Result<(), Outage> {
        self.count(sql).await.map(drop)
    }

    /// Inserts many rows with few statements, since each costs more than a row does.
    pub(super) async fn insert<'a, const N: usize>(
        &mut self,
        head: &'static str,
        rows: Vec<[Arg<'a>; N]>,
        tail: &'static str,
    ) -> Result<(), Outage> {
        const ROWS_PER_STATEMENT: usize = 64;
        let mut rows = rows.into_iter().peekable();
        while rows.peek().is_some() {
            self.run(sql!(head).values(rows.by_ref().take(ROWS_PER_STATEMENT)).then(sql!(tail))).await?;
        }
        Ok(())
    }

    /// Ends a transaction, and returns once it is synced to disk.
    pub async fn commit(self) -> Result<(), Outage> {
        match self.0 {
            Link::SqliteTx(transaction) => Ok(transaction.commit().await?),
            Link::PostgresTx(transaction) => patiently(transaction.commit()).await,
            Link::Sqlite(_) | Link::Postgres(_) => Ok(()),
        }
    }

    /// Asks the database whether it is there.
    pub async fn ping(&mut self) -> Result<(), Outage> {
        self.run(sql!("SELECT 1")).await
    }
}

async fn patiently<T>(query: impl Future<Output = sqlx::Result<T>>) -> Result<T, Outage> {
    let silent = |_| Outage::because(format_args!("the database did not answer within {PATIENCE:?}"));
    Ok(tokio::time::timeout(PATIENCE, query).await.map_err(silent)??)
}
