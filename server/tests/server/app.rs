//! Starts the binary, and talks to it.

use std::{process::Stdio, time::Duration};

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
    process::{Child, Command},
};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream,
    tungstenite::{Message, client::IntoClientRequest, protocol::WebSocketConfig},
};

pub const PATIENCE: Duration = Duration::from_secs(90);

const TOKENS: &str = r#"
[auth]
tokens = [
    { token = "token-of-alice", tenant = "acme", actor = { kind = "user", id = "alice" }, workspaces = ["*"] },
    { token = "token-of-bob", tenant = "acme", actor = { kind = "user", id = "bob" }, workspaces = ["*"] },
    { token = "token-of-coder", tenant = "acme", actor = { kind = "external_agent", client_id = "coder" }, workspaces = ["*"] },
    { token = "token-of-guest", tenant = "acme", actor = { kind = "user", id = "guest" }, workspaces = ["open-*"] },
    { token = "token-of-stranger", tenant = "globex", actor = { kind = "external_agent", client_id = "coder" }, workspaces = ["*"] },
]
[types.doc]
schema = "doc.json"
[types.blob]
schema = "blob.json"
"#;

pub struct App {
    pub url: String,
    pub database: String,
    pub folder: TempDir,
    process: Child,
}

impl App {
    pub async fn start() -> Self {
        Self::with_limits("commands_per_second = 1000000").await
    }

    pub async fn with_limits(limits: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = format!("{TOKENS}[limits]\n{limits}");
        for (name, text) in [
            ("artifactr.toml", &*config),
            ("doc.json", include_str!("../../templates/types/doc.json")),
            ("blob.json", "{}"),
        ] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let database = new_database(&folder).await;
        let (process, url) = serve(&folder, &database).await;
        Self { url, database, folder, process }
    }

    /// Kills the server as `kill -9` does, and starts it again.
    pub async fn crash(&mut self) {
        self.process.kill().await.unwrap();
        (self.process, self.url) = serve(&self.folder, &self.database).await;
    }

    pub fn client(&self, name: &str, workspace: &str) -> Client {
        Client {
            base: format!("{}/v1/workspaces/{workspace}", self.url),
            token: format!("token-of-{name}"),
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        }
    }

    /// The server's resident memory in bytes, as `ps` gives it.
    pub async fn memory(&self) -> u64 {
        let output = Command::new("ps")
            .args(["-o", "rss=", "-p", &self.process.id().unwrap().to_string()])
            .output()
            .await
            .unwrap();
        1024 * String::from_utf8(output.stdout).unwrap().trim().parse::<u64>().unwrap()
    }
}

pub async fn new_database(folder: &TempDir) -> String {
    let Ok(admin) = std::env::var("ARTIFACTR_TEST_POSTGRES") else {
        return format!("sqlite://{}/test.db", folder.path().display());
    };
    let name = format!("test_{:x}", rand::random::<u64>());
    sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .execute(&mut PgConnection::connect(&admin).await.unwrap())
        .await
        .unwrap();
    format!("{}/{name}", admin.rsplit_once('/').unwrap().0)
}

async fn serve(folder: &TempDir, database: &str) -> (Child, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_artifactr"));
    listening(command.args(["serve", "--listen", "127.0.0.1:0", "--database", database]).current_dir(folder)).await
}

/// Starts a program, and waits for the line that ends in its URL.
pub async fn listening(command: &mut Command) -> (Child, String) {
    let mut process =
        command.env("ARTIFACTR_LOG", "artifactr=warn").stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let line =
        BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap().expect("the server ended");
    (process, line.rsplit(' ').next().unwrap().into())
}

#[derive(Clone)]
pub struct Client {
    pub base: String,
    pub token: String,
    pub http: reqwest::Client,
}

impl Client {
    pub async fn post(&self, body: impl Into<reqwest::Body>) -> reqwest::Result<(u16, Value)> {
        let response =
            self.http.post(format!("{}/commands", self.base)).bearer_auth(&self.token).body(body).send().await?;
        Ok((response.status().as_u16(), response.json().await?))
    }

    pub async fn send_as(&self, command_id: &str, command: Value) -> Value {
        self.post(frame(command_id, command).to_string()).await.unwrap().1
    }

    /// Sends a command that must succeed, and returns its outcome.
    pub async fn send(&self, command: Value) -> Value {
        let result = self.send_as(&format!("{:x}", rand::random::<u64>()), command).await;
        assert_eq!(result["ok"], true, "{result}");
        result["outcome"].clone()
    }

    pub async fn try_get(&self, path: &str) -> (u16, Value) {
        let response = self.http.get(format!("{}/{path}", self.base)).bearer_auth(&self.token).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = self.try_get(path).await;
        assert_eq!(status, 200, "{body}");
        body
    }

    pub async fn log(&self) -> Vec<Value> {
        serde_json::from_value(self.get("events").await).unwrap()
    }

    /// A socket that has said nothing yet.
    pub async fn connect(&self) -> Socket {
        let mut request = format!("{}/stream", self.base.replacen("http", "ws", 1)).into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {}", self.token).parse().unwrap());
        let config = WebSocketConfig::default().max_frame_size(None);
        Socket(tokio_tungstenite::connect_async_with_config(request, Some(config), true).await.unwrap().0)
    }

    /// A socket that has sent a hello with these fields.
    pub async fn socket(&self, mut hello: Value) -> Socket {
        (hello["type"], hello["protocol"]) = ("hello".into(), "artifactr.v1".into());
        let mut socket = self.connect().await;
        socket.put(&hello).await;
        socket
    }

    /// A socket that is live at the head.
    pub async fn live(&self) -> Socket {
        let mut socket = self.socket(json!({"from_head": true})).await;
        socket.until("replay_complete").await;
        socket
    }
}

pub struct Socket(pub WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Socket {
    pub async fn put(&mut self, frame: &impl ToString) {
        self.0.send(Message::text(frame.to_string())).await.unwrap();
    }

    /// The next frame, or the close code; 1006 if there was none.
    pub async fn next(&mut self) -> Result<Value, u16> {
        loop {
            match tokio::time::timeout(PATIENCE, self.0.next()).await.expect("nothing came") {
                Some(Ok(Message::Text(text))) => return Ok(serde_json::from_str(&text).unwrap()),
                Some(Ok(Message::Close(Some(close)))) => return Err(close.code.into()),
                Some(Ok(Message::Ping(_))) => {}
                _ => return Err(1006),
            }
        }
    }

    /// The frames up to the first of this type.
    pub async fn until(&mut self, wanted: &str) -> Vec<Value> {
        let mut frames = Vec::new();
        while frames.last().is_none_or(|frame: &Value| frame["type"] != wanted) {
            frames.push(self.next().await.unwrap());
        }
        frames
    }

    pub async fn answer(&mut self, frame: &impl ToString) -> Value {
        self.put(frame).await;
        loop {
            match self.next().await.unwrap() {
                event if event["type"] == "event" => {}
                answer => return answer,
            }
        }
    }

    /// Reads to the end: the `seq` of each event, and the close code.
    pub async fn rest(&mut self) -> (Vec<u64>, u16) {
        let mut seqs = Vec::new();
        loop {
            match self.next().await {
                Ok(frame) => seqs.extend(frame["seq"].as_u64()),
                Err(code) => return (seqs, code),
            }
        }
    }
}

pub fn frame(command_id: &str, command: Value) -> Value {
    json!({"type": "command", "command_id": command_id, "command": command})
}

pub fn create(id: &str, text: &str) -> Value {
    json!({"type": "create_artifact", "artifact_id": id, "kind": "doc", "data": {"text": text}})
}

pub fn edit(id: &str, base_version: u64, old: &str, new: &str) -> Value {
    json!({"type": "edit_artifact", "artifact_id": id, "base_version": base_version, "patch": {"kind": "text_edits", "edits": [{"old": old, "new": new}]}})
}

/// The edit that takes a document from `<version>` to the next.
pub fn count_up(id: &str, version: u64) -> Value {
    edit(id, version, &format!("<{version}>"), &format!("<{}>", version + 1))
}

pub fn app_event(bytes: usize) -> Value {
    json!({"type": "record_event", "name": "filler", "data": "x".repeat(bytes)})
}

pub fn seqs(frames: &[Value]) -> Vec<u64> {
    frames.iter().filter_map(|frame| frame["seq"].as_u64()).collect()
}
