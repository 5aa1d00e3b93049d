//! A thread's history, a page at a time: the newest once the thread is looked at, and older ones on demand.

use artifactr_core::{Envelope, ThreadId};
use serde_json::Value;

use super::{Machine, closed, connect::escaped};
use crate::{
    Effect, Handle, Millis, Place, Problem, Ticket,
    link::{Phase, problem_of, refusal_in},
    to_json,
};

const PAGE_EVENTS: usize = 100;
const FIRST_WAIT: Millis = 1000;
const LONGEST_WAIT: Millis = 30_000;
/// The application hears of a newest page that has failed this often.
const TELL_AFTER_FAILURES: u32 = 3;

#[derive(Default)]
pub(super) struct History {
    loading: Vec<Page>,
    owed: Vec<Owed>,
}

/// A watched thread that does not have its newest page yet.
struct Owed {
    thread_id: ThreadId,
    /// When to ask for it, unless that has been done.
    due: Option<Millis>,
    failures: u32,
}

impl History {
    pub fn owe(&mut self, thread_id: ThreadId) {
        self.owed.push(Owed { thread_id, due: Some(0), failures: 0 });
    }

    pub fn next_due(&self, now: Millis) -> Option<Millis> {
        self.owed.iter().filter_map(|owed| owed.due).filter(|due| *due > now).min()
    }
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
        if !matches!(self.link.phase, Phase::Live(_)) {
            return;
        }
        for mut owed in std::mem::take(&mut self.history.owed) {
            if self.replica.has_older(&owed.thread_id) {
                if owed.due.take_if(|due| *due <= now).is_some() {
                    self.load_older(Vec::new(), owed.thread_id.clone());
                }
                self.history.owed.push(owed);
            }
        }
    }

    /// A snapshot comes without history, and pages that were asked for would not join up with it.
    pub(super) fn restart_history(&mut self) {
        self.history.owed.clear();
        self.view.watched().for_each(|thread_id| self.history.owe(thread_id.clone()));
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
            let problem = refusal_in(body).map_or_else(|| problem_of(status, body), Problem::from);
            self.retry_owed(&thread_id, &problem, now);
            return self.refuse(tickets, problem);
        };
        let envelopes: Vec<Envelope> = page.iter().filter_map(|event| crate::from_json(&to_json(event)).ok()).collect();
        envelopes.iter().for_each(|envelope| self.replica.add_to_timeline(envelope));
        if let Some(timeline) = self.replica.timelines.get_mut(&thread_id) {
            timeline.complete_from =
                envelopes.first().filter(|_| page.len() == PAGE_EVENTS).map_or(0, |first| first.seq);
        }
        self.history.owed.retain(|owed| owed.thread_id != thread_id);
        self.replica.touched.push(Place::Thread { id: thread_id });
        self.replica_changed = true;
        self.finish(tickets);
    }

    fn retry_owed(&mut self, thread_id: &ThreadId, problem: &Problem, now: Millis) {
        let Some(owed) = self.history.owed.iter_mut().find(|owed| owed.thread_id == *thread_id) else { return };
        let wait = (FIRST_WAIT << owed.failures.min(8)).min(LONGEST_WAIT);
        (owed.due, owed.failures) = (Some(now + wait + self.random.u64(..) % wait / 2), owed.failures + 1);
        if owed.failures == TELL_AFTER_FAILURES {
            let message = format!("the history of thread `{thread_id}` does not load: {}", problem.message);
            let problem = Problem { message, ..problem.clone() };
            self.effects.push(Effect::Failed { tickets: Vec::new(), problem, attempted: None });
        }
    }
}
