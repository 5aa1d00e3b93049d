//! The bounds on what one command may hold or build.

use macro_rules_attribute::apply;

use crate::{Rejection, json};

/// Sizes past which input is refused.
#[apply(wire)]
#[derive(Copy)]
pub struct Limits {
    /// The most bytes in a frame or request body, and in an artifact's data as JSON.
    pub max_bytes: usize,
    /// The deepest nesting of objects and arrays in a value.
    pub max_depth: usize,
    /// The most operations or text edits in a patch.
    pub max_patch_ops: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_bytes: 4 << 20, max_depth: 64, max_patch_ops: 10_000 }
    }
}

impl Limits {
    /// Refuses a value that is too large or too deep. `what` names it in the refusal.
    pub fn check(&self, what: &str, value: &serde_json::Value) -> Result<(), Rejection> {
        self.check_measure(what, json::measure(value))
    }

    /// As [`check`](Self::check), for a value that has been measured.
    pub fn check_measure(&self, what: &str, measure: json::Measure) -> Result<(), Rejection> {
        self.check_depth(what, measure.depth)?;
        self.check_bytes(what, measure.bytes)
    }

    /// Refuses a size past `max_bytes`.
    pub fn check_bytes(&self, what: &str, bytes: usize) -> Result<(), Rejection> {
        if bytes > self.max_bytes {
            return Err(Rejection::invalid(what, format!("is over the size limit of {} bytes", self.max_bytes)));
        }
        Ok(())
    }

    pub(crate) fn check_depth(&self, what: &str, depth: usize) -> Result<(), Rejection> {
        if depth > self.max_depth {
            return Err(Rejection::invalid(what, format!("is nested past the depth limit of {}", self.max_depth)));
        }
        Ok(())
    }
}
