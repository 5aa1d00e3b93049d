//! A workspace's state at one position of its journal: how it is loaded, moved on and written out.

use std::{collections::HashMap, sync::Arc, time::Instant};

use artifactr_core::{Artifact, Envelope, Proposal, Run, Snapshot, State, Table, Thread};

use super::{
    ledger::Ledger,
    lineage::{self, Recent},
    recall::Recall,
};
use crate::{
    Outage, json,
    runs::Desk,
    store::{Append, Conn, Head, Kind, Record, RecordKind, Row, Store, WorkspaceKey},
};

pub(crate) struct Loaded {
    pub head: Head,
    /// Whether the database has the workspace yet.
    pub stored: bool,
    pub state: State,
    pub desks: Table<Desk>,
    pub(super) ledger: Ledger,
    pub(super) recall: Recall,
    pub(super) recent: Recent,
    /// When a write last found that another node had written first.
    pub(super) contended_at: Option<Instant>,
    record_bytes: usize,
}

impl Loaded {
    pub fn empty(head: Head, stored: bool) -> Self {
        Self {
            head,
            stored,
            state: State::default(),
            desks: Table::default(),
            ledger: Ledger::default(),
            recall: Recall::new(!stored),
            recent: Recent::default(),
            contended_at: None,
            record_bytes: 0,
        }
    }

    /// Loads a workspace from its last checkpoint, the journal since, and its records.
    pub async fn read(store: &Store, key: &WorkspaceKey) -> Result<Self, Outage> {
        let mut conn = store.read_consistently().await?;
        let Some(head) = conn.head(key).await? else { return Ok(Self::empty(Head::fresh(), false)) };
        let mut loaded = Self::empty(head, true);
        let artifacts = loaded.read_artifacts(&mut conn).await?;
        let number = head.workspace;
        let desks: Vec<Arc<Desk>> = conn.records_with(number, RecordKind::Desk, &["", Record::WORKING]).await?;
        loaded.desks = Table::new(desks);
        let snapshot = Snapshot {
            head_seq: head.at.seq,
            head_event_id: conn.event_id(number, head.at.seq).await?,
            artifacts,
            threads: conn.records_with(number, RecordKind::Thread, &[""]).await?,
            proposals: conn.records_with(number, RecordKind::Proposal, &["pending"]).await?,
            runs: conn.records_with(number, RecordKind::Run, &["running", "paused"]).await?,
        };
        loaded.record_bytes = 512 * (snapshot.threads.len() + snapshot.proposals.len());
        loaded.state = snapshot.into();
        Ok(loaded)
    }

    async fn read_artifacts(&mut self, conn: &mut Conn) -> Result<Vec<Arc<Artifact>>, Outage> {
        let (number, mut artifacts, mut seqs) = (self.head.workspace, HashMap::new(), Vec::new());
        for (id, trail, saved) in conn.trails(number).await? {
            seqs.extend(&trail.seqs);
            self.ledger.restore(id.clone(), trail, saved.as_ref().map_or(0, String::len));
            artifacts.insert(id, saved.map(|saved| serde_json::from_str(&saved)).transpose()?);
        }
        let mut advance = |envelope: &Envelope| match envelope.event.artifact_id() {
            Some(id) => lineage::advance(artifacts.entry(id.clone()).or_default(), envelope).map(drop),
            None => Ok(()),
        };

        seqs.sort_unstable();
        let mut unread = seqs.as_slice();
        while !unread.is_empty() {
            let events = conn.events_at(number, unread).await?;
            unread = &unread[events.len()..];
            for event in events {
                let envelope = event.envelope()?;
                advance(&envelope)?;
                self.ledger.weigh(&envelope, event.frame.len());
            }
        }

        let mut at = conn.last_checkpoint(number).await?;
        while at < self.head.at {
            let rows = conn.rows_after(number, at).await?;
            at = rows.last().ok_or_else(|| Outage::because("the journal ends before its head"))?.at;
            for row in &rows {
                let envelope = row.kind.is_event().then(|| serde_json::from_str(&row.body)).transpose()?;
                envelope.iter().try_for_each(&mut advance)?;
                self.observe(row, envelope.as_ref());
            }
        }
        let mut artifacts: Vec<_> = artifacts.into_values().flatten().map(Arc::new).collect();
        artifacts.sort_unstable_by_key(|artifact| artifact.created_seq);
        Ok(artifacts)
    }

    /// Applies rows that were written elsewhere, provisionally, and returns their events.
    pub fn fold(&mut self, rows: &[Row]) -> Result<Vec<Envelope>, Outage> {
        let mut envelopes = Vec::new();
        for row in rows {
            if row.kind.is_event() {
                let envelope = serde_json::from_str(&row.body)?;
                self.state.apply(&envelope).map_err(Outage::new)?;
                envelopes.push(envelope);
            } else if row.kind == Kind::Desk {
                let desk: Desk = serde_json::from_str(&row.body)?;
                self.desks.put(desk);
            }
        }
        Ok(envelopes)
    }

    /// The append that writes `rows`, with the records that they provisionally changed.
    pub fn append(&self, key: &WorkspaceKey, rows: Vec<Row>) -> Append {
        let records = (self.state.threads.changed().map(|thread| thread_record(thread)))
            .chain(self.state.proposals.changed().map(|proposal| proposal_record(proposal)))
            .chain(self.state.runs.changed().map(|run| run_record(run)))
            .chain(self.desks.changed().map(|desk| desk.record()));
        Append {
            workspace: self.head.workspace,
            key: key.clone(),
            is_new: !self.stored,
            from: self.head.at,
            rows,
            records: records.collect(),
            checkpoint: None,
        }
    }

    /// Keeps the provisional changes, which `rows` made.
    pub fn settle(&mut self, rows: &[Row], envelopes: &[Envelope]) {
        let mut envelopes = envelopes.iter();
        for row in rows {
            self.observe(row, if row.kind.is_event() { envelopes.next() } else { None });
            (self.head.at, self.stored) = (row.at, true);
        }
        self.state.settle();
        self.desks.settle();
    }

    pub(super) fn roll_back(&mut self) {
        self.state.roll_back();
        self.desks.roll_back();
        self.recent = Recent::default();
    }

    fn observe(&mut self, row: &Row, envelope: Option<&Envelope>) {
        self.ledger.observe(row, envelope);
        self.recall.observe(row, envelope);
    }

    /// The append that writes a checkpoint, if enough has happened since the last.
    pub fn checkpoint(&self, key: &WorkspaceKey) -> Option<Append> {
        let checkpoint = self.ledger.checkpoint(&self.state, self.head.at, self.recall.unsaved())?;
        Some(Append { checkpoint: Some(checkpoint), ..self.append(key, Vec::new()) })
    }

    /// Takes note that the append from [`checkpoint`](Self::checkpoint) is on disk.
    pub fn checkpointed(&mut self, append: &Append) {
        if let Some(checkpoint) = &append.checkpoint {
            self.ledger.checkpointed(checkpoint);
            self.recall.checkpointed();
        }
    }

    /// Roughly the memory that it holds. Parsed JSON takes a few times the room of its text.
    pub(super) fn weight(&self) -> usize {
        3 * self.ledger.artifact_bytes() + self.record_bytes + self.recall.weight() + self.recent.weight()
    }
}

fn record(kind: RecordKind, id: &str, created_seq: u64, body: &impl serde::Serialize) -> Record {
    Record {
        kind,
        id: id.into(),
        created_seq,
        status: String::new(),
        thread_id: None,
        owner: None,
        body: json::to_text(body),
    }
}

fn thread_record(thread: &Thread) -> Record {
    record(RecordKind::Thread, &thread.id, thread.created_seq, thread)
}

fn proposal_record(proposal: &Proposal) -> Record {
    let (status, thread_id) = (json::name_of(&proposal.status), proposal.thread_id.clone());
    Record { status, thread_id, ..record(RecordKind::Proposal, &proposal.id, proposal.created_seq, proposal) }
}

fn run_record(run: &Run) -> Record {
    let (status, thread_id) = (json::name_of(&run.status), Some(run.thread_id.clone()));
    Record { status, thread_id, ..record(RecordKind::Run, &run.id, run.created_seq, run) }
}
