//! Which run answers a message, for a caller who posted it and follows the thread.

use artifactr_core::{Event, MessageId, RunId, ThreadId};
use futures_util::TryStreamExt;

use super::desk::principal;
use crate::{Error, EventRange, Workspace};

impl Workspace {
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
