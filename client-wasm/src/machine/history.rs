//! A thread's history, a page at a time: the newest once the thread is looked at, and older ones on demand.

use artifactr_core::{Envelope, Rejection, ThreadId};
use serde_json::Value;

use super::{Machine, closed, connect::escaped};
use crate::{
    Effect, Handle, Millis, Place, Problem, Ticket,
    link::{Phase, problem_of, refusal_in},
    to_json,
};

const PAGE_EVENTS: usize = 100;
const RETRY_AFTER: Millis = 3000;

#[derive(Default)]
pub(super) struct History {
    loading: Vec<Page>,
    /// The watched threads that are owed their newest page.
    pub owed: Vec<ThreadId>,
    /// When to ask again for those that could not be had.
    pub retry_at: Option<Millis>,
}

struct Page {
    request: Handle,
    thread_id: ThreadId,
    /// There are none if nobody but the client itself asked for it.
    tickets: Vec<Ticket>,
}

impl Machine {
    pub(super) fn load_older(&mut self, tickets: Vec<Ticket>, thread_id: ThreadId) {
        let held = self.replica.timelines.get(&thread_id).filter(|_| self.replica.has_older(&thread_id));
        match (self.history.loading.iter_mut().find(|page| page.thread_id == thread_id), held) {
            _ if self.link.phase == Phase::Closed => self.refuse(tickets, closed()),
            (Some(page), _) => tickets.into_iter().for_each(|ticket| page.tickets.push(ticket)),
            (None, Some(held)) => {
                let (thread, before) = (escaped(&thread_id), held.complete_from);
                let request =
                    self.link.fetch(format!("threads/{thread}/events?before_seq={before}&last={PAGE_EVENTS}"), None);
                self.history.loading.push(Page { request, thread_id, tickets });
            }
            (None, None) => self.finish(tickets),
        }
    }

    pub(super) fn load_owed(&mut self, now: Millis) {
        self.history.retry_at.take_if(|at| *at <= now);
        if matches!(self.link.phase, Phase::Live(_)) && self.history.retry_at.is_none() {
            while let Some(thread_id) = self.history.owed.pop() {
                self.load_older(Vec::new(), thread_id);
            }
        }
    }

    /// A snapshot comes without history, and pages that were asked for would not join up with it.
    pub(super) fn restart_history(&mut self) {
        self.history.owed = self.view.watched().cloned().collect();
        self.reload_pages();
    }

    /// Asks again for the pages that are on their way, which a closed client refuses.
    pub(super) fn reload_pages(&mut self) {
        for Page { request, thread_id, tickets } in std::mem::take(&mut self.history.loading) {
            self.effects.push(Effect::Abandon { handle: request });
            if !tickets.is_empty() {
                self.load_older(tickets, thread_id);
            }
        }
    }

    pub(super) fn paged(&mut self, request: Handle, status: u16, body: &str, now: Millis) {
        let Some(at) = self.history.loading.iter().position(|page| page.request == request) else { return };
        let Page { thread_id, tickets, .. } = self.history.loading.swap_remove(at);
        let Some(page) = crate::from_json::<Vec<Value>>(body).ok().filter(|_| status == 200) else {
            let refusal = refusal_in(body);
            let has_none = self.replica.timelines.get(&thread_id).is_some_and(|timeline| !timeline.has_page);
            if has_none && !matches!(refusal, Some(Rejection::NotFound { .. })) {
                self.history.owed.push(thread_id);
                self.history.retry_at = Some(now + RETRY_AFTER);
            }
            return self.refuse(tickets, refusal.map_or_else(|| problem_of(status, body), Problem::from));
        };
        let envelopes: Vec<Envelope> = page.iter().filter_map(|event| crate::from_json(&to_json(event)).ok()).collect();
        envelopes.iter().for_each(|envelope| self.replica.add_to_timeline(envelope));
        if let Some(timeline) = self.replica.timelines.get_mut(&thread_id) {
            timeline.complete_from =
                envelopes.first().filter(|_| page.len() == PAGE_EVENTS).map_or(0, |first| first.seq);
            timeline.has_page = true;
        }
        self.history.owed.retain(|owed| *owed != thread_id);
        self.replica.touched.push(Place::Thread { id: thread_id });
        self.replica_changed = true;
        self.finish(tickets);
    }
}
