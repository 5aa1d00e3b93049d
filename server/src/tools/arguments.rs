//! Reading a model's arguments: lenient about their form, and exact about what is wrong with them.

use artifactr_core::{Limits, Object, Rejection};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json;

/// The rules apply the server's own limits later. These keep arguments cheap to parse, and readable inside an event.
const LOOSEST: Limits = Limits { max_bytes: 8 << 20, max_depth: 100, max_patch_ops: usize::MAX };

/// The arguments of a tool call. Models send none as no text at all.
pub(crate) fn arguments_from_text(text: &str) -> Result<Object, Rejection> {
    if text.trim().is_empty() {
        return Ok(Object::new());
    }
    LOOSEST.check_text("arguments", text)?;
    serde_json::from_str(text)
        .map_err(|error| Rejection::invalid("arguments", format!("must be one JSON object: {error}")))
}

/// What a model or a person wrote, as JSON if it is that, and otherwise as a string.
pub(crate) fn json_or_text(text: &str) -> Value {
    let parsed = LOOSEST.check_text("text", text).ok().and_then(|_| serde_json::from_str(text).ok());
    parsed.unwrap_or_else(|| text.into())
}

/// Reads arguments whose schema is `schema`.
pub(crate) fn read<T: DeserializeOwned>(arguments: Object, schema: &Object) -> Result<T, Rejection> {
    let mut arguments = Value::Object(arguments);
    tidy(&mut arguments, &schema.clone().into(), "")?;
    json::from_value(&arguments, "")
}

/// Undoes what clients do to arguments: JSON sent as its text, and nulls or empty strings for what is absent.
/// A value with no declared type, such as a patch's `value`, is left as it came, and an empty `from` points to the whole data.
fn tidy(value: &mut Value, schema: &Value, path: &str) -> Result<(), Rejection> {
    if let (Value::String(text), Some(expected @ ("object" | "array" | "integer" | "boolean"))) =
        (&*value, schema["type"].as_str())
    {
        LOOSEST.check_text(path, text)?;
        *value = serde_json::from_str(text)
            .map_err(|_| Rejection::invalid(path, format!("expected a value of type {expected}, not a string")))?;
    }
    let (fits, expected) = match schema["type"].as_str() {
        Some("string") => (value.is_string(), "a string"),
        Some("integer") => (value.is_u64(), "a whole number, 0 or more"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("array") => (value.is_array(), "an array"),
        Some("object") => (value.is_object(), "an object"),
        _ => (true, ""),
    };
    if !fits {
        return Err(Rejection::invalid(path, format!("expected {expected}")));
    }
    match (value, schema["properties"].as_object()) {
        (Value::Array(items), _) => items.iter_mut().try_for_each(|item| tidy(item, &schema["items"], path)),
        (Value::Object(object), Some(properties)) => {
            let is_required =
                |name: &str| schema["required"].as_array().is_some_and(|required| required.contains(&name.into()));
            let is_typed = |name: &str| properties.get(name).is_none_or(|property| property.get("type").is_some());
            object.retain(|name, value| {
                !(value.is_null() || (value == "" && name != "from")) || is_required(name) || !is_typed(name)
            });
            object.iter_mut().try_for_each(|(name, value)| {
                let known = || properties.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                let property = properties
                    .get(name)
                    .ok_or_else(|| Rejection::invalid(name, format!("is not known here; use {}", known())))?;
                tidy(value, property, name)
            })
        }
        _ => Ok(()),
    }
}
