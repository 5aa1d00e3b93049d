//! Where an agent writes as it works.

use std::sync::Arc;

use artifactr_core::{ArtifactId, Data, LiveEvent, PartKind};
use serde_json::Value;

use super::{Failure, Reason};
use crate::{cluster::Relayed, feed::LiveRun, workspace::Cell};

/// The live output of one reply. Writing never waits for a viewer.
pub struct Output {
    cell: Arc<Cell>,
    live: Arc<LiveRun>,
    first_part: u32,
    parts: Vec<Written>,
    bytes: usize,
}

/// A tool call whose arguments are being streamed.
#[derive(Clone, Copy, Debug)]
pub struct CallPart(usize);

struct Written {
    kind: PartKind,
    text: String,
    units: usize,
    ended: bool,
}

impl Output {
    pub(crate) fn new(cell: Arc<Cell>, live: Arc<LiveRun>, first_part: u32) -> Self {
        Self { cell, live, first_part, parts: Vec::new(), bytes: 0 }
    }

    /// Adds to the reply's text. It fails once the reply is past the size limit.
    pub fn text(&mut self, delta: &str) -> Result<(), Failure> {
        self.write(PartKind::Text, delta)
    }

    /// Adds to the reasoning that viewers may see. It is not stored.
    pub fn thinking(&mut self, delta: &str) -> Result<(), Failure> {
        self.write(PartKind::Thinking, delta)
    }

    /// Ends the current text or reasoning, so that what follows is a message of its own.
    pub fn end_part(&mut self) {
        if let Some(last) = self.parts.len().checked_sub(1).filter(|last| self.parts[*last].kind != PartKind::ToolCall)
        {
            self.end(last);
        }
    }

    /// Shows that a tool call is being written. The call itself goes in the reply.
    pub fn start_call(&mut self, tool_name: &str) -> CallPart {
        CallPart(self.start(PartKind::ToolCall, Some(artifactr_core::json::excerpt(tool_name, 256))))
    }

    /// Shows more of a tool call's arguments.
    pub fn arguments(&mut self, call: CallPart, delta: &str) -> Result<(), Failure> {
        self.extend(call.0, delta)
    }

    /// Shows an artifact as the agent is about to write it, in place of its draft before.
    pub fn draft(&self, kind: &str, artifact_id: Option<ArtifactId>, data: Data) -> Result<(), Failure> {
        self.check(&data)?;
        self.emit(LiveEvent::Draft { kind: kind.into(), data, artifact_id });
        Ok(())
    }

    /// Shows anything else to the run's viewers.
    pub fn app_live(&self, name: &str, data: Value) -> Result<(), Failure> {
        self.check(&data)?;
        self.emit(LiveEvent::AppLive { name: name.into(), data });
        Ok(())
    }

    /// Whether viewers have seen nothing of this reply, so that it can be started over.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Ends every part. Returns the text parts with their numbers, and the next free number.
    pub(crate) fn finish(mut self) -> (Vec<(u32, String)>, u32) {
        (0..self.parts.len()).for_each(|index| self.end(index));
        let next_part = self.number(self.parts.len());
        let parts = (self.first_part..).zip(self.parts).filter(|(_, part)| part.kind == PartKind::Text);
        (parts.map(|(number, part)| (number, part.text)).collect(), next_part)
    }

    fn write(&mut self, kind: PartKind, delta: &str) -> Result<(), Failure> {
        let index = match self.parts.last() {
            _ if delta.is_empty() => return Ok(()),
            Some(last) if last.kind == kind && !last.ended => self.parts.len() - 1,
            _ => self.start(kind, None),
        };
        self.extend(index, delta)
    }

    fn start(&mut self, kind: PartKind, tool_name: Option<String>) -> usize {
        self.end_part();
        self.emit(LiveEvent::PartStarted { part: self.number(self.parts.len()), part_kind: kind, tool_name });
        self.parts.push(Written { kind, text: String::new(), units: 0, ended: false });
        // A part costs more than its text, so endless empty ones reach the limit too.
        self.bytes += 1024;
        self.parts.len() - 1
    }

    /// Counts bytes of the reply against the size limit.
    pub(super) fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes += bytes;
        let max_bytes = self.cell.node.limits.max_bytes;
        if self.bytes > max_bytes {
            return Err(Failure::new(
                Reason::OutputLimit,
                format!("the reply went past the size limit of {max_bytes} bytes"),
            ));
        }
        Ok(())
    }

    fn extend(&mut self, index: usize, delta: &str) -> Result<(), Failure> {
        self.count(delta.len())?;
        let number = self.number(index);
        let Some(part) = self.parts.get_mut(index).filter(|_| !delta.is_empty()) else { return Ok(()) };
        let event = LiveEvent::delta(part.kind, number, delta.into(), part.units);
        part.text += delta;
        part.units += delta.encode_utf16().count();
        self.emit(event);
        Ok(())
    }

    fn end(&mut self, index: usize) {
        if !std::mem::replace(&mut self.parts[index].ended, true) {
            self.emit(LiveEvent::PartEnded { part: self.number(index) });
        }
    }

    fn number(&self, index: usize) -> u32 {
        self.first_part + index as u32
    }

    fn check(&self, data: &Value) -> Result<(), Failure> {
        let limits = self.cell.node.limits.core();
        limits.check("the live data", data).map_err(|refusal| Failure::new(Reason::OutputLimit, refusal.message()))
    }

    fn emit(&self, event: LiveEvent) {
        self.live.emit(&event);
        let LiveRun { run_id, thread_id, .. } = &*self.live;
        self.cell.node.relay(|| Relayed::Live(self.cell.key.clone(), run_id.clone(), thread_id.clone(), event));
    }
}
