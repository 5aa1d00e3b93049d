//! JSON parsed into a light tree that borrows its text.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Number, Value};

#[derive(Default)]
pub(crate) enum Tree<'a> {
    /// A member that was left out, or has been taken.
    #[default]
    Absent,
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    Array(Vec<Self>),
    /// Keys and values in turn.
    Object(Vec<Self>),
}

impl Tree<'_> {
    pub fn into_value(self) -> Value {
        match self {
            Self::Absent | Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Number(number) => Value::Number(number),
            Self::Text(text) => Value::String(text.into_owned()),
            Self::Array(items) => {
                let mut values = Vec::with_capacity(items.len());
                items.into_iter().for_each(|item| values.push(item.into_value()));
                Value::Array(values)
            }
            Self::Object(members) => Value::Object(into_object(members)),
        }
    }
}

pub(crate) fn into_object(members: Vec<Tree>) -> Map<String, Value> {
    let (mut object, mut members) = (Map::with_capacity(members.len() / 2), members.into_iter());
    while let (Some(Tree::Text(key)), Some(value)) = (members.next(), members.next()) {
        object.insert(key.into_owned(), value.into_value());
    }
    object
}

impl<'de> Deserialize<'de> for Tree<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Grow)
    }
}

struct Grow;

macro_rules! leaves {
    ($($visit:ident($type:ty) => $leaf:expr;)*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Tree<'de>, E> {
            Ok($leaf(value))
        }
    )*};
}

impl<'de> Visitor<'de> for Grow {
    type Value = Tree<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    leaves! {
        visit_bool(bool) => Tree::Bool;
        visit_u64(u64) => |number: u64| Tree::Number(number.into());
        visit_i64(i64) => |number: i64| Tree::Number(number.into());
        visit_f64(f64) => |number| Number::from_f64(number).map_or(Tree::Null, Tree::Number);
        visit_borrowed_str(&'de str) => |text| Tree::Text(Cow::Borrowed(text));
        visit_str(&str) => |text: &str| Tree::Text(Cow::Owned(text.into()));
    }

    fn visit_unit<E>(self) -> Result<Tree<'de>, E> {
        Ok(Tree::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Tree<'de>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element()? {
            items.push(item);
        }
        Ok(Tree::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Tree<'de>, A::Error> {
        let mut members = Vec::new();
        while let Some(key) = map.next_key()? {
            members.push(key);
            members.push(map.next_value()?);
        }
        Ok(Tree::Object(members))
    }
}
