//! Deciding commands in memory, into the rows of one commit.

use std::sync::Arc;

use artifactr_core::{
    Actor, Change, Command, CommandId, Data, Envelope, Event, EventId, Outcome, Rejection, ThreadId,
    command::{CreateArtifact, EditArtifact},
    json::measure,
    rules::{self, Decision, Need, Past},
};
use serde::{Deserialize, Serialize};

use super::{
    Cell, Loaded, Sender, Work,
    recall::Hash,
    writer::{Answer, Request},
};
use crate::{
    Outage, json, runs,
    store::{Kind, Position, RecordKind, Row},
};

/// A batch takes no more commands once its rows weigh this much.
const MAX_BYTES: usize = 2 << 20;
/// A command that may have to go through this many bytes is decided off the async threads.
const HEAVY_BYTES: usize = 512 << 10;

/// The provisional changes to a workspace, with the rows that will make them last.
pub(crate) struct Batch<'a> {
    pub cell: &'a Arc<Cell>,
    pub loaded: &'a mut Loaded,
    rows: Vec<Row>,
    envelopes: Vec<Envelope>,
    /// The ids that `rows` use up, which are not in the journal yet.
    used: Vec<Hash>,
    bytes: usize,
    ts: String,
}

/// Who and what caused an event.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub actor: &'a Arc<Actor>,
    pub command_id: Option<&'a CommandId>,
    pub traceparent: Option<&'a str>,
}

/// An [`Answer`] as it is stored.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredAnswer<O, R> {
    Outcome(O),
    Rejection(R),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Frame<'a> {
    Event(&'a Envelope),
}

impl<'a> Batch<'a> {
    pub(super) fn new(cell: &'a Arc<Cell>, loaded: &'a mut Loaded) -> Self {
        let ts = format!("{:.6}", jiff::Timestamp::now());
        Self { cell, loaded, rows: Vec::new(), envelopes: Vec::new(), used: Vec::new(), bytes: 0, ts }
    }

    /// Decides requests in order, until the batch is full or one must wait for it to commit.
    pub(super) async fn decide(&mut self, requests: &[Request]) -> Result<Vec<Answer>, Outage> {
        let mut answers = Vec::with_capacity(requests.len());
        for request in requests {
            let answer = match &request.work {
                Work::Command { sender, command_id, command, on_socket } => {
                    self.command(sender, command_id, command, *on_socket).await?
                }
                Work::Run(op) => Some(runs::apply(self, op)?),
            };
            let Some(answer) = answer else { break };
            answers.push(answer);
            if self.bytes >= MAX_BYTES {
                break;
            }
            tokio::task::consume_budget().await;
        }
        Ok(answers)
    }

    /// The rows and their events. A changed desk is journalled once, as it stands at the end.
    pub(super) fn finish(mut self) -> (Vec<Row>, Vec<Envelope>) {
        for desk in self.loaded.desks.changed().cloned().collect::<Vec<_>>() {
            self.push(Kind::Desk, Some(desk.thread_id.clone()), json::to_text(&desk));
        }
        (self.rows, self.envelopes)
    }

    /// The one command handler. `None` means that it depends on rows of this batch that can be
    /// read only once they are committed.
    async fn command(
        &mut self,
        sender: &Sender,
        id: &CommandId,
        command: &Arc<Command>,
        on_socket: bool,
    ) -> Result<Option<Answer>, Outage> {
        let key = sender.command_key(id);
        let hash = Hash::of_command(&key);
        if self.used.contains(&hash) {
            return Ok(None);
        }
        if !self.loaded.recall.is_loaded() {
            Box::pin(self.load_recall()).await?;
        }
        for seq in self.loaded.recall.candidates(hash, self.loaded.head.at.seq) {
            if let Some(answer) = Box::pin(self.stored_answer(seq, &key)).await? {
                return Ok(Some(answer));
            }
        }
        if let Err(refusal) = self.permit(sender, command, on_socket) {
            return Ok(Some(Err(refusal)));
        }
        let needs = rules::needs(&self.loaded.state, command);
        let past = if needs.is_empty() { Some(Past::default()) } else { Box::pin(self.look_up(needs)).await? };
        let Some(past) = past else { return Ok(None) };

        let first_row = self.rows.len();
        let answer = match self.apply_rules(sender, command, past).await? {
            // Watching is the connection's business, and is asked for again on the next.
            decision if matches!(**command, Command::WatchRun(_)) => {
                return Ok(Some(decision.map(|decision| decision.outcome)));
            }
            Ok(decision) => self.carry_out(sender, id, command, decision)?,
            Err(rejection) => Err(rejection),
        };
        if self.rows.len() == first_row {
            self.push(Kind::Result, None, String::new());
        }
        let stored = json::to_text(&answer.as_ref().map_or_else(StoredAnswer::Rejection, StoredAnswer::Outcome));
        self.rows[first_row].receipt = Some((key, stored));
        self.used.push(hash);
        Ok(Some(answer))
    }

    /// The refusals that are not remembered, since the same command may be fine another time.
    fn permit(&self, sender: &Sender, command: &Command, on_socket: bool) -> Result<(), Rejection> {
        if matches!(command, Command::WatchRun(_)) && !on_socket {
            return Err(Rejection::invalid_state("`watch_run` needs a WebSocket to send the run's output to"));
        }
        if let Some((thread_id, claim)) = &sender.claim {
            runs::held(self.loaded, thread_id, claim)?;
        }
        rules::permit(&self.loaded.state, &sender.actor, sender.access, command)
    }

    async fn apply_rules(
        &mut self,
        sender: &Sender,
        command: &Arc<Command>,
        past: Past,
    ) -> Result<Result<Decision, Rejection>, Outage> {
        if self.cost(command) <= HEAVY_BYTES {
            return Ok(sender.in_context(&self.cell.node, &self.loaded.state, &past, |cx| rules::decide(cx, command)));
        }
        let (node, sender, command) = (self.cell.node.clone(), sender.clone(), command.clone());
        let decide = move |state: &_| sender.in_context(&node, state, &past, |cx| rules::decide(cx, &command));
        let state = std::mem::take(&mut self.loaded.state);
        let decided = tokio::task::spawn_blocking(move || (decide(&state), state)).await;
        let (decision, state) = decided.unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)));
        self.loaded.state = state;
        Ok(decision)
    }

    /// About how many bytes deciding a command goes through.
    fn cost(&self, command: &Command) -> usize {
        let is_stale = |edit: &EditArtifact| {
            self.loaded
                .state
                .artifacts
                .get(&edit.artifact_id)
                .is_some_and(|now| edit.rebase && now.version != edit.base_version)
        };
        let of_edit = |edit: &EditArtifact| {
            (self.loaded.ledger.size_of(&edit.artifact_id) / 2 + 1024)
                .saturating_mul(edit.patch.steps() + if is_stale(edit) { 8 } else { 0 })
        };
        let of_create = |create: &CreateArtifact| measure(&create.data).bytes * 4;
        match command {
            Command::EditArtifact(edit) => of_edit(edit),
            Command::CreateArtifact(create) => of_create(create),
            Command::ProposeChange(propose) => match &propose.change {
                Change::EditArtifact(edit) => of_edit(edit),
                Change::CreateArtifact(create) => of_create(create),
                Change::ArchiveArtifact(_) => 0,
            },
            Command::RespondToProposal(_) | Command::RestoreArtifact(_) => usize::MAX,
            _ => 0,
        }
    }

    fn carry_out(
        &mut self,
        sender: &Sender,
        id: &CommandId,
        command: &Command,
        decision: Decision,
    ) -> Result<Answer, Outage> {
        if let Command::EditArtifact(edit) = command
            && let Some(before) =
                self.loaded.state.artifacts.get(&edit.artifact_id).filter(|_| edit.rebase && decision.patched.is_some())
        {
            self.loaded.recent.keep(&before.id, before.version, &before.data, self.loaded.ledger.size_of(&before.id));
        }
        let origin = Origin { actor: &sender.actor, command_id: Some(id), traceparent: sender.traceparent.as_deref() };
        runs::carry_out(self, origin, sender.access, command, decision)
    }

    /// Appends an event and folds it in. `patched` is its patch's result, if known.
    pub fn emit(&mut self, origin: Origin, event: Event, patched: Option<Data>) -> Result<(), Outage> {
        let (thread_id, run_id) = event.origin();
        let envelope = Envelope {
            seq: self.loaded.state.head_seq + 1,
            id: EventId::generate(rand::random()),
            ts: self.ts.clone(),
            workspace_id: self.cell.key.id.clone(),
            thread_id: thread_id.cloned(),
            run_id: run_id.or(origin.actor.run_id()).cloned(),
            actor: origin.actor.clone(),
            traceparent: origin.traceparent.map(Into::into),
            command_id: origin.command_id.cloned(),
            event,
        };
        self.loaded.state.apply_with(&envelope, patched).map_err(Outage::new)?;
        if let Event::MessagePosted { message_id, .. } = &envelope.event {
            self.used.push(Hash::of_message(message_id));
        }
        let kind = if envelope.scope().is_some() { Kind::ThreadEvent } else { Kind::Event };
        self.push(kind, envelope.thread_id.clone(), json::to_text(&Frame::Event(&envelope)));
        self.envelopes.push(envelope);
        Ok(())
    }

    /// Appends a row.
    pub fn push(&mut self, kind: Kind, thread_id: Option<ThreadId>, body: String) {
        let last: Position = self.rows.last().map_or(self.loaded.head.at, |row| row.at);
        self.bytes += body.len();
        self.rows.push(Row { at: last.next(kind), kind, thread_id, receipt: None, body });
    }

    async fn load_recall(&mut self) -> Result<(), Outage> {
        let saved = self.cell.node.store.read().await?.hashes(self.loaded.head.workspace).await?;
        self.loaded.recall.load(&saved);
        Ok(())
    }

    async fn stored_answer(&self, seq: u64, key: &str) -> Result<Option<Answer>, Outage> {
        let stored = self.cell.node.store.read().await?.result(self.loaded.head.workspace, seq, key).await?;
        Ok(
            match stored.map(|stored| serde_json::from_str::<StoredAnswer<Outcome, Rejection>>(&stored)).transpose()? {
                Some(StoredAnswer::Outcome(outcome)) => Some(Ok(outcome)),
                Some(StoredAnswer::Rejection(rejection)) => Some(Err(rejection)),
                None => None,
            },
        )
    }

    /// Answers the rules' needs from history, or gives `None` if this batch must commit first.
    async fn look_up(&mut self, needs: Vec<Need>) -> Result<Option<Past>, Outage> {
        let (node, number, mut past) = (&self.cell.node, self.loaded.head.workspace, Past::default());
        for need in needs {
            match need {
                Need::Proposal(id) => {
                    past.proposal = node.store.read().await?.record(number, RecordKind::Proposal, &id).await?
                }
                Need::Run(id) => past.run = node.store.read().await?.record(number, RecordKind::Run, &id).await?,
                Need::Revision(id, version) => match self.loaded.recent.get(&id, version) {
                    Some(data) => past.revisions.push((version, data)),
                    None if !self.envelopes.is_empty() => return Ok(None),
                    None => {
                        past.revisions.push((version, self.loaded.lineage(node, &id).revision(version).await?.data))
                    }
                },
                Need::Message(id) if self.used.contains(&Hash::of_message(&id)) => return Ok(None),
                Need::Message(id) => {
                    for seq in self.loaded.recall.candidates(Hash::of_message(&id), self.loaded.head.at.seq) {
                        for event in node
                            .store
                            .read()
                            .await?
                            .events(number, &crate::store::EventFilter::All, seq.saturating_sub(1), seq + 1, 1)
                            .await?
                        {
                            past.message_exists |= matches!(event.envelope()?.event, Event::MessagePosted { message_id, .. } if message_id == id);
                        }
                    }
                }
            }
        }
        Ok(Some(past))
    }
}
