//! Opening a database and bringing its schema up to date.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail};
use sqlx::{
    ConnectOptions, Connection, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    postgres::{PgConnectOptions, PgConnection, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::sync::mpsc;

use super::{Store, groups, sql::Pool};

/// Statements differ by their number of rows, and each is prepared once.
const CACHED_STATEMENTS: usize = 512;
/// How long a request waits for a connection to PostgreSQL.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);

/// What a process opens the database for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// To change workspaces that exist. On SQLite only one process may, since it answers from its caches.
    Owner,
    /// To read, or to add whole workspaces, beside a server.
    Guest,
}

impl Store {
    /// Opens the database at `url`, creating and migrating it as needed.
    pub async fn open(url: &str, role: Role) -> anyhow::Result<Self> {
        let ([readers, writers, groups], lock) = match url.split_once(':') {
            Some(("sqlite", _)) => open_sqlite(url, role).await?,
            Some(("postgres" | "postgresql", _)) => open_postgres(url).await?,
            _ => bail!("the database must be given as sqlite://FILE or postgres://USER:PASSWORD@HOST/NAME"),
        };
        let (appends, queue) = mpsc::unbounded_channel();
        tokio::spawn(groups::commit_in_groups(groups.clone(), queue));
        Ok(Self { readers, writers, groups, appends, _lock: lock })
    }

    /// The file that `url` names, if it is SQLite's.
    pub fn file_of(url: &str) -> Option<PathBuf> {
        let options = url.parse::<SqliteConnectOptions>().ok().filter(|_| url.starts_with("sqlite:"))?;
        Some(options.get_filename().into())
    }
}

async fn open_sqlite(url: &str, role: Role) -> anyhow::Result<([Pool; 3], Option<File>)> {
    if url.contains(":memory:") || url.contains("mode=memory") {
        bail!("a database in memory would lose what was acknowledged; give a file, as in sqlite://artifactr.db");
    }
    let options = (url.parse::<SqliteConnectOptions>().context("the database URL is not valid")?)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("fullfsync", "ON")
        .pragma("cache_size", "-4096")
        .pragma("temp_store", "MEMORY")
        .pragma("wal_autocheckpoint", "8000")
        .pragma("journal_size_limit", "67108864")
        .statement_cache_capacity(CACHED_STATEMENTS)
        .disable_statement_logging();
    let lock = claim_file(options.get_filename(), role)?;
    let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
    let unusable = || format!("cannot open {} as a database", options.get_filename().display());
    let writers = pool(1).connect_with(options.clone()).await.with_context(unusable)?;
    migrator(include_str!("../../migrations/1.sqlite.sql")).run(&writers).await.map_err(explain)?;
    Ok(([pool(4).connect_lazy_with(options), writers.clone(), writers].map(Pool::Sqlite), lock))
}

/// Creates the file for its owner's eyes only, and takes the lock beside it.
fn claim_file(path: &Path, role: Role) -> anyhow::Result<Option<File>> {
    let unwritable = || format!("cannot write {}; choose another place with --database", path.display());
    if !path.exists() {
        crate::files::private().create(true).open(path).with_context(unwritable)?;
    }
    if role == Role::Guest {
        return Ok(None);
    }
    let lock = File::create(path.canonicalize()?.with_added_extension("lock")).with_context(unwritable)?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => {
            bail!("another server is using {}; stop it first, or use PostgreSQL for several nodes", path.display())
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(unwritable),
    }
}

async fn open_postgres(url: &str) -> anyhow::Result<([Pool; 3], Option<File>)> {
    let options = (url.parse::<PgConnectOptions>().context("the database URL is not valid")?)
        .application_name("artifactr")
        // PgBouncer refuses this start-up parameter, and no float is stored.
        .extra_float_digits(None)
        .statement_cache_capacity(CACHED_STATEMENTS)
        .disable_statement_logging();
    let unreachable = || format!("cannot reach PostgreSQL at {}:{}", options.get_host(), options.get_port());
    let connecting = tokio::time::timeout(Duration::from_secs(10), options.connect());
    let mut conn = connecting.await.with_context(unreachable)?.with_context(unreachable)?;

    let encoding: String =
        sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut conn).await.with_context(unreachable)?;
    if encoding != "UTF8" {
        bail!("the database's encoding is {encoding}, which cannot hold all text; create it with ENCODING 'UTF8'");
    }

    // sqlx's own lock belongs to the session, which PgBouncer does not keep; this one is the transaction's.
    let mut transaction = conn.begin().await?;
    sqlx::raw_sql("SELECT pg_advisory_xact_lock(hashtext('artifactr migrations'))").execute(&mut *transaction).await?;
    let mut migrator = migrator(include_str!("../../migrations/1.postgres.sql"));
    migrator.set_locking(false).run_direct(None, &mut *transaction, false).await.map_err(explain)?;
    transaction.commit().await?;
    conn.close().await?;

    // sqlx pings a connection that comes back, with no time limit: a silent one would keep its place for good.
    let pool = |size| {
        let pool = (PgPoolOptions::new().max_connections(size).acquire_timeout(ANSWER_WITHIN))
            .test_before_acquire(false)
            .before_acquire(|conn, meta| Box::pin(is_sound(conn, meta.idle_for > Duration::from_millis(500))))
            .after_release(|conn, _| Box::pin(is_sound(conn, true)));
        Pool::Postgres(pool.connect_lazy_with(options.clone()))
    };
    // Groups take turns on two, since one that comes back is pinged before it can be used again.
    Ok(([10, 4, 2].map(pool), None))
}

async fn is_sound(conn: &mut PgConnection, ask: bool) -> sqlx::Result<bool> {
    if ask {
        tokio::time::timeout(ANSWER_WITHIN / 2, conn.ping()).await.map_err(|_| sqlx::Error::PoolTimedOut)??;
    }
    Ok(true)
}

fn migrator(first: &'static str) -> Migrator {
    let sql = first.into_sql_str();
    Migrator::with_migrations(vec![Migration::new(1, "journal".into(), MigrationType::Simple, sql, false)])
}

fn explain(error: MigrateError) -> anyhow::Error {
    match error {
        MigrateError::VersionMissing(version) => anyhow::anyhow!(
            "the database has storage format {version}, which is newer than this server knows; upgrade artifactr"
        ),
        other if other.to_string().contains("prepared statement") => anyhow::Error::new(other)
            .context("behind PgBouncer, use version 1.21 or newer with max_prepared_statements, or session mode"),
        other => anyhow::Error::new(other).context("cannot prepare the database"),
    }
}
