//! The command line.

mod init;
mod serve;
mod site;
mod token;
mod transfer;

use std::{
    io::{IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Args, Parser, Subcommand, ValueEnum};
use tracing_subscriber::EnvFilter;

use crate::config::Config;

/// A server for documents that a team edits together with AI agents.
#[derive(Parser)]
#[command(name = "artifactr", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server.
    Serve(serve::Serve),
    /// Write a commented artifactr.toml and example types.
    Init(init::Init),
    /// Mint a token for a person or an agent.
    Token(token::Token),
    /// Write workspaces as JSON lines. Safe beside a running server.
    Export(transfer::Export),
    /// Add the workspaces of an export: all of them, or none. Safe beside a running server.
    Import(transfer::Import),
    /// Delete a workspace for good.
    Delete(transfer::Delete),
    /// Print a JSON document that describes the server.
    Schema {
        which: Document,
        #[command(flatten)]
        config: ConfigFile,
    },
}

#[derive(Clone, ValueEnum)]
enum Document {
    /// The JSON Schema of the protocol's frames.
    Protocol,
    /// The OpenAPI document.
    Openapi,
    /// The JSON Schema of each configured kind of artifact, by kind.
    Types,
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration [default: artifactr.toml, if there is one]
    #[arg(long, env = "ARTIFACTR_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFile {
    fn load(&self) -> anyhow::Result<Config> {
        Config::load(self.config.as_deref())
    }
}

#[derive(Args)]
struct Database {
    /// sqlite://FILE or postgres://USER:PASSWORD@HOST/NAME
    #[arg(
        long = "database",
        env = "ARTIFACTR_DATABASE",
        hide_env_values = true,
        value_name = "URL",
        default_value = "sqlite://artifactr.db"
    )]
    url: String,
}

/// Runs the command line. A failure is one line on standard error.
pub async fn main() -> ExitCode {
    let command = Cli::parse().command;
    start_logging();
    let done = match command {
        Command::Serve(serve) => serve.run().await,
        Command::Init(init) => init.run(),
        Command::Token(token) => token.run(),
        Command::Export(export) => export.run().await,
        Command::Import(import) => import.run().await,
        Command::Delete(delete) => delete.run().await,
        Command::Schema { which, config } => print_schema(which, &config),
    };
    let Err(error) = done else { return ExitCode::SUCCESS };
    // Libraries often repeat their cause in their own message.
    let line = error
        .chain()
        .map(ToString::to_string)
        .reduce(|line, cause| if line.contains(&cause) { line } else { format!("{line}: {cause}") });
    eprintln!("error: {}", line.unwrap_or_default());
    ExitCode::FAILURE
}

fn print_schema(which: Document, config: &ConfigFile) -> anyhow::Result<()> {
    let document = match which {
        Document::Protocol => crate::schema::protocol(),
        Document::Openapi => crate::http::openapi(),
        Document::Types => {
            config.load()?.types()?.artifact_schemas().map(|(kind, schema)| (kind, schema.clone())).collect()
        }
    };
    Ok(writeln!(std::io::stdout(), "{document:#}")?)
}

/// Logs go to standard error: as text for a person, and as JSON lines otherwise. Libraries are
/// silent by default, since theirs quote requests and providers' errors.
fn start_logging() {
    let filter = EnvFilter::try_from_env("ARTIFACTR_LOG").unwrap_or_else(|_| "artifactr=info".into());
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    if std::io::stderr().is_terminal() { logs.init() } else { logs.json().flatten_event(true).init() }
}
