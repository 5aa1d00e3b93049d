//! How wire types are read from JSON.
//!
//! Serde's derive writes a parser for each type, with a way out at every field. That would be most
//! of a browser's download, and it loses the path to a faulty field inside a tagged union. Here the
//! text is parsed once, into a tree, and a type only asks for its fields in turn.
//!
//! It is a crate of its own so that the wasm module can have it built for speed, and the rest for size.

mod reader;
mod tree;
mod values;

pub use pastey::paste;
use serde::{Deserializer, de};

pub use crate::reader::Reader;
use crate::tree::Tree;

/// A type that is read from a JSON value.
pub trait Read {
    /// Takes the reader's next value. If that does not fit, the reader remembers why and this gives
    /// a stand-in, which never reaches a caller.
    fn read(reader: &mut Reader) -> Self;
}

/// Reads JSON text as a `T`.
pub fn from_str<T: Read>(json: &str) -> Result<T, Misread> {
    parse(json)?.read_all()
}

fn parse(json: &str) -> Result<Reader<'_>, Misread> {
    let mut text = serde_json::Deserializer::from_str(json);
    let tree = Tree::grow(&mut text).and_then(|tree| text.end().map(|()| tree));
    tree.map(Reader::new).map_err(|_| Misread("not valid JSON".into()))
}

/// Reads a `T` from any of serde's formats.
pub fn deserialize<'de, T: Read, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    Reader::new(Tree::grow(deserializer)?).read_all().map_err(de::Error::custom)
}

/// Why JSON could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misread(pub String);

impl Misread {
    fn at(path: &str, message: &str) -> Self {
        Self(if path.is_empty() { message.into() } else { format!("at `{path}`: {message}") })
    }

    /// The path and the cause in a misreading's words, which are all that serde's errors carry of it.
    pub fn parts(words: &str) -> (&str, &str) {
        words.strip_prefix("at `").and_then(|rest| rest.split_once("`: ")).unwrap_or(("", words))
    }
}

/// Implements [`Read`] and `Deserialize` for a struct, or for an enum with a `tag` and `snake_case` names.
///
/// It follows the attributes that the schemas follow: `deny_unknown_fields`, `other`,
/// `default`, a `default = "name"` whose function is named after the text that it gives, and a
/// schema's `min = 1`.
#[macro_export]
macro_rules! read_as_object {
    (
        $(#[doc = $doc:tt])* #[serde(tag = $tag:tt, $($options:tt)*)] $(#[allow $allow:tt])? $(#[derive $derive:tt])?
        $vis:vis enum $name:ident {$(
            $(#[doc = $variant_doc:tt])* $(#[serde($other:tt)])? $(#[cfg_attr $variant_cfg:tt])*
            $variant:ident $(($wrapped:ty))? $({$($fields:tt)*})?
        ),* $(,)?}
    ) => {
        $crate::read_as_object!(@impl $name reader {
            #[allow(clippy::enum_variant_names, reason = "it only numbers the real variants")]
            enum Index { $($variant),* }
            #[allow(unused, reason = "a variant that wraps a struct follows the struct's attributes")]
            const CLOSED: bool = $crate::read_as_object!(@closed $($options)*);
            let other = None $($(.or($crate::read_as_object!(@other $other Index::$variant as usize)))?)*;
            let names = $crate::paste!(&[$(stringify!([<$variant:snake>])),*]);
            match [$(Index::$variant),*][reader.variant(&[$tag], names, other)] {
                $(Index::$variant => $crate::read_as_object!(@variant reader CLOSED $variant $(($wrapped))? $({$($fields)*})?),)*
            }
        });
    };
    (
        $(#[doc = $doc:tt])* $(#[derive $derive:tt])* $(#[serde($($options:tt)*)])? $(#[cfg_attr $struct_cfg:tt])*
        $vis:vis struct $name:ident {$($fields:tt)*}
    ) => {
        $crate::read_as_object!(@impl $name reader {
            const CLOSED: bool = $crate::read_as_object!(@closed $($($options)*)?);
            $crate::read_as_object!(@fields reader CLOSED (Self) $($fields)*)
        });
    };
    (@impl $name:ident $reader:ident $body:block) => {
        impl $crate::Read for $name {
            fn read($reader: &mut $crate::Reader) -> Self $body
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::deserialize(deserializer)
            }
        }
    };
    (@variant $reader:ident $closed:ident $variant:ident ($wrapped:ty)) => {
        Self::$variant($crate::Read::read($reader))
    };
    (@variant $reader:ident $closed:ident $variant:ident $({$($fields:tt)*})?) => {
        $crate::read_as_object!(@fields $reader $closed (Self::$variant) $($($fields)*)?)
    };
    (
        @fields $reader:ident $closed:ident ($($path:tt)*) $(
            $(#[doc = $doc:tt])* $(#[serde($($serde:tt)*)])? $(#[cfg_attr($feature:meta, $tool:ident $arguments:tt)])*
            $field_vis:vis $field:ident: $type:ty
        ),* $(,)?
    ) => {{
        $reader.object(&[$(stringify!($field)),*], $closed);
        $($path)* {$($field: {
            $($crate::read_as_object!(@check $reader $arguments);)*
            $crate::read_as_object!(@value $reader $($($serde)*)?)
        }),*}
    }};
    (@value $reader:ident default = $text:tt) => {
        if $reader.skip_absent() { $text.into() } else { $crate::Read::read($reader) }
    };
    (@value $reader:ident default $($rest:tt)*) => {
        if $reader.skip_absent() { Default::default() } else { $crate::Read::read($reader) }
    };
    (@value $reader:ident) => { $crate::Read::read($reader) };
    (@check $reader:ident ($bound:ident(min = 1))) => { $reader.at_least_one() };
    (@check $reader:ident $other:tt) => {};
    (@closed $(rename_all = "snake_case",)? deny_unknown_fields) => { true };
    (@closed $(rename_all = "snake_case")?) => { false };
    (@other other $index:expr) => { Some($index) };
}

/// Implements [`Read`] for an enum whose variants are strings, in `snake_case` unless they are renamed.
#[macro_export]
macro_rules! read_as_word {
    (
        $(#[$attribute:meta])* $vis:vis enum $name:ident {
            $($(#[doc = $doc:tt])* $(#[default])? $(#[serde(rename = $renamed:tt)])? $variant:ident),* $(,)?
        }
    ) => {
        impl $crate::Read for $name {
            fn read(reader: &mut $crate::Reader) -> Self {
                const WORDS: &[&str] = $crate::paste!(&[$([$($renamed,)? stringify!([<$variant:snake>])][0]),*]);
                [$(Self::$variant),*][reader.word(WORDS)]
            }
        }
    };
}
