//! One connection's commands: sent without waiting, applied in order, and never past a failure.

use std::sync::Arc;

use artifactr_core::{Command, CommandId, CommandResult, Outcome, Rejection, RunId};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    Work, Workspace,
    writer::{Reply, Request},
};
use crate::{Outage, intake::Room};

/// How much a connection may have waiting. Past either bound it is not read.
const MAX_COMMANDS: usize = 256;
const MAX_BYTES: usize = 8 << 20;

pub(crate) struct Pipeline {
    workspace: Workspace,
    lane: Arc<Lane>,
    commands: usize,
    bytes: usize,
}

/// Where the writer leaves a connection's results.
#[derive(Default)]
pub(super) struct Lane {
    done: Mutex<(Vec<Done>, Option<Outage>)>,
    changed: Notify,
}

pub(crate) struct Done {
    pub result: CommandResult,
    /// The run that the connection may now watch.
    pub watch: Option<RunId>,
    bytes: usize,
}

impl Pipeline {
    pub fn new(workspace: Workspace) -> Self {
        Self { workspace, lane: Arc::default(), commands: 0, bytes: 0 }
    }

    pub fn has_room(&self) -> bool {
        self.commands < MAX_COMMANDS && self.bytes < MAX_BYTES
    }

    /// Queues a command that came in a frame of this size.
    pub fn send(&mut self, command: Command, command_id: CommandId, bytes: usize, room: Room) {
        (self.commands, self.bytes) = (self.commands + 1, self.bytes + bytes);
        let work = self.workspace.work(command, command_id, true);
        self.workspace.cell.enqueue(Request { work, reply: Reply::Lane(self.lane.clone(), bytes, room) });
    }

    /// The results so far, in order; once they are taken, the failure that broke the pipeline.
    pub fn take(&mut self) -> Result<Vec<Done>, Outage> {
        let (done, outage) = &mut *self.lane.done.lock();
        if let (true, Some(outage)) = (done.is_empty(), outage) {
            return Err(outage.clone());
        }
        self.commands -= done.len();
        self.bytes -= done.iter().map(|done| done.bytes).sum::<usize>();
        Ok(std::mem::take(done))
    }

    /// Resolves when there may be something to take.
    pub async fn changed(&self) {
        self.lane.changed.notified().await;
    }
}

impl Lane {
    pub fn is_broken(&self) -> bool {
        self.done.lock().1.is_some()
    }

    pub fn finish(&self, work: Work, bytes: usize, answer: Result<Result<Outcome, Rejection>, Outage>) {
        let Work::Command { command_id, command, .. } = work else { return };
        match answer {
            Ok(answer) => {
                let watch = if let (Command::WatchRun(watch), Ok(_)) = (&*command, &answer) {
                    Some(watch.run_id.clone())
                } else {
                    None
                };
                self.done.lock().0.push(Done { result: CommandResult::new(command_id, answer), watch, bytes });
            }
            Err(outage) => self.done.lock().1 = Some(outage),
        }
        self.changed.notify_one();
    }
}
