//! `artifactr serve`.

use std::{io::Write, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use artifactr_core::{Access, Actor};
use axum::{Router, routing::get};
use clap::Args;
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::{TcpListener, TcpSocket};

use super::{ConfigFile, Database, site, token};
use crate::{Server, Tokens, store::Store};

#[derive(Args)]
pub(super) struct Serve {
    #[command(flatten)]
    config: ConfigFile,
    /// The address to listen on
    #[arg(long, env = "ARTIFACTR_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7400")]
    listen: String,
    #[command(flatten)]
    database: Database,
    /// The model of the threads' agent, as in ollama:qwen3, or ag-ui:URL for an agent of your own
    #[arg(long, env = "ARTIFACTR_MODEL", value_name = "PROVIDER:NAME")]
    model: Option<String>,
    /// A folder of files to serve at /, such as a built frontend
    #[arg(long = "static", env = "ARTIFACTR_STATIC", value_name = "DIR")]
    static_dir: Option<PathBuf>,
    /// A second address, on which to serve Prometheus metrics at /metrics with no token
    #[arg(long, env = "ARTIFACTR_METRICS", value_name = "ADDR")]
    metrics: Option<String>,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut config = self.config.load()?;
        let (types, has_own_secret) = (config.types()?, config.has_no_auth());
        let agent = match (config.agent.take(), &self.model) {
            (agent, Some(model)) => Some(agent.unwrap_or_default().with_model(model)?.setup()?),
            (agent, None) => {
                agent.map(|agent| agent.setup().with_context(|| config.path.display().to_string())).transpose()?
            }
        };
        let tokens = config.tokens()?;
        if let Some(dir) = &self.static_dir {
            site::check(dir, config.private_files().into_iter().chain(Store::file_of(&self.database.url)))?;
        }
        rlimit::increase_nofile_limit(u64::MAX)?;
        let listener = listen(&self.listen, "--listen").await?;
        let address = listener.local_addr()?;
        let greeting = greeting(address, Some(&tokens).filter(|_| has_own_secret), config.has_own_types())?;
        ensure!(
            !tokens.has_guessable() || (address.ip().is_loopback() && config.http.hosts.is_empty()),
            "{}: a fixed token has fewer than {} characters, and other machines can reach this server; make one with `openssl rand -hex 32`",
            config.path.display(),
            Tokens::SAFE_LENGTH
        );
        if let Some(address) = &self.metrics {
            serve_metrics(listen(address, "--metrics").await?)?;
        }

        let builder = Server::builder(tokens, types).limits(config.limits).http(config.http);
        let server = agent.into_iter().fold(builder, crate::Builder::agent).start(&self.database.url).await?;
        let router = match &self.static_dir {
            Some(dir) => server.router().fallback_service(site::serve(dir)),
            None => server.router().fallback(crate::http::no_route),
        };
        let stop = stop_signal()?;
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
        let _ = writeln!(std::io::stdout(), "{greeting}");
        server.serve(listener, router, stop).await;
        tracing::info!("stopped");
        Ok(())
    }
}

/// The backlog is deep because every client reconnects at once after a restart.
async fn listen(address: &str, flag: &str) -> anyhow::Result<TcpListener> {
    let unusable = || format!("cannot listen on {address}; give another address with {flag}");
    let resolved = tokio::net::lookup_host(address).await.with_context(unusable)?.next().with_context(unusable)?;
    let socket = if resolved.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(resolved).and_then(|()| socket.listen(8192)).with_context(unusable)
}

/// What a person needs to try the server. Tokens are shown only to someone who has configured no
/// authentication and listens on loopback, since elsewhere standard output is a log.
fn greeting(address: SocketAddr, tokens: Option<&Tokens>, has_own_types: bool) -> anyhow::Result<String> {
    let url = format!("http://{address}");
    let listening = format!("artifactr is listening on {url}");
    let Some(jwt) = tokens.and_then(|tokens| tokens.jwt.as_ref()).filter(|_| address.ip().is_loopback()) else {
        return Ok(listening);
    };
    let mint = |actor: Actor| {
        jwt.mint(&token::DEFAULT_TENANT.parse()?, &actor, &["*".into()], Access::Write, token::DEFAULT_LIFETIME)
    };
    let person = mint(Actor::User { id: "me".parse()?, name: None })?;
    let agent = mint(Actor::ExternalAgent { client_id: "assistant".parse()?, name: None, on_behalf_of: None })?;
    let (what, command) = match has_own_types {
        true => ("Open a thread", r#"{"type": "create_thread", "thread_id": "hello"}"#),
        false => (
            "Create a document",
            r##"{"type": "create_artifact", "kind": "doc", "artifact_id": "hello", "data": {"text": "# Hello"}}"##,
        ),
    };
    let command = format!(r#"{{"command_id": "first", "command": {command}}}"#);
    Ok(format!(
        "{listening}, with its REST reference at {url}/v1/docs\n\n\
         {what}:\n  curl {url}/v1/workspaces/demo/commands -H 'Authorization: Bearer {person}' -d '{command}'\n\n\
         Let an agent join over MCP at {url}/mcp, with this bearer token:\n  {agent}\n"
    ))
}

fn serve_metrics(listener: TcpListener) -> anyhow::Result<()> {
    let recorder = PrometheusBuilder::new()
        .set_buckets(&[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5])?
        .install_recorder()?;
    tracing::info!(address = %listener.local_addr()?, "serving metrics");
    let upkeep = recorder.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });
    let render = async move || {
        metrics::gauge!("artifactr_tasks").set(tokio::runtime::Handle::current().metrics().num_alive_tasks() as f64);
        recorder.render()
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/metrics", get(render))).into_future());
    Ok(())
}

#[cfg(unix)]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
