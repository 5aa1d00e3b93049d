//! Reading the types that fields are made of.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Map, Number, Value};

use crate::{
    Read, Reader,
    tree::{ABSENT, Node},
};

impl Read for bool {
    fn read(reader: &mut Reader) -> Self {
        let found = reader.take();
        let Node::Bool(value) = reader.tree.0[found] else {
            reader.expected("a boolean", found);
            return false;
        };
        value
    }
}

fn count(reader: &mut Reader, most: u64) -> u64 {
    let found = reader.take();
    let count = if let Node::Number(number) = &reader.tree.0[found] { whole(number) } else { None };
    count.filter(|count| *count <= most).unwrap_or_else(|| {
        reader.expected(&format!("a whole number from 0 to {most}"), found);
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
    #[inline]
    fn read(reader: &mut Reader) -> Self {
        let found = reader.take();
        if found == ABSENT {
            reader.expected("a value", found);
        }
        reader.tree.take_value(found)
    }
}

impl Read for Map<String, Value> {
    #[inline]
    fn read(reader: &mut Reader) -> Self {
        let object = reader.take_object();
        reader.tree.take_object(object)
    }
}

impl<T: Read> Read for Option<T> {
    fn read(reader: &mut Reader) -> Self {
        if is_null(reader) { None } else { Some(T::read(reader)) }
    }
}

fn is_null(reader: &mut Reader) -> bool {
    let is_null = matches!(reader.peek(), Node::Absent | Node::Null);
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
    let found = reader.take();
    if matches!(reader.tree.0[found], Node::Array { .. }) {
        return reader.enter(found);
    }
    reader.expected("an array", found);
    0
}

impl<T: Read> Read for BTreeMap<String, T> {
    fn read(reader: &mut Reader) -> Self {
        let (object, mut map) = (reader.take_object(), Self::new());
        for _ in 0..reader.enter(object) / 2 {
            map.insert(String::read(reader), T::read(reader));
        }
        map
    }
}
