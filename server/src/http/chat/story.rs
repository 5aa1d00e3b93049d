//! One run's output, told in order to its end: stored events and live frames woven into beats,
//! with each piece of text once however late the listener came.

use std::collections::BTreeMap;

use artifactr_core::{
    DeferredRequest, Envelope, Event, LiveEvent, PartKind, RunId, RunStatus, ThreadId, event::ToolStatus,
    frame::ServerFrame,
};
use futures_util::TryStreamExt;
use serde_json::Value;

use crate::{Delivery, Error, EventRange, Workspace, runs::Goal};

pub(super) enum Beat {
    /// The run begins a reply to a person's message. The id is the same whenever it is told.
    Reply {
        id: String,
        run_id: RunId,
    },
    Open {
        id: String,
        kind: PartKind,
    },
    Delta {
        id: String,
        kind: PartKind,
        text: String,
    },
    Close {
        id: String,
        kind: PartKind,
    },
    Called {
        id: String,
        name: String,
        arguments: String,
    },
    Returned {
        id: String,
        status: ToolStatus,
        summary: String,
    },
    Answered {
        id: String,
        answer: Value,
        approved: Option<bool>,
    },
    Paused {
        run_id: RunId,
        requests: Vec<DeferredRequest>,
    },
    Ended {
        status: RunStatus,
        error: Option<String>,
        reason: Option<String>,
    },
    /// An artifact, proposal or focus event, whoever caused it.
    Changed(Box<Envelope>),
}

/// Turns one thread's events and live frames into beats.
#[derive(Default)]
pub(super) struct Narrator {
    /// The current run's parts that have been opened, and whether each still is.
    parts: BTreeMap<u32, (String, PartKind, bool)>,
    /// What sets the ids of parts apart when a run is told a second time.
    suffix: String,
}

impl Narrator {
    pub fn event(&mut self, envelope: Envelope, beats: &mut Vec<Beat>) {
        match envelope.event {
            Event::RunStarted { run_id, message_ids, .. } if !message_ids.is_empty() => {
                *self = Self::default();
                beats.push(Beat::Reply { id: format!("{run_id}-{}", envelope.seq), run_id });
            }
            Event::MessagePosted { run_id: Some(run_id), message_id, content, part, .. } => {
                let (id, kind) = (
                    part.map_or(message_id.to_string(), |part| format!("{run_id}.{part}{}", self.suffix)),
                    PartKind::Text,
                );
                if part.is_none_or(|part| self.parts.insert(part, (id.clone(), kind, false)).is_none()) {
                    beats.extend([
                        Beat::Open { id: id.clone(), kind },
                        Beat::Delta { id: id.clone(), kind, text: content },
                        Beat::Close { id, kind },
                    ]);
                }
            }
            Event::ToolCalled { tool_call_id: id, tool_name: name, args_summary: arguments, .. } => {
                beats.push(Beat::Called { id, name, arguments })
            }
            Event::ToolReturned { tool_call_id: id, status, summary, .. } => {
                beats.push(Beat::Returned { id, status, summary })
            }
            Event::DeferredAnswered { tool_call_id: id, answer, approved, .. } => {
                beats.push(Beat::Answered { id, answer, approved })
            }
            Event::RunPaused { run_id, requests, .. } => {
                self.close_all(beats);
                beats.push(Beat::Paused { run_id, requests });
            }
            Event::RunEnded { status, error, reason, .. } => {
                self.close_all(beats);
                beats.push(Beat::Ended { status, error, reason });
            }
            _ if is_change(&envelope) => beats.push(Beat::Changed(Box::new(envelope))),
            _ => {}
        }
    }

    fn live(&mut self, run_id: &RunId, event: LiveEvent, beats: &mut Vec<Beat>) {
        match event {
            // Catch-up brings parts from before what the log has already told; those are left out.
            LiveEvent::PartStarted { part, part_kind: kind @ (PartKind::Text | PartKind::Thinking), .. }
                if self.parts.range(part..).next().is_none() =>
            {
                let id = format!("{run_id}.{part}{}", self.suffix);
                self.parts.insert(part, (id.clone(), kind, true));
                beats.push(Beat::Open { id, kind });
            }
            LiveEvent::TextDelta { part, delta: text, .. } | LiveEvent::ThinkingDelta { part, delta: text, .. } => {
                if let Some((id, kind, true)) = self.parts.get(&part).cloned() {
                    beats.push(Beat::Delta { id, kind, text });
                }
            }
            LiveEvent::PartEnded { part } => beats.extend(self.parts.get_mut(&part).and_then(close)),
            _ => {}
        }
    }

    fn close_all(&mut self, beats: &mut Vec<Beat>) {
        beats.extend(self.parts.values_mut().filter_map(close));
    }
}

fn close((id, kind, open): &mut (String, PartKind, bool)) -> Option<Beat> {
    std::mem::take(open).then(|| Beat::Close { id: id.clone(), kind: *kind })
}

fn is_change(envelope: &Envelope) -> bool {
    envelope.event.artifact_id().is_some()
        || matches!(envelope.event, Event::ProposalCreated { .. } | Event::FocusChanged { .. })
}

/// A [`Narrator`] that keeps to one [`Goal`], and knows when that is reached.
pub(super) struct Story {
    pub workspace: Workspace,
    thread_id: ThreadId,
    goal: Goal,
    /// The `seq` after which the story starts.
    started_at: u64,
    /// The last run that was met, and whether it is told.
    judged: Option<(RunId, bool)>,
    /// How far the log has been told, once the replay is over.
    caught_up_to: Option<u64>,
    narrator: Narrator,
    pub is_over: bool,
}

impl Story {
    pub async fn new(workspace: Workspace, thread_id: ThreadId, started_at: u64, goal: Goal) -> Result<Self, Error> {
        let mut narrator = Narrator::default();
        if matches!(goal, Goal::Message(_)) {
            // A message that steers a run is answered by what is still to be said, under ids of its own.
            let before = EventRange { before_seq: Some(started_at + 1), last: Some(64), ..EventRange::default() };
            let mut earlier = workspace.thread_events(&thread_id, before).await?;
            while let Some(event) = earlier.try_next().await? {
                narrator.event(event.envelope()?, &mut Vec::new());
            }
            narrator.suffix = format!("@{started_at}");
        }
        Ok(Self { workspace, thread_id, goal, started_at, judged: None, caught_up_to: None, narrator, is_over: false })
    }

    pub async fn take(&mut self, delivery: Delivery) -> Result<Vec<Beat>, Error> {
        let mut beats = Vec::new();
        match delivery {
            Delivery::Events(events) => {
                for event in &events.events {
                    if !self.is_over {
                        self.event(event.envelope()?, &mut beats).await?;
                    }
                    self.caught_up_to = self.caught_up_to.and(Some(event.seq));
                }
                self.check_still_paused(&mut beats).await?;
            }
            Delivery::Frame(frame) => match *frame {
                ServerFrame::Live { run_id, event } if self.is_told(&run_id).await? => {
                    self.narrator.live(&run_id, event, &mut beats)
                }
                ServerFrame::ReplayComplete { up_to_seq } => {
                    self.caught_up_to = Some(up_to_seq);
                    self.check_still_paused(&mut beats).await?;
                }
                _ => {}
            },
        }
        Ok(beats)
    }

    /// Whether the run that is being told caused this event.
    pub fn is_from_here(&self, envelope: &Envelope) -> bool {
        let told = match (&self.goal, &self.judged) {
            (Goal::Run { run_id, .. }, _) | (_, Some((run_id, true))) => Some(run_id),
            _ => None,
        };
        told.is_some() && told == envelope.run_id.as_ref()
    }

    async fn event(&mut self, envelope: Envelope, beats: &mut Vec<Beat>) -> Result<(), Error> {
        let is_told = match &envelope.run_id {
            Some(run_id) => envelope.thread_id.as_ref() == Some(&self.thread_id) && self.is_told(run_id).await?,
            None => false,
        };
        if is_told && matches!(envelope.event, Event::RunPaused { .. } | Event::RunEnded { .. }) {
            self.is_over = match &self.goal {
                Goal::Run { told_by, .. } => envelope.seq > *told_by,
                Goal::Message(id) => {
                    matches!(envelope.event, Event::RunPaused { .. })
                        || !self.workspace.owes_turn(&self.thread_id, id, envelope.seq).await?
                }
            };
            if !self.is_over && matches!(envelope.event, Event::RunEnded { .. }) {
                self.narrator.close_all(beats);
                return Ok(());
            }
        }
        if is_told || is_change(&envelope) {
            self.narrator.event(envelope, beats);
        }
        Ok(())
    }

    async fn is_told(&mut self, run_id: &RunId) -> Result<bool, Error> {
        let message_id = match &self.goal {
            Goal::Run { run_id: told, .. } => return Ok(told == run_id),
            Goal::Message(id) => id.clone(),
        };
        if let Some((_, told)) = self.judged.as_ref().filter(|(judged, _)| judged == run_id) {
            return Ok(*told);
        }
        let told = self.workspace.takes_message(run_id, &message_id, self.started_at).await?;
        self.judged = Some((run_id.clone(), told));
        Ok(told)
    }

    /// Answering some of a run's requests leaves it paused on the rest, with no event to say so.
    async fn check_still_paused(&mut self, beats: &mut Vec<Beat>) -> Result<(), Error> {
        let (Goal::Run { run_id, .. }, Some(seq), false) = (&self.goal, self.caught_up_to, self.is_over) else {
            return Ok(());
        };
        let (run, thread) = (self.workspace.run(run_id).await?, self.workspace.thread(&self.thread_id).await?);
        if run.status == RunStatus::Paused && thread.last_seq <= seq {
            self.is_over = true;
            beats.push(Beat::Paused { run_id: run.id.clone(), requests: run.unanswered().cloned().collect() });
        }
        Ok(())
    }
}
