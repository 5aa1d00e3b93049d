//! Committing many workspaces' appends with one sync, each tenant's in turn.

use std::{collections::HashMap, sync::Arc, time::Instant};

use tokio::sync::{mpsc, oneshot};

use super::{Append, Appended, sql::Pool};
use crate::Outage;

pub(super) type Queued = (Arc<Append>, oneshot::Sender<Result<Appended, Outage>>);

const MAX_GROUP: usize = 256;
/// Once one tenant has this much in a group, the rest of theirs waits for the next. Everyone waits for a whole group.
const TENANT_BYTES: usize = 512 << 10;
/// What an append counts for beside its bytes, so that one tenant cannot fill a group.
const APPEND_BYTES: usize = 3 << 10;
/// No commit is made while SQLite copies its write-ahead log into the file. Small groups write the same pages over
/// and over, and gain from a long log. What groups of this size write is copied a little at a time instead.
const LARGE_GROUP_BYTES: usize = 64 << 10;
const COPY_AFTER_BYTES: usize = 3 << 20;

/// There is no timer: what queued during the last sync goes into the next.
pub(super) async fn commit_in_groups(pool: Pool, mut queue: mpsc::UnboundedReceiver<Queued>) {
    let (mut waiting, mut uncopied) = (Vec::new(), 0);
    while !waiting.is_empty() || queue.recv_many(&mut waiting, MAX_GROUP).await > 0 {
        let (started, mut group, mut bytes) = (Instant::now(), Vec::new(), 0);
        let committed = async {
            let transaction = pool.begin_write().await?;
            waiting.extend(std::iter::from_fn(|| queue.try_recv().ok()));
            (group, bytes) = take_group(&mut waiting);
            transaction.append(&group.iter().map(|(append, _)| &**append).collect::<Vec<_>>()).await
        }
        .await;
        if committed.is_err() {
            // These waited through the same outage, and should not wait through it again.
            group.extend(waiting.drain(..).chain(std::iter::from_fn(|| queue.try_recv().ok())));
        }
        metrics::histogram!("artifactr_commit_seconds").record(started.elapsed());
        uncopied += if bytes >= LARGE_GROUP_BYTES { bytes } else { 0 };
        for (index, (_, reply)) in group.into_iter().enumerate() {
            let _ = reply.send(committed.as_ref().map(|outcomes| outcomes[index]).map_err(Clone::clone));
        }
        if uncopied >= COPY_AFTER_BYTES {
            uncopied = 0;
            pool.copy_log().await;
        }
    }
}

/// The next group, and its bytes.
fn take_group(waiting: &mut Vec<Queued>) -> (Vec<Queued>, usize) {
    let mut taken = HashMap::new();
    let has_turn = |(append, _): &mut Queued| {
        let bytes = taken.entry(append.key.tenant.clone()).or_insert(0);
        let has_turn = *bytes < TENANT_BYTES;
        if has_turn {
            *bytes += APPEND_BYTES + append.bytes();
        }
        has_turn
    };
    let group: Vec<_> = waiting.extract_if(.., has_turn).take(MAX_GROUP).collect();
    let bytes = taken.values().sum::<usize>() - APPEND_BYTES * group.len();
    (group, bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Kind, Position, Row, WorkspaceKey};

    fn queued(tenant: &str, bytes: usize) -> Queued {
        let key = WorkspaceKey { tenant: tenant.parse().unwrap(), id: "w".parse().unwrap() };
        let from = Position::default();
        let rows = vec![Row { at: from, kind: Kind::Event, thread_id: None, receipt: None, body: "x".repeat(bytes) }];
        let append = Append { workspace: 0, key, is_new: false, from, rows, records: Vec::new(), checkpoint: None };
        (Arc::new(append), oneshot::channel().0)
    }

    #[test]
    fn a_tenant_behind_anothers_large_or_many_appends_is_in_the_next_group() {
        for (count, bytes, most) in [(8, 1 << 20, 1), (1000, 10, MAX_GROUP - 1)] {
            let mut waiting: Vec<_> = (0..count).map(|_| queued("flood", bytes)).chain([queued("other", 10)]).collect();
            let (group, _) = take_group(&mut waiting);
            assert_eq!(&*group.last().unwrap().0.key.tenant, "other");
            assert!((1..=most).contains(&(group.len() - 1)) && group.len() + waiting.len() == count + 1);
        }
    }
}
