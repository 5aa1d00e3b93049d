//! How a thread's items cross to the driver. A client may catch up on thousands at once, and
//! field names and repeated actors would be half the cost of writing and reading them.

use std::sync::Arc;

use artifactr_core::{Actor, RunId, ThreadId};
use serde::{Serialize, Serializer};

use crate::{Effect, Item, ItemBody};

/// How many of the latest actors an item's own is looked for among.
const RECENT_ACTORS: usize = 8;

/// An item as the driver is told of it.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(as = "Cells<'static>"))]
pub struct Row {
    pub is_new: bool,
    pub item: Arc<Item>,
    actor: usize,
}

/// Whether the item is new, its key, its order, its actor's place in `actors`, its run, its time and its body.
#[derive(Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
struct Cells<'a>(bool, &'a String, u64, usize, &'a Option<RunId>, &'a Option<String>, &'a ItemBody);

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Item { key, order, actor: _, run_id, ts, body } = &*self.item;
        Cells(self.is_new, key, *order, self.actor, run_id, ts, body).serialize(serializer)
    }
}

/// Tells the driver of an item: in the last effect, if that is about the same thread's items.
pub fn push(out: &mut Vec<Effect>, thread: &ThreadId, item: &Arc<Item>, is_new: bool) {
    if !matches!(out.last(), Some(Effect::Items { thread_id, .. }) if thread_id == thread) {
        out.push(Effect::Items { thread_id: thread.clone(), actors: Vec::new(), rows: Vec::new() });
    }
    if let Some(Effect::Items { actors, rows, .. }) = out.last_mut() {
        rows.push(Row { is_new, item: item.clone(), actor: place_of(&item.actor, actors) });
    }
}

fn place_of(actor: &Arc<Actor>, actors: &mut Vec<Arc<Actor>>) -> usize {
    (0..actors.len()).rev().take(RECENT_ACTORS).find(|at| actors[*at] == *actor).unwrap_or_else(|| {
        actors.push(actor.clone());
        actors.len() - 1
    })
}
