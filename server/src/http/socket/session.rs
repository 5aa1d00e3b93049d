//! A socket after its handshake: one task that reads commands, and writes events and results.

use std::{
    pin::{Pin, pin},
    time::{Duration, SystemTime},
};

use artifactr_core::{
    CommandId,
    frame::{ClientFrame, CommandFrame, ServerFrame, close},
};
use serde::Deserialize;
use tokio::time::{Instant, Sleep};
use tungstenite::{Message, protocol::frame::coding::Control};

use super::wire::{Close, Out, Wire};
use crate::{Caller, Ended, Subscription, Workspace, workspace::Pipeline};

const PING_EVERY: Duration = Duration::from_secs(15);
/// A peer that has sent nothing for this long, not even a pong, is taken to be dead.
const DEAD_AFTER: Duration = Duration::from_secs(45);
/// A socket is not read while this much waits to be written to it, since each frame earns an answer.
const MAX_BACKLOG_BYTES: usize = 1 << 20;

pub(super) struct Session {
    workspace: Workspace,
    subscription: Subscription,
    pipeline: Pipeline,
    expires_at: Option<SystemTime>,
    /// Set while the sender is over its rate, and the socket is not read.
    pause: Option<Pin<Box<Sleep>>>,
    /// When the peer last showed a sign of life.
    heard_at: Instant,
    _counted: Counted,
}

impl Session {
    pub fn new(workspace: Workspace, subscription: Subscription, caller: &Caller) -> Self {
        let pipeline = Pipeline::new(workspace.clone());
        Self {
            workspace,
            subscription,
            pipeline,
            expires_at: caller.expires_at,
            pause: None,
            heard_at: Instant::now(),
            _counted: Counted::new(),
        }
    }

    pub async fn run(mut self: Box<Self>, wire: &mut Wire) -> Close {
        let Err(close) = self.exchange(wire).await;
        close
    }

    async fn exchange(&mut self, Wire { input, out }: &mut Wire) -> Result<std::convert::Infallible, Close> {
        let mut timer = pin!(tokio::time::sleep(self.until_next_check()));
        loop {
            self.gather(out).await?;
            let (blocked, reading) = (
                !out.is_empty(),
                self.pause.is_none() && self.pipeline.has_room() && out.backlog() < MAX_BACKLOG_BYTES,
            );
            let taking_results = self.takes_results(out);
            tokio::select! {
                biased;
                () = &mut timer => {
                    self.check(out, reading)?;
                    timer.as_mut().reset(Instant::now() + self.until_next_check());
                }
                message = input.next(), if reading => Box::pin(self.take(message?, out)).await,
                written = out.write(), if blocked => written.map_err(|_| Close::Silently)?,
                ended = self.subscription.overflowed(), if blocked => return Err(ended.into()),
                () = self.subscription.changed(), if !blocked => {}
                () = self.pipeline.changed(), if taking_results => {}
                Some(()) = futures_util::future::OptionFuture::from(self.pause.as_mut()) => self.pace(self.workspace.count_frame()),
            }
        }
    }

    fn takes_results(&self, out: &Out) -> bool {
        out.backlog() < MAX_BACKLOG_BYTES && !self.subscription.is_replaying()
    }

    /// Queues what there is to send. Results are taken first and sent last, so that a command's
    /// events reach a client that keeps up before its result does.
    async fn gather(&mut self, out: &mut Out) -> Result<(), Close> {
        let results = if self.takes_results(out) { self.pipeline.take().map_err(Ended::Outage)? } else { Vec::new() };
        if out.is_empty() {
            self.subscription.pull().await?.iter().for_each(|delivery| out.deliver(delivery));
        }
        for done in results {
            out.frame(&ServerFrame::CommandResult(done.result));
            done.watch.into_iter().for_each(|run_id| self.subscription.watch(run_id));
        }
        Ok(())
    }

    async fn take(&mut self, message: Message, out: &mut Out) {
        self.heard_at = Instant::now();
        let error = |message: &str, command_id| ServerFrame::Error { message: message.into(), command_id };
        match message {
            Message::Text(text) => match self.workspace.cell().node.intake.read(self.workspace.tenant(), &text).await {
                Ok((ClientFrame::Command(CommandFrame { command_id, command }), room)) => {
                    self.pace(self.workspace.admit(&command));
                    return self.pipeline.send(command, command_id, text.len(), room);
                }
                Ok((ClientFrame::Ping, _)) => out.frame(&ServerFrame::Pong),
                Ok((ClientFrame::Presence { data }, _)) => {
                    self.subscription
                        .show(data)
                        .unwrap_or_else(|rejection| out.frame(&error(rejection.message(), None)));
                }
                Ok((ClientFrame::Hello(_), _)) => out.frame(&error("`hello` comes once, as the first frame", None)),
                Err(rejection) => out.frame(&error(rejection.message(), command_id_in(&text))),
            },
            Message::Binary(_) => out.frame(&error("frames are JSON text, not binary", None)),
            Message::Ping(payload) => out.control(Control::Pong, &payload),
            _ => {}
        }
        self.pace(self.workspace.count_frame());
    }

    /// Pauses if the last frame could not be counted against its sender's rate yet.
    fn pace(&mut self, counted: Result<(), Duration>) {
        self.pause = counted.err().map(|wait| Box::pin(tokio::time::sleep(wait)));
    }

    fn until_next_check(&self) -> Duration {
        self.expires_at
            .map_or(PING_EVERY, |at| at.duration_since(SystemTime::now()).unwrap_or_default().min(PING_EVERY))
    }

    /// Silence counts only while the socket is being read and nothing waits to be written: a
    /// client that is slow to take a replay gets its pings late, and one that takes nothing is
    /// dropped by the write timeout.
    fn check(&mut self, out: &mut Out, reading: bool) -> Result<(), Close> {
        if self.expires_at.is_some_and(|at| at <= SystemTime::now()) {
            return Err(Close::new(close::UNAUTHENTICATED, "the token has expired; reconnect with a new one"));
        }
        if !reading || !out.is_empty() {
            self.heard_at = Instant::now();
        } else if self.heard_at.elapsed() >= DEAD_AFTER {
            return Err(Close::Silently);
        }
        out.control(Control::Ping, &[]);
        Ok(())
    }
}

/// The id of a command that cannot be understood, so that its sender knows which one it was.
fn command_id_in(text: &str) -> Option<CommandId> {
    #[derive(Deserialize)]
    struct Identified {
        command_id: CommandId,
    }
    serde_json::from_str(text).ok().map(|frame: Identified| frame.command_id)
}

/// Keeps the count of open sockets.
struct Counted;

impl Counted {
    fn new() -> Self {
        metrics::gauge!("artifactr_sockets").increment(1);
        Self
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        metrics::gauge!("artifactr_sockets").decrement(1);
    }
}
