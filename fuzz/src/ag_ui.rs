//! AG-UI in both directions: a client's request, and a remote agent's events.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use artifactr::{
    AgentSetup, Caller, Limits, Server, Tokens, Types,
    agent::{ModelSettings, RemoteAgent},
    core::Actor,
};
use axum::{Router, body::Body, http::Request, routing::post};
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;
use tower_service::Service;

use crate::RUNTIME;

const FINISHED: &str = "data: {\"type\":\"RUN_FINISHED\"}\n\n";

struct Rig {
    router: Router,
    /// What the remote agent answers next. After that it only finishes.
    answer: Arc<Mutex<Option<String>>>,
    workspaces: AtomicU64,
    _folder: TempDir,
}

static RIG: LazyLock<Rig> = LazyLock::new(|| RUNTIME.block_on(start()));

/// Sends the first line to a new workspace's AG-UI endpoint. The other lines are the events with
/// which the remote agent answers. The request is refused, or gets a stream that ends properly.
pub fn ag_ui(input: &str) -> bool {
    let (body, events) = input.split_once('\n').unwrap_or((input, ""));
    *RIG.answer.lock() = Some(events.lines().map(|event| format!("data: {event}\n\n")).collect());
    let path = format!("/v1/workspaces/w{}/ag-ui", RIG.workspaces.fetch_add(1, Ordering::Relaxed));
    let request = Request::post(path).header("authorization", "Bearer users-token").body(Body::from(body.to_owned()));
    let exchange = async {
        let Ok(response) = RIG.router.clone().call(request.expect("a request")).await;
        (response.status(), axum::body::to_bytes(response.into_body(), usize::MAX).await.expect("a whole body"))
    };
    let (status, stream) = RUNTIME
        .block_on(async { tokio::time::timeout(Duration::from_secs(60), exchange).await })
        .expect("the stream ends");
    if status.is_client_error() {
        return false;
    }
    let stream = std::str::from_utf8(&stream).expect("text");
    let events = stream.lines().filter_map(|line| line.strip_prefix("data:"));
    let events: Vec<Value> = events.map(|event| serde_json::from_str(event).expect("an event is JSON")).collect();
    let [first, .., last] = &events[..] else { panic!("no run in {status}: {stream}") };
    assert_eq!(first["type"], "RUN_STARTED");
    assert!(last["type"] == "RUN_FINISHED" || last["type"] == "RUN_ERROR", "{stream}");
    assert!(!matches!(last["code"].as_str(), Some("unavailable" | "storage" | "abandoned")), "{stream}");
    last["type"] == "RUN_FINISHED"
}

async fn start() -> Rig {
    let answer = Arc::new(Mutex::new(None));
    let next = answer.clone();
    let agent = post(async move || {
        ([("content-type", "text/event-stream")], next.lock().take().unwrap_or(String::from(FINISHED)))
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let base_url = Some(format!("http://{}", listener.local_addr().expect("an address")));
    tokio::spawn(axum::serve(listener, Router::new().route("/", agent)).into_future());

    let user = Actor::User { id: "user".parse().expect("an id"), name: None };
    let tokens = Tokens::default()
        .fixed("users-token", Caller::new("tenant".parse().expect("an id"), user, ["*"]))
        .expect("a token");
    let agent = RemoteAgent::new(ModelSettings { base_url, ..ModelSettings::new("ag-ui", "") }).expect("an agent");
    // A static is never dropped, so the folder goes where `cargo clean` finds it.
    let folder =
        std::env::current_exe().and_then(|own| tempfile::tempdir_in(own.with_file_name(""))).expect("a folder");
    let server = Server::builder(tokens, Types::built_in())
        .agent(AgentSetup::new(agent))
        .limits(Limits { commands_per_second: 1_000_000.try_into().expect("not zero"), ..Limits::default() })
        .start(&format!("sqlite://{}/fuzz.db", folder.path().display()))
        .await;
    Rig { router: server.expect("a server").router(), answer, workspaces: AtomicU64::new(0), _folder: folder }
}
