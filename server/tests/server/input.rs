//! Input that parsers and databases get wrong. It is refused whole, or read back exactly.

use rmcp::model::ReadResourceRequestParams;
use serde_json::{Value, json};

use crate::{
    app::{App, create},
    surfaces::mcp_client,
};

#[tokio::test]
async fn bad_json_is_refused_on_every_surface_with_its_cause_and_commits_nothing() {
    let app = App::start().await;
    let alice = app.client("alice", "w");
    let mut socket = alice.live().await;
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    for (value, cause) in [
        (r#""Go \ud83d""#, "escape"),
        ("1e400", "out of range"),
        ("18446744073709551616", "64 bits"),
        (&deep, "depth limit"),
        (r#"{"$serde_json::private::RawValue": "[1]"}"#, "reserved"),
        (r#"{"\u0024serde_json::private::RawValue" : "[1]"}"#, "reserved"),
        ("{", ""),
    ] {
        let arguments = format!(r#""kind":"blob","data":{{"value":{value}}}"#);
        let command =
            format!(r#"{{"type":"command","command_id":"c","command":{{"type":"create_artifact",{arguments}}}}}"#);
        let (status, body) = alice.post(command.clone()).await.unwrap();
        assert!(status == 422 && body["detail"]["message"].as_str().unwrap().contains(cause), "{body}");
        let error = socket.answer(&command).await;
        assert!(error["type"] == "error" && error["message"].as_str().unwrap().contains(cause), "{error}");

        let call = format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"create_artifact","arguments":{{"workspace_id":"w",{arguments}}}}}}}"#
        );
        let request = alice
            .http
            .post(format!("{}/mcp", app.url))
            .bearer_auth(&alice.token)
            .header("content-type", "application/json");
        let answer = request
            .header("accept", "application/json, text/event-stream")
            .body(call)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        assert!(answer.contains(cause) && !answer.contains("\"result\""), "{answer}");
    }
    assert_eq!(alice.log().await.len(), 0);
}

#[tokio::test]
async fn a_patch_cannot_build_the_key_that_would_make_data_unreadable() {
    let app = App::start().await;
    let alice = app.client("alice", "w");
    let send = async |id: &str, command: Value| {
        alice.post(json!({"command_id": id, "command": command}).to_string()).await.unwrap()
    };
    let key = "$serde_json::private::RawValue";
    let create =
        json!({"type": "create_artifact", "artifact_id": "a", "kind": "blob", "data": {"value": {}, "text": key}});
    assert_eq!(send("1", create).await.0, 200);
    let patch = json!({"kind": "json_patch", "ops": [{"op": "add", "path": format!("/value/{key}"), "value": 1}]});
    let (status, body) =
        send("2", json!({"type": "edit_artifact", "artifact_id": "a", "base_version": 1, "patch": patch})).await;
    assert!(status == 422 && body.to_string().contains("reserved"), "{body}");
}

#[tokio::test]
async fn whatever_commits_is_read_back_exactly_on_every_surface_after_a_restart() {
    let mut app = App::start().await;
    let deepest = (0..63).fold(json!(1), |inner, _| json!([inner]));
    let data = json!({"nul": "a\0b", "\0": "\u{2028}\n", "big": u64::MAX, "small": i64::MIN, "double": 0.1 + 0.2, "tiny": 5e-324, "deep": deepest});
    let ids = [
        ("notes/q3.md", "notes%2Fq3.md"),
        ("a b", "a%20b"),
        ("日本", "%E6%97%A5%E6%9C%AC"),
        ("'; --?#%", "%27%3B%20--%3F%23%25"),
    ];
    for (id, _) in ids {
        let change = json!({"type": "create_artifact", "artifact_id": id, "kind": "blob", "data": data});
        app.client("alice", "w").send(json!({"type": "propose_change", "proposal_id": id, "change": change})).await;
        app.client("bob", "w")
            .send(json!({"type": "respond_to_proposal", "proposal_id": id, "decision": "accept"}))
            .await;
    }
    app.crash().await;
    let (alice, mcp) = (app.client("alice", "w"), mcp_client(&app, "alice").await);
    for (id, escaped) in ids {
        assert_eq!(alice.get(&format!("artifacts/{escaped}")).await["data"], data, "{id}");
        assert_eq!(alice.get(&format!("proposals/{escaped}")).await["change"]["data"], data);
        let resource = mcp
            .read_resource(ReadResourceRequestParams::new(format!("artifactr://acme/w/artifacts/{escaped}")))
            .await
            .unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(json!(resource)["contents"][0]["text"].as_str().unwrap()).unwrap()["data"],
            data
        );
    }
    let frames = alice.socket(json!({})).await.until("replay_complete").await;
    assert_eq!((&frames[1]["event"]["change"]["data"], &frames[2]["event"]["data"]), (&data, &data));
}

#[tokio::test]
async fn a_malformed_command_names_its_field() {
    let app = App::start().await;
    for (command, path) in [
        (json!({"artifact_id": "d", "base_version": "1", "type": "archive_artifact"}), "command.base_version"),
        (json!({"type": "create_thread", "thread_id": "x".repeat(257)}), "command.thread_id"),
        (
            json!({"type": "edit_artifact", "artifact_id": "d", "base_version": 1, "patch": {"edits": [{"old": 1}], "kind": "text_edits"}}),
            "command.patch.edits[0].old",
        ),
        (json!({"type": "propose_change", "change": create("", "")}), "command.change.artifact_id"),
    ] {
        assert_eq!(app.client("alice", "w").send_as("c", command).await["detail"]["errors"][0]["path"], path);
    }
}
