//! The bounds on what one command may hold or build.

use macro_rules_attribute::apply;

use crate::{
    Rejection,
    json::{self, Inexact},
};

/// Sizes past which input is refused.
#[apply(wire)]
#[derive(Copy)]
pub struct Limits {
    /// The most bytes in a frame or request body, and in an artifact's data as JSON. These may hold an eighth as many values.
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
        self.weigh(what, value).map(drop)
    }

    /// As [`check`](Self::check), and returns about how many bytes the value has.
    pub fn weigh(&self, what: &str, value: &serde_json::Value) -> Result<usize, Rejection> {
        let rough = json::measure_roughly(value);
        self.check_depth(what, rough.depth)?;
        self.check_values(what, rough.values)?;
        if json::has_reserved_key(value) {
            return Err(refuse(what, Inexact::Key));
        }
        let bytes = if rough.bytes <= self.max_bytes / 6 { rough.bytes } else { json::measure(value).bytes };
        self.check_bytes(what, bytes).map(|()| bytes)
    }

    /// Refuses a frame or a body that would cost too much to parse, or would not parse exactly.
    /// Its depth may be a little more than data's, for the levels that wrap the data.
    pub fn check_text(&self, what: &str, text: &str) -> Result<json::Measure, Rejection> {
        const WRAPPING: usize = 12;
        let measure = json::scan(text).map_err(|inexact| refuse(what, inexact))?;
        self.check_depth(what, measure.depth.saturating_sub(WRAPPING))?;
        self.check_values(what, measure.values).map(|()| measure)
    }

    /// The most values in a frame, a body or an artifact.
    pub fn max_values(&self) -> usize {
        self.max_bytes / 8
    }

    pub(crate) fn check_values(&self, what: &str, values: usize) -> Result<(), Rejection> {
        let limit = self.max_values();
        if values > limit {
            return Err(Rejection::invalid(what, format!("is over the size limit of {limit} values")));
        }
        Ok(())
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

fn refuse(what: &str, inexact: Inexact<'_>) -> Rejection {
    let cause = match inexact {
        Inexact::Integer(number) => {
            format!("the integer {} does not fit 64 bits; send it as a string", json::excerpt(number, 40))
        }
        Inexact::Key => format!("the key {} is reserved", json::RESERVED_KEY),
    };
    Rejection::invalid(what, cause)
}
