//! The `artifactr.v1` protocol as pure code: no I/O, clock or randomness, so the server and the
//! browser run the same patches, merges and fold.
//!
//! [`rules::decide`] turns a [`Command`] into [`Event`]s, and [`State::apply`] folds those events
//! into the state that the next command is decided against.

/// Derives how a type is written, so that its JSON, its schema and its TypeScript declaration cannot disagree.
macro_rules! written {
    ($($item:tt)*) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
        $($item)*
    };
}

/// A type that is written and read as an object.
macro_rules! wire {
    ($($item:tt)*) => {
        written! { $($item)* }
        $crate::reading::read_as_object! { $($item)* }
    };
}

/// An enum that is written and read as a string.
macro_rules! word {
    ($($item:tt)*) => {
        written! { #[derive(Copy, serde::Deserialize)] #[serde(rename_all = "snake_case")] $($item)* }
        $crate::reading::read_as_word! { $($item)* }
    };
}

mod actor;
pub mod command;
pub mod diff;
mod entity;
pub mod event;
pub mod frame;
mod ids;
pub mod json;
mod limits;
mod live;
pub mod merge;
mod outcome;
mod patch;
mod rejection;
pub mod rules;
mod state;

pub use actor::{Access, Actor};
#[doc(hidden)]
pub use artifactr_reading as reading;
pub use command::{Change, Command};
pub use entity::*;
pub use event::{Envelope, Event};
pub use ids::*;
pub use json::{Data, Object};
pub use limits::Limits;
pub use live::{LiveEvent, Part, PartKind, Parts};
pub use outcome::{CommandResult, Outcome};
pub use patch::{Patch, TextEdit};
pub use rejection::{Entity, FieldError, Rejection};
pub use state::{Keyed, State, Table};

/// A map in the order of insertion.
pub type Map<K, V> = indexmap::IndexMap<K, V, Hasher>;

#[cfg(not(target_family = "wasm"))]
type Hasher = std::hash::RandomState;
/// In wasm the standard hasher has no secret either, and is larger and several times slower.
#[cfg(target_family = "wasm")]
type Hasher = rustc_hash::FxBuildHasher;

/// The protocol's name, in `hello` and as the WebSocket subprotocol.
pub const PROTOCOL: &str = "artifactr.v1";
