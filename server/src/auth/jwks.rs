//! An identity provider's public keys, fetched when needed and followed through rotation.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use artifactr_core::Rejection;
use jsonwebtoken::{
    DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::unauthenticated;

/// A withdrawn key stops working this long after, at the latest, if the provider can be reached.
const FRESH_FOR: Duration = Duration::from_secs(300);
/// Tokens with made-up key ids cause no more fetches than this allows.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(2);
const FETCH_WITHIN: Duration = Duration::from_secs(5);

pub(super) struct Jwks {
    url: url::Url,
    client: reqwest::Client,
    /// The keys, and when they were fetched.
    keys: Mutex<Option<(Arc<[Jwk]>, Instant)>>,
    /// Held during a fetch, and holds when the last one ended and whether it worked.
    fetch: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

impl Jwks {
    pub fn new(url: &str) -> anyhow::Result<Self> {
        let url: url::Url = url.parse().context("auth.jwt.jwks_url is not a URL")?;
        let is_local = url.host_str().is_some_and(super::is_loopback);
        ensure!(
            url.scheme() == "https" || is_local,
            "auth.jwt.jwks_url must use https, or anyone on the way could swap the keys"
        );
        let client = reqwest::Client::builder().timeout(FETCH_WITHIN).https_only(!is_local).build()?;
        Ok(Self { url, client, keys: Mutex::default(), fetch: Default::default() })
    }

    pub async fn key_for(&self, header: &Header) -> Result<DecodingKey, Rejection> {
        let fetching = match self.find(header) {
            Some((key, true)) => return Ok(key),
            // While another request fetches, a key that is merely old will do.
            Some((key, false)) => match self.fetch.try_lock() {
                Ok(fetching) => fetching,
                Err(_) => return Ok(key),
            },
            None => self.fetch.lock().await,
        };
        let reachable = self.refresh(fetching).await;
        self.find(header).map(|(key, _)| key).ok_or_else(|| match reachable {
            true => unauthenticated("the token is signed with a key that the identity provider does not list"),
            false => {
                Rejection::Unavailable { message: "the identity provider's keys cannot be fetched; try again".into() }
            }
        })
    }

    /// The key that a token names, and whether the list is fresh.
    fn find(&self, header: &Header) -> Option<(DecodingKey, bool)> {
        let (keys, fetched) = self.keys.lock().clone()?;
        let key = keys.iter().find(|key| {
            let named = key.common.key_id == header.kid || (header.kid.is_none() && keys.len() == 1);
            let for_this =
                key.common.key_algorithm.is_none_or(|known| known.to_string() == format!("{:?}", header.alg));
            named && for_this && key.common.public_key_use != Some(PublicKeyUse::Encryption)
        });
        Some((DecodingKey::from_jwk(key?).ok()?, fetched.elapsed() < FRESH_FOR))
    }

    /// Fetches the keys unless that was just tried, and says whether the last try worked.
    async fn refresh(&self, mut last: tokio::sync::MutexGuard<'_, Option<(Instant, bool)>>) -> bool {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        if let Some((_, worked)) = last.filter(|(at, _)| at.elapsed() < FETCH_AT_MOST_EVERY) {
            return worked;
        }
        let fetched =
            async { self.client.get(self.url.clone()).send().await?.error_for_status()?.json::<KeySet>().await }.await;
        *last = Some((Instant::now(), fetched.is_ok()));
        match fetched {
            // One key of a kind that is not known must not spoil the rest.
            Ok(set) => {
                *self.keys.lock() =
                    Some((set.keys.iter().filter_map(|key| Jwk::deserialize(key).ok()).collect(), Instant::now()))
            }
            Err(error) => tracing::warn!(error = %error.without_url(), "cannot fetch auth.jwt.jwks_url"),
        }
        last.is_some_and(|(_, worked)| worked)
    }
}
