//! Reading the types that fields are made of.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Map, Number, Value};

use crate::{
    Read, Reader,
    tree::{Tree, into_object},
};

impl Read for bool {
    fn read(reader: &mut Reader) -> Self {
        let found = reader.take();
        if !matches!(found, Tree::Bool(_)) {
            reader.expected("a boolean", &found);
        }
        matches!(found, Tree::Bool(true))
    }
}

fn count(reader: &mut Reader, most: u64) -> u64 {
    let found = reader.take();
    let count = if let Tree::Number(number) = &found { whole(number).filter(|count| *count <= most) } else { None };
    count.unwrap_or_else(|| {
        reader.expected(&format!("a whole number from 0 to {most}"), &found);
        0
    })
}

/// JSON Schema counts `2.0` as an integer, and some languages write it so.
pub(crate) fn whole(number: &Number) -> Option<u64> {
    let is_exact = |double: &f64| (0.0..=(1u64 << 53) as f64).contains(double) && *double as u64 as f64 == *double;
    number.as_u64().or_else(|| number.as_f64().filter(is_exact).map(|double| double as u64))
}

macro_rules! counts {
    ($($type:ty),*) => {$(
        impl Read for $type {
            fn read(reader: &mut Reader) -> Self {
                count(reader, Self::MAX as u64) as Self
            }
        }
    )*};
}

counts!(u16, u32, u64, usize);

impl Read for String {
    fn read(reader: &mut Reader) -> Self {
        reader.text().into_owned()
    }
}

impl Read for Arc<str> {
    fn read(reader: &mut Reader) -> Self {
        (*reader.text()).into()
    }
}

impl Read for Value {
    fn read(reader: &mut Reader) -> Self {
        let found = reader.take();
        if matches!(found, Tree::Absent) {
            reader.expected("a value", &found);
        }
        found.into_value()
    }
}

impl Read for Map<String, Value> {
    fn read(reader: &mut Reader) -> Self {
        into_object(reader.members())
    }
}

impl<T: Read> Read for Option<T> {
    fn read(reader: &mut Reader) -> Self {
        if is_null(reader) { None } else { Some(T::read(reader)) }
    }
}

fn is_null(reader: &mut Reader) -> bool {
    let is_null = matches!(reader.peek(), Tree::Absent | Tree::Null);
    if is_null {
        reader.take();
    }
    is_null
}

impl<T: Read> Read for Box<T> {
    fn read(reader: &mut Reader) -> Self {
        Self::new(T::read(reader))
    }
}

impl<T: Read> Read for Arc<T> {
    fn read(reader: &mut Reader) -> Self {
        Self::new(T::read(reader))
    }
}

impl<T: Read> Read for Vec<T> {
    fn read(reader: &mut Reader) -> Self {
        let mut items = Self::new();
        for _ in 0..enter_array(reader) {
            items.push(T::read(reader));
            // Stand-ins can be far larger than the text that asks for them.
            if reader.has_failed() {
                break;
            }
        }
        items
    }
}

fn enter_array(reader: &mut Reader) -> usize {
    match reader.take() {
        Tree::Array(items) => reader.enter(items),
        other => {
            reader.expected("an array", &other);
            0
        }
    }
}

impl<T: Read> Read for BTreeMap<String, T> {
    fn read(reader: &mut Reader) -> Self {
        let (members, mut map) = (reader.members(), Self::new());
        for _ in 0..reader.enter(members) / 2 {
            map.insert(String::read(reader), T::read(reader));
        }
        map
    }
}
