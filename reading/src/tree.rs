//! JSON parsed into a light tree that borrows its text, and lies in one list.

use std::{borrow::Cow, fmt, mem};

use serde::{
    Deserializer,
    de::{DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Number, Value};

/// Room for a usual frame.
const USUAL_NODES: usize = 48;

/// Nodes in the order of the text, each followed by those inside it.
pub(crate) struct Tree<'a>(pub Vec<Node<'a>>);

/// Where a member that was left out is.
pub(crate) const ABSENT: usize = 0;
pub(crate) const ROOT: usize = 1;

pub(crate) enum Node<'a> {
    Absent,
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    /// Its items go up to `end`.
    Array {
        end: usize,
        length: usize,
    },
    /// Keys and values in turn go up to `end`.
    Object {
        end: usize,
        length: usize,
    },
}

impl<'a> Tree<'a> {
    pub fn grow<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let mut tree = Self(Vec::with_capacity(USUAL_NODES));
        tree.add(Node::Absent);
        deserializer.deserialize_any(&mut tree).map(|()| tree)
    }

    fn add(&mut self, node: Node<'a>) -> usize {
        self.0.push(node);
        self.0.len() - 1
    }

    /// Where the node after this one and all that is inside it is.
    pub fn after(&self, at: usize) -> usize {
        match self.0[at] {
            Node::Array { end, .. } | Node::Object { end, .. } => end,
            _ => at + 1,
        }
    }

    /// Inline, so that it is built as its caller is, for size.
    #[inline]
    pub fn take_value(&mut self, at: usize) -> Value {
        match self.0[at] {
            Node::Absent | Node::Null => Value::Null,
            Node::Bool(value) => Value::Bool(value),
            Node::Number(ref number) => Value::Number(number.clone()),
            Node::Text(ref mut text) => Value::String(mem::take(text).into_owned()),
            Node::Array { end, length } => {
                let (mut items, mut item) = (Vec::with_capacity(length), at + 1);
                while item < end {
                    items.push(self.take_value(item));
                    item = self.after(item);
                }
                Value::Array(items)
            }
            Node::Object { .. } => Value::Object(self.take_object(at)),
        }
    }

    #[inline]
    pub fn take_object(&mut self, at: usize) -> Map<String, Value> {
        let Node::Object { end, length } = self.0[at] else { return Map::new() };
        let (mut object, mut key) = (Map::with_capacity(length), at + 1);
        while key < end {
            if let Value::String(name) = self.take_value(key) {
                object.insert(name, self.take_value(key + 1));
            }
            key = self.after(key + 1);
        }
        object
    }
}

impl<'de> DeserializeSeed<'de> for &mut Tree<'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! leaves {
    ($($visit:ident($type:ty) => $leaf:expr;)*) => {$(
        fn $visit<E>(self, value: $type) -> Result<(), E> {
            self.add($leaf(value));
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Tree<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    leaves! {
        visit_bool(bool) => Node::Bool;
        visit_u64(u64) => |number: u64| Node::Number(number.into());
        visit_i64(i64) => |number: i64| Node::Number(number.into());
        visit_f64(f64) => |number| Number::from_f64(number).map_or(Node::Null, Node::Number);
        visit_borrowed_str(&'de str) => |text| Node::Text(Cow::Borrowed(text));
        visit_str(&str) => |text: &str| Node::Text(Cow::Owned(text.into()));
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.add(Node::Null);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        let (at, mut length) = (self.add(Node::Absent), 0);
        while seq.next_element_seed(&mut *self)?.is_some() {
            length += 1;
        }
        self.0[at] = Node::Array { end: self.0.len(), length };
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (at, mut length) = (self.add(Node::Absent), 0);
        while map.next_key_seed(&mut *self)?.is_some() {
            map.next_value_seed(&mut *self)?;
            length += 1;
        }
        self.0[at] = Node::Object { end: self.0.len(), length };
        Ok(())
    }
}
