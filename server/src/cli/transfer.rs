//! `artifactr export`, `import` and `delete`.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use artifactr_core::{TenantId, WorkspaceId};
use clap::Args;

use super::{Database, token::DEFAULT_TENANT};
use crate::{
    store::{Role, Store, WorkspaceKey},
    transfer::{self, Progress},
};

#[derive(Args)]
pub(super) struct Export {
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only this tenant's workspaces
    #[arg(long)]
    tenant: Option<TenantId>,
    /// Only this workspace, of the tenant `default` unless another is named
    #[arg(long)]
    workspace: Option<WorkspaceId>,
    #[command(flatten)]
    database: Database,
}

#[derive(Args)]
pub(super) struct Import {
    /// An export [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    database: Database,
}

#[derive(Args)]
pub(super) struct Delete {
    #[arg(long, default_value = DEFAULT_TENANT)]
    tenant: TenantId,
    #[arg(long)]
    workspace: WorkspaceId,
    /// Confirm that its whole history is to go, and cannot be brought back
    #[arg(long, required = true)]
    yes: bool,
    #[command(flatten)]
    database: Database,
}

impl Export {
    pub async fn run(self) -> anyhow::Result<()> {
        let store = self.database.open_existing(Role::Guest).await?;
        let tenant = self.tenant.as_deref().or(self.workspace.as_ref().map(|_| DEFAULT_TENANT));
        let picks = |key: &WorkspaceKey| {
            tenant.is_none_or(|id| *id == *key.tenant) && self.workspace.as_ref().is_none_or(|id| *id == key.id)
        };
        let mut heads = store.read().await?.heads(None).await?;
        heads.retain(|(key, _)| picks(key));
        ensure!(tenant.is_none() || !heads.is_empty(), "there is no such workspace; check --tenant and --workspace");
        let export = async |out: &mut dyn Write| transfer::export(&store, heads, out, reporter("exported")).await;
        let done = match &self.output {
            Some(path) => {
                let (file, interrupted) = (self.file_at(path)?, super::serve::stop_signal()?);
                let written = tokio::select! {
                    written = write_whole(&file, export) => written,
                    () = interrupted => Err(anyhow::anyhow!("interrupted")),
                };
                written.with_context(|| format!("cannot export to {}", path.display()))?
            }
            None => export(&mut BufWriter::new(io::stdout())).await?,
        };
        eprintln!("exported {done}");
        store.close().await;
        Ok(())
    }

    /// The file that `path` leads to, which will be replaced and not written into.
    fn file_at(&self, path: &Path) -> anyhow::Result<PathBuf> {
        let output = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let database = Store::file_of(&self.database.url).map(|file| file.canonicalize()).transpose()?;
        let rest = database
            .as_ref()
            .and_then(|file| output.as_os_str().as_encoded_bytes().strip_prefix(file.as_os_str().as_encoded_bytes()));
        ensure!(
            !matches!(rest, Some(b"" | b"-wal" | b"-shm" | b".lock")),
            "--output names the database itself; name another file"
        );
        ensure!(
            output.is_file() || output.symlink_metadata().is_err(),
            "--output names {}, which is no plain file; leave it out to write to standard output",
            path.display()
        );
        Ok(output)
    }
}

/// Writes beside `path` and moves the result into place, so that a failure never costs the backup before.
async fn write_whole(
    path: &Path,
    write: impl AsyncFnOnce(&mut dyn Write) -> anyhow::Result<Progress>,
) -> anyhow::Result<Progress> {
    let folder = path.parent().context("it is no file")?;
    let mut file =
        BufWriter::new(tempfile::Builder::new().prefix("artifactr-").suffix(".partial").tempfile_in(folder)?);
    let done = write(&mut file).await?;
    let whole = file.into_inner().map_err(io::IntoInnerError::into_error)?;
    whole.as_file().sync_all()?;
    whole.persist(path)?;
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(done)
}

impl Import {
    pub async fn run(self) -> anyhow::Result<()> {
        let input: Box<dyn io::Read + Send> = match &self.file {
            Some(path) => Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?),
            None => Box::new(io::stdin()),
        };
        let store = Store::open(&self.database.url, Role::Guest).await?;
        let interrupted = super::serve::stop_signal()?;
        let done = transfer::import(&store, BufReader::new(input), reporter("read"), interrupted).await;
        store.close().await;
        eprintln!("imported {}", done.context("nothing was imported")?);
        Ok(())
    }
}

impl Delete {
    pub async fn run(self) -> anyhow::Result<()> {
        let store = self.database.open_existing(Role::Owner).await?;
        let key = WorkspaceKey { tenant: self.tenant, id: self.workspace };
        let mut transaction = store.write().await?;
        let head = transaction
            .head(&key)
            .await?
            .with_context(|| format!("tenant `{}` has no workspace `{}`", key.tenant, key.id))?;
        transaction.delete(head.workspace).await?;
        transaction.commit().await?;
        store.close().await;
        eprintln!("deleted workspace `{}` of tenant `{}`, with its {} events", key.id, key.tenant, head.at.seq);
        Ok(())
    }
}

impl Database {
    /// A mistyped path must not pass for an empty database.
    async fn open_existing(&self, role: Role) -> anyhow::Result<Store> {
        ensure!(
            Store::file_of(&self.url).is_none_or(|file| file.exists()),
            "there is no database at {}; name it with --database",
            self.url
        );
        Store::open(&self.url, role).await
    }
}

/// Reports progress on standard error, about once a second.
fn reporter(verb: &'static str) -> impl FnMut(&Progress) {
    let mut reported = Instant::now();
    move |progress| {
        if reported.elapsed() >= Duration::from_secs(1) {
            eprintln!("{verb} {progress} so far");
            reported = Instant::now();
        }
    }
}
