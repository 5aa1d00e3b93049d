//! What the server says.

use artifactr_core::{
    Command, CommandId, CommandResult, Envelope, EventId, Outcome, Rejection,
    command::FeedbackTarget,
    frame::{ServerFrame, Welcome},
};
use serde_json::Value;

use super::Machine;
use crate::{
    Effect, Handle, Identity, Millis, Place,
    entry::Entry,
    link::{Phase, problem_of, refusal_in},
    replica::Replica,
};

impl Machine {
    /// Takes one frame. Its effects come with the next [`flush`](Self::flush).
    pub fn frame(&mut self, connection: Handle, text: &str, now: Millis) {
        if self.link.connection() != Some(connection) {
            return;
        }
        self.link.heard(now);
        match crate::from_json(text) {
            Ok(ServerFrame::Welcome(welcome)) => self.welcome(connection, welcome, now),
            _ if self.link.phase == Phase::Opening(connection) => {}
            Ok(ServerFrame::Event(envelope)) => self.event(&envelope, now),
            Ok(ServerFrame::ReplayComplete { .. }) => {
                // Under a thread filter the last events may not have come, and are behind us all the same.
                self.pass_to(self.welcome_head.clone());
                self.link.caught_up(connection);
            }
            Ok(ServerFrame::Live { run_id, event }) => self.replica.apply_live(&run_id, &event),
            Ok(ServerFrame::CommandResult(result)) => self.answer(&result.command_id.clone(), result.into_result()),
            Ok(ServerFrame::Error { message, command_id: Some(id) }) => {
                self.answer(&id, Err(Rejection::invalid("command", message)))
            }
            Ok(ServerFrame::PeerPresence(peer)) => {
                self.peers.retain(|known| *known != peer.peer);
                self.peers.push(peer.peer.clone());
                self.effects.push(Effect::Peer { peer });
            }
            Ok(ServerFrame::PeerLeft { peer }) => {
                self.peers.retain(|known| *known != peer);
                self.effects.push(Effect::Gone { what: Place::Peer { id: peer } });
            }
            Ok(ServerFrame::Error { .. } | ServerFrame::Pong | ServerFrame::Unknown) => {}
            Err(_) => self.unreadable(text),
        }
    }

    fn welcome(&mut self, connection: Handle, welcome: Welcome, now: Millis) {
        let me = Identity { tenant: welcome.tenant, actor: welcome.actor, access: welcome.access };
        if self.me.as_ref().is_some_and(|known| known.owner() != me.owner()) {
            if self.was_welcomed || !self.outbox.entries.is_empty() {
                return self.stop_for_another_user();
            }
            // Only the cache is another's, and nothing is lost with that.
            (self.replica, self.loaded, self.me) = (Replica::from_snapshot(Default::default(), None), false, None);
            return self.start_over("storage held another user's copy of it", now);
        }
        self.was_welcomed = true;
        self.outbox.claim(&me.owner());
        (self.me, self.limits, self.replica_changed) = (Some(me), welcome.limits, true);
        self.welcome_head = (welcome.head_seq, welcome.head_event_id);
        self.link.welcomed(connection, now);
        if welcome.reset {
            self.start_over("the server's log is not the one that this client followed", now);
        }
    }

    fn event(&mut self, envelope: &Envelope, now: Millis) {
        let head = self.replica.state.head_seq;
        if envelope.seq <= head {
            return;
        }
        if envelope.seq > head + 1 && self.options.threads.is_none() {
            return self.start_over("events were skipped", now);
        }
        match self.replica.apply(envelope) {
            Ok(()) => self.outbox.saw(envelope),
            Err(rejection) => {
                self.replica.state.roll_back();
                self.outbox.doubt_all();
                return self.start_over(rejection.message(), now);
            }
        }
        self.replica_changed = true;
    }

    /// A frame of a later version is passed over, but an event still holds its `seq`, and a result still answers.
    fn unreadable(&mut self, text: &str) {
        let frame: Value = crate::from_json(text).unwrap_or_default();
        let word = |field: &str| frame[field].as_str().unwrap_or_default();
        match (word("type"), frame["seq"].as_u64(), word("command_id").parse()) {
            ("event", Some(seq), _) => self.pass_to((seq, word("id").parse().ok())),
            ("command_result", _, Ok(id)) => {
                let refused = || Rejection::invalid_state(frame["rejection"]["message"].as_str().unwrap_or_default());
                self.answer(&id, (frame["ok"] == true).then(|| Outcome::recorded(None)).ok_or_else(refused));
            }
            _ => {}
        }
    }

    fn pass_to(&mut self, (seq, id): (u64, Option<EventId>)) {
        let state = &mut self.replica.state;
        if seq > state.head_seq {
            (state.head_seq, state.head_event_id, self.replica_changed) = (seq, id, true);
        }
    }

    /// The response to a command that was POSTed.
    pub(super) fn posted(&mut self, id: &CommandId, status: u16, body: &str, now: Millis) {
        match (status, crate::from_json::<CommandResult>(body), refusal_in(body)) {
            (0 | 401 | 429 | 500.., ..) => self.fail(problem_of(status, body), now),
            (_, Ok(result), _) => self.answer(id, result.into_result()),
            (413 | 422, _, Some(rejection)) => self.answer(id, Err(rejection)),
            (413, ..) => {
                self.answer(id, Err(Rejection::TooLarge { message: "a proxy refused the command as too large".into() }))
            }
            _ => self.fail(problem_of(status, body), now),
        }
    }

    fn answer(&mut self, id: &CommandId, answer: Result<Outcome, Rejection>) {
        let (threads, state) = (self.options.threads.as_deref(), &self.replica.state);
        let is_followed = |entry: &Entry| {
            let (Some(threads), Some(command)) = (threads, entry.command()) else { return true };
            let in_run = |id: &str| state.runs.get(id).is_some();
            match command {
                Command::CreateThread(create) => create.thread_id.as_ref().is_some_and(|id| threads.contains(id)),
                Command::RenameThread(rename) => threads.contains(&rename.thread_id),
                Command::SetThreadMode(set) => threads.contains(&set.thread_id),
                Command::SetFocus(set) => threads.contains(&set.thread_id),
                Command::PostMessage(post) => threads.contains(&post.thread_id),
                Command::AnswerDeferred(answer) => in_run(&answer.run_id),
                Command::StopRun(stop) => in_run(&stop.run_id),
                Command::GiveFeedback(give) => matches!(give.target, FeedbackTarget::Artifact { .. }),
                Command::RecordEvent(record) => record.thread_id.as_ref().is_none_or(|id| threads.contains(id)),
                _ => true,
            }
        };
        self.outbox.answer(id, answer, is_followed);
        self.outbox.reached(self.replica.state.head_seq);
        self.link.is_working();
    }
}
