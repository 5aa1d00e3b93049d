//! One table of cases, over REST, the WebSocket and MCP, for two tenants that use the same names.

use rmcp::{
    ClientHandler, RoleClient, ServiceExt,
    model::{
        CallToolRequestParams, ReadResourceRequestParams, ResourceUpdatedNotificationParam, SubscribeRequestParams,
    },
    service::{NotificationContext, RunningService},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::app::{App, Client, PATIENCE, Socket, create, edit, frame};

#[derive(Default)]
pub struct Updates(Notify);

impl ClientHandler for Updates {
    async fn on_resource_updated(&self, _: ResourceUpdatedNotificationParam, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

pub async fn mcp_client(app: &App, name: &str) -> RunningService<RoleClient, Updates> {
    let config = StreamableHttpClientTransportConfig::with_uri(format!("{}/mcp", app.url))
        .auth_header(app.client(name, "").token);
    Updates::default()
        .serve(StreamableHttpClientTransport::with_client(app.client(name, "").http, config))
        .await
        .unwrap()
}

async fn call(mcp: &RunningService<RoleClient, Updates>, tool: &str, arguments: Value) -> Value {
    let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments.as_object().unwrap().clone());
    let result = mcp.call_tool(request).await.unwrap();
    let content = result.structured_content.unwrap();
    if result.is_error == Some(true) { content["rejection"].clone() } else { content }
}

enum Surface {
    Rest(Client),
    Socket(Box<Socket>),
    Mcp(RunningService<RoleClient, Updates>, String),
}

impl Surface {
    /// The outcome or the rejection.
    async fn send(&mut self, id: &str, mut command: Value) -> Value {
        let result = match self {
            Self::Rest(client) => client.send_as(id, command).await,
            Self::Socket(socket) => socket.answer(&frame(id, command)).await,
            Self::Mcp(mcp, workspace) => {
                let fields = command.as_object_mut().unwrap();
                let tool = fields.remove("type").unwrap();
                fields.extend(fields.clone().remove("patch").map(|patch| ("ops".into(), patch["ops"].clone())));
                fields.remove("patch");
                fields.extend([("workspace_id".into(), json!(workspace)), ("command_id".into(), json!(id))]);
                return call(mcp, tool.as_str().unwrap(), command).await;
            }
        };
        if result["ok"] == true { result["outcome"].clone() } else { result["rejection"].clone() }
    }
}

/// Each case: a command's id, the command, and fields that its answer has.
fn cases(secret: &str) -> Vec<(&'static str, Value, Value)> {
    let patch = |id: &str, base: u64, ops: Value| json!({"type": "edit_artifact", "artifact_id": id, "base_version": base, "patch": {"kind": "json_patch", "ops": ops}});
    let set = |path: &str, value: Value| json!([{"op": "add", "path": path, "value": value}]);
    let too_deep = (0..64).fold(json!(1), |inner, _| json!([inner]));
    let doubling: Vec<_> = (0..40).map(|n| json!({"op": "copy", "from": "", "path": format!("/{n}")})).collect();
    vec![
        ("1", create("d", secret), json!({"type": "applied", "version": 1, "seq": 1})),
        ("1", create("other", ""), json!({"type": "applied", "artifact_id": "d", "seq": 1})),
        ("2", create("d", ""), json!({"type": "invalid_state", "reason": "already_exists", "id": "d"})),
        (
            "3",
            json!({"type": "create_artifact", "kind": "nope", "data": {}}),
            json!({"type": "not_found", "entity": "artifact type"}),
        ),
        (
            "4",
            json!({"type": "create_artifact", "kind": "doc", "data": {"text": 1}}),
            json!({"type": "validation_failed"}),
        ),
        ("5", patch("d", 1, set("/title", json!("T"))), json!({"type": "applied", "version": 2})),
        ("6", patch("d", 1, set("/title", json!("U"))), json!({"type": "version_conflict", "base": 1, "head": 2})),
        ("7", patch("d", 2, set("/title", json!("T"))), json!({"type": "patch_failed"})),
        ("8", patch("d", 2, json!([{"op": "remove", "path": "/absent"}])), json!({"type": "patch_failed"})),
        (
            "9",
            json!({"type": "create_artifact", "artifact_id": "b", "kind": "blob", "data": {"n": 1}}),
            json!({"type": "applied"}),
        ),
        ("10", patch("b", 1, set("/n", json!(true))), json!({"type": "applied", "version": 2})),
        ("11", patch("b", 2, set("/n", too_deep)), json!({"type": "validation_failed"})),
        ("12", patch("b", 2, doubling.into()), json!({"type": "validation_failed"})),
        (
            "13",
            patch("b", 2, vec![json!({"op": "test", "path": "/n", "value": true}); 10_001].into()),
            json!({"type": "validation_failed"}),
        ),
        (
            "14",
            json!({"type": "archive_artifact", "artifact_id": "b", "base_version": 2}),
            json!({"type": "applied", "version": 3}),
        ),
        ("15", patch("b", 3, set("/n", json!(2))), json!({"type": "invalid_state"})),
        (
            "16",
            json!({"type": "restore_artifact", "artifact_id": "b", "base_version": 3, "version": 1}),
            json!({"type": "applied", "version": 4}),
        ),
        ("17", json!({"type": "create_thread", "thread_id": "t"}), json!({"type": "recorded", "thread_id": "t"})),
        (
            "18",
            json!({"type": "set_thread_mode", "thread_id": "t", "mode": "edit"}),
            json!({"type": "recorded", "seq": null}),
        ),
        (
            "19",
            json!({"type": "set_thread_mode", "thread_id": "t", "mode": "suggest"}),
            json!({"type": "recorded", "seq": 8}),
        ),
        (
            "20",
            json!({"type": "archive_artifact", "artifact_id": "d", "base_version": 2, "thread_id": "t"}),
            json!({"type": "proposed", "seq": 9}),
        ),
        (
            "21",
            json!({"type": "set_focus", "thread_id": "t", "artifact_ids": ["absent"]}),
            json!({"type": "not_found", "entity": "artifact"}),
        ),
        (
            "22",
            json!({"type": "post_message", "thread_id": "t", "message_id": "m", "content": secret}),
            json!({"message_id": "m", "run_id": null, "seq": 10}),
        ),
        ("23", json!({"type": "stop_run", "run_id": "absent"}), json!({"type": "not_found", "entity": "run"})),
    ]
}

#[tokio::test]
async fn every_surface_gives_the_same_answers_and_tenants_are_sealed() {
    let app = App::start().await;
    for workspace in ["rest", "socket", "mcp"] {
        for (token, other) in [("coder", "stranger"), ("stranger", "coder")] {
            let client = app.client(token, workspace);
            let mut surface = match workspace {
                "rest" => Surface::Rest(client.clone()),
                "socket" => Surface::Socket(Box::new(client.live().await)),
                _ => Surface::Mcp(mcp_client(&app, token).await, workspace.into()),
            };
            let mut others_socket = app.client(other, workspace).live().await;
            for (id, command, expected) in cases(&format!("secret of {token}")) {
                let answer = surface.send(id, command).await;
                assert!(
                    expected.as_object().unwrap().iter().all(|(field, value)| answer[field] == *value),
                    "{workspace}, {token}, case {id}: {answer}"
                );
            }
            let log = client.log().await;
            assert_eq!(log.len(), 10);
            assert!(!json!([log, client.get("snapshot").await]).to_string().contains(&format!("secret of {other}")));
            others_socket.put(&json!({"type": "ping"})).await;
            assert_eq!(others_socket.next().await.unwrap()["type"], "pong", "no event crosses tenants");
        }
    }
    let stranger = mcp_client(&app, "stranger").await;
    let refusal =
        stranger.read_resource(ReadResourceRequestParams::new("artifactr://acme/rest/artifacts/d")).await.unwrap_err();
    assert!(refusal.to_string().contains("forbidden"), "{refusal}");
    app.client("alice", "only-acme").send(create("d", "")).await;
    assert_eq!(call(&stranger, "list_workspaces", json!({})).await["items"], json!(["mcp", "rest", "socket"]));
}

#[tokio::test]
async fn a_person_edits_over_rest_a_viewer_sees_it_and_an_mcp_client_is_notified_reads_and_edits() {
    let app = App::start().await;
    let (alice, mut viewer, mcp) =
        (app.client("alice", "w"), app.client("bob", "w").live().await, mcp_client(&app, "coder").await);
    alice.send(create("d", "Ship on Friday.")).await;
    #[allow(deprecated, reason = "clients of the 2025 protocol subscribe this way")]
    mcp.subscribe(SubscribeRequestParams::new("artifactr://acme/w/artifacts/d")).await.unwrap();
    alice.send(edit("d", 1, "Friday", "Monday")).await;
    tokio::time::timeout(PATIENCE, mcp.service().0.notified()).await.unwrap();

    assert_eq!(
        call(&mcp, "read_artifact", json!({"workspace_id": "w", "artifact_id": "d"})).await["data"]["text"],
        "Ship on Monday."
    );
    call(&mcp, "edit_text", json!({"workspace_id": "w", "artifact_id": "d", "old": "Ship", "new": "Launch"})).await;
    for (version, kind) in [(1, "user"), (2, "user"), (3, "external_agent")] {
        let event = viewer.next().await.unwrap();
        assert_eq!((&event["event"]["version"], &event["actor"]["kind"]), (&json!(version), &json!(kind)));
    }
    assert_eq!(alice.get("artifacts/d").await["data"]["text"], "Launch on Monday.");
}
