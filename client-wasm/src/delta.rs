//! Data across the wasm boundary: only changes cross it.

use artifactr_core::{
    diff::common_ends,
    reading::{Read, Reader},
};
use macro_rules_attribute::apply;
use serde_json::Value;

use crate::numbers::Large;

/// A shorter text is cheaper to send whole.
const SPLICE_FROM_BYTES: usize = 256;

/// One step into a value.
#[apply(outgoing)]
#[serde(untagged)]
pub enum Step {
    Key(String),
    Index(usize),
}

impl Read for Step {
    fn read(reader: &mut Reader) -> Self {
        if reader.is_text() { Self::Key(Read::read(reader)) } else { Self::Index(Read::read(reader)) }
    }
}

/// A change to the value at `path`.
#[apply(crossing)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum DataChange {
    Set {
        path: Vec<Step>,
        value: Value,
    },
    Remove {
        path: Vec<Step>,
    },
    /// The array's items, or the string's UTF-16 units, from `start` up to `end` become `value`.
    Splice {
        path: Vec<Step>,
        start: usize,
        end: usize,
        value: Value,
    },
}

/// The changes that turn `old`, or nothing, into `new`.
pub fn changes(old: Option<&Value>, new: &Value) -> Vec<DataChange> {
    let mut changes = Vec::new();
    collect(&mut Vec::new(), old, new, &mut changes);
    changes
}

fn collect(path: &mut Vec<Step>, old: Option<&Value>, new: &Value, changes: &mut Vec<DataChange>) {
    let mut descend = |step, old, new, changes: &mut _| {
        path.push(step);
        collect(path, old, new, changes);
        path.pop();
    };
    match (old, new) {
        (Some(Value::Object(old)), Value::Object(new)) => {
            for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
                descend(Step::Key(key.clone()), old.get(key), value, changes);
            }
            let removed = old.keys().filter(|key| !new.contains_key(*key));
            changes.extend(
                removed.map(|key| DataChange::Remove { path: [&path[..], &[Step::Key(key.clone())]].concat() }),
            );
        }
        (Some(Value::Array(old)), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new) {
                descend(Step::Index(index), Some(old), new, changes);
            }
        }
        (Some(Value::Array(old)), Value::Array(new)) => {
            let (start, suffix) = common_ends(old, new);
            changes.push(DataChange::Splice {
                path: path.clone(),
                start,
                end: old.len() - suffix,
                value: new[start..new.len() - suffix].into(),
            });
        }
        (Some(Value::String(old)), Value::String(new)) if old.len() >= SPLICE_FROM_BYTES => {
            let (prefix, suffix) = common_ends(old.as_bytes(), new.as_bytes());
            let (from, to) = (old.floor_char_boundary(prefix), old.ceil_char_boundary(old.len() - suffix));
            let start = utf16_length(&old[..from]);
            let value = new[from..new.len() - (old.len() - to)].into();
            changes.push(DataChange::Splice {
                path: path.clone(),
                start,
                end: start + utf16_length(&old[from..to]),
                value,
            });
        }
        _ => changes.push(DataChange::Set { path: path.clone(), value: new.clone() }),
    }
}

/// Applies changes to `data`. It gives `None`, part-way, if one does not fit.
pub fn apply(data: &mut Value, changes: Vec<DataChange>) -> Option<()> {
    for change in changes {
        match change {
            DataChange::Set { path, mut value } => match (path.split_last(), at(data, &path)) {
                (_, Some(old)) => {
                    Large::of(old).put_back(Some(old), &mut value);
                    *old = value;
                }
                (Some((Step::Key(key), parent)), None) => {
                    _ = at(data, parent)?.as_object_mut()?.insert(key.clone(), value)
                }
                _ => return None,
            },
            DataChange::Remove { path } => {
                let (Step::Key(key), parent) = path.split_last()? else { return None };
                at(data, parent)?.as_object_mut()?.remove(key);
            }
            DataChange::Splice { path, start, end, value } => match (at(data, &path)?, value) {
                (Value::Array(items), Value::Array(new)) => {
                    *items = [items.get(..start)?, &new, items.get(end..)?].concat()
                }
                (Value::String(text), Value::String(new)) => {
                    let from = byte_offset(text, start)?;
                    text.replace_range(from..from + byte_offset(&text[from..], end.checked_sub(start)?)?, &new);
                }
                _ => return None,
            },
        }
    }
    Some(())
}

fn at<'a>(data: &'a mut Value, path: &[Step]) -> Option<&'a mut Value> {
    path.iter().try_fold(data, |value, step| match step {
        Step::Key(key) => value.get_mut(key),
        Step::Index(index) => value.get_mut(index),
    })
}

/// Where `units` of UTF-16 end in `text`, unless that is past its end or inside a character.
fn byte_offset(text: &str, mut units: usize) -> Option<usize> {
    // No run of bytes has more units than bytes, so whole runs can be counted at once.
    let mut offset = 0;
    while units > 0 {
        let rest = text.get(offset..).filter(|rest| !rest.is_empty())?;
        let run = &rest[..rest.floor_char_boundary(units).max(rest.ceil_char_boundary(1))];
        (offset, units) = (offset + run.len(), units.checked_sub(utf16_length(run))?);
    }
    Some(offset)
}

fn utf16_length(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() + text.bytes().filter(|&byte| byte >= 0xf0).count() }
}
