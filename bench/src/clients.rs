//! Writers and viewers that do the same work at any of the servers.
//!
//! Every event's text starts with a mark and the time at which it was sent, so viewers count and
//! time events the same way whatever frames them.

use std::{
    io::Write,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Instant,
};

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes};
use memchr::memmem::{self, Finder};
use serde_json::{Value, json};

use crate::{
    net::Conn,
    servers::{Peer, Server},
};

pub const HEADERS: &str = "authorization: Bearer token-of-bench\r\ncontent-type: application/json\r\n";
const MARK: &str = "@@@#";
const STAMP_BYTES: usize = MARK.len() + 12;
const TEXT_BYTES: usize = 200;
/// The size of the event that one of our edits makes, and so of what the bare log is given. `replay` checks it.
pub const EVENT_BYTES: usize = 730;

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The mark, and the time in microseconds.
pub fn stamp() -> String {
    format!("{MARK}{:012}", STARTED.elapsed().as_micros())
}

pub fn new_name() -> String {
    format!("w{:012x}", rand::random::<u64>() >> 16)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Via {
    Socket,
    Rest,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Follow {
    Socket,
    Sse,
}

/// A REST client of one workspace of ours.
pub struct Rest {
    pub conn: Conn,
    pub workspace: String,
}

impl Rest {
    pub async fn open(server: &Server, workspace: &str) -> Result<Self> {
        Ok(Self { conn: Conn::open(server.port).await?, workspace: workspace.into() })
    }

    pub async fn get(&mut self, path: &str) -> Result<Bytes> {
        self.conn.request("GET", &format!("/v1/workspaces/{}/{path}", self.workspace), HEADERS, b"").await
    }

    pub async fn send(&mut self, command: Value) -> Result<()> {
        self.conn
            .request(
                "POST",
                &format!("/v1/workspaces/{}/commands", self.workspace),
                HEADERS,
                frame(&command).as_bytes(),
            )
            .await
            .map(drop)
    }
}

pub fn frame(command: &impl std::fmt::Display) -> String {
    format!(r#"{{"type":"command","command_id":"{:032x}","command":{command}}}"#, rand::random::<u128>())
}

/// A socket that has been welcomed. `hello` has more of the hello's fields, each after a comma.
pub async fn socket(port: u16, workspace: &str, hello: &str) -> Result<Conn> {
    let mut conn = Conn::open(port).await?;
    conn.upgrade(&format!("/v1/workspaces/{workspace}/stream"), HEADERS).await?;
    conn.send(format!(r#"{{"type":"hello","protocol":"artifactr.v1"{hello}}}"#).as_bytes()).await?;
    conn.receive("welcome").await?;
    Ok(conn)
}

/// Edits a document of its own, or appends as much to the bare log, one write at a time.
pub struct Writer {
    conn: Conn,
    /// `None` at the bare log.
    via: Option<Via>,
    path: String,
    name: String,
    pub written: u64,
    body: Vec<u8>,
}

impl Writer {
    pub async fn open(server: &Server, workspace: &str, via: Via) -> Result<Self> {
        let (name, mut rest) = (new_name(), Rest::open(server, workspace).await?);
        let (conn, via, path) = if server.peer == Some(Peer::DurableStreams) {
            rest.conn.request("PUT", &format!("/{workspace}"), "content-type: text/plain\r\n", b"").await?;
            (rest.conn, None, format!("/{workspace}"))
        } else {
            rest.send(json!({"type": "create_artifact", "kind": "doc", "artifact_id": name, "data": {}})).await?;
            let conn = if via == Via::Socket {
                socket(server.port, workspace, r#","from_head":true"#).await?
            } else {
                rest.conn
            };
            (conn, Some(via), format!("/v1/workspaces/{workspace}/commands"))
        };
        Ok(Self { conn, via, path, name, written: 0, body: Vec::new() })
    }

    /// Returns once the write is acknowledged.
    pub async fn write(&mut self) -> Result<()> {
        let (name, count) = (&self.name, self.written);
        self.body.clear();
        self.written += 1;
        let Some(via) = self.via else {
            write!(self.body, "{:x<EVENT_BYTES$}", stamp())?;
            let headers = format!(
                "content-type: text/plain\r\nproducer-id: {name}\r\nproducer-epoch: 0\r\nproducer-seq: {count}\r\n"
            );
            return self.conn.request("POST", &self.path, &headers, &self.body).await.map(drop);
        };
        write!(
            self.body,
            r#"{{"type":"command","command_id":"{:032x}","command":{{"type":"edit_artifact","artifact_id":"{name}","base_version":{},"patch":{{"kind":"json_patch","ops":[{{"op":"replace","path":"/text","value":"{}"#,
            rand::random::<u128>(),
            count + 1,
            stamp(),
        )?;
        self.body.resize(self.body.len() + TEXT_BYTES - STAMP_BYTES, b'x');
        self.body.extend_from_slice(br#""}]}}}"#);
        let result = match via {
            Via::Rest => self.conn.request("POST", &self.path, HEADERS, &self.body).await?,
            Via::Socket => {
                self.conn.send(&self.body).await?;
                self.conn.receive("command_result").await?
            }
        };
        ensure!(
            memmem::find(&result, br#""ok":true"#).is_some(),
            "an edit was refused: {}",
            String::from_utf8_lossy(&result)
        );
        Ok(())
    }
}

/// Follows a workspace, and counts the marks that come.
pub struct Viewer {
    conn: Conn,
    finder: Finder<'static>,
    seen: u64,
    /// Counted down at each mark.
    pub behind: Arc<AtomicI64>,
}

impl Viewer {
    pub async fn open(server: &Server, workspace: &str, how: Follow, from_head: bool) -> Result<Self> {
        let path = match server.peer {
            Some(Peer::DurableStreams) => {
                format!("/{workspace}?live=sse&offset={}", if from_head { "now" } else { "-1" })
            }
            None if how == Follow::Sse => format!("/v1/workspaces/{workspace}/sse?from_head={from_head}"),
            _ => return Ok(Self::on(socket(server.port, workspace, &format!(r#","from_head":{from_head}"#)).await?)),
        };
        let mut conn = Conn::open(server.port).await?;
        let status = conn.begin("GET", &path, HEADERS, b"").await?.status;
        ensure!(status == 200, "following was answered with {status}");
        Ok(Self::on(conn))
    }

    pub fn on(conn: Conn) -> Self {
        Self { conn, finder: Finder::new(MARK), seen: 0, behind: Arc::default() }
    }

    /// Reads until `count` marks have come in all, and gives `each` the age of each in microseconds.
    /// Cancelling it loses nothing.
    pub async fn read(&mut self, count: u64, mut each: Option<&mut Vec<f64>>) -> Result<()> {
        loop {
            let (buffer, now) = (&self.conn.buffer, STARTED.elapsed().as_micros() as f64);
            // A stamp that is cut off at the end stays in the buffer for the next round.
            let whole = buffer.len().saturating_sub(STAMP_BYTES - 1);
            let seen_before = self.seen;
            for at in self.finder.find_iter(buffer).take_while(|at| *at < whole) {
                self.seen += 1;
                if let Some(ages) = &mut each {
                    ages.push(now - std::str::from_utf8(&buffer[at + MARK.len()..at + STAMP_BYTES])?.parse::<f64>()?);
                }
            }
            self.behind.fetch_sub((self.seen - seen_before) as i64, Relaxed);
            let room = (2 * buffer.len()).clamp(4096, 128 << 10);
            self.conn.buffer.advance(whole);
            if self.seen >= count {
                ensure!(self.seen == count, "more events came than were sent");
                return Ok(());
            }
            self.conn.fill(room).await?;
        }
    }
}
