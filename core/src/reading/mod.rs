//! How wire types are read from JSON objects.
//!
//! Serde's derive writes a parser for each type, and reads a tagged union by first copying all of
//! it into a tree. That is most of a browser's download, halves the speed, and loses the path to a
//! faulty field. Here a type only lists its fields, one loop fills them, and a union hands its
//! object on to the variant that the tag names.

mod fields;
mod tree;
mod unions;

pub use self::{
    fields::{AtLeastOne, Field, FromObject, Probe, Required, Slot, object, read_fields},
    tree::{Misread, from_str},
    unions::{read_late, read_tag},
};

/// Implements `Deserialize` for a struct, or for an enum with a `tag` and `snake_case` names.
///
/// It follows the attributes that the schemas follow: `deny_unknown_fields`, `other`,
/// `default`, a `default = "name"` whose function is named after the text that it gives, and a
/// schema's `min = 1`.
#[doc(hidden)]
#[macro_export]
macro_rules! read_as_object {
    (
        $(#[doc = $doc:tt])* #[serde(tag = $tag:tt, $($options:tt)*)] $(#[allow $allow:tt])?
        $vis:vis enum $name:ident {$(
            $(#[doc = $variant_doc:tt])* $(#[serde($other:tt)])? $(#[cfg_attr $variant_cfg:tt])*
            $variant:ident $(($wrapped:ty))? $({$($fields:tt)*})?
        ),* $(,)?}
    ) => {
        impl $crate::reading::FromObject for $name {
            const TAG: &[&str] = &[$tag];

            fn from_object<'de, A: serde::de::MapAccess<'de>>(mut map: A) -> Result<Self, A::Error> {
                #[allow(clippy::enum_variant_names, reason = "it only numbers the real variants")]
                enum Index { $($variant),* }
                #[allow(unused, reason = "a variant that wraps a struct follows the struct's attributes")]
                const CLOSED: bool = $crate::read_as_object!(@closed $($options)*);
                let other = None $($(.or($crate::read_as_object!(@other $other Index::$variant as usize)))?)*;
                match $crate::reading::read_tag(&mut map, $tag, &[$(stringify!($variant)),*], other)? {
                    $(Ok(index) if index == Index::$variant as usize => {
                        $crate::read_as_object!(@variant map CLOSED $variant $(($wrapped))? $({$($fields)*})?)
                    })*
                    Ok(_) => Err(serde::de::Error::missing_field($tag)),
                    Err(first_key) => $crate::reading::read_late(first_key, map),
                }
            }
        }

        $crate::read_as_object!(@deserialize $name);
    };
    (
        $(#[doc = $doc:tt])* $(#[derive $derive:tt])* $(#[serde($($options:tt)*)])? $(#[cfg_attr $struct_cfg:tt])*
        $vis:vis struct $name:ident {$($fields:tt)*}
    ) => {
        impl $crate::reading::FromObject for $name {
            fn from_object<'de, A: serde::de::MapAccess<'de>>(mut map: A) -> Result<Self, A::Error> {
                const CLOSED: bool = $crate::read_as_object!(@closed $($($options)*)?);
                $crate::read_as_object!(@fields map CLOSED (Self) $($fields)*)
            }
        }

        $crate::read_as_object!(@deserialize $name);
    };
    (@deserialize $name:ident) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::reading::object(deserializer)
            }
        }
    };
    (@variant $map:ident $closed:ident $variant:ident ($wrapped:ty)) => {
        <$wrapped as $crate::reading::FromObject>::from_object($map).map(Self::$variant)
    };
    (@variant $map:ident $closed:ident $variant:ident $({$($fields:tt)*})?) => {
        $crate::read_as_object!(@fields $map $closed (Self::$variant) $($($fields)*)?)
    };
    (
        @fields $map:ident $closed:ident ($($path:tt)*) $(
            $(#[doc = $doc:tt])* $(#[serde($($serde:tt)*)])? $(#[cfg_attr($feature:meta, $tool:ident $arguments:tt)])*
            $field_vis:vis $field:ident: $type:ty
        ),* $(,)?
    ) => {{
        #[allow(unused_imports, reason = "a type whose fields may all be left out does not need it")]
        use $crate::reading::Required as _;
        $(let mut $field: Option<$type> = $crate::read_as_object!(@absent $type; $($($serde)*)?);)*
        let fields: &mut [$crate::reading::Field<A>] = &mut [$((stringify!($field), $crate::read_as_object!(@slot $field $($arguments)*))),*];
        $crate::reading::read_fields(&mut $map, fields, $closed)?;
        match ($($field,)*) {
            ($(Some($field),)*) => Ok($($path)* { $($field),* }),
            #[allow(unreachable_patterns, reason = "a type may have no fields")]
            _ => Err(serde::de::Error::missing_field("")),
        }
    }};
    (@absent $type:ty; default = $text:tt) => { Some($text.into()) };
    (@absent $type:ty; default $($rest:tt)*) => { Some(Default::default()) };
    (@absent $type:ty;) => { $crate::reading::Probe::<$type>::absent() };
    (@slot $field:ident ($bound:ident(min = 1)) $($rest:tt)*) => { &mut $crate::reading::AtLeastOne(&mut $field) };
    (@slot $field:ident $($rest:tt)*) => { &mut $field };
    (@closed $(rename_all = "snake_case",)? deny_unknown_fields) => { true };
    (@closed $(rename_all = "snake_case")?) => { false };
    (@other other $index:expr) => { Some($index) };
}
