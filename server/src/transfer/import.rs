//! Reading an export into the store.

use std::{
    io::BufRead,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, bail, ensure};
use artifactr_core::Envelope;
use serde_json::value::RawValue;

use super::{FORMAT, Line, Progress};
use crate::{
    Outage,
    store::{Appended, Conn, Head, Kind, Row, Store, StoredEvent, WorkspaceKey},
    workspace::Loaded,
};

/// An import commits in pieces of this size, so that it never keeps a server's writes waiting long.
const PIECE_ROWS: usize = 2048;
const PIECE_BYTES: usize = 4 << 20;
/// An import that began this long ago is taken to have been killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);
const CLEARED_AWAY: &str = "it took over a day, and a later import cleared it away";

/// Adds every workspace of an export, or none. They are written without names, so that nobody can
/// open them, and are all named in one transaction at the end.
pub(crate) async fn import(
    store: &Store,
    input: impl BufRead + Send + 'static,
    report: impl FnMut(&Progress),
    interrupted: impl Future<Output = ()>,
) -> anyhow::Result<Progress> {
    let started = SystemTime::now().duration_since(UNIX_EPOCH)?;
    let mut import = Import { store, started, written: Vec::new(), current: None, progress: Progress::default() };
    let read = async {
        let abandoned = store.read().await?.unnamed_before(started.saturating_sub(ABANDONED_AFTER).as_secs()).await?;
        clear_away(store, abandoned).await?;
        import.read(input, report).await
    };
    let read = tokio::select! {
        read = read => read,
        () = interrupted => Err(anyhow::anyhow!("interrupted")),
    };
    let named = async {
        read?;
        let mut transaction = store.write().await?;
        for (key, number) in &import.written {
            let named = transaction.name(*number, key).await;
            ensure!(named.with_context(|| format!("cannot add workspace `{}`", key.id))?, CLEARED_AWAY);
        }
        anyhow::Ok(transaction)
    };
    match named.await {
        // If this commit's answer is lost it may still have happened, so nothing is cleared away after it.
        Ok(transaction) => Ok(transaction.commit().await.map(|()| import.progress)?),
        Err(error) => {
            clear_away(store, import.written.into_iter().map(|(_, number)| number)).await?;
            Err(error)
        }
    }
}

/// Deletes those of `workspaces` that are still unnamed.
async fn clear_away(store: &Store, workspaces: impl IntoIterator<Item = i64>) -> Result<(), Outage> {
    for workspace in workspaces {
        if in_turn(store, async |conn| conn.give_up(workspace).await).await? {
            let pieces = store.read().await?.pieces(workspace).await?;
            for from in pieces {
                in_turn(store, async |conn| conn.delete_piece(workspace, from).await).await?;
            }
            in_turn(store, async |conn| conn.delete(workspace).await).await?;
        }
    }
    Ok(())
}

/// One transaction, and then a gap.
async fn in_turn<T>(store: &Store, work: impl AsyncFnOnce(&mut Conn) -> Result<T, Outage>) -> Result<T, Outage> {
    let (started, mut transaction) = (Instant::now(), store.write().await?);
    let done = work(&mut transaction).await?;
    transaction.commit().await?;
    leave_a_gap(started).await;
    Ok(done)
}

/// SQLite has no queue for its write lock, so a server beside this gets in only through gaps.
async fn leave_a_gap(write_started: Instant) {
    tokio::time::sleep(write_started.elapsed() / 4).await;
}

struct Import<'a> {
    store: &'a Store,
    /// Since the Unix epoch.
    started: Duration,
    written: Vec<(WorkspaceKey, i64)>,
    current: Option<Piece>,
    progress: Progress,
}

/// The workspace being read, with the rows that are folded in and not yet written.
struct Piece {
    key: WorkspaceKey,
    loaded: Loaded,
    rows: Vec<Row>,
    envelopes: Vec<Envelope>,
    bytes: usize,
}

impl Import<'_> {
    async fn read(
        &mut self,
        input: impl BufRead + Send + 'static,
        mut report: impl FnMut(&Progress),
    ) -> anyhow::Result<()> {
        let (mut ended, mut last) = (false, 0u64);
        // On a thread of its own, so that waiting for input cannot keep an interruption out.
        let (sender, mut lines) = tokio::sync::mpsc::channel(32);
        std::thread::spawn(move || (1..).zip(input.lines()).try_for_each(|line| sender.blocking_send(line)).is_ok());
        while let Some((number, line)) = lines.recv().await {
            let taken = async {
                let line = line?;
                match line.trim_start_matches('\u{feff}').trim() {
                    "" => Ok(ended),
                    _ if ended => bail!("more follows the `end` line"),
                    line => self
                        .take(serde_json::from_str(line).context("not a line of an export")?, last == 0)
                        .await
                        .inspect(|_| last = number),
                }
            };
            ended = taken.await.with_context(|| format!("line {number}"))?;
            report(&self.progress);
        }
        ensure!(ended, "line {}: the file is cut short: it has no `end` line", last + 1);
        Ok(())
    }

    /// Returns whether that was the last line.
    async fn take(&mut self, line: Line<'_>, is_first: bool) -> anyhow::Result<bool> {
        ensure!(is_first == matches!(line, Line::Format(_)), "an export has one `format` line, at its start");
        match line {
            Line::Format(format) => ensure!(format == FORMAT, "export format {format} is not known; upgrade artifactr"),
            Line::Workspace(key) => self.begin(key).await?,
            Line::Row { kind, thread_id, command_key, result, body } => {
                let piece = self.current.as_mut().context("a row comes before any workspace")?;
                let at = piece.rows.last().map_or(piece.loaded.head.at, |row| row.at).next(kind);
                let receipt = command_key.zip(result.map(|result| result.get().into()));
                piece.add(Row { at, kind, thread_id, receipt, body: body.map_or("", RawValue::get).into() })?;
                self.progress.count(kind);
                if piece.rows.len() >= PIECE_ROWS || piece.bytes >= PIECE_BYTES {
                    self.flush().await?;
                }
            }
            Line::End(counts) => {
                ensure!(
                    counts == self.progress,
                    "lines are missing: the file should hold {counts}, in {} rows",
                    counts.rows
                );
                self.flush().await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn begin(&mut self, key: WorkspaceKey) -> anyhow::Result<()> {
        self.flush().await?;
        let (head, mut transaction) = (Head::fresh(), self.store.write().await?);
        ensure!(
            transaction.head(&key).await?.is_none(),
            "tenant `{}` already has a workspace `{}`; delete it first",
            key.tenant,
            key.id
        );
        transaction.create_unnamed(head.workspace, self.started.as_secs()).await?;
        self.written.push((key.clone(), head.workspace));
        transaction.commit().await?;
        self.progress.workspaces += 1;
        self.current =
            Some(Piece { key, loaded: Loaded::empty(head, true), rows: Vec::new(), envelopes: Vec::new(), bytes: 0 });
        Ok(())
    }

    async fn flush(&mut self) -> anyhow::Result<()> {
        let Some(Piece { key, loaded, rows, envelopes, bytes }) = &mut self.current else { return Ok(()) };
        let mut append = loaded.append(key, std::mem::take(rows));
        loaded.settle(&append.rows, &std::mem::take(envelopes));
        append.checkpoint = loaded.checkpoint(key).and_then(|due| due.checkpoint);
        let (append, started) = (std::sync::Arc::new(append), Instant::now());
        ensure!(self.store.append(append.clone()).await? == Appended::Durably, CLEARED_AWAY);
        loaded.checkpointed(&append);
        *bytes = 0;
        leave_a_gap(started).await;
        Ok(())
    }
}

impl Piece {
    fn add(&mut self, row: Row) -> anyhow::Result<()> {
        if row.kind == Kind::Transcript {
            crate::runs::check_transcript(&row.body)?;
        }
        for envelope in
            self.loaded.fold(std::slice::from_ref(&row)).context("the row does not follow from those before it")?
        {
            let stored =
                StoredEvent::read(row.body.clone().into()).filter(|stored| stored.id().as_ref() == Some(&envelope.id));
            ensure!(stored.is_some(), "the event has been rewritten; import the file as it was exported");
            ensure!(envelope.seq == row.at.seq, "expected event {}, and found event {}", row.at.seq, envelope.seq);
            ensure!(envelope.workspace_id == self.key.id, "the event is of workspace `{}`", envelope.workspace_id);
            self.envelopes.push(envelope);
        }
        self.bytes += row.body.len();
        self.rows.push(row);
        Ok(())
    }
}
