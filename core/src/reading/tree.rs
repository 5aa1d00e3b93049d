//! JSON parsed into a light tree that borrows its text, and read from there.
//!
//! A union whose tag comes late is read this way. The client reads everything this way, because
//! the parser is then compiled once and not into each type.

use std::{borrow::Cow, fmt, slice};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor},
    forward_to_deserialize_any,
};

/// Reads JSON text as a `T`.
pub fn from_str<T: DeserializeOwned>(json: &str) -> Result<T, Misread> {
    T::deserialize(&parse(json)?)
}

fn parse(json: &str) -> Result<Tree<'_>, Misread> {
    serde_json::from_str(json).map_err(de::Error::custom)
}

/// Why JSON could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
#[allow(clippy::box_collection, reason = "one word wide, which keeps every result and so the wasm module small")]
pub struct Misread(Box<String>);

impl de::Error for Misread {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Box::new(message.to_string()))
    }

    /// Serde's own message would bring the code that formats floats.
    fn invalid_type(_: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::custom(format_args!("invalid type, expected {expected}"))
    }

    fn invalid_value(unexpected: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(unexpected, expected)
    }
}

pub enum Tree<'a> {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Double(f64),
    Text(Cow<'a, str>),
    Array(Vec<Self>),
    /// Keys and values in turn.
    Object(Vec<Self>),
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
        visit_u64(u64) => Tree::Unsigned;
        visit_i64(i64) => Tree::Signed;
        visit_f64(f64) => Tree::Double;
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

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Tree<'de>, A::Error> {
        Tree::object(Vec::with_capacity(8), map)
    }
}

impl<'a> Tree<'a> {
    /// The object that starts with `members` and goes on with the rest of `map`.
    pub(super) fn object<A: MapAccess<'a>>(mut members: Vec<Self>, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key()? {
            members.push(key);
            members.push(map.next_value()?);
        }
        Ok(Self::Object(members))
    }

    #[inline(never)]
    fn text(&self) -> Result<&str, Misread> {
        if let Self::Text(text) = self { Ok(text) } else { Err(expected("a string")) }
    }

    #[inline(never)]
    fn items(&self) -> Result<Children<'_>, Misread> {
        if let Self::Array(items) = self { Ok(Children::of(items, None)) } else { Err(expected("an array")) }
    }

    /// An object's members, with the one named `first` before the others.
    #[inline(never)]
    fn members(&self, first: Option<&&'static str>) -> Result<Children<'_>, Misread> {
        let Self::Object(members) = self else { return Err(expected("an object")) };
        let Some(name) = first else { return Ok(Children::of(members, None)) };
        let at = members.iter().step_by(2).position(|key| matches!(key, Self::Text(key) if key == name));
        Ok(Children::of(members, Some(2 * at.ok_or_else(|| <Misread as de::Error>::missing_field(name))?)))
    }
}

fn expected(what: &str) -> Misread {
    de::Error::invalid_type(de::Unexpected::Unit, &what)
}

/// Up to three runs of an array's items, or of an object's keys and values.
struct Children<'a>([slice::Iter<'a, Tree<'a>>; 3]);

impl<'a> Children<'a> {
    fn of(all: &'a [Tree<'a>], first_member: Option<usize>) -> Self {
        Self(first_member.map_or([all, &[], &[]], |at| [&all[at..at + 2], &all[..at], &all[at + 2..]]).map(<[_]>::iter))
    }

    #[inline(never)]
    fn next(&mut self) -> Option<&'a Tree<'a>> {
        self.0.iter_mut().find_map(Iterator::next)
    }
}

impl<'de> SeqAccess<'de> for Children<'_> {
    type Error = Misread;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Misread> {
        self.next().map(|item| seed.deserialize(item)).transpose()
    }
}

impl<'de> MapAccess<'de> for Children<'_> {
    type Error = Misread;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Misread> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Misread> {
        seed.deserialize(self.next().unwrap_or(&Tree::Null))
    }
}

/// Each method asks its visitor for one thing only, so that nothing else of the visitor is compiled.
impl<'de> Deserializer<'de> for &Tree<'_> {
    type Error = Misread;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misread> {
        match self {
            Tree::Null => visitor.visit_unit(),
            Tree::Bool(value) => visitor.visit_bool(*value),
            Tree::Unsigned(number) => visitor.visit_u64(*number),
            Tree::Signed(number) => visitor.visit_i64(*number),
            Tree::Double(number) => visitor.visit_f64(*number),
            Tree::Text(text) => visitor.visit_str(text),
            Tree::Array(_) => visitor.visit_seq(self.items()?),
            Tree::Object(_) => visitor.visit_map(self.members(None)?),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misread> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misread> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misread> {
        if matches!(self, Tree::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misread> {
        visitor.visit_seq(self.items()?)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misread> {
        visitor.visit_map(self.members(None)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        tag: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misread> {
        visitor.visit_map(self.members(tag.first())?)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Misread> {
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misread> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct identifier
    }
}
