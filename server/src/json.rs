//! JSON in and out: reading what clients send with errors that name the field, and writing our own types.

pub(crate) use artifactr_core::json::to_text;
use artifactr_core::{Rejection, reading::Misread};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// As [`to_text`], for a value that is looked into or changed before it is sent.
pub(crate) fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("our types have only string keys")
}

/// The name by which a unit variant goes on the wire.
pub(crate) fn name_of(variant: &impl Serialize) -> String {
    to_value(variant).as_str().unwrap_or_default().into()
}

/// Reads JSON text. Only a failure pays for finding out where it lies.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Rejection> {
    serde_json::from_str(text).or_else(|_| {
        let value: Value = serde_json::from_str(text).map_err(|error| {
            let hint = if text.contains("\\ud") || text.contains("\\uD") { " (is an emoji cut in half?)" } else { "" };
            Rejection::invalid("body", format!("not valid JSON: {error}{hint}"))
        })?;
        from_value(&value, "")
    })
}

/// Reads a value that lies at `path` in what the client sent.
pub(crate) fn from_value<T: DeserializeOwned>(value: &Value, path: &str) -> Result<T, Rejection> {
    serde_path_to_error::deserialize(value).map_err(|error| misread(path, &error))
}

/// Reads a URL's query.
pub(crate) fn from_query<T: DeserializeOwned>(query: &str) -> Result<T, Rejection> {
    let deserializer = serde_html_form::Deserializer::from_bytes(query.as_bytes());
    serde_path_to_error::deserialize(deserializer).map_err(|error| misread("", &error))
}

fn misread<E: std::fmt::Display>(parent: &str, error: &serde_path_to_error::Error<E>) -> Rejection {
    let words = error.inner().to_string();
    let (within, cause) = Misread::parts(&words);
    let path = format!("{}{within}", format!("{parent}.{}", error.path()).trim_matches('.'));
    let path = Some(path.trim_matches('.')).filter(|path| !path.is_empty()).unwrap_or("body");
    Rejection::invalid(&artifactr_core::json::excerpt(path, 256), cause)
}
