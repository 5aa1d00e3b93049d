//! Frames, as the server and the client read them.

use std::sync::Arc;

use artifactr_client::{Effect, Input, Machine, Options};
use artifactr_core::{
    Actor, Artifact, Command, Envelope, EventId, Limits, State,
    frame::ClientFrame,
    rules::{self, Context, Need, Past},
};

/// Gives each line to a workspace and to a client, as a frame.
pub fn frame(input: &str) -> bool {
    let (mut workspace, (mut client, connection)) = (Workspace::default(), connected_client());
    for (index, line) in input.lines().enumerate() {
        if let Some(ClientFrame::Command(frame)) = read(line) {
            workspace.execute(&frame.command, if index % 2 == 0 { "even" } else { "odd" });
        }
        client.frame(connection, line, 0);
        client.flush(0);
    }
    workspace.state.head_seq > 0 || client.cache().is_some()
}

/// What is read is written so that it reads back the same.
fn read(text: &str) -> Option<ClientFrame> {
    Limits::default().check_text("body", text).ok()?;
    let frame: ClientFrame = serde_json::from_str(text).ok()?;
    let written = serde_json::to_string(&frame).expect("a frame can be written");
    assert_eq!(serde_json::from_str(&written).ok().as_ref(), Some(&frame));
    Some(frame)
}

#[derive(Default)]
struct Workspace {
    state: State,
    /// The fold of the events as they are stored, which a restart would give.
    reloaded: State,
    revisions: Vec<Arc<Artifact>>,
}

impl Workspace {
    fn execute(&mut self, command: &Command, user: &str) {
        let actor = Arc::new(Actor::User { id: user.parse().expect("an id"), name: None });
        let needs = rules::needs(&self.state, command);
        let needed = self.revisions.iter().filter(|old| needs.contains(&Need::Revision(old.id.clone(), old.version)));
        let past = Past { revisions: needed.map(|old| (old.version, old.data.clone())).collect(), ..Past::default() };
        let cx = Context {
            state: &self.state,
            past: &past,
            types: &rules::Untyped,
            limits: &Limits { max_bytes: 64 << 10, ..Limits::default() },
            actor: &actor,
            access: Default::default(),
            entropy: &|| self.state.head_seq.into(),
        };
        let Ok(decision) = rules::decide(cx, command) else { return };
        for event in decision.events {
            let seq = self.state.head_seq + 1;
            let envelope = Envelope {
                seq,
                id: EventId::generate(seq.into()),
                ts: String::new(),
                workspace_id: "w".parse().expect("an id"),
                thread_id: event.origin().0.cloned(),
                run_id: None,
                actor: actor.clone(),
                traceparent: None,
                command_id: None,
                event,
            };
            self.state.apply_with(&envelope, decision.patched.clone()).expect("a decided event applies");
            let stored = serde_json::to_string(&envelope).expect("an event can be written");
            let stored = serde_json::from_str(&stored).expect("a stored event can be read");
            self.reloaded.apply(&stored).expect("a stored event applies");
        }
        assert_eq!(self.reloaded.snapshot(), self.state.snapshot());
        self.revisions.extend(self.state.artifacts.changed().cloned());
        self.state.settle();
        self.reloaded.settle();
    }
}

/// A client that has loaded an empty workspace, and waits for the welcome.
fn connected_client() -> (Machine, u32) {
    let mut client = Machine::new(Options {
        threads: None,
        presence: true,
        transport: None,
        token_refreshes: false,
        outbox_limit: 1,
        seed: 0,
    });
    client.watch("t".parse().expect("an id"));
    client.input(Input::Start, 0);
    let Some(Effect::Fetch { request, .. }) = client.flush(0).into_iter().next() else { panic!("it does not load") };
    let body = serde_json::to_string(&State::default().snapshot()).expect("a snapshot can be written");
    client.input(Input::Fetched { request, status: 200, body }, 0);
    let connection = client.flush(0).into_iter().find_map(|effect| match effect {
        Effect::OpenSocket { connection, .. } => Some(connection),
        _ => None,
    });
    (client, connection.expect("it connects"))
}
