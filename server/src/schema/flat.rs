//! Schemas that stand alone: a tool's arguments, and a URL's parameters.

use artifactr_core::Object;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::bound_integers;

/// The schema of a tool's arguments, in the plain form that every MCP client and model provider takes.
pub(crate) fn flat<T: JsonSchema>() -> Object {
    flat_with::<T>(|schema| {
        for keyword in ["minLength", "maxLength", "pattern"] {
            schema.ensure_object().shift_remove(keyword);
        }
    })
}

/// The schema of a query's parameters, or of one in a path.
pub(crate) fn in_url<T: JsonSchema>() -> Object {
    flat_with::<T>(bound_integers)
}

/// One object, with no references, unions or nulls.
fn flat_with<T: JsonSchema>(first: fn(&mut Schema)) -> Object {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
        .with_transform(RecursiveTransform(first))
        .with_transform(RecursiveTransform(flatten));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let object = schema.ensure_object();
    if object["type"] == "object" {
        object.entry("properties").or_insert_with(|| json!({}));
    }
    std::mem::take(object)
}

fn flatten(schema: &mut Schema) {
    let object = schema.ensure_object();
    for keyword in ["title", "format", "additionalProperties", "default"] {
        object.shift_remove(keyword);
    }
    if let Some(Value::Array(types)) = object.get("type") {
        object["type"] = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
    }
    if let Some(Value::Array(values)) = object.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(text)) = object.get_mut("description") {
        *text = text.replace('\n', " ");
    } else if object.is_empty() {
        object.insert("description".into(), "Any JSON value.".into());
    }
}
