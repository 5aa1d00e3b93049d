//! What the application asks for.

use artifactr_core::{ArtifactId, Command, CommandId, Entity, Rejection, ThreadId};

use super::{Machine, closed};
use crate::{
    DataChange, Effect, Identity, Millis, Problem, Ticket,
    entry::{Draft, Entry, Intent, changed, name_new_things},
    link::Phase,
    numbers::Large,
    to_json,
};

pub(super) struct Edit {
    pub artifact_id: ArtifactId,
    pub changes: Vec<DataChange>,
    pub touched: Vec<String>,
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
        let Edit { artifact_id, changes, touched, summary, thread_id } = edit;
        // The edit was made on the view that the driver has, whatever frames have come since.
        let Some((shown, base)) = self.view.artifact(&artifact_id) else {
            return self.refuse(vec![ticket], Rejection::not_found(Entity::Artifact, &artifact_id).into());
        };
        let meets_large = touched.iter().any(|field| !Large::of(&base[field]).is_empty());
        let is_unclear = meets_large && Large::of(base).has_twins;
        let Some(mine) = changed(base, changes) else {
            return self.refuse(vec![ticket], Rejection::patch_failed("the changes do not fit the artifact").into());
        };
        let draft = Draft { artifact_id, kind: shown.kind.clone(), base: base.clone(), mine, summary, thread_id };
        if draft.mine == draft.base && !is_unclear {
            return self.finish(vec![ticket]);
        }
        let checked = match shown.archived {
            true => {
                Err(Rejection::invalid_state(format!("artifact `{}` is archived; restore it to change it", shown.id)))
            }
            false if is_unclear => Err(Rejection::patch_failed(
                "the data holds integers past 2^53 that JavaScript cannot tell apart; store them as strings, or send a patch",
            )),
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

    pub(super) fn finish(&mut self, tickets: Vec<Ticket>) {
        if !tickets.is_empty() {
            self.outbox.effects.push(Effect::Done { tickets, outcome: None });
        }
    }

    pub(super) fn refuse(&mut self, tickets: Vec<Ticket>, problem: Problem) {
        if !tickets.is_empty() {
            self.outbox.effects.push(Effect::Failed { tickets, problem, attempted: None });
        }
    }
}
