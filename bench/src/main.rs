//! The load generator. It starts each server itself, one at a time and on loopback, gives each the
//! same work, counts what arrived, and prints medians.

mod clients;
mod compared;
mod flood;
mod history;
mod net;
mod runs;
mod servers;
mod width;

use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::{
    clients::{Follow, Via},
    servers::{Peer, Setup},
};

#[derive(Parser)]
struct Cli {
    /// What to measure [default: commits fanout]
    work: Vec<Work>,
    /// Also measure these, installing them under target/peers if need be
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Peer>,
    /// Use this PostgreSQL instead of SQLite. It is written to, so give a throwaway one
    #[arg(long, env = "ARTIFACTR_TEST_POSTGRES")]
    postgres: Option<String>,
    /// How long each timed round lasts
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// How many rounds a median is taken of
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u64).range(1..=100))]
    rounds: u64,
    /// How many events `history` stores
    #[arg(long, default_value = "1000000")]
    events: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Work {
    /// Synced edits a second
    Commits,
    /// Deliveries a second to 200 viewers
    Fanout,
    /// The time from sending to 1,000 viewers; on PostgreSQL, across two nodes too
    Latency,
    /// Events a second to a client that is 100,000 behind
    Replay,
    /// Memory for each of 10,000 idle sockets
    Idle,
    /// The time from a model's chunk to a viewer, with 200 runs at once
    Runs,
    /// Reads, commits, export and import on a long log
    History,
    /// The time of one tenant's edits while another floods the server
    Flood,
    /// Each command and read, on small and large inputs
    Width,
}

/// One thread, so that the servers have the rest of the machine.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cli = Cli::parse();
    rlimit::increase_nofile_limit(u64::MAX)?;
    let setup = Setup::new(&cli.peers, cli.postgres)?;
    let (time, table) =
        (Duration::from_secs(cli.seconds), compared::Table { setup: &setup, peers: &cli.peers, rounds: cli.rounds });
    for work in if cli.work.is_empty() { vec![Work::Commits, Work::Fanout] } else { cli.work } {
        match work {
            Work::Commits => {
                table.row("One writer, median", "µs", async |server| compared::one_writer(server, time).await).await?;
                for (name, via, workspaces) in [
                    ("64 writers, a workspace each, WebSocket", Via::Socket, 64),
                    ("64 writers, a workspace each, REST", Via::Rest, 64),
                    ("64 writers, one workspace, REST", Via::Rest, 1),
                    ("64 writers, one workspace, each also following it", Via::Socket, 1),
                ] {
                    table
                        .row(name, "edits/s", async |server| compared::commits(server, via, workspaces, time).await)
                        .await?;
                }
            }
            Work::Fanout => {
                for (name, how) in [("200 viewers", Follow::Socket), ("200 viewers, SSE", Follow::Sse)] {
                    table.row(name, "deliveries/s", async |server| compared::fanout(server, how, time).await).await?;
                }
            }
            Work::Latency => {
                table
                    .row("1,000 viewers at 50 events/s, p99", "µs", async |server| {
                        compared::latency(server, server, 1000, time).await
                    })
                    .await?;
                if setup.postgres.is_some() {
                    let across =
                        async |server: &_| compared::latency(server, &setup.start(None, "").await?, 100, time).await;
                    compared::Table { peers: &[], ..table }
                        .row("100 viewers at another node, p99", "µs", across)
                        .await?;
                }
            }
            Work::Replay => table.row("Replay of 100,000 events", "events/s", compared::replay).await?,
            Work::Idle => table.row("Each of 10,000 idle sockets", "bytes", compared::idle).await?,
            Work::Runs => runs::measure(&setup, time).await?,
            Work::History => history::measure(&setup, cli.events, time).await?,
            Work::Flood => flood::measure(&setup, time).await?,
            Work::Width => width::measure(&setup).await?,
        }
    }
    Ok(())
}

/// The value below which this share of `samples` lies.
fn percentile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples
        .get(((samples.len() as f64 * share) as usize).min(samples.len().saturating_sub(1)))
        .copied()
        .unwrap_or(f64::NAN)
}

/// Prints the median time of `count` goes.
async fn report(name: &str, count: usize, mut go: impl AsyncFnMut(usize) -> Result<()>) -> Result<()> {
    let mut times = Vec::new();
    for index in 0..count {
        let started = std::time::Instant::now();
        go(index).await.map_err(|error| error.context(name.to_owned()))?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    println!("{name:<72} {:>10.2} ms", percentile(&mut times, 0.5));
    Ok(())
}
