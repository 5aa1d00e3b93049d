//! A server in memory: `core`'s rules, a log, and remembered results.

use std::{cell::Cell, collections::HashMap, sync::Arc};

use artifactr_core::{
    Actor, Command, CommandId, CommandResult, Data, Envelope, Event, EventId, Limits, State,
    rules::{self, Context, Need, Past},
};
use serde_json::json;

#[derive(Default)]
pub struct Server {
    pub state: State,
    pub log: Vec<Envelope>,
    pub was_reset: bool,
    /// Each result, with the length of the log when it was given.
    results: HashMap<(String, CommandId), (usize, CommandResult)>,
    revisions: HashMap<(String, u64), Data>,
    ids: Cell<u128>,
}

const SET_UP_EVENTS: usize = 3;

impl Server {
    pub fn new() -> Self {
        let mut server = Self::default();
        let data = json!({"text": "p0: \n\np1: \n\np2: \n", "list": []});
        let thread = |id: &str| json!({"type": "create_thread", "thread_id": id});
        let commands: [_; SET_UP_EVENTS] = [
            json!({"type": "create_artifact", "artifact_id": "d", "kind": "doc", "data": data}),
            thread("t0"),
            thread("t1"),
        ];
        for (n, command) in (0..).zip(commands) {
            server.execute(
                &Arc::new(Actor::System { name: "set-up".into() }),
                CommandId::generate(n),
                &serde_json::from_value(command).unwrap(),
            );
        }
        server
    }

    /// Events that show nothing, so that a thread's messages lie on several pages.
    pub fn chatter(&mut self) {
        let actor = Arc::new(Actor::System { name: "chatter".into() });
        let note = serde_json::from_value(json!({"type": "record_event", "name": "note", "thread_id": "t0"})).unwrap();
        for _ in 0..60 {
            self.execute(&actor, CommandId::generate(self.log.len() as u128), &note);
        }
    }

    /// The answer to `THREAD/events?before_seq=N&last=N`.
    pub fn page(&self, path: &str) -> serde_json::Value {
        let parts: Vec<_> = path.split(['/', '=', '&']).collect();
        let (before, last): (u64, usize) = (parts[2].parse().unwrap(), parts[4].parse().unwrap());
        let is_wanted = |event: &&Envelope| event.seq < before && event.thread_id.as_deref() == Some(parts[0]);
        let events: Vec<_> = self.log.iter().filter(is_wanted).collect();
        json!(events[events.len().saturating_sub(last)..])
    }

    pub fn execute(&mut self, actor: &Arc<Actor>, id: CommandId, command: &Command) -> CommandResult {
        let key = (actor.participant(), id.clone());
        if let Some((_, result)) = self.results.get(&key) {
            return result.clone();
        }
        let mut past = Past::default();
        for need in rules::needs(&self.state, command) {
            match need {
                Need::Revision(id, version) => {
                    past.revisions.push((version, self.revisions[&(id.to_string(), version)].clone()))
                }
                Need::Message(id) => {
                    past.message_exists = self
                        .log
                        .iter()
                        .any(|e| matches!(&e.event, Event::MessagePosted { message_id, .. } if *message_id == id))
                }
                Need::Proposal(_) | Need::Run(_) => {}
            }
        }
        let entropy = &|| self.ids.replace(self.ids.get() + 1);
        let cx = Context {
            state: &self.state,
            past: &past,
            types: &rules::Untyped,
            limits: &Limits::default(),
            actor,
            access: Default::default(),
            entropy,
        };
        let answer = rules::decide(cx, command).map(|decision| {
            for event in decision.events {
                self.append(Envelope {
                    seq: self.log.len() as u64 + 1,
                    id: EventId::generate(self.ids.replace(self.ids.get() + 1)),
                    ts: String::new(),
                    workspace_id: "w".parse().unwrap(),
                    thread_id: event.origin().0.cloned(),
                    run_id: None,
                    actor: actor.clone(),
                    traceparent: None,
                    command_id: Some(id.clone()),
                    event,
                });
            }
            decision.outcome
        });
        self.results.entry(key).or_insert((self.log.len(), CommandResult::new(id, answer))).1.clone()
    }

    fn append(&mut self, envelope: Envelope) {
        self.state.apply(&envelope).unwrap();
        for artifact in self.state.artifacts.changed() {
            self.revisions.insert((artifact.id.to_string(), artifact.version), artifact.data.clone());
        }
        self.state.settle();
        self.log.push(envelope);
    }

    /// Goes back to an earlier state, from which the log grows another way.
    pub fn restore_backup(&mut self, random: &mut fastrand::Rng) {
        let length = random.usize(SET_UP_EVENTS..=self.log.len());
        self.results.retain(|_, (at, _)| *at <= length);
        (self.state, self.was_reset) = (State::default(), true);
        std::mem::take(&mut self.log).into_iter().take(length).for_each(|envelope| self.append(envelope));
    }
}
