//! Letting large frames and bodies in a few at a time, and each tenant's in turn.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use artifactr_core::{Limits, Rejection};
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::json::parse;

/// What a value costs, against a byte of text.
const VALUE_WEIGHT: usize = 16;
/// Anything lighter waits for nothing, and is parsed where it is.
const LIGHT: usize = 64 << 10;
/// How much of one tenant's may be under way. Something heavier goes alone.
const TENANT_SHARE: usize = 2 << 20;
/// Tenants are spread over this many shares, so that none has to be made or cleared away.
const SHARES: usize = 1024;

pub(crate) struct Intake {
    limits: Limits,
    /// A value of parsed JSON costs some twenty times its text, so the node has room for only so many.
    values: Arc<Semaphore>,
    shares: Vec<Arc<Semaphore>>,
    spread: RandomState,
}

/// The room that one large body takes up, for as long as this is held.
pub(crate) type Room = Option<Box<[OwnedSemaphorePermit; 2]>>;

impl Intake {
    pub fn new(limits: Limits) -> Self {
        let shares = (0..SHARES).map(|_| Arc::new(Semaphore::new(TENANT_SHARE))).collect();
        Self { limits, values: Arc::new(Semaphore::new(limits.max_values())), shares, spread: RandomState::new() }
    }

    /// Checks a frame or body against the limits, and waits until there is room to parse it.
    pub async fn admit(&self, tenant: &str, text: &str) -> Result<Room, Rejection> {
        let values = self.limits.check_text("body", text)?.values;
        let weight = text.len() + VALUE_WEIGHT * values;
        if weight < LIGHT {
            return Ok(None);
        }
        let share = &self.shares[self.spread.hash_one(tenant) as usize % SHARES];
        let share = share.clone().acquire_many_owned(weight.min(TENANT_SHARE) as u32).await.map_err(stopping)?;
        // The node's room is every tenant's, so what is large only as text does not queue for it.
        let values = if VALUE_WEIGHT * values < LIGHT { 0 } else { values as u32 };
        Ok(Some(Box::new([share, self.values.clone().acquire_many_owned(values).await.map_err(stopping)?])))
    }

    /// Admits a frame or body, and reads it. A large one is read off the async threads.
    pub async fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        tenant: &str,
        text: &str,
    ) -> Result<(T, Room), Rejection> {
        let Some(room) = self.admit(tenant, text).await? else { return Ok((parse(text)?, None)) };
        let text = text.to_owned();
        tokio::task::spawn_blocking(move || Ok((parse(&text)?, Some(room)))).await.map_err(stopping)?
    }
}

fn stopping<E>(_: E) -> Rejection {
    Rejection::Unavailable { message: "the server is stopping".into() }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_tenant_waits_for_its_own_large_bodies_and_holds_up_no_others_text() {
        let intake = Intake::new(Limits::default());
        let (values, text) = (format!("[{}1]", "1,".repeat(500_000)), format!("{:?}", "x".repeat(100_000)));
        let admit = |tenant: &str, body: &str| intake.admit(tenant, body).now_or_never().map(Result::unwrap);
        let held = admit("a", &values).unwrap();
        assert!(admit("a", &text).is_none() && admit("a", "{}").is_some());

        // Two tenants may happen to have one share, but not all of these.
        let mut queued = ["b", "c"].map(|tenant| Box::pin(intake.admit(tenant, &values)));
        assert!(queued.iter_mut().all(|waiting| waiting.now_or_never().is_none()));
        assert!(["d", "e", "f", "g"].iter().any(|tenant| admit(tenant, &text).is_some()));
        drop((held, queued));
        assert!(admit("a", &text).is_some());
    }
}
