//! A server for documents that a team edits together with AI agents.
//!
//! The `artifactr` binary is one application of this library. Another brings its own [`Auth`],
//! [`Types`] and [`Agent`](agent::Agent), and gets a [`Server`], whose [`router`](Server::router)
//! serves WebSocket, REST, MCP and the chat adapters. All of those are thin layers over
//! [`Server::open`], [`Workspace::execute`] and [`Workspace::subscribe`].
//!
//! ```
//! use artifactr::{Caller, Server, Tokens, Types, core::Actor};
//! use serde_json::json;
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! # let folder = tempfile::tempdir()?;
//! # let database = format!("sqlite://{}/app.db", folder.path().display());
//! let server = Server::builder(Tokens::default(), Types::built_in()).start(&database).await?;
//! let backend = Caller::new("acme".parse()?, Actor::System { name: "billing".into() }, ["*"]);
//! let workspace = server.open(&backend, "launch".parse()?).await?;
//!
//! let create = json!({"type": "create_artifact", "kind": "doc", "data": {"text": "# Launch"}});
//! let result = workspace.execute(serde_json::from_value(create)?, "first".parse()?).await?;
//! assert!(result.ok);
//! server.shutdown().await;
//! # Ok(()) }
//! ```

pub mod agent;
mod auth;
#[doc(hidden)]
pub mod cli;
mod cluster;
mod config;
mod error;
mod feed;
mod files;
mod http;
mod intake;
mod json;
mod limits;
mod node;
mod runs;
mod schema;
mod server;
mod store;
mod tools;
mod transfer;
mod types;
mod workspace;

pub use artifactr_core as core;
pub use async_trait::async_trait;

pub use crate::{
    agent::{AgentSetup, Failure, Reason},
    auth::{Auth, Caller, Credentials, JwtSettings, Tokens},
    error::{Error, Outage},
    feed::{Delivery, Ended, Events, Follow, Start, Subscription},
    http::HttpSettings,
    limits::Limits,
    server::{Builder, Server},
    store::StoredEvent,
    types::Types,
    workspace::{
        ArtifactQuery, EventRange, Listing, ProposalQuery, RevisionPage, RunQuery, ThreadPage, Workspace, WorkspacePage,
    },
};
