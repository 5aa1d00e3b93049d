//! The one rule that carries an edit over changes made since its base.
//!
//! Text merges by ranges of whole words, objects by key, and arrays by following unchanged
//! elements. Wherever both sides touched the same thing there is no merge, even if they did the
//! same to it: two people who each raise a count from 1 to 2 do not mean 2.

use serde_json::Value;

use crate::{
    Object,
    diff::hunks::{self, Hunk},
};

/// What `mine` changed in `base`, applied to `theirs`; or `None` where the changes overlap.
pub fn three_way(base: &Value, mine: &Value, theirs: &Value) -> Option<Value> {
    match (base, mine, theirs) {
        _ if mine == base => Some(theirs.clone()),
        _ if theirs == base => Some(mine.clone()),
        (Value::Object(base), Value::Object(mine), Value::Object(theirs)) => {
            objects(base, mine, theirs).map(Into::into)
        }
        (Value::Array(base), Value::Array(mine), Value::Array(theirs)) => arrays(base, mine, theirs).map(Into::into),
        (Value::String(base), Value::String(mine), Value::String(theirs)) => texts(base, mine, theirs).map(Into::into),
        _ => None,
    }
}

fn objects(base: &Object, mine: &Object, theirs: &Object) -> Option<Object> {
    let mut merged = Object::new();
    for key in theirs.keys().chain(mine.keys().chain(base.keys()).filter(|key| !theirs.contains_key(*key))) {
        let value = match (base.get(key), mine.get(key), theirs.get(key)) {
            (Some(base), Some(mine), Some(theirs)) => Some(three_way(base, mine, theirs)?),
            (base, mine, theirs) if mine == base => theirs.cloned(),
            (base, mine, theirs) if theirs == base => mine.cloned(),
            _ => return None,
        };
        merged.extend(value.map(|value| (key.clone(), value)));
    }
    Some(merged)
}

/// One side's hunk, with what it puts in place of its range of the base.
struct Splice<'a, T: ?Sized> {
    start: usize,
    end: usize,
    with: &'a T,
}

/// Interleaves both sides' splices, each of which is in order already. Theirs go first in a tie.
fn in_order<'a, T: ?Sized>(
    [theirs, mine]: [Vec<Splice<'a, T>>; 2],
    place: impl Fn(&Splice<T>) -> (usize, usize, i8),
) -> Vec<Splice<'a, T>> {
    let (mut all, mut mine) = (Vec::new(), mine.into_iter().peekable());
    for splice in theirs {
        all.extend(std::iter::from_fn(|| mine.next_if(|earlier| place(earlier) < place(&splice))));
        all.push(splice);
    }
    all.extend(mine);
    all
}

fn texts(base: &str, mine: &str, theirs: &str) -> Option<String> {
    let mut splices = [Vec::new(), Vec::new()];
    for (side, splices) in [theirs, mine].into_iter().zip(&mut splices) {
        let splice = |Hunk { old, new }| Splice { start: old.start, end: old.end, with: &side[new] };
        splices.extend(hunks::of_text(base, side).into_iter().map(splice));
    }
    // Whole new lines cannot run into a neighbour's words. Those that end a line go before other
    // text put at the same place, and those that start one go after it.
    let line_side = |splice: &Splice<str>| {
        let (before, after) = base.split_at(splice.start);
        match splice.with {
            _ if splice.end > splice.start => 0,
            lines if lines.ends_with('\n') && (before.is_empty() || before.ends_with('\n')) => -1,
            lines if lines.starts_with('\n') && (after.is_empty() || after.starts_with('\n')) => 1,
            _ => 0,
        }
    };
    let joins_a_line = |splice: &Splice<str>| splice.start == splice.end && line_side(splice) == 0;
    let splices = in_order(splices, |splice| (splice.start, splice.end, line_side(splice)));

    let (mut merged, mut taken) = (String::with_capacity(theirs.len()), 0);
    for (index, splice) in splices.iter().enumerate() {
        if let Some(previous) = splices[..index].last().filter(|_| splice.start == taken) {
            let both_insert = previous.start == splice.end;
            let clash = [previous, splice].into_iter().filter(|splice| joins_a_line(splice)).count();
            if clash > usize::from(both_insert) {
                return None;
            }
        }
        merged.push_str(base.get(taken..splice.start)?);
        merged.push_str(splice.with);
        taken = splice.end;
    }
    Some(merged + &base[taken..])
}

fn arrays(base: &[Value], mine: &[Value], theirs: &[Value]) -> Option<Vec<Value>> {
    let mut splices = [Vec::new(), Vec::new()];
    for (side, splices) in [theirs, mine].into_iter().zip(&mut splices) {
        for Hunk { old, new } in hunks::of_items(base, side) {
            let with = &side[new];
            if old.len() == with.len() && base[old.clone()].iter().zip(with).all(|(a, b)| same_item(a, b)) {
                let singly = old.zip(with.chunks(1));
                splices.extend(singly.map(|(start, with)| Splice { start, end: start + 1, with }));
            } else {
                splices.push(Splice { start: old.start, end: old.end, with });
            }
        }
    }
    let splices = in_order(splices, |splice| (splice.start, splice.end, 0));

    let (mut merged, mut taken) = (Vec::new(), 0);
    for (index, splice) in splices.iter().enumerate() {
        if splice.start >= taken {
            merged.extend_from_slice(&base[taken..splice.start]);
            merged.extend_from_slice(splice.with);
            taken = splice.end;
            continue;
        }
        // Both changed one element. Only its id shows that they still mean the same one.
        let previous = &splices[index - 1];
        let ([item], [theirs], [mine]) = (&base[previous.start..splice.end.max(taken)], previous.with, splice.with)
        else {
            return None;
        };
        if !same_item(item, theirs) || !same_item(item, mine) {
            return None;
        }
        *merged.last_mut()? = three_way(item, mine, theirs)?;
    }
    merged.extend_from_slice(&base[taken..]);
    Some(merged)
}

fn same_item(a: &Value, b: &Value) -> bool {
    a.get("id").is_some_and(|id| !id.is_null() && b.get("id") == Some(id))
}
