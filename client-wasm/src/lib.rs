//! The `artifactr.v1` client, as a state machine with no I/O.
//!
//! A driver gives the [`Machine`] [`Input`]s and the time, and carries out the [`Effect`]s that it
//! returns. The view is never undone: it is always the confirmed state with the outbox on top.

/// Derives what a type needs to be stored and read back.
macro_rules! stored {
    ($($item:tt)*) => {
        #[derive(serde::Serialize)]
        $($item)*
        artifactr_core::reading::read_as_object! { $($item)* }
    };
}

/// Derives what a type needs to go out to the driver.
macro_rules! outgoing {
    ($($item:tt)*) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        #[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
        $($item)*
    };
}

/// Derives what a type needs to cross to or from the driver.
macro_rules! crossing {
    ($($item:tt)*) => {
        outgoing! { $($item)* }
        artifactr_core::reading::read_as_object! { $($item)* }
    };
}

/// Derives what an enum needs to cross as a string.
macro_rules! word {
    ($($item:tt)*) => {
        outgoing! { #[derive(Copy)] #[serde(rename_all = "snake_case")] $($item)* }
        artifactr_core::reading::read_as_word! { $($item)* }
    };
}

mod api;
mod bindings;
mod delta;
mod entry;
mod link;
mod machine;
mod numbers;
mod outbox;
mod overlay;
mod replica;
mod rows;
mod timeline;
mod view;

use artifactr_core::{Map, json::to_text as to_json, reading::from_str as from_json};

pub use api::*;
pub use delta::{DataChange, Step};
pub use machine::Machine;
pub use rows::Row;
pub use timeline::{Item, ItemBody, Progress};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;
