//! A running run's output so far: merged, bounded, and readable from any point.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use artifactr_core::{LiveEvent, PartKind, Parts, RunId, ThreadId, json::measure};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};

use super::Watchers;

/// Past either bound the oldest output is dropped, and a late watcher does without it.
const MAX_BYTES: usize = 4 << 20;
const MAX_ITEMS: usize = 256;
const KEPT_AFTER_CLOSE: Duration = Duration::from_secs(10);

pub(crate) struct LiveRun {
    pub run_id: RunId,
    pub thread_id: ThreadId,
    output: Mutex<Output>,
    /// Whether a driver on this node is at work on the run.
    driven: AtomicBool,
    closed: CancellationToken,
}

#[derive(Default)]
struct Output {
    parts: Parts,
    part_bytes: usize,
    /// Drafts and the application's frames, each with its number and size.
    extras: VecDeque<(u64, usize, LiveEvent)>,
    /// Counts the changes, so that a reader can tell at once that there are none.
    version: u64,
    changed_at: Option<Instant>,
    watchers: Watchers,
}

/// How much of a run's output a reader has had.
#[derive(Default)]
pub(crate) struct LiveCursor {
    version: u64,
    parts: Vec<Sent>,
}

#[derive(Clone, Copy)]
struct Sent {
    part: u32,
    bytes: usize,
    units: usize,
    ended: bool,
}

impl LiveRun {
    pub(super) fn new(run_id: RunId, thread_id: ThreadId) -> Self {
        Self { run_id, thread_id, output: Mutex::default(), driven: false.into(), closed: CancellationToken::new() }
    }

    /// Adds to the output and wakes its readers.
    pub fn emit(&self, event: &LiveEvent) {
        let mut output = self.output.lock();
        output.version += 1;
        output.changed_at = Some(Instant::now());
        match event {
            LiveEvent::Draft { data, .. } => output.keep_extra(event, measure(data).bytes),
            LiveEvent::AppLive { data, .. } => output.keep_extra(event, measure(data).bytes),
            _ => output.keep_part(event),
        }
        output.watchers.wake();
    }

    /// Adds what may have been added before. Parts have offsets, which make a repeat harmless.
    pub fn fill_in(&self, event: &LiveEvent) {
        if !self.output.lock().extras.iter().any(|(.., kept)| kept == event) {
            self.emit(event);
        }
    }

    /// Completes a text part from the message that holds it, in case some of it is still on its
    /// way from another node.
    pub(super) fn settle(&self, part: u32, text: &str) {
        self.emit(&LiveEvent::PartStarted { part, part_kind: PartKind::Text, tool_name: None });
        self.emit(&LiveEvent::TextDelta { part, delta: text.into(), offset: 0 });
        self.emit(&LiveEvent::PartEnded { part });
    }

    /// What `cursor` has not had yet, with one delta for each part.
    pub fn read(&self, cursor: &mut LiveCursor) -> Vec<LiveEvent> {
        let (output, mut events) = (self.output.lock(), Vec::new());
        if cursor.version == output.version {
            return events;
        }
        let mut sent_now = Vec::with_capacity(output.parts.0.len());
        for part in &output.parts.0 {
            let sent = cursor.parts.binary_search_by_key(&part.part, |sent| sent.part).ok().map(|at| cursor.parts[at]);
            let sent = sent.unwrap_or_else(|| {
                events.push(LiveEvent::PartStarted {
                    part: part.part,
                    part_kind: part.kind,
                    tool_name: part.tool_name.clone(),
                });
                Sent { part: part.part, bytes: 0, units: 0, ended: false }
            });
            if let Some(unsent) = part.text.get(sent.bytes..).filter(|unsent| !unsent.is_empty()) {
                events.push(LiveEvent::delta(part.kind, part.part, unsent.into(), sent.units));
            }
            if part.ended && !sent.ended {
                events.push(LiveEvent::PartEnded { part: part.part });
            }
            sent_now.push(Sent { part: part.part, bytes: part.text.len(), units: part.length, ended: part.ended });
        }
        events.extend(output.extras.iter().filter(|extra| extra.0 > cursor.version).map(|extra| extra.2.clone()));
        *cursor = LiveCursor { version: output.version, parts: sent_now };
        events
    }

    /// The text parts from `first` on, each with its number.
    pub fn text_from(&self, first: u32) -> Vec<(u32, String)> {
        let output = self.output.lock();
        let said = output.parts.0.iter().filter(|part| part.part >= first && part.kind == PartKind::Text);
        said.map(|part| (part.part, part.text.clone())).collect()
    }

    pub(super) fn watch(&self, waker: &Arc<Notify>) {
        self.output.lock().watchers.add(waker);
    }

    /// Whether output came lately enough for the run to be still going.
    pub fn is_recent(&self) -> bool {
        self.output.lock().changed_at.is_some_and(|at| at.elapsed() < Duration::from_secs(600))
    }

    /// Marks whether a driver is at work, and returns whether one was.
    pub fn set_driven(&self, driven: bool) -> bool {
        self.driven.swap(driven, Ordering::AcqRel)
    }

    pub fn is_driven(&self) -> bool {
        self.driven.load(Ordering::Acquire)
    }

    /// Subscribers that are a little behind still get the output. One that is far behind must not keep it in memory.
    pub(super) fn close(self: &Arc<Self>) {
        self.closed.cancel();
        let live = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_AFTER_CLOSE).await;
            live.upgrade().into_iter().for_each(|live| *live.output.lock() = Output::default());
        });
    }

    /// Resolves once the log shows the run paused or ended, whoever did that.
    pub fn closed(&self) -> WaitForCancellationFuture<'_> {
        self.closed.cancelled()
    }
}

impl Output {
    fn keep_part(&mut self, event: &LiveEvent) {
        self.part_bytes += self.parts.apply(event);
        while (self.part_bytes > MAX_BYTES || self.parts.0.len() > MAX_ITEMS) && self.parts.0.len() > 1 {
            self.part_bytes -= self.parts.0.remove(0).text.len();
        }
    }

    fn keep_extra(&mut self, event: &LiveEvent, bytes: usize) {
        if let LiveEvent::Draft { kind: new_kind, artifact_id: new_id, .. } = event {
            self.extras.retain(|(.., old)| {
                !matches!(old, LiveEvent::Draft { kind, artifact_id, .. } if kind == new_kind && artifact_id == new_id)
            });
        }
        self.extras.push_back((self.version, bytes, event.clone()));
        while self.extras.len() > MAX_ITEMS || self.extras.iter().map(|extra| extra.1).sum::<usize>() > MAX_BYTES {
            self.extras.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_that_is_relayed_again_is_shown_once() {
        let live = LiveRun::new("run".parse().unwrap(), "thread".parse().unwrap());
        let [seen, missed] = ["seen", "missed"].map(|name| LiveEvent::AppLive { name: name.into(), data: 1.into() });
        live.emit(&seen);
        live.fill_in(&seen);
        live.fill_in(&missed);
        assert_eq!(live.read(&mut LiveCursor::default()), [seen, missed]);
    }
}
