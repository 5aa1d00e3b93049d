//! Turns the difference between two texts into edits whose anchors are unique.

use super::hunks::{self, Hunk};
use crate::{TextEdit, patch::find_anchor};

/// Hunks closer than this become one edit, which is smaller than two with their context.
const NEAR_BYTES: usize = 24;

/// Each anchor costs a search of the whole text, here and wherever the patch is applied.
const MAX_EDITS: usize = 64;

/// The edits that turn `old` into `new`, which must differ.
pub(super) fn edits(old: &str, new: &str) -> Vec<TextEdit> {
    let hunks = coalesce(hunks::of_text(old, new));
    let mut text = old.to_owned();
    let mut edits = Vec::new();
    for hunk in hunks {
        // Everything before this hunk already reads as in `new`.
        let (start, end) = (hunk.new.start, hunk.new.start + hunk.old.len());
        let replacement = &new[hunk.new];
        let (from, to) = widen(&text, start, end);
        edits.push(TextEdit {
            old: text[from..to].into(),
            new: [&text[from..start], replacement, &text[end..to]].concat(),
        });
        text.replace_range(start..end, replacement);
    }
    edits
}

/// Grows a range, between characters, until its text occurs once. The whole text always does.
fn widen(text: &str, start: usize, end: usize) -> (usize, usize) {
    let mut context = 8;
    loop {
        let from = text.floor_char_boundary(start.saturating_sub(context));
        let to = text.ceil_char_boundary(end + context);
        if find_anchor(text, &text[from..to]).is_ok() {
            return (from, to);
        }
        context *= 3;
    }
}

/// Joins the closest hunks until few enough are left.
fn coalesce(hunks: Vec<Hunk>) -> Vec<Hunk> {
    let mut near = NEAR_BYTES;
    while hunks.windows(2).filter(|pair| pair[1].old.start - pair[0].old.end > near).count() >= MAX_EDITS {
        near *= 2;
    }
    let mut joined: Vec<Hunk> = Vec::new();
    for hunk in hunks {
        match joined.last_mut() {
            Some(last) if hunk.old.start - last.old.end <= near => {
                (last.old.end, last.new.end) = (hunk.old.end, hunk.new.end)
            }
            _ => joined.push(hunk),
        }
    }
    joined
}
