//! A workspace with a long log: 1,000 artifacts and 200 threads, the first of which is soon left alone.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    clients::{Rest, Via, frame, new_name, socket},
    compared::write_all,
    report,
    servers::{Server, Setup},
};

const ARTIFACTS: u64 = 1000;
const THREADS: u64 = 200;

pub async fn measure(setup: &Setup, events: u64, time: Duration) -> Result<()> {
    let mut server = setup.start(None, "").await?;
    let name = new_name();
    commit_speed("Commits on a fresh database", &server, &new_name(), time).await?;
    let started = Instant::now();
    let versions = fill(&server, &name, events).await?;
    println!(
        "{:<72} {:>10.0} events/s",
        format!("Storing {events} events, pipelined on one socket"),
        events as f64 / started.elapsed().as_secs_f64()
    );

    report("Start-up after kill -9", 3, async |_| server.restart().await).await?;
    let mut rest = Rest::open(&server, &name).await?;
    report("The first snapshot after a restart", 1, async |_| rest.get("snapshot").await.map(drop)).await?;
    report("The first command after a restart", 1, async |_| rest.send(json!({"type": "create_thread"})).await).await?;
    report("The last 50 events of the oldest thread, first read", 1, async |_| {
        rest.get("threads/0/events?last=50").await.map(drop)
    })
    .await?;
    let mut slowest = Duration::ZERO;
    report("One revision, of 200 at random", 200, async |_| {
        let (artifact, started) = (rand::random_range(0..ARTIFACTS), Instant::now());
        rest.get(&format!("artifacts/{artifact}/revisions/{}", rand::random_range(1..=versions[artifact as usize])))
            .await?;
        slowest = slowest.max(started.elapsed());
        Ok(())
    })
    .await?;
    println!("{:<72} {:>10.2} ms", "    the slowest of them", slowest.as_secs_f64() * 1e3);
    report("The last 50 events of the log", 20, async |_| rest.get("events?last=50").await.map(drop)).await?;
    report("Replay of the whole log, filtered to one thread", 1, async |_| {
        socket(server.port, &name, r#","threads":["0"]"#).await?.receive("replay_complete").await.map(drop)
    })
    .await?;
    commit_speed("Commits on this database", &server, &name, time).await?;

    let cli = async |arguments: &[&str]| {
        let output =
            tokio::process::Command::new(&setup.binary).args(arguments).current_dir(&server.folder).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    let workspace = ["--database", &server.database, "--tenant", "bench", "--workspace", &name];
    report("Export", 1, async |_| cli(&[&["export", "-o", "export.jsonl"], &workspace[..]].concat()).await).await?;
    if setup.postgres.is_some() {
        report("Delete", 1, async |_| cli(&[&["delete", "--yes"], &workspace[..]].concat()).await).await?;
    }
    report("Import", 1, async |_| {
        cli(&["import", "export.jsonl", "--database", setup.postgres.as_deref().unwrap_or("sqlite://copy.db")]).await
    })
    .await
}

/// With 64 writers in this workspace, and with one each in 64 new ones.
async fn commit_speed(title: &str, server: &Server, name: &str, time: Duration) -> Result<()> {
    for (how, names) in [("one workspace", vec![name.into()]), ("64 workspaces", (0..64).map(|_| new_name()).collect())]
    {
        let (written, started) = write_all(server, &names, Via::Rest, None, move |_, elapsed| elapsed >= time).await?;
        println!(
            "{:<72} {:>10.0} edits/s",
            format!("{title}, {how}, REST"),
            written as f64 / started.elapsed().as_secs_f64()
        );
    }
    Ok(())
}

/// Stores the events, and returns each artifact's last version.
async fn fill(server: &Server, name: &str, events: u64) -> Result<Vec<u64>> {
    const WINDOW: u64 = 200;
    let mut versions = vec![0; ARTIFACTS as usize];
    let mut command = |n: u64| -> Value {
        if n < THREADS {
            return json!({"type": "create_thread", "thread_id": n.to_string()});
        }
        if n >= THREADS + ARTIFACTS && n.is_multiple_of(5) {
            let thread = if n < 2000 { 0 } else { rand::random_range(1..THREADS) };
            return json!({"type": "post_message", "thread_id": thread.to_string(), "content": "A few words on how it is going."});
        }
        // A tenth of the artifacts get half of the edits.
        let artifact = if n < THREADS + ARTIFACTS {
            n - THREADS
        } else {
            rand::random_range(0..if rand::random() { ARTIFACTS / 10 } else { ARTIFACTS })
        };
        versions[artifact as usize] += 1;
        match versions[artifact as usize] - 1 {
            0 => {
                json!({"type": "create_artifact", "kind": "doc", "artifact_id": artifact.to_string(), "data": {"text": "Some words of a page. ".repeat(100) + "<1>"}})
            }
            base => crate::width::count_up(&artifact.to_string(), base),
        }
    };
    let mut conn = socket(server.port, name, "").await?;
    for n in 0..events + WINDOW {
        if n < events {
            conn.send(frame(&command(n)).as_bytes()).await?;
        }
        if n >= WINDOW {
            let result = conn.receive("command_result").await?;
            ensure!(memchr::memmem::find(&result, br#""ok":true"#).is_some(), "{}", String::from_utf8_lossy(&result));
        }
    }
    Ok(versions)
}
