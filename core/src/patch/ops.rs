//! RFC 6902, with a bound on what a patch can build.

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::Value;

use super::member;
use crate::{Limits, Object, Rejection, json::measure};

pub(super) fn apply(value: &mut Value, ops: &[Object], limits: Option<&Limits>) -> Result<(), Rejection> {
    let mut copied_bytes = 0;
    for (index, raw) in ops.iter().enumerate() {
        let failed = |why: &dyn std::fmt::Display| {
            let (op, path) = (member(raw, "op"), member(raw, "path"));
            Rejection::patch_failed(format!("operation {index} ({op} {path}) failed: {why}"))
        };
        let op = PatchOperation::deserialize(raw).map_err(|error| failed(&error))?;
        if let Some(limits) = limits {
            check_growth(value, &op, limits, &mut copied_bytes)?;
        }
        json_patch::patch_unsafe(value, &[op]).map_err(|error| failed(&error.kind))?;
    }
    Ok(())
}

/// Refuses an operation before it is applied. Only `copy` makes data that the patch does not
/// hold, so a budget for copies bounds memory and time whatever their number.
fn check_growth(value: &Value, op: &PatchOperation, limits: &Limits, copied: &mut usize) -> Result<(), Rejection> {
    let (placed, from_data) = match op {
        PatchOperation::Add(add) => (Some(&add.value), false),
        PatchOperation::Replace(replace) => (Some(&replace.value), false),
        PatchOperation::Copy(copy) => (value.pointer(copy.from.as_str()), true),
        PatchOperation::Move(to) if to.path.count() > to.from.count() => (value.pointer(to.from.as_str()), true),
        _ => (None, false),
    };
    let Some(placed) = placed.map(measure) else { return Ok(()) };
    if from_data {
        *copied += placed.bytes;
        limits.check_bytes("what the patch copies", *copied)?;
    }
    limits.check_depth("data", op.path().count() + placed.depth)
}
