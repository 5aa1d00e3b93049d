//! Filling a type's fields from an object.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};

/// A type that is read from the members of an object, and from nothing else.
pub trait FromObject: Sized {
    /// The member that is wanted first, if there is one.
    const TAG: &[&str] = &[];

    fn from_object<'de, A: MapAccess<'de>>(map: A) -> Result<Self, A::Error>;
}

pub fn object<'de, T: FromObject, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    struct Object<T>(PhantomData<T>);

    impl<'de, T: FromObject> Visitor<'de> for Object<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
            T::from_object(map)
        }
    }

    deserializer.deserialize_struct("", T::TAG, Object(PhantomData))
}

/// A field's name, and where its value goes.
pub type Field<'a, 'de, A> = (&'static str, &'a mut dyn Slot<'de, A>);

pub trait Slot<'de, A: MapAccess<'de>> {
    fn fill(&mut self, map: &mut A) -> Result<(), A::Error>;
    fn is_filled(&self) -> bool;
}

impl<'de, A: MapAccess<'de>, T: Deserialize<'de>> Slot<'de, A> for Option<T> {
    fn fill(&mut self, map: &mut A) -> Result<(), A::Error> {
        map.next_value().map(|value| *self = Some(value))
    }

    fn is_filled(&self) -> bool {
        self.is_some()
    }
}

/// Reads the rest of an object into `fields`. With `closed`, a member that is none of them is refused.
pub fn read_fields<'de, A: MapAccess<'de>>(
    map: &mut A,
    fields: &mut [Field<'_, 'de, A>],
    closed: bool,
) -> Result<(), A::Error> {
    let (mut seen, mut next) = (0u64, 0);
    loop {
        // Members nearly always come in the order of the fields, so the search starts after the last one.
        let find = |key: &str| match (next..fields.len()).chain(0..next).find(|at| fields[*at].0 == key) {
            None if closed => Err(unknown("field", key, &mut fields.iter().map(|(name, _)| (*name).into()))),
            Some(at) if seen >> at & 1 == 1 => Err(format!("duplicate field `{key}`")),
            found => Ok(found),
        };
        match map.next_key_seed(Name(&find))? {
            Some(Some(at)) => {
                fields[at].1.fill(map)?;
                (seen, next) = (seen | 1 << at, at + 1);
            }
            Some(None) => _ = map.next_value::<IgnoredAny>()?,
            None => {
                return fields
                    .iter()
                    .find(|(_, slot)| !slot.is_filled())
                    .map_or(Ok(()), |(name, _)| Err(de::Error::missing_field(name)));
            }
        }
    }
}

pub(super) fn unknown(what: &str, name: &str, known: &mut dyn Iterator<Item = String>) -> String {
    format!(
        "unknown {what} `{}`, expected one of `{}`",
        crate::json::excerpt(name, 80),
        known.collect::<Vec<_>>().join("`, `")
    )
}

/// Reads a string, and looks it up without copying it.
pub(super) struct Name<'a>(pub &'a dyn Fn(&str) -> Result<Option<usize>, String>);

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Option<usize>, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Option<usize>, E> {
        self.0(name).map_err(E::custom)
    }
}

/// `Probe::<T>::absent()` is what a field of type `T` is when it is left out: null if it can be, and otherwise missing.
pub struct Probe<T>(PhantomData<T>);

impl<T> Probe<Option<T>> {
    pub fn absent() -> Option<Option<T>> {
        Some(None)
    }
}

pub trait Required<T> {
    fn absent() -> Option<T> {
        None
    }
}

impl<T> Required<T> for Probe<T> {}

/// The slot of a version, which starts at 1, or of a text or list that cannot be empty.
pub struct AtLeastOne<'a, T>(pub &'a mut Option<T>);

pub trait Countable {
    fn complaint(&self) -> Option<&'static str>;
}

impl Countable for u64 {
    fn complaint(&self) -> Option<&'static str> {
        (*self == 0).then_some("versions start at 1")
    }
}

impl Countable for String {
    fn complaint(&self) -> Option<&'static str> {
        self.is_empty().then_some("cannot be empty")
    }
}

impl<T> Countable for Vec<T> {
    fn complaint(&self) -> Option<&'static str> {
        self.is_empty().then_some("needs at least one item")
    }
}

impl<'de, T: Deserialize<'de> + Countable> DeserializeSeed<'de> for &mut AtLeastOne<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.0
            .insert(T::deserialize(deserializer)?)
            .complaint()
            .map_or(Ok(()), |complaint| Err(de::Error::custom(complaint)))
    }
}

impl<'de, A: MapAccess<'de>, T: Deserialize<'de> + Countable> Slot<'de, A> for AtLeastOne<'_, T> {
    fn fill(&mut self, map: &mut A) -> Result<(), A::Error> {
        map.next_value_seed(self)
    }

    fn is_filled(&self) -> bool {
        self.0.is_some()
    }
}
