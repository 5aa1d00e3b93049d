//! Runs: an agent's turns in a thread.
//!
//! Each thread has a `desk`, which commits with the messages that change it. The `planner` says
//! which turn a desk is owed, and `turns` and `ops` carry that out inside the writer. A `driver`
//! claims a turn and works it, and the `sweep` ends the turns whose driver is gone.

mod briefing;
mod calls;
mod conversing;
mod desk;
mod driver;
mod following;
mod history;
mod known;
mod ops;
mod planner;
mod runner;
mod turns;

pub(crate) use self::{
    conversing::{Said, converse},
    desk::{Claim, Desk},
    following::Goal,
    history::{NO_RESULT, check_transcript},
    known::Known,
    ops::{RunOp, apply, held},
    runner::{Runner, drive_new, sweep},
    turns::carry_out,
};
