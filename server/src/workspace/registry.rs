//! The workspaces that this node has in memory.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::Cell;
use crate::{node::Node, store::WorkspaceKey};

/// A workspace that nobody holds is dropped after this long, or sooner if the cache is full.
const IDLE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Registry(Mutex<HashMap<WorkspaceKey, (Arc<Cell>, Instant)>>);

impl Node {
    /// The one cell for this workspace. Nothing is loaded until it is used.
    pub fn cell(self: &Arc<Self>, key: WorkspaceKey) -> Arc<Cell> {
        let now = Instant::now();
        let mut cells = self.registry.0.lock();
        let (cell, used) =
            cells.entry(key).or_insert_with_key(|key| (Arc::new(Cell::new(self.clone(), key.clone())), now));
        *used = now;
        cell.clone()
    }
}

impl Registry {
    pub fn get(&self, key: &WorkspaceKey) -> Option<Arc<Cell>> {
        self.0.lock().get(key).map(|(cell, _)| cell.clone())
    }

    pub fn cells(&self) -> Vec<Arc<Cell>> {
        self.0.lock().values().map(|(cell, _)| cell.clone()).collect()
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Takes out the cells that have been idle too long, then the longest idle until the rest fit `budget`.
    pub(super) fn evict(&self, budget: usize) -> Vec<Arc<Cell>> {
        let (now, mut cells) = (Instant::now(), self.0.lock());
        let (mut idle, mut weight) = (Vec::new(), 0);
        for (key, (cell, used)) in cells.iter_mut() {
            if Arc::strong_count(cell) > 1 || cell.feed.holds_mirrors() {
                *used = now;
            } else {
                weight += cell.weight();
                idle.push((*used, key.clone()));
            }
        }
        idle.sort_unstable_by_key(|(used, _)| *used);
        let mut evicted = Vec::new();
        for (used, key) in idle {
            if weight <= budget && now - used < IDLE {
                break;
            }
            let Some((cell, _)) = cells.remove(&key) else { continue };
            weight = weight.saturating_sub(cell.weight());
            evicted.push(cell);
        }
        metrics::gauge!("artifactr_cached_workspaces").set(cells.len() as f64);
        evicted
    }
}
