//! What the application asks for.

use artifactr_core::{ArtifactId, Command, CommandId, Entity, Envelope, Rejection, ThreadId};
use serde_json::Value;

use super::{Machine, closed, connect::escaped};
use crate::{
    DataChange, Effect, Handle, Identity, Millis, Place, Problem, Ticket,
    entry::{Draft, Entry, Intent, changed, name_new_things},
    link::{Phase, problem_of, refusal_in},
    to_json,
};

const PAGE_EVENTS: usize = 100;

pub(super) struct Edit {
    pub artifact_id: ArtifactId,
    pub changes: Vec<DataChange>,
    pub summary: Option<String>,
    pub thread_id: Option<ThreadId>,
}

impl Machine {
    pub(super) fn send(&mut self, ticket: Ticket, mut command: Box<Command>, after_own: bool, now: Millis) {
        name_new_things(&mut command, self.next_id(now));
        let bytes = to_json(&command).len();
        let checked = self.limits.check_bytes("the command", bytes).map(|()| bytes);
        self.queue(ticket, Intent::Command { command, after_own }, checked, now);
    }

    pub(super) fn edit(&mut self, ticket: Ticket, edit: Edit, now: Millis) {
        let Edit { artifact_id, changes, summary, thread_id } = edit;
        // The edit was made on the view that the driver has, whatever frames have come since.
        let Some((shown, base)) = self.view.artifact(&artifact_id) else {
            return self.refuse(vec![ticket], Rejection::not_found(Entity::Artifact, &artifact_id).into());
        };
        let Some(mine) = changed(base, changes) else {
            return self.refuse(vec![ticket], Rejection::patch_failed("the changes do not fit the artifact").into());
        };
        let draft = Draft { artifact_id, kind: shown.kind.clone(), base: base.clone(), mine, summary, thread_id };
        if draft.mine == draft.base {
            return self.outbox.effects.push(Effect::Done { tickets: vec![ticket], outcome: None });
        }
        let checked = match shown.archived {
            true => {
                Err(Rejection::invalid_state(format!("artifact `{}` is archived; restore it to change it", shown.id)))
            }
            false => self.limits.weigh("data", &draft.mine).map(|bytes| 2 * bytes),
        };
        let unjoined = if checked.is_ok() && self.link.phase != Phase::Closed {
            self.outbox.join(draft, ticket)
        } else {
            Some(draft)
        };
        if let Some(draft) = unjoined {
            self.queue(ticket, Intent::Edit(draft), checked, now);
        }
    }

    fn queue(&mut self, ticket: Ticket, intent: Intent, checked: Result<usize, Rejection>, now: Millis) {
        let bytes = checked.as_ref().copied().unwrap_or(0);
        let entry = Entry::new(
            CommandId::generate(self.next_id(now)),
            self.me.as_ref().map(Identity::owner),
            intent,
            ticket,
            bytes,
        );
        match checked {
            Err(rejection) => self.outbox.report(entry, rejection.into()),
            Ok(_) if self.link.phase == Phase::Closed => self.outbox.report(entry, closed()),
            Ok(_) => self.outbox.push(entry, self.options.outbox_limit),
        }
    }

    /// The time, then random bits; and always more than the one before, whatever the clock does.
    fn next_id(&mut self, now: Millis) -> u128 {
        self.last_id = (u128::from(now) << 80).max(self.last_id) + 1 + u128::from(self.random.u64(..));
        self.last_id
    }

    pub(super) fn load_older(&mut self, ticket: Ticket, thread_id: ThreadId) {
        match self.pages.iter_mut().find(|(_, loading, _)| *loading == thread_id) {
            _ if self.link.phase == Phase::Closed => self.refuse(vec![ticket], closed()),
            Some((.., tickets)) => tickets.push(ticket),
            None => self.fetch_page(thread_id, vec![ticket]),
        }
    }

    fn fetch_page(&mut self, thread_id: ThreadId, tickets: Vec<Ticket>) {
        let Some(timeline) = self.replica.timelines.get(&thread_id).filter(|_| self.replica.has_older(&thread_id))
        else {
            return self.outbox.effects.push(Effect::Done { tickets, outcome: None });
        };
        let path =
            format!("threads/{}/events?before_seq={}&last={PAGE_EVENTS}", escaped(&thread_id), timeline.complete_from);
        self.pages.push((self.link.fetch(path, None), thread_id, tickets));
    }

    /// Pages that were asked for would not join up with a new snapshot.
    pub(super) fn restart_pages(&mut self) {
        for (handle, thread_id, tickets) in std::mem::take(&mut self.pages) {
            self.effects.push(Effect::Abandon { handle });
            self.fetch_page(thread_id, tickets);
        }
    }

    pub(super) fn paged(&mut self, request: Handle, status: u16, body: &str) {
        let Some(at) = self.pages.iter().position(|(handle, ..)| *handle == request) else { return };
        let (_, thread_id, tickets) = self.pages.remove(at);
        let Some(page) = crate::from_json::<Vec<Value>>(body).ok().filter(|_| status == 200) else {
            return self.refuse(tickets, refusal_in(body).map_or_else(|| problem_of(status, body), Problem::from));
        };
        let envelopes: Vec<Envelope> = page.iter().filter_map(|event| crate::from_json(&to_json(event)).ok()).collect();
        envelopes.iter().for_each(|envelope| self.replica.add_to_timeline(envelope));
        if let Some(timeline) = self.replica.timelines.get_mut(&thread_id) {
            timeline.complete_from =
                envelopes.first().filter(|_| page.len() == PAGE_EVENTS).map_or(0, |first| first.seq);
        }
        self.replica.touched.push(Place::Thread { id: thread_id });
        self.replica_changed = true;
        self.outbox.effects.push(Effect::Done { tickets, outcome: None });
    }

    fn refuse(&mut self, tickets: Vec<Ticket>, problem: Problem) {
        self.outbox.effects.push(Effect::Failed { tickets, problem, attempted: None });
    }
}
