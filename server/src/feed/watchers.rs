//! The subscribers to wake when something changes.

use std::sync::{Arc, Weak};

use tokio::sync::Notify;

/// A subscriber leaves by dropping its waker.
#[derive(Default)]
pub(super) struct Watchers(Vec<Weak<Notify>>);

impl Watchers {
    pub fn add(&mut self, waker: &Arc<Notify>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|waker| waker.strong_count() > 0);
        }
        self.0.push(Arc::downgrade(waker));
    }

    pub fn wake(&mut self) {
        self.0.retain(|waker| waker.upgrade().map(|waker| waker.notify_one()).is_some());
    }

    pub fn is_empty(&mut self) -> bool {
        while self.0.pop_if(|waker| waker.strong_count() == 0).is_some() {}
        self.0.is_empty()
    }
}
