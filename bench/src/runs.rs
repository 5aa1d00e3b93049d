//! Many runs at once, each streaming from a scripted model to its viewers.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    clients::{Rest, Viewer, new_name, socket, stamp},
    compared::Audience,
    percentile,
    servers::Setup,
};

const RUNS: usize = 200;
const VIEWERS_EACH: usize = 5;
const DELTA_EVERY: Duration = Duration::from_millis(20);

/// All runs are in one workspace, and each viewer follows one thread.
pub async fn measure(setup: &Setup, time: Duration) -> Result<()> {
    let deltas = (time.as_millis() / DELTA_EVERY.as_millis()) as u64;
    let model = TcpListener::bind("127.0.0.1:0").await?;
    let server = setup
        .start(
            None,
            &format!("[agent]\nprovider = 'openai'\nmodel = 'scripted'\nbase_url = 'http://{}'", model.local_addr()?),
        )
        .await?;
    let serving = tokio::spawn(async move {
        while let Ok((stream, _)) = model.accept().await {
            tokio::spawn(answer(stream, deltas));
        }
    });
    let (mut rest, mut viewers) = (Rest::open(&server, &new_name()).await?, Vec::new());
    for thread in 0..RUNS {
        rest.send(json!({"type": "create_thread", "thread_id": thread.to_string()})).await?;
        for _ in 0..VIEWERS_EACH {
            viewers.push(Viewer::on(
                socket(server.port, &rest.workspace, &format!(r#","from_head":true,"threads":["{thread}"]"#)).await?,
            ));
        }
    }
    let audience = Audience::of(viewers, true);
    for thread in 0..RUNS {
        rest.send(json!({"type": "post_message", "thread_id": thread.to_string(), "content": "Go on."})).await?;
    }
    tokio::time::sleep(time).await;
    let mut ages = audience.until(deltas).await?;
    serving.abort();
    for (name, share) in [("median", 0.5), ("p99", 0.99)] {
        println!(
            "{:<72} {:>10.0} µs",
            format!("200 runs at 50 deltas/s, 5 viewers each, chunk to viewer, {name}"),
            percentile(&mut ages, share)
        );
    }
    Ok(())
}

/// Streams stamps, and never finishes, so that no stored message repeats them.
async fn answer(mut stream: TcpStream, deltas: u64) -> Result<()> {
    stream.set_nodelay(true)?;
    stream.read_u8().await?;
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n").await?;
    let mut tick = tokio::time::interval(DELTA_EVERY);
    for _ in 0..deltas {
        tick.tick().await;
        stream
            .write_all(
                format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": stamp()}}]})).as_bytes(),
            )
            .await?;
    }
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    Ok(())
}
