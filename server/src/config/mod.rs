//! `artifactr.toml`, and the parts of a server that it describes.

mod agent;

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use artifactr_core::{Access, Actor, TenantId, command::TargetKind, rules::WritePolicy};
use serde::Deserialize;

pub(crate) use self::agent::AgentConfig;
use crate::{Caller, HttpSettings, JwtSettings, Limits, Tokens, Types, files};

pub(crate) const DEFAULT_FILE: &str = "artifactr.toml";
const SECRET_FILE: &str = "artifactr.secret";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    types: Option<BTreeMap<String, ArtifactType>>,
    feedback: BTreeMap<String, FeedbackType>,
    auth: AuthConfig,
    pub agent: Option<AgentConfig>,
    pub http: HttpSettings,
    pub limits: Limits,
    /// The file that this was read from, or would have been.
    #[serde(skip)]
    pub path: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ArtifactType {
    schema: PathBuf,
    #[serde(default)]
    write_policy: WritePolicy,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FeedbackType {
    schema: PathBuf,
    targets: Option<Vec<TargetKind>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AuthConfig {
    tokens: Vec<FixedToken>,
    jwt: Option<JwtSettings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FixedToken {
    token: Option<String>,
    token_env: Option<String>,
    tenant: TenantId,
    actor: serde_json::Value,
    workspaces: Vec<String>,
    #[serde(default)]
    access: Access,
}

impl Config {
    /// Reads the file at `path`; or the default file, if there is one.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let file = path.unwrap_or(DEFAULT_FILE.as_ref());
        if path.is_none() && !file.exists() {
            return Ok(Self { path: file.into(), ..Self::default() });
        }
        let text = files::read_text(file)?;
        // The parser's own report quotes the line, which may hold a secret.
        let config: Self = toml::from_str(&text).map_err(|error| {
            let line = error
                .span()
                .map_or(1, |span| 1 + text.as_bytes()[..span.start].iter().filter(|&&byte| byte == b'\n').count());
            anyhow!("{}:{line}: {}", file.display(), without_strings(error.message().trim()).replace('\n', "; "))
        })?;
        Ok(Self { path: file.into(), ..config })
    }

    /// The declared types, or the built-in ones if there is no `[types]`.
    pub fn types(&self) -> anyhow::Result<Types> {
        let mut types = if self.types.is_some() { Types::default() } else { Types::built_in() };
        for (kind, ArtifactType { schema, write_policy }) in self.types.iter().flatten() {
            types = self.with_schema(schema, |schema| types.artifact(kind, schema, *write_policy))?;
        }
        for (name, FeedbackType { schema, targets }) in &self.feedback {
            let all = || vec![TargetKind::Artifact, TargetKind::Thread, TargetKind::Turn, TargetKind::Message];
            types =
                self.with_schema(schema, |schema| types.feedback(name, schema, targets.clone().unwrap_or_else(all)))?;
        }
        Ok(types)
    }

    fn with_schema(
        &self,
        path: &Path,
        add: impl FnOnce(serde_json::Value) -> anyhow::Result<Types>,
    ) -> anyhow::Result<Types> {
        let path = self.beside(path);
        let schema = serde_json::from_str(&files::read_text(&path)?)
            .with_context(|| format!("{} is not JSON", path.display()))?;
        add(schema).with_context(|| path.display().to_string())
    }

    pub fn has_own_types(&self) -> bool {
        self.types.is_some()
    }

    /// Whether the server has to make its own signing secret.
    pub fn has_no_auth(&self) -> bool {
        self.auth.tokens.is_empty() && self.auth.jwt.is_none()
    }

    pub fn tokens(&mut self) -> anyhow::Result<Tokens> {
        if self.has_no_auth() {
            return Tokens::default().jwt(JwtSettings {
                secret: Some(own_secret(&self.beside(SECRET_FILE.as_ref()))?),
                ..Default::default()
            });
        }
        let AuthConfig { tokens: fixed, jwt } = std::mem::take(&mut self.auth);
        let mut tokens = Tokens::default();
        for (index, entry) in fixed.into_iter().enumerate() {
            let added = entry.read().and_then(|(token, caller)| tokens.fixed(token, caller));
            tokens = added.with_context(|| format!("{}: auth.tokens entry {}", self.path.display(), index + 1))?;
        }
        jwt.into_iter().try_fold(tokens, Tokens::jwt).with_context(|| self.path.display().to_string())
    }

    /// The files that hold secrets, as far as they exist.
    pub fn private_files(&self) -> Vec<PathBuf> {
        [self.path.clone(), self.beside(SECRET_FILE.as_ref())].into_iter().filter(|path| path.exists()).collect()
    }

    fn beside(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or("".as_ref()).join(path)
    }
}

impl FixedToken {
    fn read(self) -> anyhow::Result<(String, Caller)> {
        let token = secret("token", self.token, self.token_env.as_deref())?.context("give `token` or `token_env`")?;
        let actor = Actor::deserialize(&self.actor).context("`actor`")?;
        ensure!(
            !matches!(actor, Actor::Agent { .. }),
            "`agent` is a thread's own; an outside one is an `external_agent`"
        );
        // On the wire an actor may have fields that we do not know. Here one is a mistake.
        let known = crate::json::to_value(&actor);
        if let Some(unknown) = self.actor.as_object().into_iter().flatten().find(|(key, _)| known.get(key).is_none()) {
            bail!("unknown field `{}` in `actor`", unknown.0);
        }
        let mut caller = Caller::new(self.tenant, actor, self.workspaces);
        caller.access = self.access;
        Ok((token, caller))
    }
}

/// A string in the wrong place is quoted in the parser's message, and may be a secret.
fn without_strings(message: &str) -> String {
    match (message.find("string \""), message.rfind("\", expected")) {
        (Some(start), Some(end)) if start < end => format!("{}string{}", &message[..start], &message[end + 1..]),
        _ => message.into(),
    }
}

/// A secret that is given in place under `key`, or by the name of an environment variable.
pub(crate) fn secret(key: &str, value: Option<String>, variable: Option<&str>) -> anyhow::Result<Option<String>> {
    match (value, variable) {
        (Some(_), Some(_)) => bail!("give either `{key}` or `{key}_env`, not both"),
        (None, Some(name)) => {
            std::env::var(name).map(Some).map_err(|_| anyhow!("`{key}_env` names {name}, which is not set"))
        }
        (value, None) => Ok(value),
    }
}

/// The signing secret in the file at `path`, which is made if it is not there.
fn own_secret(path: &Path) -> anyhow::Result<String> {
    if !path.exists() {
        let secret = format!("{:032x}{:032x}\n", rand::random::<u128>(), rand::random::<u128>());
        let written = files::private()
            .create_new(true)
            .open(path)
            .and_then(|mut file| file.write_all(secret.as_bytes()).and(file.sync_all()));
        written.with_context(|| {
            format!("cannot write {}; run in a folder that you can write to, or configure [auth]", path.display())
        })?;
    }
    Ok(files::read_text(path)?.trim().into())
}
