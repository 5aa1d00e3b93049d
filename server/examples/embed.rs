//! An application that embeds the server, with its own sign-in, artifact type, agent and route.
//!
//!     cargo run --example embed -- 127.0.0.1:7400 sqlite://embed.db
//!
//! Post a message to a thread with the header `x-user: NAME`, and its agent makes a list of it.

use artifactr::{
    AgentSetup, Auth, Caller, Credentials, Failure, Reason, Server, Types,
    agent::{Agent, Message, Output, Reply, Request, ToolCall},
    async_trait,
    core::{Actor, Data, Rejection, rules::WritePolicy},
};
use axum::routing::get;
use schemars::{JsonSchema, schema_for};
use serde::Serialize;
use serde_json::json;

#[derive(Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    items: Vec<String>,
}

/// Trusts a header. That is right only behind a proxy which signs people in and sets it.
struct ProxyAuth;

#[async_trait]
impl Auth for ProxyAuth {
    async fn resolve_actor(&self, credentials: Credentials<'_>) -> Result<Caller, Rejection> {
        let user = credentials.headers.get("x-user").and_then(|user| user.to_str().ok()?.parse().ok());
        let (Some(id), Ok(tenant)) = (user, "example".parse()) else {
            return Err(Rejection::Unauthenticated { message: "send the header x-user".into() });
        };
        Ok(Caller::new(tenant, Actor::User { id, name: None }, ["*"]))
    }
}

/// Makes a list from the words of a message.
struct Lister;

#[async_trait]
impl Agent for Lister {
    async fn respond(&self, request: Request<'_>, output: &mut Output) -> Result<Reply, Failure> {
        match request.history.last() {
            Some(Message::User { text }) => {
                let list = json!(List { items: text.split_whitespace().skip(1).map(Into::into).collect() });
                output.app_live("progress", json!({"step": "listing"}))?;
                output.draft(
                    "list",
                    None,
                    Data::new(list.clone()).ok_or_else(|| Failure::new(Reason::Agent, "a list is an object"))?,
                )?;
                let arguments = json!({"kind": "list", "data": list}).to_string();
                Ok(Reply {
                    calls: vec![ToolCall { name: "create_artifact".into(), arguments, ..ToolCall::default() }],
                    ..Reply::default()
                })
            }
            _ => output.text("I made a list of that.").map(|()| Reply::default()),
        }
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let listener = tokio::net::TcpListener::bind(arguments.next().unwrap_or("127.0.0.1:7400".into())).await?;
    let database = arguments.next().unwrap_or("sqlite://embed.db".into());

    let types = Types::default().artifact("list", schema_for!(List).into(), WritePolicy::Direct)?;
    let server = Server::builder(ProxyAuth, types).agent(AgentSetup::new(Lister)).start(&database).await?;
    let router = server.router().route("/", get(async || "An application of its own.\n"));

    println!("listening on http://{}", listener.local_addr()?);
    server.serve(listener, router, async { drop(tokio::signal::ctrl_c().await) }).await;
    Ok(())
}
