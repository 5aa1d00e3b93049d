//! JSON Schemas, all derived from the types that serde reads and writes.

mod definitions;
mod flat;

use artifactr_core::frame::{ClientFrame, ServerFrame};
use schemars::Schema;
use serde_json::{Value, json};

pub(crate) use self::{
    definitions::Definitions,
    flat::{flat, in_url},
};

/// `schemas/artifactr.v1.json`: every frame of the protocol.
pub(crate) fn protocol() -> Value {
    let mut definitions = Definitions::at("/$defs");
    let (client, server) = (definitions.add::<ClientFrame>(), definitions.add::<ServerFrame>());
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": artifactr_core::PROTOCOL,
        "description": "`client` is any frame that a client sends, and `server` any that the server sends.",
        "type": "object",
        "properties": {"client": client, "server": server},
        "$defs": definitions.finish(),
    })
}

/// A `format` only hints at a range.
fn bound_integers(schema: &mut Schema) {
    match schema.get("format").and_then(Value::as_str) {
        Some("uint32") => schema.insert("maximum".into(), u32::MAX.into()),
        Some("uint64") => schema.insert("maximum".into(), u64::MAX.into()),
        _ => None,
    };
}
