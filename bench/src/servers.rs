//! Installing, starting and stopping the servers.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::net::Conn;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Peer {
    /// ElectricSQL's resumable log of opaque bytes
    DurableStreams,
    /// The Python library that defined the protocol
    Original,
}

/// Defaults, but for the rate limit, which one token would otherwise reach.
const CONFIG: &str = r#"
[limits]
commands_per_second = 100_000_000
[[auth.tokens]]
token = "token-of-bench"
tenant = "bench"
actor = { kind = "user", id = "writer" }
workspaces = ["*"]
"#;

pub struct Setup {
    pub binary: PathBuf,
    pub postgres: Option<String>,
    /// Beside the binary, so that data goes to a disk and not to a temporary folder in memory.
    target: PathBuf,
}

pub struct Server {
    /// `None` is artifactr.
    pub peer: Option<Peer>,
    pub port: u16,
    pub folder: TempDir,
    pub database: String,
    command: Command,
    process: Child,
}

impl Setup {
    pub fn new(peers: &[Peer], postgres: Option<String>) -> Result<Self> {
        let binary = std::env::current_exe()?.with_file_name("artifactr");
        let target = binary.ancestors().nth(2).context("run this from cargo's target folder")?.to_owned();
        let setup = Self { binary, postgres, target };
        let run = |program: &Path, arguments: &[&str]| {
            let status = std::process::Command::new(program).args(arguments).current_dir(&setup.target).status();
            ensure!(
                status.with_context(|| format!("cannot run {}", program.display()))?.success(),
                "installing a peer failed"
            );
            Ok(())
        };
        for peer in peers.iter().filter(|peer| !setup.program(**peer).exists()) {
            match peer {
                Peer::DurableStreams => {
                    run("cargo".as_ref(), &["install", "durable-streams@0.1.5", "--locked", "--root", "peers"])?
                }
                Peer::Original => {
                    run("python3.12".as_ref(), &["-m", "venv", "peers/python"])?;
                    run(
                        &setup.program(*peer),
                        &["-m", "pip", "install", "-q", "artifactr-ai[fastapi,sqlite]==0.2.1", "uvicorn[standard]"],
                    )?;
                }
            }
        }
        Ok(setup)
    }

    fn program(&self, peer: Peer) -> PathBuf {
        self.target.join(if peer == Peer::Original {
            "peers/python/bin/python"
        } else {
            "peers/bin/durable-streams-server"
        })
    }

    /// Starts a server on a new folder. `config` is more of artifactr's configuration.
    pub async fn start(&self, peer: Option<Peer>, config: &str) -> Result<Server> {
        let folder = tempfile::tempdir_in(&self.target)?;
        let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let database =
            self.postgres.clone().unwrap_or_else(|| format!("sqlite://{}/bench.db", folder.path().display()));
        let mut command = Command::new(peer.map_or(self.binary.clone(), |peer| self.program(peer)));
        match peer {
            None => command.args(["serve", "--listen", &format!("127.0.0.1:{port}"), "--database", &database]),
            Some(Peer::DurableStreams) => command.args([
                "--host",
                "127.0.0.1",
                "--port",
                &port.to_string(),
                "--data-dir",
                ".",
                "--durability",
                "wal",
            ]),
            Some(Peer::Original) => command.args(["-c", include_str!("../original.py"), &port.to_string(), "."]),
        };
        std::fs::write(folder.path().join("artifactr.toml"), [CONFIG, config].concat())?;
        command.current_dir(&folder).env("ARTIFACTR_LOG", "artifactr=warn").stdout(Stdio::null()).kill_on_drop(true);
        let server = Server { peer, port, folder, database, process: command.spawn()?, command };
        server.ready().await?;
        Ok(server)
    }
}

impl Server {
    async fn ready(&self) -> Result<()> {
        let answers = async {
            while async { Conn::open(self.port).await?.begin("GET", "/healthz", "", b"").await }.await.is_err() {
                tokio::time::sleep(Duration::from_millis(2)).await
            }
        };
        tokio::time::timeout(Duration::from_secs(60), answers).await.context("the server did not start")
    }

    /// Kills it, and starts it again on the same data.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.kill().await?;
        self.process = self.command.spawn()?;
        self.ready().await
    }

    /// Its resident memory, in bytes.
    pub async fn memory(&self) -> Result<f64> {
        let output = Command::new("ps")
            .args(["-o", "rss=", "-p", &self.process.id().context("the server has ended")?.to_string()])
            .output()
            .await?;
        Ok(1024.0 * String::from_utf8(output.stdout)?.trim().parse::<f64>()?)
    }
}
