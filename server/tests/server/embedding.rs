//! The example of embedding the server runs as its comment says.

use serde_json::json;
use tokio::process::Command;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::app::{Socket, frame, listening, new_database};

#[tokio::test]
async fn an_application_brings_its_own_auth_type_and_agent() {
    // `cargo test` builds the examples beside the binary.
    let example = std::path::Path::new(env!("CARGO_BIN_EXE_artifactr")).with_file_name("examples/embed");
    let folder = tempfile::tempdir().unwrap();
    let (_process, url) = listening(Command::new(example).args(["127.0.0.1:0", &new_database(&folder).await])).await;
    let connect = async |user: Option<&str>| {
        let mut request =
            format!("{}/v1/workspaces/w/stream", url.replacen("http", "ws", 1)).into_client_request().unwrap();
        request
            .headers_mut()
            .extend(user.map(|user| (reqwest::header::HeaderName::from_static("x-user"), user.parse().unwrap())));
        let mut socket = Socket(tokio_tungstenite::connect_async(request).await.unwrap().0);
        socket.put(&json!({"type": "hello", "protocol": "artifactr.v1"})).await;
        socket
    };
    assert_eq!(connect(None).await.next().await, Err(4401));

    let mut socket = connect(Some("alice")).await;
    socket.until("replay_complete").await;
    socket.put(&frame("1", json!({"type": "create_thread", "thread_id": "t"}))).await;
    socket.put(&frame("2", json!({"type": "post_message", "thread_id": "t", "content": "tea milk"}))).await;
    let mut events = Vec::new();
    while events.last().is_none_or(|event: &serde_json::Value| event["type"] != "run_ended") {
        events.extend(socket.next().await.unwrap().get("event").cloned());
    }
    let last = |kind: &str| events.iter().rfind(|event| event["type"] == kind).unwrap();
    let list = json!({"items": ["tea", "milk"]});
    assert_eq!((&last("draft")["data"], &last("artifact_created")["data"]), (&list, &list));
    assert_eq!(
        (&last("app_live")["name"], &last("message_posted")["content"]),
        (&json!("progress"), &json!("I made a list of that."))
    );
    assert_eq!(last("run_ended")["status"], "completed");
}
