//! Chat protocols that send a whole conversation and stream one reply: AG-UI and Vercel AI.
//!
//! Both take only what is new from a request (`runs::converse`), and tell one run to its end (`story`).

pub(super) mod ag_ui;
mod intake;
mod story;
mod ui_chunks;
pub(super) mod vercel;
