//! The journal's rows, and reading them in pages of bounded size.

use artifactr_core::{Envelope, EventId, ThreadId};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Append, Conn,
    sql::{Sql, sql},
};
use crate::Outage;

const PAGE_ROWS: u64 = 1024;
const PAGE_BYTES: i64 = 1 << 20;

/// A place in a journal. An event is at step 0 of its `seq`, and other rows follow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub seq: u64,
    pub step: u64,
}

impl Position {
    pub(super) fn stored(seq: i64, step: i64) -> Self {
        Self { seq: seq.cast_unsigned(), step: step.cast_unsigned() }
    }

    /// Where a row of this kind goes next.
    pub fn next(self, kind: Kind) -> Self {
        if kind.is_event() { Self { seq: self.seq + 1, step: 0 } } else { Self { step: self.step + 1, ..self } }
    }
}

/// What a row's body is. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    /// An event frame that every subscriber gets.
    Event = 0,
    /// An event frame that a thread filter can leave out.
    ThreadEvent = 1,
    /// Nothing: the row is there for its result.
    Result = 2,
    /// A thread's desk, in place of the one before.
    Desk = 3,
    /// An entry in a thread's model history.
    Transcript = 4,
}

impl Kind {
    const ALL: [Self; 5] = [Self::Event, Self::ThreadEvent, Self::Result, Self::Desk, Self::Transcript];

    pub fn is_event(self) -> bool {
        matches!(self, Self::Event | Self::ThreadEvent)
    }
}

pub(crate) struct Row {
    pub at: Position,
    pub kind: Kind,
    pub thread_id: Option<ThreadId>,
    /// The participant and command id that this row finishes, and their result.
    pub receipt: Option<(String, String)>,
    pub body: String,
}

/// An event as it was serialised once: the bytes that are stored are the bytes that are sent.
#[derive(Clone, Debug)]
pub struct StoredEvent {
    pub seq: u64,
    /// The `event` frame, as JSON on one line.
    pub frame: Bytes,
}

impl StoredEvent {
    /// A frame starts with its type, `seq` and id, so these can be had without parsing the rest.
    pub(crate) fn read(frame: Bytes) -> Option<Self> {
        let rest = frame.strip_prefix(br#"{"type":"event","seq":"#)?;
        let seq = std::str::from_utf8(rest.split(|&byte| byte == b',').next()?).ok()?.parse().ok()?;
        Some(Self { seq, frame })
    }

    /// The event's id.
    pub fn id(&self) -> Option<EventId> {
        std::str::from_utf8(self.frame.split(|&byte| byte == b'"').nth(9)?).ok()?.parse().ok()
    }

    /// The event, parsed.
    pub fn envelope(&self) -> Result<Envelope, Outage> {
        Ok(serde_json::from_slice(&self.frame)?)
    }
}

/// Which events a read takes.
#[derive(Clone, Debug)]
pub(crate) enum EventFilter {
    All,
    /// Those that a follower of these threads gets.
    Following(Vec<ThreadId>),
    /// Those that happened in this thread.
    Within(ThreadId),
}

impl EventFilter {
    fn between(&self, workspace: i64, after: u64, before: u64) -> Sql<'_> {
        let rows =
            sql!("FROM journal WHERE workspace = ? AND seq > ? AND seq < ? AND step = 0", workspace, after, before);
        match self {
            Self::All => rows,
            Self::Following(threads) => {
                rows.then(sql!("AND (kind = 0 OR thread_id IN")).list(threads.iter().map(|id| &**id)).then(sql!(")"))
            }
            Self::Within(thread) => rows.then(sql!("AND thread_id = ?", &**thread)),
        }
    }
}

impl Conn {
    pub(super) async fn insert_rows(&mut self, appends: &[&Append]) -> Result<(), Outage> {
        let mut rows = Vec::with_capacity(appends.len());
        for append in appends {
            rows.extend(append.rows.iter().map(|Row { at, kind, thread_id, receipt, body }| {
                let (key, result) = receipt.as_ref().map(|(key, result)| (&**key, &**result)).unzip();
                let (workspace, kind, thread_id) = (append.workspace, *kind as i64, thread_id.as_deref());
                [
                    workspace.into(),
                    at.seq.into(),
                    at.step.into(),
                    kind.into(),
                    thread_id.into(),
                    key.into(),
                    result.into(),
                    (**body).into(),
                ]
            }));
        }
        let insert = "INSERT INTO journal (workspace, seq, step, kind, thread_id, command_key, result, body) VALUES";
        self.insert(insert, rows, "").await
    }

    /// The next page of events with `after < seq < before`. It is empty only if there are none.
    pub async fn events(
        &mut self,
        workspace: i64,
        filter: &EventFilter,
        after: u64,
        before: u64,
        limit: u64,
    ) -> Result<Vec<StoredEvent>, Outage> {
        self.event_page(|| filter.between(workspace, after, before).then(sql!("ORDER BY seq")), limit).await
    }

    /// The first page of the events at `seqs`, which are in order.
    pub async fn events_at(&mut self, workspace: i64, seqs: &[u64]) -> Result<Vec<StoredEvent>, Outage> {
        let is_postgres = self.is_postgres();
        let rows = || {
            let seqs = seqs.iter().copied().take(PAGE_ROWS as usize);
            // Given a list, PostgreSQL scans all of a workspace that its statistics take for small. This makes it look each one up.
            let found = if is_postgres && seqs.len() > 0 {
                let each = ") AS wanted, LATERAL \
                            (SELECT seq, body FROM journal WHERE workspace = ? AND seq = column1 AND step = 0 LIMIT 1) AS found";
                sql!("FROM (VALUES").values(seqs.map(|seq| [seq.into()])).then(sql!(each, workspace))
            } else {
                sql!("FROM journal WHERE workspace = ? AND step = 0 AND seq IN", workspace).list(seqs)
            };
            found.then(sql!("ORDER BY seq"))
        };
        let events = self.event_page(rows, PAGE_ROWS).await?;
        if events.first().map(|event| &event.seq) != seqs.first() {
            return Err(Outage::because("an event is missing from the journal"));
        }
        Ok(events)
    }

    /// The `seq` after which exactly `count` events follow, or `after` if there are no more than that.
    pub async fn start_of_last(
        &mut self,
        workspace: i64,
        filter: &EventFilter,
        after: u64,
        before: u64,
        count: u64,
    ) -> Result<u64, Outage> {
        let last = filter.between(workspace, after, before).then(sql!("ORDER BY seq DESC LIMIT 1 OFFSET ?", count));
        let found: Option<(i64,)> = self.first(sql!("SELECT seq").then(last)).await?;
        Ok(found.map_or(after, |(seq,)| seq.cast_unsigned()))
    }

    pub async fn event_id(&mut self, workspace: i64, seq: u64) -> Result<Option<EventId>, Outage> {
        let query = "SELECT substr(body, 1, 400) FROM journal WHERE workspace = ? AND seq = ? AND step = 0";
        let start: Option<(String,)> = self.first(sql!(query, workspace, seq)).await?;
        Ok(start.and_then(|(start,)| StoredEvent::read(start.into())?.id()))
    }

    /// The result stored for `command_key` among the rows of one `seq`.
    pub async fn result(&mut self, workspace: i64, seq: u64, command_key: &str) -> Result<Option<String>, Outage> {
        let query = "SELECT result FROM journal WHERE workspace = ? AND seq = ? AND command_key = ? LIMIT 1";
        Ok(self.first(sql!(query, workspace, seq, command_key)).await?.map(|(result,)| result))
    }

    /// The next page of rows of every kind.
    pub async fn rows_after(&mut self, workspace: i64, at: Position) -> Result<Vec<Row>, Outage> {
        let rows = "FROM journal WHERE workspace = ? AND (seq, step) > (?, ?) ORDER BY seq, step";
        self.row_page(|| sql!(rows, workspace, at.seq, at.step), PAGE_ROWS).await
    }

    /// The page of a thread's model history that ends before `at`, newest first.
    pub async fn transcript_before(
        &mut self,
        workspace: i64,
        thread_id: &str,
        at: Position,
    ) -> Result<Vec<Row>, Outage> {
        let rows = "FROM journal WHERE workspace = ? AND thread_id = ? AND (seq, step) < (?, ?) AND kind = 4 \
                    ORDER BY seq DESC, step DESC";
        self.row_page(|| sql!(rows, workspace, thread_id, at.seq, at.step), 128).await
    }

    /// A page comes as one value, since a row costs the driver more than its bytes do.
    async fn event_page<'a>(&mut self, rows: impl Fn() -> Sql<'a>, limit: u64) -> Result<Vec<StoredEvent>, Outage> {
        let count = self.rows_that_fit(&rows, limit.min(PAGE_ROWS)).await?;
        if count == 0 {
            return Ok(Vec::new());
        }
        let query =
            sql!("SELECT string_agg(body, '\n') FROM (SELECT body").then(rows()).then(sql!("LIMIT ?) AS page", count));
        let lines: Option<(Option<String>,)> = self.first(query).await?;
        let lines = lines.and_then(|(lines,)| lines).unwrap_or_default();
        let lengths: Vec<_> = lines.split_terminator('\n').map(str::len).collect();
        let (lines, mut start) = (Bytes::from(lines), 0);
        let events = lengths.into_iter().map(|length| {
            start += length + 1;
            StoredEvent::read(lines.slice(start - length - 1..start - 1))
        });
        let mut events: Vec<_> =
            events.collect::<Option<_>>().ok_or_else(|| Outage::because("a stored event is damaged"))?;
        // Neither database promises that an aggregate keeps its input's order.
        events.sort_by_key(|event| event.seq);
        Ok(events)
    }

    async fn row_page<'a>(&mut self, rows: impl Fn() -> Sql<'a>, limit: u64) -> Result<Vec<Row>, Outage> {
        type Stored = (i64, i64, i64, Option<String>, Option<String>, Option<String>, String);
        let count = self.rows_that_fit(&rows, limit).await?;
        if count == 0 {
            return Ok(Vec::new());
        }
        let query = sql!("SELECT seq, step, kind, thread_id, command_key, result, body").then(rows());
        let stored: Vec<Stored> = self.all(query.then(sql!("LIMIT ?", count))).await?;
        let row = |(seq, step, kind, thread_id, key, result, body): Stored| {
            let kind = Kind::ALL.into_iter().find(|known| *known as i64 == kind)?;
            let thread_id = thread_id.map(|id| id.parse()).transpose().ok()?;
            Some(Row { at: Position::stored(seq, step), kind, thread_id, receipt: key.zip(result), body })
        };
        stored.into_iter().map(row).collect::<Option<_>>().ok_or_else(|| Outage::because("a journal row is damaged"))
    }

    /// How many of the first `limit` rows make a page. Lengths are in the rows' headers, so this
    /// reads no large body.
    pub(super) async fn rows_that_fit<'a>(
        &mut self,
        rows: &impl Fn() -> Sql<'a>,
        mut limit: u64,
    ) -> Result<u64, Outage> {
        loop {
            let sizes = sql!("SELECT count(*), coalesce(sum(size), 0) FROM (SELECT octet_length(body) AS size");
            let query = sizes.then(rows()).then(sql!("LIMIT ?) AS page", limit));
            let (count, bytes): (i64, i64) = self.first(query).await?.unwrap_or_default();
            if bytes <= PAGE_BYTES || count <= 1 {
                return Ok(count.cast_unsigned());
            }
            limit = (count * PAGE_BYTES / bytes).clamp(1, count / 2).cast_unsigned();
        }
    }
}
