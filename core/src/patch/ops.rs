//! RFC 6902, with a bound on what a patch can build.

use json_patch::{
    AddOperation, CopyOperation, MoveOperation, PatchOperation, RemoveOperation, ReplaceOperation, TestOperation,
    jsonptr::{Pointer, PointerBuf},
};
use serde_json::Value;

use super::{MAX_PASSES, member, too_much_work};
use crate::{Limits, Object, Rejection, json::measure};

pub(super) fn apply(value: &mut Value, ops: &[Object], limits: Option<&Limits>) -> Result<(), Rejection> {
    let (mut copied, mut shifted) = ((0, 0), 0usize);
    for (index, raw) in ops.iter().enumerate() {
        let failed = |why: &dyn std::fmt::Display| {
            let (op, path) = (member(raw, "op"), member(raw, "path"));
            Rejection::patch_failed(format!("operation {index} ({op} {path}) failed: {why}"))
        };
        let op = read(raw).map_err(|error| failed(&error))?;
        if let Some(limits) = limits {
            check_growth(value, &op, limits, &mut copied)?;
            shifted = shifted.saturating_add(shifts(value, &op));
            if shifted / MAX_PASSES > limits.max_values() {
                return Err(too_much_work());
            }
        }
        json_patch::patch_unsafe(value, &[op]).map_err(|error| failed(&error.kind))?;
    }
    Ok(())
}

fn read(raw: &Object) -> Result<PatchOperation, String> {
    let pointer = |name: &str| {
        let pointer = raw.get(name).and_then(Value::as_str).and_then(|text| PointerBuf::parse(text).ok());
        pointer.ok_or_else(|| format!("`{name}` must be a JSON Pointer, such as /tasks/0"))
    };
    let (path, value) = (pointer("path")?, || raw.get("value").cloned().ok_or("`value` is missing"));
    Ok(match member(raw, "op") {
        "add" => PatchOperation::Add(AddOperation { path, value: value()? }),
        "remove" => PatchOperation::Remove(RemoveOperation { path }),
        "replace" => PatchOperation::Replace(ReplaceOperation { path, value: value()? }),
        "move" => PatchOperation::Move(MoveOperation { from: pointer("from")?, path }),
        "copy" => PatchOperation::Copy(CopyOperation { from: pointer("from")?, path }),
        "test" => PatchOperation::Test(TestOperation { path, value: value()? }),
        _ => return Err("`op` must be add, remove, replace, move, copy or test".into()),
    })
}

/// How many items of lists an operation moves along.
fn shifts(value: &Value, op: &PatchOperation) -> usize {
    let after = |path: &Pointer| {
        let (parent, index) = path.split_back()?;
        parent.resolve(value).ok()?.as_array()?.len().checked_sub(index.encoded().parse().ok()?)
    };
    match op {
        PatchOperation::Replace(_) | PatchOperation::Test(_) => 0,
        PatchOperation::Move(to) => after(&to.from).unwrap_or(0) + after(&to.path).unwrap_or(0),
        _ => after(op.path()).unwrap_or(0),
    }
}

/// Refuses an operation before it is applied. Only `copy` makes data that the patch does not
/// hold, so a budget for copies bounds memory and time whatever their number.
fn check_growth(
    value: &Value,
    op: &PatchOperation,
    limits: &Limits,
    copied: &mut (usize, usize),
) -> Result<(), Rejection> {
    let (placed, from_data) = match op {
        PatchOperation::Add(add) => (Some(&add.value), false),
        PatchOperation::Replace(replace) => (Some(&replace.value), false),
        PatchOperation::Copy(copy) => (copy.from.resolve(value).ok(), true),
        PatchOperation::Move(to) if to.path.count() > to.from.count() => (to.from.resolve(value).ok(), true),
        _ => (None, false),
    };
    let Some(placed) = placed.map(measure) else { return Ok(()) };
    if from_data {
        *copied = (copied.0 + placed.bytes, copied.1 + placed.values);
        limits.check_bytes("what the patch copies", copied.0)?;
        limits.check_values("what the patch copies", copied.1)?;
    }
    limits.check_depth("data", op.path().count() + placed.depth)
}
