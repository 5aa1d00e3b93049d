//! Who a caller is, and which workspaces they may open.

mod jwks;
mod jwt;
mod loopback;

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use artifactr_core::{Access, Actor, ActorId, Rejection, TenantId, WorkspaceId};
use async_trait::async_trait;
use axum::http::HeaderMap;

pub(crate) use self::jwt::Jwt;
pub use self::jwt::JwtSettings;
pub(crate) use self::loopback::is_loopback;

/// An application's answer to "who is this?" and "may they open that?".
#[async_trait]
pub trait Auth: Send + Sync + 'static {
    /// The caller behind a request, or `unauthenticated`.
    async fn resolve_actor(&self, credentials: Credentials<'_>) -> Result<Caller, Rejection>;

    /// The caller's access to one of their tenant's workspaces, or `None` if it is closed to them.
    async fn authorize(&self, caller: &Caller, workspace: &WorkspaceId) -> Option<Access> {
        caller.workspaces.iter().any(|pattern| pattern.matches(workspace)).then_some(caller.access)
    }

    /// The OAuth issuer at which MCP clients can get a token, if there is one.
    fn authorization_server(&self) -> Option<&str> {
        None
    }
}

/// What a request offers as proof of who sent it.
#[derive(Clone, Copy)]
pub struct Credentials<'a> {
    /// The bearer token, or the one in a WebSocket's `hello`.
    pub token: Option<&'a str>,
    pub headers: &'a HeaderMap,
}

/// An authenticated caller.
#[derive(Clone, Debug)]
pub struct Caller {
    pub tenant: TenantId,
    pub actor: Arc<Actor>,
    pub access: Access,
    /// When the caller's open connections are closed.
    pub expires_at: Option<SystemTime>,
    /// The program through which a person calls, which names their agent over MCP.
    pub client_id: Option<ActorId>,
    workspaces: Arc<[wildmatch::WildMatch]>,
}

impl Caller {
    /// A caller with `write` access to the workspaces that match these patterns, in which `*`
    /// stands for any text and `?` for one character.
    pub fn new(tenant: TenantId, actor: Actor, workspaces: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let workspaces = workspaces.into_iter().map(|pattern| wildmatch::WildMatch::new(pattern.as_ref())).collect();
        Self { tenant, actor: Arc::new(actor), access: Access::Write, expires_at: None, client_id: None, workspaces }
    }

    /// The caller as MCP sees them: a person or a backend is there only through an agent.
    pub(crate) fn over_mcp(mut self) -> Self {
        let client_id = self.client_id.clone().or_else(|| "mcp".parse().ok());
        if let (Actor::User { .. } | Actor::System { .. }, Some(client_id)) = (&*self.actor, client_id) {
            self.actor =
                Arc::new(Actor::ExternalAgent { client_id, name: None, on_behalf_of: Some(self.actor.clone()) });
        }
        self
    }

    /// Resolves when the caller's token expires.
    pub(crate) fn expiry(&self) -> impl Future<Output = ()> + use<> {
        let left = self.expires_at.map(|at| at.duration_since(SystemTime::now()).unwrap_or_default());
        tokio::time::sleep(left.unwrap_or(std::time::Duration::MAX))
    }
}

/// The built-in [`Auth`]: fixed tokens, and JWTs.
#[derive(Default)]
pub struct Tokens {
    /// The map's hash has a random key, so the time that a look-up takes says nothing of a token.
    fixed: HashMap<String, Caller>,
    pub(crate) jwt: Option<Jwt>,
}

impl Tokens {
    /// A fixed token that is shorter can be guessed.
    pub(crate) const SAFE_LENGTH: usize = 16;

    pub(crate) fn has_guessable(&self) -> bool {
        self.fixed.keys().any(|token| token.len() < Self::SAFE_LENGTH)
    }

    /// Accepts `token`, which has at least 8 characters, as this caller.
    pub fn fixed(mut self, token: impl Into<String>, caller: Caller) -> anyhow::Result<Self> {
        let token = token.into();
        anyhow::ensure!(
            token.len() >= 8,
            "the token has fewer than 8 characters; make one with `openssl rand -hex 32`"
        );
        self.fixed.insert(token, caller);
        Ok(self)
    }

    /// Accepts JWTs.
    pub fn jwt(self, settings: JwtSettings) -> anyhow::Result<Self> {
        Ok(Self { jwt: Some(Jwt::new(settings)?), ..self })
    }
}

#[async_trait]
impl Auth for Tokens {
    async fn resolve_actor(&self, credentials: Credentials<'_>) -> Result<Caller, Rejection> {
        let token =
            credentials.token.ok_or_else(|| unauthenticated("send a token, as `Authorization: Bearer TOKEN`"))?;
        match (self.fixed.get(token), &self.jwt) {
            (Some(caller), _) => Ok(caller.clone()),
            (None, Some(jwt)) => jwt.verify(token).await,
            (None, None) => Err(unauthenticated("the token is not known")),
        }
    }

    fn authorization_server(&self) -> Option<&str> {
        self.jwt.as_ref()?.identity_provider()
    }
}

fn unauthenticated(message: impl Into<String>) -> Rejection {
    Rejection::Unauthenticated { message: message.into() }
}
