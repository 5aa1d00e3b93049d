//! Works one turn: claim it, then ask the agent and make its tool calls until it is done or pauses.

use std::{sync::Arc, time::Duration};

use artifactr_core::Usage;
use backon::{ExponentialBuilder, Retryable};

use super::{
    briefing,
    desk::{Claim, Memory, Turn},
    held,
    history::{self, Entry},
    ops::{Action, RunOp, Step, Then},
    planner,
};
use crate::{
    AgentSetup, Failure, Outage, Reason, Workspace,
    agent::{Message, Output, Request, ToolCall},
    cluster::Relayed,
    feed::LiveRun,
    workspace::{Cell, Work},
};

/// Why a driver stops short.
pub(super) enum Halt {
    /// The run is no longer this driver's: it was stopped, swept, or claimed by another.
    Lost,
    Failed(Failure),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Outage> for Halt {
    fn from(outage: Outage) -> Self {
        tracing::warn!(%outage, "a run failed on storage");
        Self::Failed(Failure::new(Reason::Storage, "storage was unavailable; send a message to go on"))
    }
}

pub(super) struct Driver {
    pub cell: Arc<Cell>,
    pub live: Arc<LiveRun>,
    pub claim: Claim,
    pub memory: Memory,
    steps: u64,
    usage: Usage,
}

pub(super) async fn drive(cell: Arc<Cell>, live: Arc<LiveRun>) {
    let node = cell.node.clone();
    let claim = Claim { node: node.id.clone(), token: rand::random() };
    let mut driver =
        Driver { cell, live: live.clone(), claim, memory: Memory::default(), steps: 0, usage: Usage::default() };
    let slots = node.runner.slots(&driver.cell.key.tenant, node.limits.runs_per_tenant.get());
    let _slot = tokio::select! {
        slot = slots.acquire() => slot,
        () = live.closed() => return,
        () = node.draining.cancelled() => return,
    };
    metrics::counter!("artifactr_runs_total").increment(1);
    // Dropping the work is what ends a model request or a tool call that is under way.
    let halt = tokio::select! {
        worked = Box::pin(driver.work()) => worked.err(),
        () = live.closed() => None,
        () = node.runner.out_of_time.cancelled() => {
            Some(Failure::new(Reason::Shutdown, "the server was shut down; send a message to go on").into())
        }
    };
    if let Some(Halt::Failed(failure)) = halt {
        tracing::info!(run = %live.run_id, reason = ?failure.reason, "a run failed");
        metrics::counter!("artifactr_run_failures_total").increment(1);
        let _ = driver.commit(Action::Fail(failure, Some(driver.usage))).await;
    }
}

/// However a driver ends, a panic included, the sweep can then see that its run has none.
impl Drop for Driver {
    fn drop(&mut self) {
        self.live.set_driven(false);
        self.cell.node.relay(|| Relayed::RunLeft(self.cell.key.clone(), self.live.run_id.clone()));
    }
}

impl Driver {
    async fn work(&mut self) -> Result<(), Halt> {
        self.commit(Action::Claim).await?;
        let node = self.cell.node.clone();
        let no_agent = || Failure::new(Reason::Configuration, "this server has no agent; configure `[agent]`");
        let setup = node.runner.agent.as_ref().ok_or_else(no_agent)?;
        let (turn, _) = self.turn().await?;
        self.steps = turn.steps;
        self.memory = persist(|| self.cell.current())
            .await?
            .desks
            .get(&self.live.thread_id)
            .map(|desk| desk.memory.clone())
            .unwrap_or_default();
        let turns = async {
            self.make_approved_calls(setup, &turn).await?;
            while !self.exchange(setup).await? {}
            Ok(())
        };
        let too_long =
            |_| Failure::new(Reason::TimeLimit, format!("the run went past its time limit of {:?}", setup.time_limit));
        tokio::time::timeout(setup.time_limit, turns).await.map_err(too_long)?
    }

    async fn make_approved_calls(&mut self, setup: &AgentSetup, turn: &Turn) -> Result<(), Halt> {
        if turn.approved.is_empty() {
            return Ok(());
        }
        let calls = persist(|| history::last_calls(&self.cell, &self.live.thread_id)).await?;
        for call in calls.iter().filter(|call| turn.approved.contains(&call.id)) {
            self.make_approved_call(setup, turn, call).await?;
        }
        Ok(())
    }

    /// One model request and its tool calls. Returns whether the run has paused.
    async fn exchange(&mut self, setup: &AgentSetup) -> Result<bool, Halt> {
        let (mut turn, steered) = self.turn().await?;
        if turn.requests >= setup.max_requests {
            let message =
                format!("the run reached its limit of {} model requests; send a message to go on", setup.max_requests);
            return Err(Failure::new(Reason::StepLimit, message).into());
        }
        let tools = setup.tools().await;
        let brief = || async {
            let mut memory = self.memory.clone();
            Ok((briefing::brief(&self.cell, &self.live.thread_id, &mut memory).await?, memory))
        };
        let ((notes, context), memory) = persist(brief).await?;
        let before = std::mem::replace(&mut self.memory, memory);
        if steered || self.memory != before {
            let entries = notes.map(|text| Entry::Notes { text }).into_iter().collect();
            self.step(Step { entries, memory: Some(self.memory.clone()), then: Then::TakeSteering, ..Step::default() })
                .await?;
            (turn, _) = self.turn().await?;
        }

        let workspace = self.workspace(&turn);
        let history = persist(|| history::read(&self.cell, &self.live.thread_id, setup.context_bytes)).await?;
        let (thread_id, run_id) = (&self.live.thread_id, &self.live.run_id);
        let request =
            Request { workspace: &workspace, thread_id, run_id, context: &context, history: &history, tools: &tools };
        let mut output = Output::new(self.cell.clone(), self.live.clone(), turn.next_part);
        self.usage.requests += 1;
        let reply = setup.agent.respond(request, &mut output).await?;
        self.usage.input_tokens = self.usage.input_tokens.saturating_add(reply.input_tokens);
        self.usage.output_tokens = self.usage.output_tokens.saturating_add(reply.output_tokens);

        let (said, next_part) = output.finish();
        let calls = with_unique_ids(reply.calls, &history);
        let text = said.iter().map(|(_, text)| &**text).collect::<Vec<_>>().join("\n\n");
        let entries = vec![Entry::Assistant { text, calls: calls.clone(), opaque: reply.opaque }];
        let then = if calls.is_empty() { Then::Complete(self.usage) } else { Then::GoOn };
        self.step(Step { reply: Some((said, next_part)), entries, then, ..Step::default() }).await?;

        let waiting = self.make_calls(setup, &workspace, &calls).await?;
        let pauses = !waiting.is_empty();
        if pauses {
            self.step(Step { then: Then::Pause(waiting, self.usage), ..Step::default() }).await?;
        } else if !calls.is_empty() && calls.iter().all(|call| call.result.is_some()) {
            // The agent made all of its calls itself, so it waits for nothing from us.
            self.step(Step { then: Then::Complete(self.usage), ..Step::default() }).await?;
        }
        Ok(pauses)
    }

    /// The turn as it stands, and whether a message waits to steer it.
    async fn turn(&self) -> Result<(Turn, bool), Halt> {
        let loaded = persist(|| self.cell.current()).await?;
        let turn = held(&loaded, &self.live.thread_id, &self.claim).map_err(|_| Halt::Lost)?;
        Ok((turn.clone(), loaded.desks.get(&self.live.thread_id).is_some_and(|desk| planner::steering(desk) > 0)))
    }

    /// The agent's handle: it has the turn's rights, and only while the claim holds.
    pub fn workspace(&self, turn: &Turn) -> Workspace {
        let thread_id = &self.live.thread_id;
        let workspace = Workspace::new(self.cell.clone(), turn.agent(thread_id), turn.access);
        workspace.claimed(thread_id.clone(), self.claim.clone()).traced(turn.traceparent.as_deref().unwrap_or_default())
    }

    pub async fn step(&mut self, step: Step) -> Result<(), Halt> {
        self.commit(Action::Step(self.steps, step)).await?;
        self.steps += 1;
        Ok(())
    }

    async fn commit(&self, action: Action) -> Result<(), Halt> {
        let (thread_id, run_id) = (self.live.thread_id.clone(), self.live.run_id.clone());
        let op = Arc::new(RunOp { thread_id, run_id, claim: self.claim.clone(), action });
        persist(|| self.cell.submit(Work::Run(op.clone()))).await?.map(drop).map_err(|_| Halt::Lost)
    }
}

/// Waits out a short outage, such as a database's restart. Whatever is retried here is idempotent.
pub(super) async fn persist<T, F: Future<Output = Result<T, Outage>>>(attempt: impl FnMut() -> F) -> Result<T, Outage> {
    let backoff =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_delay(Duration::from_secs(2));
    attempt.retry(backoff.with_max_times(15)).await
}

/// Some providers leave ids out, or number each reply's calls from 0. Results are paired by id,
/// and the id goes into events, so each must be its own and of a sane length.
fn with_unique_ids(mut calls: Vec<ToolCall>, history: &[Message]) -> Vec<ToolCall> {
    let earlier = history.iter().flat_map(Message::calls).map(|call| call.id.clone());
    let mut taken: std::collections::HashSet<_> = earlier.collect();
    for call in calls.iter_mut().filter(|call| call.interrupt.is_none()) {
        if call.id.is_empty() || call.id.len() > 256 || !taken.insert(call.id.clone()) {
            call.id = format!("call_{:016x}", rand::random::<u64>());
        }
    }
    calls
}
