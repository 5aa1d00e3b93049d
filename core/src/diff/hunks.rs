//! Where two texts, or two lists, differ.

use std::ops::Range;

use serde_json::Value;
use similar::algorithms::{DiffHook, myers};

/// `old` in the first sequence became `new` in the second.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Past this many tokens, a changed stretch counts as replaced whole. That bounds the time a diff
/// takes, and errs towards a conflict.
const MAX_TOKENS: usize = 1_000_000;

/// The hunks between two texts, as byte ranges of whole words. Lines are compared first, so that
/// the work on words is in proportion to what changed.
pub(crate) fn of_text(old: &str, new: &str) -> Vec<Hunk> {
    let (mut prefix, mut suffix) = common_ends(old.as_bytes(), new.as_bytes());
    prefix = memchr::memrchr(b'\n', &old.as_bytes()[..prefix]).map_or(0, |at| at + 1);
    suffix = memchr::memchr(b'\n', &old.as_bytes()[old.len() - suffix..]).map_or(0, |at| suffix - at - 1);
    let middle = Hunk { old: prefix..old.len() - suffix, new: prefix..new.len() - suffix };
    let by_line = refine(old, new, &middle, |text| text.split_inclusive('\n').collect());
    by_line.iter().flat_map(|hunk| refine(old, new, hunk, words)).collect()
}

/// The hunks between two lists, as ranges of indexes.
pub(crate) fn of_items(old: &[Value], new: &[Value]) -> Vec<Hunk> {
    let (prefix, suffix) = common_ends(old, new);
    let [old, new] = [old, new].map(|items| {
        let canonical = |item: &Value| {
            let mut item = item.clone();
            item.sort_all_objects();
            crate::json::to_text(&item)
        };
        items[prefix..items.len() - suffix].iter().map(canonical).collect::<Vec<_>>()
    });
    let [old, new] = [&old, &new].map(|items| items.iter().map(String::as_str).collect::<Vec<_>>());
    let shift = |range: Range<usize>| range.start + prefix..range.end + prefix;
    of_tokens(&old, &new).into_iter().map(|hunk| Hunk { old: shift(hunk.old), new: shift(hunk.new) }).collect()
}

/// How many items two slices share at their start, and then at their end.
pub fn common_ends<T: PartialEq>(a: &[T], b: &[T]) -> (usize, usize) {
    // Whole blocks first: comparing slices of bytes is one `memcmp`.
    const BLOCK: usize = 64;
    let same = |(a, b): &(&[T], &[T])| a == b;
    let mut prefix = BLOCK * a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK)).take_while(same).count();
    prefix += a[prefix..].iter().zip(&b[prefix..]).take_while(|(a, b)| a == b).count();
    let (a, b) = (&a[prefix..], &b[prefix..]);
    let blocks = BLOCK * a.rchunks_exact(BLOCK).zip(b.rchunks_exact(BLOCK)).take_while(same).count();
    let (a, b) = (&a[..a.len() - blocks], &b[..b.len() - blocks]);
    (prefix, blocks + a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count())
}

/// Cuts a text into words. White space, and the characters of scripts that are written without
/// it, stand alone. Punctuation stays with its word, so a date or a URL is never merged in halves.
fn words(text: &str) -> Vec<&str> {
    let stands_alone = |char: char| char.is_whitespace() || matches!(char, '\u{0e00}'..='\u{0eff}' | '\u{2e80}'..);
    let (mut words, mut start) = (Vec::new(), 0);
    for (at, alone) in text.match_indices(stands_alone) {
        words.extend([&text[start..at], alone].into_iter().filter(|word| !word.is_empty()));
        start = at + alone.len();
    }
    words.extend(Some(&text[start..]).filter(|word| !word.is_empty()));
    words
}

/// Splits one hunk of bytes into finer ones, by the tokens that `split` makes.
fn refine(old: &str, new: &str, hunk: &Hunk, split: fn(&str) -> Vec<&str>) -> Vec<Hunk> {
    let (old_tokens, new_tokens) = (split(&old[hunk.old.clone()]), split(&new[hunk.new.clone()]));
    let offsets = |start: usize, tokens: &[&str]| -> Vec<usize> {
        let ends = tokens.iter().scan(start, |end, token| {
            *end += token.len();
            Some(*end)
        });
        std::iter::once(start).chain(ends).collect()
    };
    let (old_at, new_at) = (offsets(hunk.old.start, &old_tokens), offsets(hunk.new.start, &new_tokens));
    let in_bytes =
        |Hunk { old, new }| Hunk { old: old_at[old.start]..old_at[old.end], new: new_at[new.start]..new_at[new.end] };
    of_tokens(&old_tokens, &new_tokens).into_iter().map(in_bytes).collect()
}

fn of_tokens<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<Hunk> {
    let (prefix, suffix) = common_ends(old, new);
    let middle = Hunk { old: prefix..old.len() - suffix, new: prefix..new.len() - suffix };
    match (middle.old.len(), middle.new.len()) {
        (0, 0) => return Vec::new(),
        (a, b) if a == 0 || b == 0 || a + b > MAX_TOKENS => return vec![middle],
        _ => {}
    }
    let mut numbers = crate::Map::default();
    let [old, new] = [&old[middle.old], &new[middle.new]].map(|tokens| {
        let number = |token: &&'a str| {
            let next = numbers.len();
            *numbers.entry(*token).or_insert(next)
        };
        tokens.iter().map(number).collect::<Vec<usize>>()
    });
    let mut gaps = Gaps { hunks: Vec::new(), old: 0, new: 0, shift: prefix };
    let Ok(()) = myers::diff(&mut gaps, &old, 0..old.len(), &new, 0..new.len());
    let Ok(()) = gaps.equal(old.len(), new.len(), 0);
    gaps.hunks
}

/// Collects what lies between the runs that a diff finds equal.
struct Gaps {
    hunks: Vec<Hunk>,
    old: usize,
    new: usize,
    shift: usize,
}

impl DiffHook for Gaps {
    type Error = std::convert::Infallible;

    fn equal(&mut self, old: usize, new: usize, len: usize) -> Result<(), Self::Error> {
        if old > self.old || new > self.new {
            let shift = self.shift;
            self.hunks.push(Hunk { old: self.old + shift..old + shift, new: self.new + shift..new + shift });
        }
        (self.old, self.new) = (old + len, new + len);
        Ok(())
    }
}
