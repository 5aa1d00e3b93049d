//! Patches: the two ways to say how data changes.

mod ops;
mod text;

use macro_rules_attribute::apply;
use serde_json::Value;

pub(crate) use self::text::find_anchor;
use crate::{Data, Limits, Object, Rejection, json::excerpt};

/// How many times a patch may go through the largest data. Every client replays it, so its steps alone are no bound.
const MAX_PASSES: usize = 256;

fn too_much_work() -> Rejection {
    Rejection::invalid("patch", "has too many steps for data this large; split it, or replace the part whole")
}

/// A change to an artifact's data.
#[apply(wire)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Patch {
    /// RFC 6902 operations.
    JsonPatch { ops: Vec<Object> },
    /// Replacements in one text field, applied in order.
    TextEdits {
        #[serde(default = "text")]
        #[cfg_attr(feature = "typescript", ts(as = "Option<String>", optional))]
        field: String,
        #[cfg_attr(feature = "schema", schemars(length(min = 1)))]
        edits: Vec<TextEdit>,
    },
}

/// Replaces `old`, which must occur exactly once. An empty `old` writes into an empty field.
#[apply(wire)]
pub struct TextEdit {
    pub old: String,
    pub new: String,
}

#[cfg(feature = "schema")]
fn text() -> String {
    "text".into()
}

impl Patch {
    /// The data after this patch. It is refused as soon as it outgrows `limits`.
    pub fn apply(&self, data: &Data, limits: &Limits) -> Result<Value, Rejection> {
        self.check(limits)?;
        let mut value = Value::clone(data);
        self.apply_in_place(&mut value, Some(limits))?;
        Ok(value)
    }

    /// Applies a patch from the log, which is past the limits' reach: they may have been wider once.
    /// If it fails, `data` is left part-way.
    pub fn replay(&self, data: &mut Data) -> Result<(), Rejection> {
        self.apply_in_place(data.to_mut(), None)
    }

    /// Applies the patch to any JSON value. If it fails, `value` is left part-way.
    pub fn apply_in_place(&self, value: &mut Value, limits: Option<&Limits>) -> Result<(), Rejection> {
        match self {
            Self::JsonPatch { ops } => ops::apply(value, ops, limits),
            Self::TextEdits { field, edits } => text::apply(value, field, edits, limits),
        }
    }

    /// Refuses a patch that is itself past `limits`, since it is logged even where it is not applied.
    pub fn check(&self, limits: &Limits) -> Result<(), Rejection> {
        if self.steps() > limits.max_patch_ops {
            return Err(Rejection::invalid("patch", format!("is over the limit of {} steps", limits.max_patch_ops)));
        }
        match self {
            Self::JsonPatch { ops } => ops.iter().flat_map(Object::values).try_for_each(|v| limits.check("patch", v)),
            Self::TextEdits { .. } => Ok(()),
        }
    }

    /// How many operations or edits it holds.
    pub fn steps(&self) -> usize {
        match self {
            Self::JsonPatch { ops } => ops.len(),
            Self::TextEdits { edits, .. } => edits.len(),
        }
    }

    /// The paths that its `test` operations look at.
    pub(crate) fn tested_paths(&self) -> impl Iterator<Item = &str> {
        self.ops("test").map(|op| member(op, "path"))
    }

    /// Whether it can make data that it does not hold.
    pub(crate) fn copies(&self) -> bool {
        self.ops("copy").next().is_some()
    }

    fn ops(&self, name: &'static str) -> impl Iterator<Item = &Object> {
        let ops = if let Self::JsonPatch { ops } = self { ops.as_slice() } else { &[] };
        ops.iter().filter(move |op| member(op, "op") == name)
    }

    /// A line that says what it does, for an edit that came with none.
    pub fn summary(&self) -> String {
        const NAMED: usize = 3;
        match self {
            Self::TextEdits { field, edits } if edits.len() == 1 => format!("edited {field}"),
            Self::TextEdits { field, edits } => format!("edited {field} in {} places", edits.len()),
            Self::JsonPatch { ops } => {
                let name = |op| format!("{} {}", member(op, "op"), excerpt(member(op, "path"), 80));
                let named = ops.iter().take(NAMED).map(name).collect::<Vec<_>>().join(", ");
                if ops.len() > NAMED { format!("{named} and {} more", ops.len() - NAMED) } else { named }
            }
        }
    }
}

fn member<'a>(op: &'a Object, name: &str) -> &'a str {
    op.get(name).and_then(Value::as_str).unwrap_or_default()
}
