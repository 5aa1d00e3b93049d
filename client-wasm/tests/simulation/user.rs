//! A person at a client: the driver, the screen that the effects paint, and what the person did.
//!
//! Each action writes a word that nobody else writes, so that its effect can be counted anywhere.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use artifactr_client::*;
use artifactr_core::{
    Actor, Event,
    frame::{ClientFrame, CommandFrame, Hello},
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{connection::Connection, server::Server};

pub struct User {
    index: usize,
    apart: bool,
    actor: Arc<Actor>,
    options: Options,
    random: Rng,
    machine: Machine,
    connection: Option<Connection>,
    /// Connections that the client has left, whose frames may still reach the server.
    abandoned: Vec<Connection>,
    requests: Vec<(Handle, String, Option<String>)>,
    wake_at: Option<Millis>,
    stored_outbox: BTreeMap<String, String>,
    stored_cache: Option<String>,
    screen: Screen,
    /// Each word, by ticket; and those that were confirmed, or reported as failed.
    words: Vec<String>,
    confirmed: HashSet<String>,
    refused: HashSet<String>,
}

#[derive(Default)]
struct Screen {
    status: Option<Status>,
    artifacts: BTreeMap<String, Value>,
    messages: BTreeMap<(String, String), String>,
    watched: HashSet<String>,
    have_older: BTreeSet<String>,
}

impl User {
    pub fn new(index: usize, apart: bool, mut random: Rng, now: Millis) -> Self {
        let options = Options {
            threads: (index == 1).then(|| vec!["t0".parse().unwrap()]),
            presence: false,
            transport: (index == 2 && random.bool()).then_some(Transport::Sse),
            token_refreshes: true,
            outbox_limit: 1000,
            seed: 0,
        };
        let mut user = Self {
            index,
            apart,
            actor: Arc::new(Actor::User { id: format!("u{index}").parse().unwrap(), name: None }),
            machine: Machine::new(options.clone()),
            options,
            random,
            connection: None,
            abandoned: Vec::new(),
            requests: Vec::new(),
            wake_at: None,
            stored_outbox: BTreeMap::new(),
            stored_cache: None,
            screen: Screen::default(),
            words: Vec::new(),
            confirmed: HashSet::new(),
            refused: HashSet::new(),
        };
        user.reload(now);
        user
    }

    pub fn act(&mut self, now: Millis) {
        let Some(doc) = self.screen.artifacts.get("d").cloned() else { return };
        let (ticket, word) = (self.words.len(), format!("<{}.{}>", self.index, self.words.len()));
        let edit = |field: &str, at: usize, value: Value| {
            let change = json!({"op": "splice", "path": [field], "start": at, "end": at, "value": value});
            json!({"type": "edit", "ticket": ticket, "artifact_id": "d", "changes": [change]})
        };
        let send = |command: Value| json!({"type": "send", "ticket": ticket, "command": command, "after_own": false});
        let input = match self.random.u8(..10) {
            0..6 => {
                let text = doc["text"].as_str().unwrap();
                let paragraph =
                    text.find(&format!("p{}:", if self.apart { self.index } else { self.random.usize(..3) })).unwrap();
                let before = &text[..paragraph + text[paragraph..].find('\n').unwrap()];
                edit("text", before.encode_utf16().count(), format!("{word} 🙂 ").into())
            }
            6 => edit("list", doc["list"].as_array().unwrap().len(), json!([word])),
            7 => send(json!({"type": "create_artifact", "kind": "doc", "data": {"text": word}})),
            _ => {
                send(json!({"type": "post_message", "thread_id": format!("t{}", self.random.u8(..2)), "content": word}))
            }
        };
        let is_visible =
            self.status().loaded && (self.options.threads.is_none() || input["command"]["thread_id"] != "t1");
        self.words.push(word.clone());
        let thread_id = input["command"]["thread_id"].as_str().map(String::from);
        self.give(serde_json::from_value(input).unwrap(), now);
        thread_id.iter().for_each(|thread_id| self.look_at(thread_id));
        assert!(
            !is_visible || self.refused.contains(&word) || self.screen.counts().contains_key(&word),
            "{word} is not shown at once"
        );
    }

    pub fn cut(&mut self, now: Millis) {
        for (request, ..) in std::mem::take(&mut self.requests) {
            self.give(Input::Fetched { request, status: 0, body: "cut".into() }, now);
        }
        if let Some(connection) = self.connection.take() {
            let closed = Input::Closed {
                connection: connection.handle,
                code: [1006, 1001, 1011, 4429][self.random.usize(..4)],
                reason: String::new(),
            };
            self.abandoned.push(connection);
            self.give(closed, now);
        }
    }

    /// Asks for more of each thread that has more.
    pub fn scroll_back(&mut self, now: Millis) {
        for thread_id in self.screen.have_older.clone() {
            self.look_at(&thread_id);
            self.give(Input::LoadOlder { ticket: Ticket::MAX, thread_id: thread_id.parse().unwrap() }, now);
        }
    }

    pub fn stall(&mut self) {
        self.connection.iter_mut().for_each(|connection| connection.stalled = true);
    }

    pub fn server_restarted(&mut self, now: Millis) {
        self.cut(now);
        self.abandoned.clear();
    }

    /// The cache is written now and then, so it is usually behind the outbox.
    pub fn save(&mut self, now: Millis) {
        self.stored_cache = self.machine.cache().or(self.stored_cache.take());
        self.give(Input::Alive { connection: 0 }, now);
    }

    pub fn reload(&mut self, now: Millis) {
        self.abandoned.extend(self.connection.take());
        self.options.seed = self.random.u64(..);
        (self.machine, self.screen, self.requests, self.wake_at) =
            (Machine::new(self.options.clone()), Screen::default(), Vec::new(), None);
        let cache = self.stored_cache.clone().filter(|_| self.random.u8(..4) > 0);
        self.give(Input::Restore { cache, outbox: self.stored_outbox.values().cloned().collect() }, now);
        self.give(Input::Start, now);
    }

    /// Lets a little happen on the network.
    pub fn exchange(&mut self, server: &mut Server, now: Millis) {
        if self.wake_at.take_if(|at| *at <= now).is_some() {
            self.give(Input::Wake, now);
        }
        if let Some(mut late) = self.abandoned.pop() {
            (0..self.random.usize(..=late.up.len())).for_each(|_| late.serve(server, &self.actor, false));
        }
        if !self.requests.is_empty() {
            let (request, path, body) = self.requests.remove(0);
            let body = match body.map(|body| serde_json::from_str::<CommandFrame>(&body).unwrap()) {
                Some(frame) => json!(server.execute(&self.actor, frame.command_id, &frame.command)),
                None if path == "snapshot" => json!(server.state.snapshot()),
                None => path.strip_prefix("threads/").map_or(json!([]), |path| server.page(path)),
            };
            let status = if self.random.u8(..20) == 0 { 0 } else { 200 };
            self.give(Input::Fetched { request, status, body: body.to_string() }, now);
        }
        let Some(connection) = self.connection.as_mut().filter(|connection| !connection.stalled) else { return };
        (0..self.random.u8(..3)).for_each(|_| connection.serve(server, &self.actor, self.random.bool()));
        for frame in connection.down.drain(..self.random.usize(..=connection.down.len())) {
            self.machine.frame(connection.handle, &frame, now);
        }
        let alive = Input::Alive { connection: connection.handle };
        self.give(alive, now);
    }

    pub fn status(&self) -> &Status {
        self.screen.status.as_ref().unwrap()
    }

    pub fn is_settled(&self, server: &Server) -> bool {
        let is_quiet =
            self.abandoned.is_empty() && self.connection.as_ref().is_some_and(|connection| connection.is_idle(server));
        is_quiet
            && self.screen.have_older.is_empty()
            && self.status().pending == 0
            && self.status().state == ConnectionState::Online
    }

    /// Checks the end of a run, and returns how many actions were stored and how many refused.
    pub fn check_against(&self, server: &Server) -> (usize, usize) {
        let artifacts = server
            .state
            .artifacts
            .values()
            .map(|artifact| (artifact.id.to_string(), Value::clone(&artifact.data)))
            .collect();
        let posted = server.log.iter().filter_map(|envelope| match &envelope.event {
            Event::MessagePosted { thread_id, message_id, content, .. } => {
                Some(((thread_id.to_string(), format!("message:{message_id}")), content.clone()))
            }
            _ => None,
        });
        let stored = Screen { artifacts, messages: posted.collect(), ..Screen::default() };
        assert_eq!(self.screen.artifacts, stored.artifacts);
        let is_followed = |thread_id: &str| self.options.threads.is_none() || thread_id == "t0";
        let is_shown =
            |((thread_id, _), _): &(&(String, _), _)| is_followed(thread_id) && self.screen.watched.contains(thread_id);
        assert!(self.screen.messages.iter().eq(stored.messages.iter().filter(is_shown)), "a thread is not shown whole");
        assert!(self.stored_outbox.is_empty());
        let counts = stored.counts();
        for word in &self.words {
            let (count, refused) = (counts.get(word).copied().unwrap_or(0), self.refused.contains(word));
            // A restored backup loses what came after it, and may bring back what was given up on.
            assert!(
                count == usize::from(!refused) || (server.was_reset && count <= 1),
                "{word} is stored {count} times; refused: {refused}"
            );
            assert!(
                server.was_reset || !(refused && self.confirmed.contains(word)),
                "{word} was both confirmed and refused"
            );
        }
        (self.words.iter().filter(|word| counts.contains_key(*word)).count(), self.refused.len())
    }

    fn give(&mut self, input: Input, now: Millis) {
        self.machine.input(input, now);
        if self.random.u8(..8) == 0 {
            let thread_id = ["t0", "t1"][self.random.usize(..2)];
            self.look_at(thread_id);
        }
        for effect in self.machine.flush(now) {
            self.carry_out(effect);
        }
        let counts = self.screen.counts();
        assert!(
            counts.values().all(|count| *count == 1),
            "an effect is shown twice: {:?}",
            self.screen.artifacts.get("d")
        );
    }

    /// As the driver does, it asks for a thread's items only once.
    fn look_at(&mut self, thread_id: &str) {
        if self.screen.watched.insert(thread_id.into()) {
            self.machine.watch(thread_id.parse().unwrap()).into_iter().for_each(|effect| self.carry_out(effect));
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::OpenSocket { connection, hello, .. } => {
                let Ok(ClientFrame::Hello(hello)) = serde_json::from_value(hello.into()) else { panic!("not a hello") };
                assert!(
                    self.connection.replace(Connection::new(connection, hello)).is_none(),
                    "two connections at once"
                );
            }
            Effect::OpenStream { connection, path } => {
                let query: HashMap<_, _> = path.split(['?', '&']).filter_map(|pair| pair.split_once('=')).collect();
                let resume_after_id = query.get("after_id").map(|id| id.replace("%5F", "_").parse().unwrap());
                let hello = Hello {
                    resume_after_seq: query["after_seq"].parse().unwrap(),
                    resume_after_id,
                    threads: self.options.threads.clone(),
                    ..Hello::default()
                };
                self.connection = Some(Connection::new(connection, hello));
            }
            Effect::Send { connection, text } => self
                .connection
                .iter_mut()
                .filter(|open| open.handle == connection)
                .for_each(|open| open.up.push_back(text.clone())),
            Effect::Abandon { handle } => {
                self.abandoned.extend(self.connection.take_if(|connection| connection.handle == handle));
                self.requests.retain(|(request, ..)| *request != handle);
            }
            Effect::Fetch { request, path, body } => self.requests.push((request, path, body)),
            Effect::WakeAt { at } => self.wake_at = Some(at),
            Effect::OutboxChanged => {
                for OutboxWrite { id, entry } in self.machine.outbox_writes() {
                    match entry {
                        Some(entry) => self.stored_outbox.insert(id.to_string(), entry),
                        None => self.stored_outbox.remove(&*id),
                    };
                }
            }
            Effect::Done { tickets, .. } => {
                self.confirmed.extend(tickets.iter().filter_map(|ticket| self.words.get(*ticket as usize).cloned()))
            }
            Effect::Failed { attempted: None, problem, .. } => assert_eq!(problem.code, ProblemCode::Unreachable),
            Effect::Failed { attempted: Some(attempted), .. } => {
                let (before, after) = match *attempted {
                    Attempted::Edit { base, data, .. } => (base.to_string(), data.to_string()),
                    Attempted::Command { command } => (String::new(), json!(command).to_string()),
                };
                self.refused.extend(words_in(&after).filter(|word| !before.contains(word)));
            }
            other => self.screen.paint(other),
        }
    }
}

impl Screen {
    fn paint(&mut self, effect: Effect) {
        match effect {
            Effect::Status { status } => self.status = Some(status),
            Effect::Artifact { artifact, changes } => changes
                .into_iter()
                .for_each(|change| apply(self.artifacts.entry(artifact.id.to_string()).or_default(), change)),
            Effect::Items { thread_id, rows, .. } => {
                for Row { is_new, item, .. } in rows {
                    let ItemBody::Message { content, .. } = item.body.clone() else { panic!("not a message") };
                    let before = self.messages.insert((thread_id.to_string(), item.key.clone()), content);
                    assert_eq!(is_new, before.is_none());
                }
            }
            Effect::Thread { thread, has_older: true } => drop(self.have_older.insert(thread.id.to_string())),
            Effect::Thread { thread, .. } => drop(self.have_older.remove(&*thread.id)),
            Effect::Gone { what: Place::Artifact { id } } => assert!(self.artifacts.remove(&*id).is_some()),
            Effect::Gone { what: Place::Item { thread_id, key } } => {
                assert!(self.messages.remove(&(thread_id.to_string(), key)).is_some())
            }
            _ => {}
        }
    }

    fn counts(&self) -> HashMap<String, usize> {
        let texts = self.artifacts.values().map(Value::to_string).chain(self.messages.values().cloned());
        let mut counts = HashMap::new();
        words_in(&texts.collect::<String>()).for_each(|word| *counts.entry(word).or_default() += 1);
        counts
    }
}

fn words_in(text: &str) -> impl Iterator<Item = String> {
    text.split('<').skip(1).map(|rest| format!("<{}>", rest.split('>').next().unwrap()))
}

/// As the TypeScript driver does, with strings in UTF-16.
fn apply(data: &mut Value, change: DataChange) {
    fn at<'a>(data: &'a mut Value, path: &[Step]) -> &'a mut Value {
        path.iter().fold(data, |value, step| match step {
            Step::Key(key) => &mut value[key],
            Step::Index(index) => &mut value[index],
        })
    }
    match change {
        DataChange::Set { path, value } => *at(data, &path) = value,
        DataChange::Remove { .. } => panic!("nobody removes a key"),
        DataChange::Splice { path, start, end, value } => match (at(data, &path), value) {
            (Value::Array(items), Value::Array(new)) => drop(items.splice(start..end, new)),
            (Value::String(text), Value::String(new)) => {
                let mut units: Vec<_> = text.encode_utf16().collect();
                units.splice(start..end, new.encode_utf16());
                *text = String::from_utf16(&units).unwrap();
            }
            other => panic!("cannot splice {other:?}"),
        },
    }
}
