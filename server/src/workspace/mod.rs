//! A workspace as a caller holds it: one [`execute`](Workspace::execute), and the reads.
//!
//! Behind every handle on a workspace is one [`Cell`], which caches its state. Commands queue
//! there, and the `writer` decides a `batch` of them in memory and commits it.

mod batch;
mod cell;
mod ledger;
mod lineage;
mod loaded;
mod pipeline;
mod queries;
mod reads;
mod recall;
mod registry;
mod tending;
mod writer;

use std::{sync::Arc, time::Duration};

use artifactr_core::{
    Access, Actor, Command, CommandId, CommandResult, Rejection, State, TenantId, ThreadId, WorkspaceId,
    rules::{Context, Past},
};
use governor::clock::Clock;

pub(crate) use self::{
    batch::{Batch, Origin},
    cell::Cell,
    loaded::Loaded,
    pipeline::Pipeline,
    queries::filter_for,
    registry::Registry,
    tending::tend,
    writer::Work,
};
pub use self::{queries::*, reads::Listing};
use crate::{Outage, node::Node, runs::Claim};

/// One caller's handle on one workspace, from [`Server::open`](crate::Server::open).
#[derive(Clone)]
pub struct Workspace {
    cell: Arc<Cell>,
    sender: Arc<Sender>,
}

/// Who sends a command.
#[derive(Clone)]
pub(crate) struct Sender {
    pub actor: Arc<Actor>,
    pub access: Access,
    /// The tenant, a line break, and the participant.
    key: Arc<str>,
    traceparent: Option<String>,
    /// A thread's agent may write only for as long as this claim on its run holds.
    claim: Option<(ThreadId, Claim)>,
}

impl Sender {
    /// Asks the rules something as this sender.
    fn in_context<T>(&self, node: &Node, state: &State, past: &Past, ask: impl FnOnce(Context) -> T) -> T {
        let (types, limits) = (&node.types, &node.limits.core());
        ask(Context { state, past, types, limits, actor: &self.actor, access: self.access, entropy: &rand::random })
    }

    /// What a command's result is stored under.
    fn command_key(&self, command_id: &CommandId) -> String {
        let participant = self.key.split_once('\n').map_or("", |(_, participant)| participant);
        [participant, "\n", command_id].concat()
    }
}

impl Workspace {
    pub(crate) fn new(cell: Arc<Cell>, actor: Arc<Actor>, access: Access) -> Self {
        let key = [&cell.key.tenant, "\n", &actor.participant()].concat().into();
        Self { cell, sender: Arc::new(Sender { actor, access, key, traceparent: None, claim: None }) }
    }

    /// The same handle, with a W3C `traceparent` for the events of its commands. One that is not
    /// well-formed is left out, as the standard asks.
    pub fn traced(mut self, traceparent: &str) -> Self {
        let fields: Vec<_> = traceparent.split('-').collect();
        let is_hex = |field: &&str| field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        if fields.iter().map(|field| field.len()).eq([2, 32, 16, 2]) && fields.iter().all(is_hex) {
            Arc::make_mut(&mut self.sender).traceparent = Some(traceparent.into());
        }
        self
    }

    pub(crate) fn claimed(mut self, thread_id: ThreadId, claim: Claim) -> Self {
        Arc::make_mut(&mut self.sender).claim = Some((thread_id, claim));
        self
    }

    /// Applies a command once, and returns when its result is on disk. A rejection is a result.
    /// The command goes on if this future is dropped.
    pub async fn execute(&self, command: Command, command_id: CommandId) -> Result<CommandResult, Outage> {
        let answer = match self.admit(&command) {
            Ok(()) => self.cell.submit(self.work(command, command_id.clone(), false)).await?,
            Err(wait) => {
                let limit = self.cell.node.limits.commands_per_second;
                let message = format!("over the limit of {limit} commands a second; send it again shortly");
                Err(Rejection::RateLimited { message, retry_after_ms: wait.as_millis() as u64 + 1 })
            }
        };
        Ok(CommandResult::new(command_id, answer))
    }

    /// Counts a command against its sender's rate, or says how long until there is room.
    /// The agent's own commands do not count, and nor does a stop while there is something to stop.
    pub(crate) fn admit(&self, command: &Command) -> Result<(), Duration> {
        let may_stop = |run_id| self.access() > Access::Read && self.cell.feed.live(run_id).is_some();
        let is_free =
            self.sender.claim.is_some() || matches!(command, Command::StopRun(stop) if may_stop(&stop.run_id));
        if is_free { Ok(()) } else { self.count_frame() }
    }

    pub(crate) fn count_frame(&self) -> Result<(), Duration> {
        let rates = &self.cell.node.rates;
        rates.check_key(&self.sender.key).map_err(|refusal| refusal.wait_time_from(rates.clock().now()))
    }

    fn work(&self, command: Command, command_id: CommandId, on_socket: bool) -> Work {
        Work::Command { sender: self.sender.clone(), command_id, command: Arc::new(command), on_socket }
    }

    /// The workspace's id.
    pub fn id(&self) -> &WorkspaceId {
        &self.cell.key.id
    }

    /// The tenant that it belongs to.
    pub fn tenant(&self) -> &TenantId {
        &self.cell.key.tenant
    }

    /// Who holds this handle.
    pub fn actor(&self) -> &Arc<Actor> {
        &self.sender.actor
    }

    /// How much they may do.
    pub fn access(&self) -> Access {
        self.sender.access
    }

    pub(crate) fn cell(&self) -> &Arc<Cell> {
        &self.cell
    }
}
