//! How each event changes the state. An event about a thread or run that is not there is passed
//! over, since a client with a thread filter sees only some of them.

use crate::{
    Artifact, Data, DeferredAnswer, Envelope, Event, Proposal, ProposalStatus, Rejection, Run, RunId, RunStatus, State,
    Thread, ThreadId, ThreadMode, Verdict,
};

impl State {
    /// Applies the next event. It fails only if this state is not the fold of the events before it.
    pub fn apply(&mut self, envelope: &Envelope) -> Result<(), Rejection> {
        self.apply_with(envelope, None)
    }

    /// As [`apply`](Self::apply), for a caller that already has the data that the event's patch gives.
    pub fn apply_with(&mut self, envelope: &Envelope, patched: Option<Data>) -> Result<(), Rejection> {
        if let Some(artifact) = Artifact::created_by(envelope) {
            self.artifacts.put(artifact);
        } else if let Some(id) = envelope.event.artifact_id() {
            self.artifact(id)?;
            self.artifacts.edit(id).map_or(Ok(()), |artifact| artifact.advance(envelope, patched))?;
        } else {
            self.apply_to_threads(envelope);
            self.apply_to_proposals(envelope);
            self.apply_to_runs(envelope);
        }
        self.head_seq = envelope.seq;
        self.head_event_id = Some(envelope.id.clone());
        Ok(())
    }

    fn apply_to_threads(&mut self, envelope: &Envelope) {
        match &envelope.event {
            Event::ThreadCreated { thread_id, title } => {
                let thread = Thread {
                    id: thread_id.clone(),
                    title: title.clone(),
                    mode: ThreadMode::Edit,
                    focus: Vec::new(),
                    created_seq: envelope.seq,
                    last_seq: envelope.seq,
                    last_ts: envelope.ts.clone(),
                    run_id: None,
                    run_status: None,
                };
                self.threads.put(thread);
            }
            Event::ThreadRenamed { thread_id, title } => self.edit_thread(thread_id, |t| t.title.clone_from(title)),
            Event::ThreadModeChanged { thread_id, mode } => self.edit_thread(thread_id, |t| t.mode = *mode),
            Event::FocusChanged { thread_id, artifact_ids } => {
                self.edit_thread(thread_id, |t| t.focus.clone_from(artifact_ids));
            }
            Event::MessagePosted { thread_id, .. } => self.edit_thread(thread_id, |t| t.touch(envelope)),
            _ => {}
        }
    }

    fn apply_to_proposals(&mut self, envelope: &Envelope) {
        match &envelope.event {
            Event::ProposalCreated { thread_id, proposal_id, change, rationale, .. } => {
                let proposal = Proposal {
                    id: proposal_id.clone(),
                    change: change.clone(),
                    proposed_by: envelope.actor.clone(),
                    rationale: rationale.clone(),
                    status: ProposalStatus::Pending,
                    thread_id: thread_id.clone(),
                    created_seq: envelope.seq,
                    resolved_by: None,
                    reason: None,
                };
                self.proposals.put(proposal);
            }
            Event::ProposalResolved { proposal_id, decision, reason, .. } => {
                let Some(proposal) = self.proposals.edit(proposal_id) else { return };
                proposal.status = match decision {
                    Verdict::Accept => ProposalStatus::Accepted,
                    Verdict::Reject => ProposalStatus::Rejected,
                };
                proposal.resolved_by = Some(envelope.actor.clone());
                proposal.reason.clone_from(reason);
            }
            _ => {}
        }
    }

    fn apply_to_runs(&mut self, envelope: &Envelope) {
        match &envelope.event {
            Event::RunStarted { run_id, thread_id, trace_id, .. } => {
                let earlier = self.runs.get(run_id);
                let run = Run {
                    id: run_id.clone(),
                    thread_id: thread_id.clone(),
                    status: RunStatus::Running,
                    pending: Vec::new(),
                    answers: Default::default(),
                    trace_ids: earlier.iter().flat_map(|run| &run.trace_ids).chain(trace_id).cloned().collect(),
                    actor: envelope.actor.clone(),
                    created_seq: earlier.map_or(envelope.seq, |run| run.created_seq),
                };
                self.runs.put(run);
                self.set_status(envelope, run_id, RunStatus::Running);
            }
            Event::RunPaused { run_id, requests, .. } => {
                if let Some(run) = self.set_status(envelope, run_id, RunStatus::Paused) {
                    run.pending.clone_from(requests);
                }
            }
            Event::DeferredAnswered { run_id, tool_call_id, answer, approved, .. } => {
                if let Some(run) = self.runs.edit(run_id) {
                    let answer = DeferredAnswer { answer: answer.clone(), approved: *approved };
                    run.answers.insert(tool_call_id.clone(), answer);
                }
            }
            Event::RunEnded { run_id, status, .. } => {
                if let Some(run) = self.set_status(envelope, run_id, *status) {
                    run.pending.clear();
                    run.answers.clear();
                }
            }
            _ => {}
        }
    }

    fn set_status(&mut self, envelope: &Envelope, run_id: &RunId, status: RunStatus) -> Option<&mut Run> {
        self.edit_thread(envelope.thread_id.as_ref()?, |thread| {
            thread.touch(envelope);
            thread.run_id = status.is_active().then(|| run_id.clone());
            thread.run_status = status.is_active().then_some(status);
        });
        let run = self.runs.edit(run_id)?;
        run.status = status;
        Some(run)
    }

    fn edit_thread(&mut self, id: &ThreadId, edit: impl FnOnce(&mut Thread)) {
        if let Some(thread) = self.threads.edit(id) {
            edit(thread);
        }
    }
}

impl Thread {
    fn touch(&mut self, envelope: &Envelope) {
        self.last_seq = envelope.seq;
        self.last_ts.clone_from(&envelope.ts);
    }
}

impl Artifact {
    /// The artifact that `envelope` creates, if it creates one.
    pub fn created_by(envelope: &Envelope) -> Option<Self> {
        let Event::ArtifactCreated { artifact_id, kind, version, data, .. } = &envelope.event else { return None };
        Some(Self {
            id: artifact_id.clone(),
            kind: kind.clone(),
            version: *version,
            data: data.clone(),
            updated_by: envelope.actor.clone(),
            archived: false,
            created_seq: envelope.seq,
        })
    }

    /// Moves to the version that `envelope` makes. `patched` is its patch's result, if known.
    pub fn advance(&mut self, envelope: &Envelope, patched: Option<Data>) -> Result<(), Rejection> {
        let (version, patch) = match &envelope.event {
            Event::ArtifactChanged { version, patch, .. } => (*version, Some(patch)),
            Event::ArtifactArchived { version, .. } => (*version, None),
            _ => return Ok(()),
        };
        if version != self.version + 1 {
            return Err(Rejection::conflict(&self.id, version.saturating_sub(1), self.version));
        }
        match (patch, patched) {
            (Some(_), Some(data)) => self.data = data,
            (Some(patch), None) => patch.replay(&mut self.data)?,
            (None, _) => {}
        }
        self.version = version;
        self.archived = patch.is_none();
        self.updated_by = envelope.actor.clone();
        Ok(())
    }
}
