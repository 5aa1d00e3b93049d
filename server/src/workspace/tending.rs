//! What a node does for its workspaces by the clock.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::Cell;
use crate::{Outage, node::Node};

const TEND_EVERY: Duration = Duration::from_secs(1);

/// Bounds the caches, and looks for commits whose wake-up never came.
pub(crate) async fn tend(node: Arc<Node>) {
    loop {
        tokio::time::sleep(TEND_EVERY).await;
        drop(node.registry.evict(node.limits.cache_bytes));
        node.rates.retain_recent();
        if let Err(outage) = poll(&node).await {
            tracing::debug!(%outage, "cannot poll for other nodes' commits");
        }
    }
}

async fn poll(node: &Node) -> Result<(), Outage> {
    let mut cells = node.registry.cells();
    cells.retain(|cell| cell.may_be_behind() && cell.feed.is_followed());
    for cells in cells.chunks(256) {
        let keys: Vec<_> = cells.iter().map(|cell| &cell.key).collect();
        let heads: HashMap<_, _> = node.store.read().await?.heads(Some(&keys)).await?.into_iter().collect();
        cells.iter().filter(|cell| !cell.is_at(heads.get(&cell.key))).for_each(Cell::catch_up_soon);
    }
    Ok(())
}
