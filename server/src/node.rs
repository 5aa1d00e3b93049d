//! What every part of one running server shares.

use std::sync::Arc;

use governor::DefaultKeyedRateLimiter;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Auth, Limits, Types, cluster::Outbox, intake::Intake, runs::Runner, store::Store, workspace::Registry};

pub(crate) struct Node {
    /// New at each start, so that a claim from before a crash is never taken for this process's.
    pub id: String,
    pub store: Store,
    pub auth: Box<dyn Auth>,
    pub types: Types,
    pub limits: Limits,
    pub intake: Intake,
    /// Keyed by tenant and participant.
    pub rates: DefaultKeyedRateLimiter<Arc<str>>,
    pub registry: Registry,
    pub runner: Runner,
    /// Present when there may be other nodes.
    pub relay: Option<Arc<Outbox>>,
    /// The first stage of a shutdown: take no new work.
    pub draining: CancellationToken,
    /// The second: end what is still open.
    pub closing: CancellationToken,
    /// What a shutdown waits for before it closes the database.
    pub tasks: TaskTracker,
}
