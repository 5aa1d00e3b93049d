//! Anchored replacements in a text field.

use memchr::memmem::Finder;
use serde_json::Value;

use super::{MAX_PASSES, too_much_work};
use crate::{Limits, Rejection, TextEdit, json::excerpt};

pub(super) fn apply(
    value: &mut Value,
    field: &str,
    edits: &[TextEdit],
    limits: Option<&Limits>,
) -> Result<(), Rejection> {
    let Some(Value::String(text)) = value.get_mut(field) else {
        return Err(Rejection::patch_failed(format!("the data has no text field `{field}`")));
    };
    let most_bytes = text.len() + edits.iter().map(|edit| edit.new.len()).sum::<usize>();
    if limits.is_some_and(|limits| most_bytes.saturating_mul(edits.len()) / MAX_PASSES > limits.max_bytes) {
        return Err(too_much_work());
    }
    for (index, TextEdit { old, new }) in edits.iter().enumerate() {
        let at = find_anchor(text, old).map_err(|why| {
            Rejection::patch_failed(format!("edit {index} of `{field}`: `old` (\"{}\") {why}", excerpt(old, 80)))
        })?;
        text.replace_range(at..at + old.len(), new);
    }
    Ok(())
}

/// Where `anchor` stands in `text`, or why it marks no single place. Occurrences that overlap
/// count, so `aa` is ambiguous in `aaa`.
pub(crate) fn find_anchor(text: &str, anchor: &str) -> Result<usize, &'static str> {
    if anchor.is_empty() {
        return if text.is_empty() { Ok(0) } else { Err("is empty, which only writes into an empty field") };
    }
    let finder = Finder::new(anchor);
    let at = finder.find(text.as_bytes()).ok_or("does not occur; quote the current text exactly")?;
    match finder.find(&text.as_bytes()[at + 1..]) {
        Some(_) => Err("occurs more than once; quote more of the text around it"),
        None => Ok(at),
    }
}
