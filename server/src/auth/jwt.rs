//! JWTs: checking them, reading a caller from their claims, and minting them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail, ensure};
use artifactr_core::{Access, Actor, Rejection, TenantId};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, errors::ErrorKind};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Caller, jwks::Jwks, unauthenticated};

const MIN_SECRET_BYTES: usize = 32;

/// How JWTs are checked: `[auth.jwt]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JwtSettings {
    /// The key of HS256 tokens.
    pub secret: Option<String>,
    /// The environment variable that holds `secret`.
    pub secret_env: Option<String>,
    /// Where an identity provider publishes its keys.
    pub jwks_url: Option<String>,
    pub issuer: Option<String>,
    pub audience: Option<String>,
    /// The tenant of every token, whatever it claims.
    pub tenant: Option<TenantId>,
    pub claims: ClaimNames,
}

/// The claim that gives each thing. A name that starts with `/` is a JSON Pointer.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClaimNames {
    pub id: String,
    pub name: String,
    pub kind: String,
    pub tenant: String,
    pub workspaces: String,
    pub access: String,
}

impl Default for ClaimNames {
    fn default() -> Self {
        let [id, name, kind, tenant, workspaces, access] =
            ["sub", "name", "kind", "tenant", "workspaces", "access"].map(Into::into);
        Self { id, name, kind, tenant, workspaces, access }
    }
}

pub(crate) struct Jwt {
    keys: Keys,
    settings: JwtSettings,
}

enum Keys {
    Secret(DecodingKey, EncodingKey),
    Provider(Jwks),
}

impl Jwt {
    pub fn new(mut settings: JwtSettings) -> anyhow::Result<Self> {
        let secret = crate::config::secret("auth.jwt.secret", settings.secret.take(), settings.secret_env.as_deref())?;
        let keys = match (secret, &settings.jwks_url) {
            (Some(secret), None) => {
                ensure!(
                    secret.len() >= MIN_SECRET_BYTES,
                    "auth.jwt.secret must be at least {MIN_SECRET_BYTES} bytes, or it can be guessed"
                );
                Keys::Secret(DecodingKey::from_secret(secret.as_bytes())?, EncodingKey::from_secret(secret.as_bytes())?)
            }
            (None, Some(url)) => {
                let named = settings.issuer.is_some() && settings.audience.is_some();
                ensure!(
                    named,
                    "auth.jwt.jwks_url needs `issuer` and `audience`, or the provider's tokens for other applications would work here"
                );
                Keys::Provider(Jwks::new(url)?)
            }
            _ => bail!("auth.jwt needs either `secret` (or `secret_env`) or `jwks_url`"),
        };
        Ok(Self { keys, settings })
    }

    pub fn identity_provider(&self) -> Option<&str> {
        self.settings.issuer.as_deref().filter(|_| matches!(self.keys, Keys::Provider(_)))
    }

    pub async fn verify(&self, token: &str) -> Result<Caller, Rejection> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| {
            unauthenticated("the token is not known, and is no JWT with an algorithm that is accepted here")
        })?;
        let is_symmetric = matches!(header.alg, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512);
        let decoded = match &self.keys {
            Keys::Secret(key, _) if is_symmetric => jsonwebtoken::decode(token, key, &self.validation(header.alg)),
            Keys::Provider(jwks) if !is_symmetric => {
                jsonwebtoken::decode(token, &jwks.key_for(&header).await?, &self.validation(header.alg))
            }
            _ => return Err(unauthenticated(format!("tokens signed with {:?} are not accepted", header.alg))),
        };
        let claims: Value = decoded.map_err(|error| unauthenticated(explain(error.kind())))?.claims;
        self.caller(&claims)
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        // The leeway is for an issuer's clock that runs ahead. Expiry is checked again, exactly.
        (validation.validate_nbf, validation.leeway) = (true, 30);
        if let Some(issuer) = &self.settings.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        if let Some(audience) = &self.settings.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        validation
    }

    fn caller(&self, claims: &Value) -> Result<Caller, Rejection> {
        let names = &self.settings.claims;
        let seconds: f64 = required(claims, "exp")?;
        let expires_at = Duration::try_from_secs_f64(seconds).ok().and_then(|since| UNIX_EPOCH.checked_add(since));
        let expires_at = expires_at
            .filter(|at| *at > SystemTime::now())
            .ok_or_else(|| unauthenticated(explain(&ErrorKind::ExpiredSignature)))?;

        let (id, name) = (required(claims, &names.id)?, claim(claims, &names.name)?);
        let actor = match claim::<String>(claims, &names.kind)?.as_deref() {
            None | Some("user") => Actor::User { id, name },
            Some("external_agent") => Actor::ExternalAgent { client_id: id, name, on_behalf_of: None },
            Some("system") => Actor::System { name: id.to_string() },
            Some("evaluator") => Actor::Evaluator { name: id, version: claim(claims, "version")?.unwrap_or_default() },
            Some(_) => {
                return Err(unauthenticated(format!(
                    "the claim `{}` must be user, external_agent, system or evaluator",
                    names.kind
                )));
            }
        };
        let tenant = self.settings.tenant.clone().map_or_else(|| required(claims, &names.tenant), Ok)?;
        let workspaces = match find(claims, &names.workspaces) {
            Some(Value::String(one)) => vec![one.clone()],
            _ => claim(claims, &names.workspaces)?.unwrap_or_default(),
        };
        Ok(Caller {
            access: claim(claims, &names.access)?.unwrap_or_default(),
            expires_at: Some(expires_at),
            client_id: claim(claims, "azp")?.or(claim(claims, "client_id")?),
            ..Caller::new(tenant, actor, workspaces)
        })
    }

    /// A token that this server accepts as `actor`.
    pub fn mint(
        &self,
        tenant: &TenantId,
        actor: &Actor,
        workspaces: &[String],
        access: Access,
        lifetime: Duration,
    ) -> anyhow::Result<String> {
        let Keys::Secret(_, key) = &self.keys else {
            bail!("tokens come from the identity provider at auth.jwt.jwks_url, so none can be minted here")
        };
        let expires_at = SystemTime::now().checked_add(lifetime).context("that lifetime is too long")?;
        let (names, actor) = (&self.settings.claims, crate::json::to_value(actor));
        let id = ["id", "client_id", "name"].into_iter().find_map(|key| actor.get(key));
        let mut claims = json!({"exp": expires_at.duration_since(UNIX_EPOCH)?.as_secs()});
        for (name, value) in [
            (&*names.id, json!(id)),
            (&names.name, actor["name"].clone()),
            (&names.kind, actor["kind"].clone()),
            (&names.tenant, json!(tenant)),
            (&names.workspaces, json!(workspaces)),
            (&names.access, json!(access)),
            ("iss", json!(self.settings.issuer)),
            ("aud", json!(self.settings.audience)),
        ] {
            let keys: Vec<_> = match name.strip_prefix('/') {
                Some(pointer) => pointer.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")).collect(),
                None => vec![name.into()],
            };
            if !value.is_null() {
                *keys.iter().fold(&mut claims, |claims, key| &mut claims[key]) = value;
            }
        }
        Ok(jsonwebtoken::encode(&Header::default(), &claims, key)?)
    }
}

fn find<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    if name.starts_with('/') { claims.pointer(name) } else { claims.get(name) }.filter(|value| !value.is_null())
}

fn claim<T: DeserializeOwned>(claims: &Value, name: &str) -> Result<Option<T>, Rejection> {
    let read = |value| {
        T::deserialize(value).map_err(|error| unauthenticated(format!("the claim `{name}` is not usable: {error}")))
    };
    find(claims, name).map(read).transpose()
}

fn required<T: DeserializeOwned>(claims: &Value, name: &str) -> Result<T, Rejection> {
    claim(claims, name)?.ok_or_else(|| unauthenticated(format!("the token has no `{name}` claim")))
}

fn explain(error: &ErrorKind) -> String {
    match error {
        ErrorKind::ExpiredSignature => "the token has expired; get a new one".into(),
        ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
        ErrorKind::InvalidIssuer => "the token is from another issuer".into(),
        ErrorKind::InvalidAudience => "the token is for another audience".into(),
        ErrorKind::MissingRequiredClaim(name) => format!("the token has no `{name}` claim"),
        _ => "the token's signature or form is not valid".into(),
    }
}
