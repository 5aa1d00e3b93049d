//! The server's end of one connection, and the frames in flight on it.

use std::{collections::VecDeque, sync::Arc};

use artifactr_client::Handle;
use artifactr_core::{
    Actor, Limits, PROTOCOL,
    frame::{ClientFrame, Hello, ServerFrame, Welcome},
};

use crate::server::Server;

pub struct Connection {
    pub handle: Handle,
    pub up: VecDeque<String>,
    pub down: VecDeque<String>,
    /// It takes frames and delivers none, and neither end is told.
    pub stalled: bool,
    hello: Hello,
    /// How much of the log has been put on it, once it is greeted.
    sent: Option<usize>,
}

impl Connection {
    pub fn new(handle: Handle, hello: Hello) -> Self {
        Self { handle, up: VecDeque::new(), down: VecDeque::new(), stalled: false, hello, sent: None }
    }

    /// The server takes a frame, if one waits. Results may get ahead of events, as with a slow reader.
    pub fn serve(&mut self, server: &mut Server, actor: &Arc<Actor>, send_events: bool) {
        if self.sent.is_none() {
            return self.greet(server, actor);
        }
        match self.up.pop_front().map(|text| serde_json::from_str(&text).unwrap()) {
            Some(ClientFrame::Command(frame)) => {
                self.put(&ServerFrame::CommandResult(server.execute(actor, frame.command_id, &frame.command)))
            }
            Some(ClientFrame::Ping) => self.put(&ServerFrame::Pong),
            _ => {}
        }
        if send_events {
            self.send_events(server);
        }
    }

    pub fn is_idle(&self, server: &Server) -> bool {
        !self.stalled && self.up.is_empty() && self.down.is_empty() && self.sent == Some(server.log.len())
    }

    fn greet(&mut self, server: &Server, actor: &Arc<Actor>) {
        let after = self.hello.resume_after_seq as usize;
        let reset =
            after > 0 && server.log.get(after - 1).map(|event| &event.id) != self.hello.resume_after_id.as_ref();
        self.put(&ServerFrame::Welcome(Welcome {
            protocol: PROTOCOL.into(),
            workspace_id: "w".parse().unwrap(),
            head_seq: server.state.head_seq,
            head_event_id: server.state.head_event_id.clone(),
            reset,
            active_runs: Vec::new(),
            tenant: "acme".parse().unwrap(),
            actor: actor.clone(),
            access: Default::default(),
            limits: Limits::default(),
        }));
        self.down.push_back(r#"{"type":"a_later_frame","seq":1}"#.into());
        self.sent = Some(if reset { 0 } else { after });
        self.send_events(server);
        self.put(&ServerFrame::ReplayComplete { up_to_seq: server.state.head_seq });
    }

    fn send_events(&mut self, server: &Server) {
        for envelope in &server.log[self.sent.replace(server.log.len()).unwrap()..] {
            if envelope
                .scope()
                .zip(self.hello.threads.as_ref())
                .is_none_or(|(thread, followed)| followed.contains(thread))
            {
                self.put(&ServerFrame::Event(envelope.clone()));
            }
        }
    }

    fn put(&mut self, frame: &ServerFrame) {
        self.down.push_back(serde_json::to_string(frame).unwrap());
    }
}
