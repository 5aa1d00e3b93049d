//! `artifactr token`.

use std::time::Duration;

use anyhow::Context;
use artifactr_core::{Access, Actor, ActorId, TenantId};
use clap::{ArgGroup, Args};

use super::ConfigFile;

pub(super) const DEFAULT_TENANT: &str = "default";
pub(super) const DEFAULT_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Args)]
#[command(group(ArgGroup::new("actor").required(true)))]
pub(super) struct Token {
    /// For the person with this id
    #[arg(long, group = "actor", value_name = "ID")]
    user: Option<ActorId>,
    /// For the outside agent with this client id
    #[arg(long, group = "actor", value_name = "ID")]
    agent: Option<ActorId>,
    /// For the backend with this name
    #[arg(long, group = "actor", value_name = "NAME")]
    system: Option<ActorId>,
    /// The name to show
    #[arg(long)]
    name: Option<String>,
    #[arg(long, default_value = DEFAULT_TENANT)]
    tenant: TenantId,
    /// A workspace that it opens; may be repeated, and * stands for any text
    #[arg(long = "workspace", value_name = "PATTERN", default_value = "*")]
    workspaces: Vec<String>,
    /// read, propose or write
    #[arg(long, default_value = "write", value_parser = access)]
    access: Access,
    /// How long it is good for, as in 90s, 12h or 7d [default: 30d]
    #[arg(long, value_name = "TIME", value_parser = lifetime)]
    expires_in: Option<Duration>,
    #[command(flatten)]
    config: ConfigFile,
}

impl Token {
    pub fn run(self) -> anyhow::Result<()> {
        let Self { user, agent, system, name, tenant, workspaces, access, expires_in, config } = self;
        let actor = match (user, agent, system) {
            (Some(id), ..) => Actor::User { id, name },
            (_, Some(client_id), _) => Actor::ExternalAgent { client_id, name, on_behalf_of: None },
            (.., system) => Actor::System { name: system.as_deref().unwrap_or_default().into() },
        };
        let mut config = config.load()?;
        let (files_before, tokens) = (config.private_files(), config.tokens()?);
        if let Some(secret) = config.private_files().iter().find(|file| !files_before.contains(file)) {
            eprintln!(
                "made the signing secret {}; the token works only on a server that has this file",
                secret.display()
            );
        }
        let jwt = tokens
            .jwt
            .context("the configuration has only fixed tokens; add [auth.jwt] with a `secret` to mint others")?;
        println!("{}", jwt.mint(&tenant, &actor, &workspaces, access, expires_in.unwrap_or(DEFAULT_LIFETIME))?);
        Ok(())
    }
}

fn access(name: &str) -> serde_json::Result<Access> {
    serde_json::from_value(name.into())
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    let span: jiff::Span = text.parse()?;
    Ok(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?.try_into()?)
}
