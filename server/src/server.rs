//! Building, running and stopping a server.

use std::{sync::Arc, time::Duration};

use artifactr_core::{Rejection, WorkspaceId};
use governor::{Quota, RateLimiter};
use tokio_util::task::TaskTracker;

use crate::{
    AgentSetup, Auth, Caller, Error, HttpSettings, Limits, Types, Workspace, WorkspacePage, cluster,
    node::Node,
    runs::{self, Runner},
    store::{Role, Store, WorkspaceKey},
    workspace,
};

/// How long connections get to close at a shutdown.
const CLOSE_WITHIN: Duration = Duration::from_secs(5);

/// A running server. Clones share it.
#[derive(Clone)]
pub struct Server {
    pub(crate) node: Arc<Node>,
    pub(crate) http: Arc<HttpSettings>,
}

/// The settings of a [`Server`] that has not started.
pub struct Builder {
    auth: Box<dyn Auth>,
    types: Types,
    agent: Option<AgentSetup>,
    limits: Limits,
    http: HttpSettings,
}

impl Builder {
    /// Gives threads an agent. Without one, messages are recorded and start no run.
    pub fn agent(self, agent: AgentSetup) -> Self {
        Self { agent: Some(agent), ..self }
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets the origins and hosts that are allowed.
    pub fn http(self, http: HttpSettings) -> Self {
        Self { http, ..self }
    }

    /// Opens `database`, a `sqlite://` or `postgres://` URL, and starts the background work.
    pub async fn start(self, database: &str) -> anyhow::Result<Server> {
        let Self { auth, types, agent, limits, http } = self;
        limits.check()?;
        let store = Store::open(database, Role::Owner).await?;
        let node = Arc::new(Node {
            id: format!("node_{:016x}", rand::random::<u64>()),
            rates: RateLimiter::keyed(Quota::per_second(limits.commands_per_second)),
            relay: store.is_shared().then(Default::default),
            intake: crate::intake::Intake::new(limits.core()),
            registry: Default::default(),
            runner: Runner::new(agent),
            draining: Default::default(),
            closing: Default::default(),
            tasks: TaskTracker::new(),
            store,
            auth,
            types,
            limits,
        });
        if node.store.is_shared() {
            cluster::join(&node).await?;
        }
        node.in_background(runs::sweep(node.clone()));
        node.in_background(workspace::tend(node.clone()));
        Ok(Server { node, http: Arc::new(http) })
    }
}

impl Node {
    /// Runs `work` until the server closes.
    pub fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(work));
    }
}

impl Server {
    /// Starts from who may come in, and the types that they may store.
    pub fn builder(auth: impl Auth, types: Types) -> Builder {
        Builder { auth: Box::new(auth), types, agent: None, limits: Limits::default(), http: HttpSettings::default() }
    }

    /// The caller's handle on a workspace. This is the one place where access is asked for, and
    /// every surface comes through it.
    pub async fn open(&self, caller: &Caller, id: WorkspaceId) -> Result<Workspace, Rejection> {
        let refused = || Rejection::forbidden(format!("this token does not open workspace `{id}`"));
        let access = self.node.auth.authorize(caller, &id).await.ok_or_else(refused)?;
        let cell = self.node.cell(WorkspaceKey { tenant: caller.tenant.clone(), id });
        Ok(Workspace::new(cell, caller.actor.clone(), access))
    }

    /// The ids of the workspaces that the caller may open, in the order of their bytes.
    pub async fn workspaces(&self, caller: &Caller, page: WorkspacePage) -> Result<Vec<WorkspaceId>, Error> {
        let (mut after, limit) = (page.after, page.limit.map_or(usize::MAX, |limit| limit as usize));
        let mut allowed = Vec::new();
        while allowed.len() < limit {
            let from = after.as_deref().unwrap_or_default();
            let ids = self.node.store.read().await?.workspaces(&caller.tenant, from, 1024).await?;
            let Some(last) = ids.last().cloned() else { break };
            for id in ids {
                if allowed.len() < limit && self.node.auth.authorize(caller, &id).await.is_some() {
                    allowed.push(id);
                }
            }
            after = Some(last);
        }
        Ok(allowed)
    }

    /// The artifact and feedback types.
    pub fn types(&self) -> &Types {
        &self.node.types
    }

    /// Stops taking work, gives runs their grace period, closes connections, and then the database.
    pub async fn shutdown(&self) {
        let node = &self.node;
        node.draining.cancel();
        node.runner.finish().await;
        node.closing.cancel();
        node.registry.cells().iter().for_each(|cell| cell.feed.end());
        node.tasks.close();
        let _ = tokio::time::timeout(CLOSE_WITHIN, node.tasks.wait()).await;
        let close = async {
            cluster::leave(node).await;
            node.store.close().await;
        };
        let _ = tokio::time::timeout(CLOSE_WITHIN, close).await;
        node.registry.clear();
    }
}
