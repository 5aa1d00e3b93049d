//! The surfaces. Each authenticates, translates to a call on a [`Workspace`](crate::Workspace),
//! and formats the answer. None holds a rule or a query.

mod chat;
mod event_stream;
mod extract;
mod guard;
mod listen;
mod mcp;
mod openapi;
mod ops;
mod refusal;
mod rest;
mod router;
mod socket;
mod sse;

pub use self::guard::HttpSettings;
pub(crate) use self::{openapi::document as openapi, refusal::no_route};

/// The slots in which [`Events`](crate::Events) keeps its encodings.
const WEBSOCKET: usize = 0;
const SSE: usize = 1;
