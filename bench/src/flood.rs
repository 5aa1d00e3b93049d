//! One tenant's edits while another tenant sends all that it can, with no rate limit to hold it back.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::{
    clients::{HEADERS, Via, Writer, frame, new_name},
    net::Conn,
    percentile,
    servers::{Server, Setup},
};

const FLOODER: &str = "[[auth.tokens]]\ntoken = 'token-of-flood'\ntenant = 'flood'\nactor = { kind = 'user', id = 'flood' }\nworkspaces = ['*']";
const CONNECTIONS: usize = 64;
const PRELOADED_EVENTS: usize = 2000;

pub async fn measure(setup: &Setup, time: Duration) -> Result<()> {
    let note = |data: Value| Some(json!({"type": "record_event", "name": "note", "data": data}).to_string());
    for (name, command) in [
        ("small commands", note(json!("Some words."))),
        ("commands of 1 MB of text", note(json!("word ".repeat(200_000)))),
        ("commands of 100,000 values", note(json!(vec![1; 100_000]))),
        ("reads of 2,000 events", None),
    ] {
        let server = setup.start(None, FLOODER).await?;
        let workspace = new_name();
        let mut flooder = Flooder::open(&server, &workspace).await?;
        for _ in 0..PRELOADED_EVENTS {
            flooder.send(note(json!("word ".repeat(100))).as_deref()).await?;
        }
        let end = Instant::now() + time;
        let flood = async |index: usize| {
            let own = format!("{workspace}-{index}");
            let mut flooder = Flooder::open(&server, if command.is_some() { &own } else { &workspace }).await?;
            while Instant::now() < end {
                flooder.send(command.as_deref()).await?;
            }
            anyhow::Ok(())
        };
        // A thread of its own, so that it does not wait behind the flood in the load generator.
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
        let bystander = std::thread::scope(|scope| {
            let flooding = scope.spawn(|| runtime()?.block_on(try_join_all((0..CONNECTIONS).map(&flood))));
            let bystander = scope.spawn(|| runtime()?.block_on(edit_times(&server, end)));
            flooding.join().expect("the flood panicked").and(bystander.join().expect("the bystander panicked"))
        });
        let title = format!("An edit beside {CONNECTIONS} connections of {name}, p99");
        println!("{title:<72} {:>10.2} ms", percentile(&mut bystander?, 0.99));
    }
    Ok(())
}

async fn edit_times(server: &Server, end: Instant) -> Result<Vec<f64>> {
    let (mut writer, mut times) = (Writer::open(server, &new_name(), Via::Socket).await?, Vec::new());
    while Instant::now() < end {
        let started = Instant::now();
        writer.write().await?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(times)
}

struct Flooder {
    conn: Conn,
    base: String,
    headers: String,
}

impl Flooder {
    async fn open(server: &Server, workspace: &str) -> Result<Self> {
        let (base, headers) = (format!("/v1/workspaces/{workspace}"), HEADERS.replace("bench", "flood"));
        Ok(Self { conn: Conn::open(server.port).await?, base, headers })
    }

    /// Sends a command, or with none reads the log.
    async fn send(&mut self, command: Option<&str>) -> Result<()> {
        let Self { conn, base, headers } = self;
        match command {
            Some(command) => {
                conn.request("POST", &format!("{base}/commands"), headers, frame(&command).as_bytes()).await
            }
            None => conn.request("GET", &format!("{base}/events"), headers, b"").await,
        }
        .map(drop)
    }
}
