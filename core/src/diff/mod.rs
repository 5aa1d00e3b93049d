//! Turns two versions of some data into a small patch.

mod anchors;
pub(crate) mod hunks;

use serde_json::Value;

use self::hunks::Hunk;
pub use self::hunks::common_ends;
use crate::{Object, Patch, json::pointer_to};

/// A patch that turns `before` into exactly `after`: anchored edits if one text field changed,
/// and RFC 6902 operations otherwise.
pub fn between(before: &Value, after: &Value) -> Patch {
    if let Some((field, old, new)) = sole_text_change(before, after) {
        return Patch::TextEdits { field: field.into(), edits: anchors::edits(old, new) };
    }
    let mut ops = Vec::new();
    value_ops("", before, after, &mut ops);
    Patch::JsonPatch { ops }
}

/// A patch that turns anything into `after`.
pub fn whole(after: &Value) -> Patch {
    Patch::JsonPatch { ops: vec![op("replace", String::new(), Some(after))] }
}

fn sole_text_change<'a>(before: &'a Value, after: &'a Value) -> Option<(&'a str, &'a str, &'a str)> {
    let (before, after) = (before.as_object()?, after.as_object()?);
    let mut changed = before.iter().filter(|(key, value)| after.get(*key) != Some(value));
    let (field, old) = changed.next()?;
    let sole = changed.next().is_none() && before.len() == after.len();
    sole.then_some((field, old.as_str()?, after.get(field)?.as_str()?))
}

fn value_ops(path: &str, before: &Value, after: &Value, ops: &mut Vec<Object>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(before), Value::Object(after)) => object_ops(path, before, after, ops),
        (Value::Array(before), Value::Array(after)) => array_ops(path, before, after, ops),
        _ => ops.push(op("replace", path.into(), Some(after))),
    }
}

fn object_ops(path: &str, before: &Object, after: &Object, ops: &mut Vec<Object>) {
    for (key, old) in before {
        match after.get(key) {
            Some(new) if new == old => {}
            Some(new) => value_ops(&pointer_to(path, key), old, new, ops),
            None => ops.push(op("remove", pointer_to(path, key), None)),
        }
    }
    let added = after.iter().filter(|(key, _)| !before.contains_key(*key));
    ops.extend(added.map(|(key, new)| op("add", pointer_to(path, key), Some(new))));
}

/// Hunks go from first to last, so each one's place is its index in `after`.
fn array_ops(path: &str, before: &[Value], after: &[Value], ops: &mut Vec<Object>) {
    for Hunk { old, new } in hunks::of_items(before, after) {
        let paired = old.len().min(new.len());
        let at = |index: usize| format!("{path}/{index}");
        for (from, to) in old.clone().zip(new.clone()) {
            value_ops(&at(to), &before[from], &after[to], ops);
        }
        ops.extend(old.skip(paired).map(|_| op("remove", at(new.end), None)));
        ops.extend(new.skip(paired).map(|to| op("add", at(to), Some(&after[to]))));
    }
}

fn op(name: &str, path: String, value: Option<&Value>) -> Object {
    let mut op = Object::new();
    op.insert("op".into(), name.into());
    op.insert("path".into(), path.into());
    if let Some(value) = value {
        op.insert("value".into(), value.clone());
    }
    op
}
