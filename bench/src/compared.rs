//! The work that every server is given.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use tokio::{sync::watch, task::JoinHandle};

use crate::{
    clients::{EVENT_BYTES, Follow, Rest, Via, Viewer, Writer, new_name},
    percentile,
    servers::{Peer, Server, Setup},
};

const WRITERS: usize = 64;
/// Writers stay at most this many events ahead of the average viewer, since every server drops one that falls far behind.
const MAX_LEAD: i64 = 1000;
/// A run whose events have not all come this long after the last was sent is no result.
const STRAGGLE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub setup: &'a Setup,
    pub peers: &'a [Peer],
    pub rounds: u64,
}

impl Table<'_> {
    /// Measures each server afresh in each round, in turn, so that a noisy moment falls on all alike.
    pub async fn row(&self, name: &str, unit: &str, work: impl AsyncFn(&Server) -> Result<f64>) -> Result<()> {
        let mut columns: Vec<_> =
            [None].into_iter().chain(self.peers.iter().copied().map(Some)).map(|peer| (peer, Ok(Vec::new()))).collect();
        for _ in 0..self.rounds {
            for (peer, column) in &mut columns {
                let Ok(figures) = column else { continue };
                match tokio::time::timeout(4 * STRAGGLE, work(&self.setup.start(*peer, "").await?))
                    .await
                    .context("it took too long")
                    .flatten()
                {
                    Ok(figure) => figures.push(figure),
                    Err(error) if peer.is_none() => return Err(error.context(name.to_owned())),
                    Err(error) => *column = Err(error),
                }
            }
        }
        let mut ours = f64::NAN;
        for (peer, column) in columns {
            match (peer, column.map(|mut figures| percentile(&mut figures, 0.5))) {
                (None, median) => {
                    ours = median?;
                    println!("{name:<72} {ours:>10.0} {unit}");
                }
                (Some(peer), Ok(median)) => {
                    println!("{:<72} {median:>10.0} {unit}, ours {:.2}x", format!("    {peer:?}"), ours / median)
                }
                (Some(peer), Err(error)) => println!("    {peer:?}: no result: {error}"),
            }
        }
        Ok(())
    }
}

pub async fn one_writer(server: &Server, time: Duration) -> Result<f64> {
    let (mut writer, end, mut times) =
        (Writer::open(server, &new_name(), Via::Socket).await?, Instant::now() + time, Vec::new());
    while Instant::now() < end {
        let started = Instant::now();
        writer.write().await?;
        times.push(started.elapsed().as_secs_f64() * 1e6);
    }
    Ok(percentile(&mut times, 0.5))
}

/// Writes until `stop` says so, and returns how many writes were acknowledged.
pub async fn write_all(
    server: &Server,
    workspaces: &[String],
    via: Via,
    audience: Option<&Audience>,
    stop: impl Fn(u64, Duration) -> bool + Copy + Send + 'static,
) -> Result<(u64, Instant)> {
    let mut writers = Vec::new();
    for workspace in workspaces.iter().cycle().take(WRITERS) {
        writers.push(Writer::open(server, workspace, via).await?);
    }
    let started = Instant::now();
    let writing = writers.into_iter().map(|mut writer| {
        let lead = audience.map(|audience| (audience.behind.clone(), audience.viewing.len() as i64));
        tokio::spawn(async move {
            while !stop(writer.written * WRITERS as u64, started.elapsed()) {
                if let Some((behind, viewers)) = &lead {
                    while behind.load(Relaxed) > MAX_LEAD * viewers {
                        tokio::time::sleep(Duration::from_millis(1)).await;
                    }
                    behind.fetch_add(*viewers, Relaxed);
                }
                writer.write().await?;
            }
            Ok(writer.written)
        })
    });
    Ok((joined(writing).await?.into_iter().sum(), started))
}

/// Our sockets get their workspace's events, so where they share one, the bare log gets as many followers.
pub async fn commits(server: &Server, via: Via, workspaces: usize, time: Duration) -> Result<f64> {
    let names: Vec<_> = (0..workspaces).map(|_| new_name()).collect();
    let followers =
        if (via, workspaces, server.peer) == (Via::Socket, 1, Some(Peer::DurableStreams)) { WRITERS } else { 0 };
    let audience = Audience::gather(server, &names[0], Follow::Socket, followers, false).await?;
    let (written, started) = write_all(server, &names, via, Some(&audience), move |_, elapsed| elapsed >= time).await?;
    audience.until(written).await?;
    Ok(written as f64 / started.elapsed().as_secs_f64())
}

pub async fn fanout(server: &Server, how: Follow, time: Duration) -> Result<f64> {
    const VIEWERS: usize = 200;
    ensure!(how == Follow::Socket || server.peer != Some(Peer::Original), "it has no SSE");
    let name = [new_name()];
    let audience = Audience::gather(server, &name[0], how, VIEWERS, false).await?;
    let (written, started) =
        write_all(server, &name, Via::Rest, Some(&audience), move |_, elapsed| elapsed >= time).await?;
    audience.until(written).await?;
    Ok((written * VIEWERS as u64) as f64 / started.elapsed().as_secs_f64())
}

pub async fn latency(written_at: &Server, viewed_at: &Server, viewers: usize, time: Duration) -> Result<f64> {
    let name = new_name();
    let mut writer = Writer::open(written_at, &name, Via::Rest).await?;
    let audience = Audience::gather(viewed_at, &name, Follow::Socket, viewers, true).await?;
    let (mut tick, started) = (tokio::time::interval(Duration::from_millis(20)), Instant::now());
    for _ in 0..time.as_millis() / 20 {
        tick.tick().await;
        writer.write().await?;
        ensure!(started.elapsed() < time * 2, "it cannot keep up");
    }
    Ok(percentile(&mut audience.until(writer.written).await?, 0.99))
}

pub async fn replay(server: &Server) -> Result<f64> {
    let (name, events) = ([new_name()], if server.peer == Some(Peer::Original) { 2000 } else { 100_000 });
    let (written, _) = write_all(server, &name, Via::Rest, None, move |written, _| written >= events).await?;
    if server.peer.is_none() {
        let ours = Rest::open(server, &name[0]).await?.get("events?last=1").await?.len();
        ensure!(ours.abs_diff(EVENT_BYTES) < 16, "our events have {ours} bytes, and the peer's {EVENT_BYTES}");
    }
    let started = Instant::now();
    Viewer::open(server, &name[0], Follow::Socket, false).await?.read(written, None).await?;
    Ok(written as f64 / started.elapsed().as_secs_f64())
}

pub async fn idle(server: &Server) -> Result<f64> {
    const SOCKETS: usize = 10_000;
    let name = new_name();
    Writer::open(server, &name, Via::Rest).await?.write().await?;
    let before = server.memory().await?;
    let _viewers = open_viewers(server, &name, Follow::Socket, SOCKETS).await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    Ok((server.memory().await? - before) / SOCKETS as f64)
}

async fn open_viewers(server: &Server, name: &str, how: Follow, count: usize) -> Result<Vec<Viewer>> {
    stream::iter(0..count).map(|_| Viewer::open(server, name, how, true)).buffer_unordered(32).try_collect().await
}

/// Viewers that read in the background until they are told how many events there are to be.
pub struct Audience {
    total: watch::Sender<u64>,
    /// How many deliveries are still to come.
    behind: Arc<AtomicI64>,
    viewing: Vec<JoinHandle<Result<Vec<f64>>>>,
}

impl Audience {
    async fn gather(server: &Server, name: &str, how: Follow, count: usize, timed: bool) -> Result<Self> {
        // The bare log must have the stream before it can be followed.
        Writer::open(server, name, Via::Rest).await?;
        Ok(Self::of(open_viewers(server, name, how, count).await?, timed))
    }

    pub fn of(viewers: Vec<Viewer>, timed: bool) -> Self {
        let (total, behind) = (watch::Sender::new(u64::MAX), Arc::<AtomicI64>::default());
        let view = |mut viewer: Viewer| {
            viewer.behind = behind.clone();
            let (mut total, mut ages) = (total.subscribe(), Vec::new());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    read = viewer.read(u64::MAX, timed.then_some(&mut ages)) => read?,
                    _ = total.changed() => {}
                }
                let total = *total.borrow();
                viewer.read(total, timed.then_some(&mut ages)).await.map(|()| ages)
            })
        };
        Self { viewing: viewers.into_iter().map(view).collect(), total, behind }
    }

    /// Waits until each viewer has had `total` events, and returns their ages.
    pub async fn until(self, total: u64) -> Result<Vec<f64>> {
        self.total.send_replace(total);
        Ok(tokio::time::timeout(STRAGGLE, joined(self.viewing)).await.context("events are missing")??.concat())
    }
}

pub async fn joined<T>(tasks: impl IntoIterator<Item = JoinHandle<Result<T>>>) -> Result<Vec<T>> {
    try_join_all(tasks).await?.into_iter().collect()
}
