//! The commands that wait for the server: in order, bounded, and each sent under one id for ever.

use artifactr_core::{
    Command, CommandId, Envelope, Event, Limits, Outcome, Rejection, State,
    frame::{ClientFrame, CommandFrame},
};

use crate::{
    Effect, OutboxWrite, Problem, ProblemCode, Ticket,
    entry::{Draft, Entry, Intent, Stage},
    to_json,
};

const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Outbox {
    pub entries: Vec<Entry>,
    /// Each artifact's last confirmed edit, which stays in storage until the cache holds it.
    /// Otherwise a reload would show the artifact as it was before its author's last words.
    retired: Vec<Entry>,
    /// The ids whose stored entries are out of date.
    unsaved: Vec<CommandId>,
    /// The answers to callers.
    pub effects: Vec<Effect>,
    /// Whether the entries changed since the view last looked.
    pub changed: bool,
}

impl Outbox {
    /// Adds an entry, unless the outbox is full.
    pub fn push(&mut self, entry: Entry, limit: usize) {
        let bytes = self.entries.iter().map(|entry| entry.bytes).sum::<usize>() + entry.bytes;
        if !entry.is_stop() && (self.entries.len() >= limit || bytes > MAX_BYTES) {
            let message = format!(
                "the outbox is full, with {} commands waiting; wait until the connection is back",
                self.entries.len()
            );
            return self.report(entry, Problem::new(ProblemCode::OutboxFull, message));
        }
        self.mark_unsaved(&entry.id);
        self.entries.push(entry);
        self.changed = true;
    }

    /// Joins an edit to the unsent one that it follows, or gives it back. It may pass other
    /// artifacts' edits to get there, and nothing else.
    pub fn join(&mut self, draft: Draft, ticket: Ticket) -> Option<Draft> {
        let mut edits = self.entries.iter_mut().rev().take_while(|entry| entry.command().is_none());
        let last =
            edits.find(|entry| entry.artifact_id() == Some(&draft.artifact_id)).filter(|entry| !entry.maybe_sent);
        let Some(Entry { intent: Intent::Edit(earlier), tickets, id, .. }) = last else { return Some(draft) };
        if (&earlier.mine, &earlier.summary, &earlier.thread_id) != (&draft.base, &draft.summary, &draft.thread_id) {
            return Some(draft);
        }
        earlier.mine = draft.mine;
        tickets.push(ticket);
        let id = id.clone();
        self.mark_unsaved(&id);
        self.changed = true;
        None
    }

    /// Takes in stored entries. One that cannot be read stays in storage, for a version that can.
    pub fn restore(&mut self, stored: &[String]) {
        let first = self.entries.len();
        for entry in stored.iter().filter_map(|text| Entry::from_stored(text)) {
            if self.position(&entry.id).is_none() {
                let at = first + self.entries[first..].partition_point(|earlier| earlier.id < entry.id);
                self.entries.insert(at, entry);
            }
        }
        self.changed = true;
    }

    /// Gives an owner to the entries that were made before anyone was known to be signed in.
    pub fn claim(&mut self, owner: &str) {
        for at in 0..self.entries.len() {
            if self.entries[at].owner.is_none() {
                self.entries[at].owner = Some(owner.into());
                self.mark_unsaved(&self.entries[at].id.clone());
            }
        }
    }

    /// The connection is gone, and with it the answers to what was sent. An answer whose events have not come is asked
    /// for again too: the server may since have been restored to before them, though not to before this client's position.
    pub fn unsend(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.stage = Stage::Waiting);
    }

    /// The confirmed state is another now, and may be of another log. Everything is asked about again.
    pub fn doubt_all(&mut self) {
        for entry in &mut self.entries {
            (entry.stage, entry.in_log) = (Stage::Waiting, false);
            entry.doubtful |= entry.maybe_sent;
        }
        self.changed = true;
    }

    /// The next frame to send, if there is one. A stop is first; the others go in order, so an
    /// edit that waits for the one before it holds up those behind.
    pub fn next_frame(&mut self, state: &State, limits: &Limits, only_stops: bool) -> Option<(CommandId, String)> {
        loop {
            let waiting = || self.entries.iter().enumerate().filter(|(_, entry)| matches!(entry.stage, Stage::Waiting));
            let (at, entry) =
                waiting().find(|(_, entry)| entry.is_stop()).or_else(|| waiting().next().filter(|_| !only_stops))?;
            let is_ahead = |earlier: &Entry| !earlier.in_log && earlier.artifact_id() == entry.artifact_id();
            if entry.builds_on_own() && !entry.in_log && self.entries[..at].iter().any(is_ahead) {
                return None;
            }
            let command = match &entry.intent {
                Intent::Command { command, .. } => Ok(Some(Command::clone(command))),
                Intent::Edit(draft) if entry.in_log => Ok(Some(draft.probe())),
                Intent::Edit(draft) => {
                    match draft.seal(state.artifacts.get(&draft.artifact_id).map(|artifact| &**artifact), limits) {
                        Ok(None) | Err(_) if entry.maybe_sent && draft.base != draft.mine => Ok(Some(draft.probe())),
                        sealed => sealed,
                    }
                }
            };
            let frame = |command| {
                let frame = to_json(&ClientFrame::Command(CommandFrame { command_id: entry.id.clone(), command }));
                limits.check_bytes("the command", frame.len()).map(|()| frame)
            };
            match command.and_then(|command| command.map(frame).transpose()) {
                Ok(Some(frame)) => {
                    let entry = &mut self.entries[at];
                    (entry.stage, entry.maybe_sent) = (Stage::Sent, true);
                    return Some((entry.id.clone(), frame));
                }
                Ok(None) => self.finish(at, None),
                Err(rejection) => self.fail(at, rejection.into()),
            }
        }
    }

    /// Takes note of an event that one of these commands caused.
    pub fn saw(&mut self, envelope: &Envelope) {
        let Some(at) = envelope.command_id.as_ref().and_then(|id| self.position(id)) else { return };
        (self.entries[at].in_log, self.changed) = (true, true);
        if let Event::ArtifactChanged { artifact_id, version, .. }
        | Event::ArtifactArchived { artifact_id, version, .. } = &envelope.event
        {
            let later = self.entries[at + 1..].iter_mut().filter(|entry| entry.artifact_id() == Some(artifact_id));
            let moved: Vec<_> =
                later.filter_map(|entry| entry.follow_own(*version).then(|| entry.id.clone())).collect();
            moved.iter().for_each(|id| self.mark_unsaved(id));
        }
    }

    /// Takes a command's answer. `is_followed` says whether its events will come to this client.
    pub fn answer(&mut self, id: &CommandId, answer: Result<Outcome, Rejection>, is_followed: impl Fn(&Entry) -> bool) {
        let Some(at) = self.position(id) else { return };
        match (answer, &self.entries[at].intent) {
            (Ok(outcome), _) if is_followed(&self.entries[at]) => self.entries[at].stage = Stage::Answered(outcome),
            (Ok(outcome), _) => self.finish(at, Some(outcome)),
            (Err(rejection), Intent::Edit(draft)) => self.fail(at, draft.explain(rejection).into()),
            (Err(rejection), _) => self.fail(at, rejection.into()),
        }
    }

    /// Lets go of the answered commands whose effects the confirmed state has.
    pub fn reached(&mut self, seq: u64) {
        let is_reached = |entry: &Entry| matches!(&entry.stage, Stage::Answered(outcome) if outcome.seq().is_none_or(|own| own <= seq));
        while let Some(at) = self.entries.iter().position(is_reached) {
            let Stage::Answered(outcome) = std::mem::take(&mut self.entries[at].stage) else { continue };
            self.finish(at, Some(outcome));
        }
    }

    /// Something on the way refuses frames that the server would take. Sending the largest again would never end.
    pub fn fail_largest_sent(&mut self, reason: &str) {
        let sent = self.entries.iter().enumerate().filter(|(_, entry)| matches!(entry.stage, Stage::Sent));
        if let Some((at, _)) = sent.max_by_key(|(_, entry)| entry.bytes) {
            self.fail(
                at,
                Rejection::TooLarge { message: format!("the command is too large for the connection: {reason}") }
                    .into(),
            );
        }
    }

    pub fn fail(&mut self, at: usize, problem: Problem) {
        let entry = self.remove(at);
        // What was done to an artifact that never came to be must not land on another of its id.
        let unborn =
            entry.artifact_id().filter(|_| matches!(entry.command(), Some(Command::CreateArtifact(_)))).cloned();
        self.report(entry, problem.clone());
        let builds_on_it =
            |later: &Entry| unborn.is_some() && later.builds_on_own() && later.artifact_id() == unborn.as_ref();
        while let Some(later) = self.entries[at..].iter().position(builds_on_it) {
            self.fail(at + later, problem.clone());
        }
    }

    /// Tells the callers that no answer will come. Storage keeps the entries.
    pub fn abandon(&mut self, problem: &Problem) {
        for entry in &mut self.entries {
            let (tickets, problem) = (std::mem::take(&mut entry.tickets), problem.clone());
            self.effects.extend((!tickets.is_empty()).then(|| Effect::Failed {
                tickets,
                problem,
                attempted: Some(Box::new(entry.attempted())),
            }));
        }
    }

    pub fn report(&mut self, entry: Entry, problem: Problem) {
        self.effects.push(Effect::Failed {
            attempted: Some(Box::new(entry.attempted())),
            tickets: entry.tickets,
            problem,
        });
    }

    /// The cache now holds every confirmed edit.
    pub fn cached(&mut self) {
        std::mem::take(&mut self.retired).iter().for_each(|entry| self.mark_unsaved(&entry.id));
    }

    pub fn writes(&mut self) -> Vec<OutboxWrite> {
        let write = |id: CommandId| OutboxWrite {
            entry: self
                .entries
                .iter()
                .chain(&self.retired)
                .find(|entry| entry.id == id && !entry.is_stop())
                .map(Entry::to_stored),
            id,
        };
        let writes = self.unsaved.iter().cloned().map(write).collect();
        self.unsaved.clear();
        writes
    }

    fn mark_unsaved(&mut self, id: &CommandId) {
        if self.unsaved.is_empty() {
            self.effects.push(Effect::OutboxChanged);
        }
        if !self.unsaved.contains(id) {
            self.unsaved.push(id.clone());
        }
    }

    fn finish(&mut self, at: usize, outcome: Option<Outcome>) {
        let mut entry = self.remove(at);
        let is_applied_edit = entry.command().is_none() && matches!(outcome, Some(Outcome::Applied { .. }));
        self.effects.push(Effect::Done { tickets: std::mem::take(&mut entry.tickets), outcome });
        if let Some(earlier) = self.retired.iter().position(|earlier| earlier.artifact_id() == entry.artifact_id()) {
            let earlier = self.retired.remove(earlier);
            self.mark_unsaved(&earlier.id);
        }
        self.retired.extend(is_applied_edit.then_some(entry));
    }

    fn remove(&mut self, at: usize) -> Entry {
        let entry = self.entries.remove(at);
        self.mark_unsaved(&entry.id);
        self.changed = true;
        entry
    }

    fn position(&self, id: &CommandId) -> Option<usize> {
        self.entries.iter().position(|entry| entry.id == *id)
    }
}
