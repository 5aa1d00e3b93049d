//! Which run answers a message, for a caller who posted it and follows the thread.

use artifactr_core::{Event, MessageId, RunId, RunStatus, ThreadId};
use futures_util::TryStreamExt;

use super::desk::principal;
use crate::{Error, EventRange, Workspace};

/// Which run a caller follows.
pub(crate) enum Goal {
    /// The one that takes this message.
    Message(MessageId),
    /// This one, up to its first pause or end after the event at `told_by`.
    Run { run_id: RunId, told_by: u64 },
}

impl Workspace {
    /// The thread's running run, and the event after which it last took up a person's message.
    pub(crate) async fn reply_under_way(&self, thread_id: &ThreadId) -> Result<Option<(u64, Goal)>, Error> {
        let thread = match self.thread(thread_id).await {
            Err(Error::Rejected(_)) => return Ok(None),
            thread => thread?,
        };
        let (Some(run_id), Some(RunStatus::Running)) = (thread.run_id.clone(), thread.run_status) else {
            return Ok(None);
        };
        let mut after = self.run(&run_id).await?.created_seq - 1;
        let range =
            EventRange { after_seq: Some(after), before_seq: Some(thread.last_seq + 1), ..EventRange::default() };
        let mut events = self.thread_events(thread_id, range).await?;
        while let Some(event) = events.try_next().await? {
            if matches!(event.envelope()?.event, Event::RunStarted { message_ids, .. } if !message_ids.is_empty()) {
                after = event.seq - 1;
            }
        }
        Ok(Some((after, Goal::Run { run_id, told_by: thread.last_seq })))
    }

    /// Whether a run takes the message that this caller posted at `seq`: it acts for them, or the message resumed it.
    pub(crate) async fn takes_message(&self, run_id: &RunId, id: &MessageId, seq: u64) -> Result<bool, Error> {
        let run = self.run(run_id).await?;
        let is_own = match (run.actor.on_behalf_of(), principal(self.actor())) {
            (Some(author), Some(caller)) => author.is(caller),
            (author, caller) => author.is_none() && caller.is_none(),
        };
        Ok(is_own || self.opened_after(&run.thread_id, id, seq).await?.as_ref() == Some(run_id))
    }

    /// Whether the message has yet to be taken when a run ends at `seq`.
    pub(crate) async fn owes_turn(&self, thread_id: &ThreadId, id: &MessageId, seq: u64) -> Result<bool, Error> {
        let desk = self.cell().current().await?.desks.get(thread_id).cloned();
        let is_waiting = desk.is_some_and(|desk| desk.waiting.iter().any(|message| message.message_id == *id));
        Ok(is_waiting || self.opened_after(thread_id, id, seq).await?.is_some())
    }

    /// The run that the thread's event after `seq` starts or resumes for this message, if it does.
    async fn opened_after(&self, thread_id: &ThreadId, id: &MessageId, seq: u64) -> Result<Option<RunId>, Error> {
        let range = EventRange { after_seq: Some(seq), limit: Some(1), ..EventRange::default() };
        let next = self.thread_events(thread_id, range).await?.try_next().await?;
        Ok(match next.map(|event| event.envelope()).transpose()?.map(|envelope| envelope.event) {
            Some(Event::RunStarted { run_id, message_ids, .. }) if message_ids.contains(id) => Some(run_id),
            _ => None,
        })
    }
}
