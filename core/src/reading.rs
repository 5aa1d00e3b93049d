//! How wire types are read: structs only from objects, and tagged unions without buffering.
//!
//! Serde reads a tagged union by copying all of it into a tree of its own first. That halves the
//! speed, loses the path of a faulty field, and is half of the wasm module's size. Here the tag is
//! read and the same object is handed on to the variant. An object whose tag is not its first key
//! is rewritten so that it is.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, DeserializeSeed, EnumAccess, IgnoredAny, MapAccess, VariantAccess, Visitor,
        value::MapAccessDeserializer,
    },
    forward_to_deserialize_any,
};
use serde_json::Value;

/// Implements `Deserialize` for a struct or a tagged enum, from a private copy of its definition
/// that serde derives for.
#[doc(hidden)]
#[macro_export]
macro_rules! read_as_object {
    (
        $(#[doc = $doc:tt])* #[serde(tag = $tag:tt, $($options:tt)*)] $(#[allow $allow:tt])?
        $vis:vis enum $name:ident {$(
            $(#[doc = $variant_doc:tt])* $(#[serde $variant_serde:tt])* $(#[cfg_attr $variant_cfg:tt])*
            $variant:ident $(($wrapped:ty))? $({$(
                $(#[doc = $field_doc:tt])* $(#[serde $serde:tt])* $(#[cfg_attr $cfg:tt])* $field:ident: $type:ty
            ),* $(,)?})?
        ),* $(,)?}
    ) => {
        const _: () = {
            type Real = $name;

            #[derive(serde::Deserialize)]
            #[serde(remote = "Real", $($options)*)]
            #[allow(clippy::large_enum_variant, clippy::enum_variant_names, reason = "no value of it is ever made")]
            enum Fields {$(
                $(#[serde $variant_serde])* $variant $(($wrapped))? $({$($(#[serde $serde])* $field: $type),*})?
            ),*}

            impl $crate::reading::Tagged for $name {
                const TAG: &str = $tag;

                fn variant<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    Fields::deserialize(deserializer)
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    $crate::reading::tagged(deserializer)
                }
            }
        };
    };
    (
        $(#[doc = $doc:tt])* $(#[derive $derive:tt])* $(#[serde $options:tt])* $(#[cfg_attr $struct_cfg:tt])*
        $vis:vis struct $name:ident {$(
            $(#[doc = $field_doc:tt])* $(#[serde $serde:tt])* $(#[cfg_attr $cfg:tt])* pub $field:ident: $type:ty
        ),* $(,)?}
    ) => {
        const _: () = {
            type Real = $name;

            #[derive(serde::Deserialize)]
            #[serde(remote = "Real")]
            $(#[serde $options])*
            struct Fields {$($(#[serde $serde])* $field: $type),*}

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    Fields::deserialize($crate::reading::ObjectOnly(deserializer))
                }
            }
        };
    };
}

/// Left to itself, serde also reads a struct from an array of its fields.
pub struct ObjectOnly<D>(pub D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for ObjectOnly<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(AnObject(visitor))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct AnObject<V>(V);

impl<'de, V: Visitor<'de>> Visitor<'de> for AnObject<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(map)
    }
}

/// A union whose variant is named by one key of its object.
pub trait Tagged: DeserializeOwned {
    const TAG: &str;

    /// Reads it from a deserializer that gives an enum.
    fn variant<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error>;
}

pub fn tagged<'de, T: Tagged, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    deserializer.deserialize_map(Union(PhantomData))
}

struct Union<T>(PhantomData<T>);

impl<'de, T: Tagged> Visitor<'de> for Union<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
        match put_tag_first(&mut map, T::TAG)? {
            None => T::variant(AtTag(map)),
            Some(json) => serde_json::from_str(&json).map_err(without_position),
        }
    }
}

/// Reads the first key. If that is not the tag, returns the whole object as JSON that starts with it.
fn put_tag_first<'de, A: MapAccess<'de>>(map: &mut A, tag: &'static str) -> Result<Option<String>, A::Error> {
    let (mut first, mut rest) = (None, String::new());
    while let Some(key) = map.next_key::<String>()? {
        if key == tag && rest.is_empty() {
            return Ok(None);
        }
        let is_tag = key == tag;
        let member = format!("{}:{}", Value::String(key), map.next_value::<Value>()?);
        if is_tag { first = Some(member) } else { rest.extend([",", &member]) }
    }
    Ok(Some(format!("{{{}{rest}}}", first.ok_or_else(|| de::Error::missing_field(tag))?)))
}

/// A position in the rewritten text would mislead.
fn without_position<E: de::Error>(error: serde_json::Error) -> E {
    let message = error.to_string();
    E::custom(message.strip_suffix(&format!(" at line {} column {}", error.line(), error.column())).unwrap_or(&message))
}

/// An object whose next value is its tag's, as an enum.
struct AtTag<A>(A);

impl<'de, A: MapAccess<'de>> Deserializer<'de> for AtTag<A> {
    type Error = A::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_enum(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de, A: MapAccess<'de>> EnumAccess<'de> for AtTag<A> {
    type Error = A::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> Result<(S::Value, Self), A::Error> {
        Ok((self.0.next_value_seed(seed)?, self))
    }
}

impl<'de, A: MapAccess<'de>> VariantAccess<'de> for AtTag<A> {
    type Error = A::Error;

    fn unit_variant(mut self) -> Result<(), A::Error> {
        while self.0.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {}
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        seed.deserialize(MapAccessDeserializer::new(self.0))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self.0)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &'static [&'static str], visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self.0)
    }
}
