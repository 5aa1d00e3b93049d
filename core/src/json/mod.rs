//! JSON values as artifacts hold them.

mod measure;

use std::{ops::Deref, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub use self::measure::{Inexact, Measure, RESERVED_KEY, measure, scan};
pub(crate) use self::measure::{has_reserved_key, measure_roughly};
use crate::reading::{Read, Reader};

/// A JSON object.
pub type Object = serde_json::Map<String, Value>;

/// An artifact's content: a JSON object, shared between the versions and views that hold it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline, with = "Object", description = ""))]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(as = "std::collections::BTreeMap<String, Value>"))]
pub struct Data(Arc<Value>);

impl Data {
    /// Wraps `value` if it is an object.
    pub fn new(value: Value) -> Option<Self> {
        value.is_object().then(|| Self(Arc::new(value)))
    }

    /// Changes the value in place, copying it first if it is shared. It must stay an object.
    pub(crate) fn to_mut(&mut self) -> &mut Value {
        Arc::make_mut(&mut self.0)
    }
}

impl From<Object> for Data {
    fn from(object: Object) -> Self {
        Self(Arc::new(object.into()))
    }
}

impl Deref for Data {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Read for Data {
    fn read(reader: &mut Reader) -> Self {
        Object::read(reader).into()
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Object::deserialize(deserializer).map(Self::from)
    }
}

/// One of our own types as JSON text. Unlike `to_string`, it brings no second writer into the wasm module.
pub fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have only string keys")
}

/// Appends `key` to a JSON Pointer.
pub(crate) fn pointer_to(parent: &str, key: &str) -> String {
    format!("{parent}/{}", json_patch::jsonptr::Token::new(key).encoded())
}

/// The start of `text`, cut between characters, with an ellipsis if anything was left out.
pub fn excerpt(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }
}
