//! Export and import: workspaces' journals as JSON lines. All else is rebuilt from those.
//!
//! A file is a `format` line; then for each workspace a `workspace` line and its `row`s; then an
//! `end` line with the counts, without which it is known to be cut.

mod export;
mod import;

use std::fmt;

use artifactr_core::ThreadId;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(crate) use self::{export::export, import::import};
use crate::store::{Kind, WorkspaceKey};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Line<'a> {
    Format(u32),
    Workspace(WorkspaceKey),
    Row {
        kind: Kind,
        #[serde(skip_serializing_if = "Option::is_none")]
        thread_id: Option<ThreadId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        command_key: Option<String>,
        #[serde(borrow, skip_serializing_if = "Option::is_none")]
        result: Option<&'a RawValue>,
        #[serde(borrow, skip_serializing_if = "Option::is_none")]
        body: Option<&'a RawValue>,
    },
    End(Progress),
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    workspaces: u64,
    events: u64,
    rows: u64,
}

impl Progress {
    fn count(&mut self, kind: Kind) {
        (self.rows, self.events) = (self.rows + 1, self.events + u64::from(kind.is_event()));
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plural = |count| if count == 1 { "" } else { "s" };
        write!(
            f,
            "{} event{} of {} workspace{}",
            self.events,
            plural(self.events),
            self.workspaces,
            plural(self.workspaces)
        )
    }
}
