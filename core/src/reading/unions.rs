//! Finding which variant an object is.

use serde::de::{self, DeserializeOwned, MapAccess};

use super::{
    fields::{Name, unknown},
    tree::Tree,
};

/// Reads an object's tag, if that is its first member. `variants` are as they are written in Rust,
/// and `other` is the variant of a tag that is none of them. Otherwise returns the first key.
pub fn read_tag<'de, A: MapAccess<'de>>(
    map: &mut A,
    tag: &'static str,
    variants: &[&str],
    other: Option<usize>,
) -> Result<Result<usize, Tree<'de>>, A::Error> {
    let variant = |name: &str| {
        let found = variants.iter().position(|variant| snake_case(variant).eq(name.bytes())).or(other);
        found.map(Some).ok_or_else(|| {
            unknown("variant", name, &mut variants.iter().map(|variant| snake_case(variant).map(char::from).collect()))
        })
    };
    match map.next_key()?.ok_or_else(|| de::Error::missing_field(tag))? {
        Tree::Text(key) if key == tag => Ok(Ok(map.next_value_seed(Name(&variant))?.unwrap_or_default())),
        key => Ok(Err(key)),
    }
}

/// Reads a union whose first key was not its tag, through a tree, which gives the tag first.
pub fn read_late<'de, T: DeserializeOwned, A: MapAccess<'de>>(first_key: Tree<'de>, mut map: A) -> Result<T, A::Error> {
    T::deserialize(&Tree::object(vec![first_key, map.next_value()?], map)?).map_err(de::Error::custom)
}

fn snake_case(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().enumerate().flat_map(|(at, letter)| {
        [b'_', letter.to_ascii_lowercase()].into_iter().skip(usize::from(at == 0 || !letter.is_ascii_uppercase()))
    })
}
