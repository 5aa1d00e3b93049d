//! Whose each 2025 session is.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use artifactr_core::{Rejection, TenantId};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager, local::LocalSessionManager};

use crate::Caller;

/// A participant's oldest session is closed to make room for one more than this.
const MAX_PER_PARTICIPANT: usize = 64;

const REMEMBERED_ENDINGS: usize = 1024;

type Owner = (TenantId, String);

pub(super) struct Sessions {
    manager: Arc<LocalSessionManager>,
    /// Each participant's sessions, oldest first.
    owned: Mutex<HashMap<Owner, Vec<SessionId>>>,
    /// The last ones that their clients ended. Any other unknown one is served, so that clients outlive a restart.
    ended: Mutex<VecDeque<SessionId>>,
}

impl Sessions {
    pub fn new(manager: Arc<LocalSessionManager>) -> Self {
        Self { manager, owned: Mutex::default(), ended: Mutex::default() }
    }

    pub async fn bind(&self, id: &str, caller: &Caller) {
        let surplus = {
            let open = self.manager.sessions.read().await;
            let mut owned = self.owned.lock();
            if owned.len() > 2 * open.len() {
                owned.retain(|_, ids| ids.iter().any(|id| open.contains_key(id)));
            }
            let ids = owned.entry(owner(caller)).or_default();
            ids.retain(|id| open.contains_key(id));
            ids.push(id.into());
            (ids.len() > MAX_PER_PARTICIPANT).then(|| ids.remove(0))
        };
        if let Some(oldest) = surplus {
            let _ = self.manager.close_session(&oldest).await;
        }
    }

    pub fn end(&self, id: &str) {
        let mut ended = self.ended.lock();
        ended.push_front(id.into());
        ended.truncate(REMEMBERED_ENDINGS);
    }

    pub fn was_ended(&self, id: &str) -> bool {
        self.ended.lock().iter().any(|ended| **ended == *id)
    }

    /// Whether the session is open on this node. One that is another caller's is refused.
    pub async fn is_here(&self, id: &str, caller: &Caller) -> Result<bool, Rejection> {
        let is_open = self.manager.sessions.read().await.contains_key(id);
        let is_own = self.owned.lock().get(&owner(caller)).is_some_and(|ids| ids.iter().any(|own| **own == *id));
        if is_open && !is_own { Err(Rejection::forbidden("this MCP session is another caller's")) } else { Ok(is_open) }
    }
}

fn owner(caller: &Caller) -> Owner {
    (caller.tenant.clone(), caller.actor.participant())
}
