//! How large a value is, and what in JSON text would not be read exactly.

use std::fmt::{self, Write};

use serde_json::Value;

/// The extent of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Measure {
    /// Its length as compact JSON.
    pub bytes: usize,
    /// How many objects and arrays lie inside one another.
    pub depth: usize,
    /// How many values it holds, itself included. In memory each costs far more than its text.
    pub values: usize,
}

/// Measures a value without writing it out.
pub fn measure(value: &Value) -> Measure {
    measure_with(value, string_bytes)
}

/// As [`measure`], but not counting escapes, which is quick and at worst six times too small.
pub(crate) fn measure_roughly(value: &Value) -> Measure {
    measure_with(value, |text| text.len() + 2)
}

fn measure_with(value: &Value, string_bytes: fn(&str) -> usize) -> Measure {
    let nest = |whole: Measure, (key_bytes, item): (usize, &Value)| {
        let item = measure_with(item, string_bytes);
        Measure {
            bytes: whole.bytes + key_bytes + item.bytes + 1,
            depth: whole.depth.max(item.depth + 1),
            values: whole.values + item.values,
        }
    };
    let brackets = |empty: bool| Measure { bytes: 1 + usize::from(empty), depth: 1, values: 1 };
    match value {
        Value::Array(items) => items.iter().map(|item| (0, item)).fold(brackets(items.is_empty()), nest),
        Value::Object(map) => {
            map.iter().map(|(key, item)| (string_bytes(key) + 1, item)).fold(brackets(map.is_empty()), nest)
        }
        Value::String(text) => Measure { bytes: string_bytes(text), depth: 0, values: 1 },
        scalar => Measure { bytes: scalar_bytes(scalar), depth: 0, values: 1 },
    }
}

/// The length of `text` as a JSON string. Runs of 32 bytes are summed in a byte, which lets the
/// compiler use vector instructions: this runs over a whole document at each edit.
fn string_bytes(text: &str) -> usize {
    let escape = |byte: u8| {
        let short = (byte == b'"') | (byte == b'\\') | ((byte.wrapping_sub(8) < 6) & (byte != 0x0b));
        if short { 1 } else { u8::from(byte < 0x20) * 5 }
    };
    let escapes = |run: &[u8]| usize::from(run.iter().fold(0u8, |sum, &byte| sum.wrapping_add(escape(byte))));
    let (runs, rest) = text.as_bytes().as_chunks::<32>();
    2 + text.len() + runs.iter().map(|run| escapes(run)).sum::<usize>() + escapes(rest)
}

fn scalar_bytes(scalar: &Value) -> usize {
    struct Counter(usize);

    impl Write for Counter {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len();
            Ok(())
        }
    }

    let mut counter = Counter(0);
    let _ = match scalar {
        Value::Number(number) => write!(counter, "{number}"),
        Value::Bool(value) => write!(counter, "{value}"),
        _ => counter.write_str("null"),
    };
    counter.0
}

/// serde_json reads an object with this key as the JSON that its value spells, so no value may have it.
pub const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// Something that a parser would read, without a word, as what nobody sent.
#[derive(Debug, PartialEq, Eq)]
pub enum Inexact<'a> {
    /// An integer that does not fit 64 bits, and would be rounded to a double.
    Integer(&'a str),
    /// The [`RESERVED_KEY`].
    Key,
}

pub(crate) fn has_reserved_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_reserved_key),
        Value::Object(map) => map.iter().any(|(key, item)| key == RESERVED_KEY || has_reserved_key(item)),
        _ => false,
    }
}

/// Measures JSON text without parsing it.
pub fn scan(json: &str) -> Result<Measure, Inexact<'_>> {
    let (bytes, mut at, mut depth) = (json.as_bytes(), 0, 0usize);
    let mut measure = Measure { bytes: json.len(), depth: 0, values: 1 };
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                at = string_end(bytes, at).unwrap_or(bytes.len());
                // An escape has at most six bytes.
                if (RESERVED_KEY.len()..=6 * RESERVED_KEY.len() + 2).contains(&(at - start))
                    && bytes[at..].trim_ascii_start().starts_with(b":")
                    && serde_json::from_str::<String>(&json[start..at]).is_ok_and(|key| key == RESERVED_KEY)
                {
                    return Err(Inexact::Key);
                }
            }
            b'[' | b'{' => {
                depth += 1;
                measure.depth = measure.depth.max(depth);
                measure.values += usize::from(!matches!(bytes.get(at), Some(b']' | b'}')));
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => measure.values += 1,
            b'-' | b'0'..=b'9' => {
                at += bytes[at..].iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                let number = &json[start..at];
                let whole = number.len() > 18 && !number.contains(['.', 'e', 'E']);
                if whole && number.parse::<u64>().is_err() && number.parse::<i64>().is_err() {
                    return Err(Inexact::Integer(number));
                }
            }
            _ => {}
        }
    }
    Ok(measure)
}

fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
        if bytes[at - 1] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}
