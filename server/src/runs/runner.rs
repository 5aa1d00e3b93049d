//! Which runs this node drives: starting drivers, bounding them, and ending runs that have none.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use artifactr_core::{Envelope, Event, RunId, TenantId};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    desk::Stage,
    driver,
    ops::{Action, RunOp},
};
use crate::{
    AgentSetup, Failure, Outage, Reason, cluster,
    node::Node,
    workspace::{Cell, Work},
};

const SWEEP_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Runner {
    pub(super) agent: Option<AgentSetup>,
    slots: Mutex<HashMap<TenantId, Weak<Semaphore>>>,
    drivers: TaskTracker,
    /// The grace period of a shutdown is over.
    pub(super) out_of_time: CancellationToken,
}

impl Runner {
    pub fn new(agent: Option<AgentSetup>) -> Self {
        Self { agent, slots: Mutex::default(), drivers: TaskTracker::new(), out_of_time: CancellationToken::new() }
    }

    pub fn has_agent(&self) -> bool {
        self.agent.is_some()
    }

    /// How large a tool's result can be and still reach the model whole.
    pub fn result_bytes(&self) -> usize {
        self.agent.as_ref().map_or(usize::MAX, |agent| (agent.context_bytes / 5).max(256))
    }

    /// What bounds a tenant's runs. It lives for as long as one of them does.
    pub(super) fn slots(&self, tenant: &TenantId, count: u32) -> Arc<Semaphore> {
        let mut slots = self.slots.lock();
        slots.get(tenant).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(count as usize));
            slots.retain(|_, slots| slots.strong_count() > 0);
            slots.insert(tenant.clone(), Arc::downgrade(&semaphore));
            semaphore
        })
    }

    /// Lets the runs finish within the grace period, and ends those that do not.
    pub async fn finish(&self) {
        self.drivers.close();
        let grace = self.agent.as_ref().map_or(Duration::ZERO, |agent| agent.grace);
        let _ = tokio::time::timeout(grace, self.drivers.wait()).await;
        self.out_of_time.cancel();
        let _ = tokio::time::timeout(Duration::from_secs(3), self.drivers.wait()).await;
    }
}

/// Starts a driver for each run that this node has just opened.
pub(crate) fn drive_new(cell: &Arc<Cell>, committed: &[Envelope]) {
    for envelope in committed {
        if let Event::RunStarted { run_id, .. } = &envelope.event {
            drive(cell, run_id);
        }
    }
}

/// A node that is stopping leaves the turn open, for another node or for its own next start.
fn drive(cell: &Arc<Cell>, run_id: &RunId) {
    let Some(live) = cell.feed.live(run_id).filter(|_| !cell.node.draining.is_cancelled()) else { return };
    if !live.set_driven(true) {
        cell.node.runner.drivers.spawn(driver::drive(cell.clone(), live));
    }
}

/// Keeps every running run in the hands of a live driver: at start-up, and from then on.
pub(crate) async fn sweep(node: Arc<Node>) {
    loop {
        if let Err(outage) = sweep_once(&node).await {
            tracing::warn!(%outage, "cannot look for abandoned runs");
        }
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}

async fn sweep_once(node: &Arc<Node>) -> Result<(), Outage> {
    let at_work = node.store.read().await?.at_work().await?;
    for (key, owner) in at_work {
        if owner.as_ref().is_none_or(|owner| *owner == node.id || !cluster::is_alive(node, owner)) {
            let cell = node.cell(key);
            if let Err(outage) = sweep_workspace(&cell, owner.as_deref()).await {
                tracing::warn!(%outage, workspace = %cell.key.id, "cannot sweep a workspace's runs");
            }
        }
    }
    Ok(())
}

/// Takes up the open turns, and fails those of `owner` that no driver here is at work on.
async fn sweep_workspace(cell: &Arc<Cell>, owner: Option<&str>) -> Result<(), Outage> {
    let mut abandoned = Vec::new();
    for desk in cell.current().await?.desks.values() {
        let Some(turn) = &desk.turn else { continue };
        let is_driven =
            |node: &str| node == cell.node.id && cell.feed.live(&turn.run_id).is_some_and(|live| live.is_driven());
        match &turn.stage {
            Stage::Open => drive(cell, &turn.run_id),
            Stage::Claimed(claim) if Some(&*claim.node) == owner && !is_driven(&claim.node) => {
                let failure =
                    Failure::new(Reason::Abandoned, "the server that was running it stopped; send a message to go on");
                let (thread_id, run_id) = (desk.thread_id.clone(), turn.run_id.clone());
                abandoned.push(RunOp { thread_id, run_id, claim: claim.clone(), action: Action::Fail(failure, None) });
            }
            _ => {}
        }
    }
    let endings = abandoned.into_iter().map(|op| cell.submit(Work::Run(Arc::new(op))));
    futures_util::future::try_join_all(endings).await.map(drop)
}
