//! The OpenAPI document: utoipa's paths, over the same JSON Schemas that describe the protocol.

use std::{num::NonZeroU64, sync::LazyLock};

use artifactr_core::{
    Artifact, Envelope, Proposal, ProposalPreview, Revision, Run, Snapshot, Thread, ThreadId, WorkspaceId,
    frame::{ClientFrame, ServerFrame},
};
use axum::response::Response;
use schemars::JsonSchema;
use serde_json::{Value, json};
use utoipa::{
    IntoParams,
    openapi::path::{Parameter, ParameterIn},
};

use super::{
    chat::vercel::UiMessage,
    extract::Query,
    refusal::Refusal,
    rest::{json_response, service::Me},
    router,
};
use crate::{Types, json, schema};

const SCHEMAS: &str = "/components/schemas";

pub(super) async fn get_document() -> Response {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| json::to_text(&document()));
    json_response(DOCUMENT.as_str())
}

pub(crate) fn document() -> Value {
    let mut paths = json::to_value(&router::described().into_openapi().paths);
    for (path, operations) in paths.as_object_mut().into_iter().flatten() {
        operations
            .as_object_mut()
            .into_iter()
            .flatten()
            .for_each(|(method, operation)| complete(path, method, operation));
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "artifactr",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Versioned artifacts, proposals, threads and agent runs, in one ordered log per workspace.",
            "license": {"name": "MIT", "identifier": "MIT"},
        },
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {"securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}, "schemas": schemas()},
    })
}

fn schemas() -> artifactr_core::Object {
    let mut definitions = schema::Definitions::at(SCHEMAS);
    definitions.add::<(ClientFrame, ServerFrame, Snapshot, ProposalPreview, Me, Types, Refusal)>();
    let lists = [
        ("WorkspaceIdList", definitions.add::<Vec<WorkspaceId>>()),
        ("ArtifactList", definitions.add::<Vec<Artifact>>()),
        ("RevisionList", definitions.add::<Vec<Revision>>()),
        ("ProposalList", definitions.add::<Vec<Proposal>>()),
        ("ThreadList", definitions.add::<Vec<Thread>>()),
        ("RunList", definitions.add::<Vec<Run>>()),
        ("EnvelopeList", definitions.add::<Vec<Envelope>>()),
        ("UiMessageList", definitions.add::<Vec<UiMessage>>()),
    ];
    let mut schemas = definitions.finish();
    schemas.extend(lists.map(|(name, list)| (name.into(), list)));
    let mut request = schemas["CommandFrame"].clone();
    request["required"] = json!(["command_id", "command"]);
    request["properties"].as_object_mut().map(|properties| properties.shift_remove("type"));
    schemas.insert("CommandRequest".into(), request);
    let (id, text) = (schema::in_url::<ThreadId>(), json!({"type": "string"}));
    let messages = |body: &str, of_body: Value| {
        let properties = json!({"id": text, "role": text, body: of_body});
        let required = if body == "parts" { &["id", "role", "parts"][..] } else { &["id", "role"] };
        json!({"type": "array", "items": {"type": "object", "required": required, "properties": properties}})
    };
    let mut messages_or_null = messages("content", json!({}));
    messages_or_null["type"] = json!(["array", "null"]);
    for (name, description, required, properties) in [
        (
            "AgUiRequest",
            "AG-UI's RunAgentInput.",
            &["threadId", "runId"][..],
            json!({"threadId": id, "runId": text, "messages": messages_or_null}),
        ),
        (
            "ChatRequest",
            "What `useChat` sends.",
            &["id"],
            json!({"id": id, "messages": messages("parts", json!({"type": "array", "items": {}}))}),
        ),
    ] {
        schemas.insert(name.into(), json!({"description": description, "type": "object", "required": required, "properties": properties, "additionalProperties": true}));
    }
    schemas
}

/// Adds what follows from a route's path, and the refusals that all routes share.
fn complete(path: &str, method: &str, operation: &mut Value) {
    let in_path = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        let schema = if name == "version" { schema::in_url::<NonZeroU64>() } else { schema::in_url::<ThreadId>() };
        json!({"name": name, "in": "path", "required": true, "schema": schema})
    });
    operation["parameters"] = in_path.chain(operation["parameters"].as_array().cloned().unwrap_or_default()).collect();

    if method == "post" {
        operation["requestBody"]["required"] = true.into();
    }
    // An empty value counts as none.
    let parameters = operation["parameters"].as_array_mut().into_iter().flatten();
    for parameter in
        parameters.filter(|parameter| parameter["in"] == "query" && parameter["schema"]["type"] != "boolean")
    {
        parameter["allowEmptyValue"] = true.into();
    }

    let is_probe = !path.starts_with("/v1");
    let refusals = [
        ("401", "There is no valid token.", !is_probe),
        ("403", "The workspace, the origin or the deed is not allowed.", !is_probe),
        ("404", "Something that the request names does not exist.", path.contains('{')),
        ("409", "The command does not fit the current state.", method == "post"),
        ("413", "The body is over the size limit.", method == "post"),
        ("422", "The request is malformed, or its data is not valid.", !is_probe),
        ("429", "The caller sends commands too fast. See Retry-After.", method == "post"),
        ("503", "Storage is away, or the server is stopping. Try again.", true),
    ];
    let reference = |name: &str| json!({"$ref": format!("#{SCHEMAS}/{name}")});
    for (status, description, _) in refusals.into_iter().filter(|(.., applies)| *applies) {
        let schema = match status {
            "403" | "404" | "409" | "422" | "429" if path.ends_with("/commands") => {
                json!({"oneOf": [reference("CommandResult"), reference("Refusal")]})
            }
            _ => reference("Refusal"),
        };
        operation["responses"][status] =
            json!({"description": description, "content": {"application/json": {"schema": schema}}});
    }
    if is_probe {
        operation["security"] = json!([]);
    }
}

impl<T: JsonSchema> IntoParams for Query<T> {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let schema = schema::in_url::<T>();
        let parameters = schema["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
            let parameter = json!({"name": name, "in": "query", "required": false, "description": schema["description"], "schema": schema});
            serde_json::from_value(parameter).expect("a query's fields have plain schemas")
        });
        parameters.collect()
    }
}
