//! How people's commands start, resume and stop turns. It all happens inside the writer, so the
//! request for a turn commits with its message.

use artifactr_core::{
    Access, Actor, Command, DeferredKind, Event, MessageId, MessageKind, Outcome, Rejection, Run, RunId, ThreadId,
    event::Trigger, rules::Decision,
};
use serde_json::Value;

use super::{
    desk::{Desk, Stage, Turn, Waiting},
    history::Entry,
    planner::{self, Plan},
};
use crate::{
    Outage, json,
    store::Kind,
    workspace::{Batch, Origin},
};

/// A desk is rewritten with each message, so its queue is bounded.
const MAX_WAITING: usize = 1000;

/// Appends an accepted command's events, with what they mean for the thread's turn.
pub(crate) fn carry_out(
    batch: &mut Batch,
    origin: Origin,
    access: Access,
    command: &Command,
    decision: Decision,
) -> Result<Result<Outcome, Rejection>, Outage> {
    let Decision { events, mut patched, mut outcome } = decision;
    let thread_id = match command {
        Command::PostMessage(post)
            if post.kind != Some(MessageKind::Notice) && !matches!(**origin.actor, Actor::Agent { .. }) =>
        {
            Some(post.thread_id.clone())
        }
        Command::AnswerDeferred(_) | Command::StopRun(_) => events.first().and_then(|event| event.origin().0.cloned()),
        _ => None,
    };
    let Some(thread_id) = thread_id else {
        events.into_iter().try_for_each(|event| batch.emit(origin, event, patched.take()))?;
        return Ok(Ok(outcome));
    };

    let mut thread = AtDesk::open(batch, &thread_id);
    let mut answering_message = None;
    match (command, &outcome) {
        (Command::StopRun(_), _) => {
            thread.keep_unsaid()?;
            thread.desk.turn = None;
            outcome = Outcome::recorded(Some(thread.batch.loaded.state.head_seq + 1));
        }
        (_, Outcome::Recorded { message_id: Some(message_id), .. }) => {
            let seq = thread.batch.loaded.state.head_seq + 1;
            let message = Waiting { message_id: message_id.clone(), seq, author: origin.actor.clone(), access };
            if thread.is_paused() {
                answering_message = Some(message);
            } else if !thread.batch.cell.node.runner.has_agent() {
                events.into_iter().try_for_each(|event| thread.batch.emit(origin, event, None))?;
                return Ok(Ok(outcome));
            } else if thread.desk.waiting.len() < MAX_WAITING {
                thread.desk.waiting.push(message);
            } else {
                return Ok(Err(Rejection::invalid_state(format!(
                    "the limit of {MAX_WAITING} messages already wait for a turn here"
                ))));
            }
        }
        _ => {}
    }
    // An answer steers the run, so the run may do no more than the answerer could.
    if let Some(turn) = thread.desk.turn.as_mut().filter(|turn| turn.stage == Stage::Paused) {
        turn.access = turn.access.min(access);
    }
    events.into_iter().try_for_each(|event| thread.batch.emit(origin, event, None))?;
    let started = thread.advance(answering_message, origin.traceparent)?;
    if let (Outcome::Recorded { run_id, .. }, false) = (&mut outcome, matches!(command, Command::StopRun(_))) {
        *run_id = started;
    }
    Ok(Ok(outcome))
}

/// A batch, with one thread's desk out to be changed. [`advance`](Self::advance) puts it back.
pub(super) struct AtDesk<'a, 'b> {
    pub batch: &'a mut Batch<'b>,
    pub desk: Desk,
}

impl<'a, 'b> AtDesk<'a, 'b> {
    pub fn open(batch: &'a mut Batch<'b>, thread_id: &ThreadId) -> Self {
        let desk =
            batch.loaded.desks.get(thread_id).map_or_else(|| Desk::new(thread_id.clone()), |desk| Desk::clone(desk));
        Self { batch, desk }
    }

    fn is_paused(&self) -> bool {
        self.desk.turn.as_ref().is_some_and(|turn| turn.stage == Stage::Paused)
    }

    /// Appends an event as the turn's agent.
    pub fn emit(&mut self, event: Event) -> Result<(), Outage> {
        let turn = self.desk.turn.as_ref().ok_or_else(|| Outage::because("an agent's event has no turn"))?;
        let (actor, traceparent) = (&turn.agent(&self.desk.thread_id), turn.traceparent.as_deref());
        self.batch.emit(Origin { actor, command_id: None, traceparent }, event, None)
    }

    /// Adds to the thread's model history.
    pub fn remember(&mut self, entry: &Entry) {
        self.batch.push(Kind::Transcript, Some(self.desk.thread_id.clone()), json::to_text(entry));
    }

    /// Posts each of the agent's text parts as a message.
    pub fn say(&mut self, parts: impl IntoIterator<Item = (u32, String)>) -> Result<(), Outage> {
        for (part, content) in parts.into_iter().filter(|(_, text)| !text.trim().is_empty()) {
            self.emit(Event::MessagePosted {
                thread_id: self.desk.thread_id.clone(),
                message_id: MessageId::generate(rand::random()),
                content,
                run_id: self.desk.turn.as_ref().map(|turn| turn.run_id.clone()),
                kind: MessageKind::Message,
                part: Some(part),
            })?;
        }
        Ok(())
    }

    /// Keeps the text that the agent was in the middle of, when its run is ended from outside.
    pub fn keep_unsaid(&mut self) -> Result<(), Outage> {
        let Some(turn) = &self.desk.turn else { return Ok(()) };
        let parts =
            self.batch.cell.feed.live(&turn.run_id).map(|live| live.text_from(turn.next_part)).unwrap_or_default();
        if let Some(entry) = Entry::interrupted(&parts) {
            self.remember(&entry);
        }
        self.say(parts)
    }

    /// Takes the first `count` waiting messages into the turn.
    pub fn take(&mut self, count: usize) -> Vec<MessageId> {
        let taken: Vec<_> = self.desk.waiting.drain(..count).collect();
        taken.into_iter().map(|message| self.take_one(message)).collect()
    }

    fn take_one(&mut self, message: Waiting) -> MessageId {
        self.remember(&Entry::Posted { seq: message.seq });
        if let Some(turn) = &mut self.desk.turn {
            turn.access = turn.access.min(message.access);
        }
        message.message_id
    }

    /// Starts or resumes the run that the desk is owed, if any, and stores the desk.
    pub fn advance(
        mut self,
        answering_message: Option<Waiting>,
        traceparent: Option<&str>,
    ) -> Result<Option<RunId>, Outage> {
        let run = self.desk.turn.as_ref().and_then(|turn| self.batch.loaded.state.runs.get(&turn.run_id)).cloned();
        let start = match (planner::plan(&self.desk, run.as_deref()), run) {
            (Plan::Start(count), _) => {
                let Waiting { author, access, .. } = self.desk.waiting[0].clone();
                let (run_id, stage) = (RunId::generate(rand::random()), Stage::Open);
                self.desk.turn = Some(Turn {
                    run_id,
                    author,
                    access,
                    traceparent: None,
                    stage,
                    steps: 0,
                    requests: 0,
                    next_part: 0,
                    approved: Vec::new(),
                });
                Some((Trigger::Message, self.take(count)))
            }
            (Plan::Resume, Some(run)) => {
                self.take_answers(&run);
                let mut taken = self.take(planner::steering(&self.desk));
                taken.extend(answering_message.map(|message| self.take_one(message)));
                Some((Trigger::Resume, taken))
            }
            _ => None,
        };
        let mut started = None;
        if let (Some((trigger, message_ids)), Some(turn)) = (start, &mut self.desk.turn) {
            (turn.stage, turn.traceparent) = (Stage::Open, traceparent.map(Into::into));
            let (run_id, thread_id) = (started.insert(turn.run_id.clone()).clone(), self.desk.thread_id.clone());
            let trace_id = traceparent.and_then(|traceparent| traceparent.split('-').nth(1)).map(Into::into);
            self.emit(Event::RunStarted { run_id, thread_id, trigger, trace_id, message_ids })?;
        }
        self.batch.loaded.desks.put(self.desk);
        Ok(started)
    }

    /// Turns the answers to a paused run into tool results, or into calls that are now to be made.
    fn take_answers(&mut self, run: &Run) {
        for request in &run.pending {
            let (id, Some(answer)) = (request.tool_call_id.clone(), run.answers.get(&request.tool_call_id)) else {
                continue;
            };
            let said = match &answer.answer {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            let content = match (request.kind, answer.approved, &mut self.desk.turn) {
                (DeferredKind::Question, ..) => said,
                (_, Some(true), Some(turn)) => {
                    turn.approved.push(id);
                    continue;
                }
                _ => format!("{} {said}", crate::agent::DECLINED),
            };
            self.remember(&Entry::Result { call_id: id, content });
        }
    }
}
