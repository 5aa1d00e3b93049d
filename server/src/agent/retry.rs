//! Which failures of a request to a provider are worth another try, and how they read to a person.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use super::{Failure, Reason};

const MAX_WAIT: Duration = Duration::from_secs(30);

/// One attempt's failure.
pub(super) struct Setback {
    pub failure: Failure,
    /// Set if it may pass, to the least time to wait.
    retry_after: Option<Duration>,
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self { failure, retry_after: None }
    }
}

impl Setback {
    pub fn passing(reason: Reason, message: impl Into<String>) -> Self {
        Self { failure: Failure::new(reason, message), retry_after: Some(Duration::ZERO) }
    }

    pub fn stalled(after: Duration) -> Self {
        Failure::new(Reason::Stalled, format!("the agent sent nothing for {after:?}; send a message to try again"))
            .into()
    }

    pub fn cut_short() -> Self {
        Self::passing(Reason::CutShort, "the agent's reply was cut short; send a message to try again")
    }

    /// Only the innermost cause is shown, since the outer ones quote the URL, which may hold a secret.
    pub fn transport(error: &(dyn std::error::Error + 'static), nothing_came: bool) -> Self {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        match nothing_came {
            true => Self::passing(
                Reason::Unreachable,
                format!("the agent's server cannot be reached ({cause}); check agent.base_url"),
            ),
            false => Self::cut_short(),
        }
    }

    pub fn status(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let said = complaint(&serde_json::from_str(body).unwrap_or_else(|_| body.into()));
        let too_long = [
            "context length",
            "context_length",
            "context window",
            "context size",
            "prompt is too long",
            "exceeds the maximum number of tokens",
        ];
        let (reason, remedy) = match status.as_u16() {
            401 | 403 => (Reason::Configuration, "; check the API key"),
            404 => (Reason::Configuration, "; check agent.model and agent.base_url"),
            429 => (Reason::RateLimited, "; try again later"),
            408 | 409 | 500.. => (Reason::Unreachable, "; try again later"),
            _ if status == 413 || too_long.iter().any(|sign| body.to_lowercase().contains(sign)) => {
                (Reason::ContextLength, "; lower agent.context_tokens")
            }
            _ => (Reason::Provider, ""),
        };
        let asked = headers
            .get("retry-after")
            .and_then(|value| Duration::try_from_secs_f64(value.to_str().ok()?.parse().ok()?).ok());
        Self {
            failure: Failure::new(reason, format!("the agent's server answered {status}: {said}{remedy}")),
            retry_after: matches!(reason, Reason::RateLimited | Reason::Unreachable).then(|| asked.unwrap_or_default()),
        }
    }
}

/// The words in a provider's error.
pub(super) fn complaint(body: &Value) -> String {
    let words = [&body["error"]["message"], &body["message"], &body["error"], body].into_iter().find_map(Value::as_str);
    artifactr_core::json::excerpt(&words.map_or_else(|| body.to_string(), Into::into), 500)
}

/// The retries that one request has left.
pub(super) struct Retries<'a> {
    backoff: ExponentialBackoff,
    secret: Option<&'a str>,
}

impl<'a> Retries<'a> {
    pub fn new(count: usize, secret: Option<&'a str>) -> Self {
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(400)).with_max_delay(MAX_WAIT);
        Self { backoff: backoff.with_max_times(count).with_jitter().build(), secret }
    }

    /// Waits for the next try, or gives the failure, without the key that a provider may have quoted.
    /// What viewers have begun to see cannot be started over.
    pub async fn after(&mut self, setback: Setback, nothing_shown: bool) -> Result<(), Failure> {
        let Setback { mut failure, retry_after } = setback;
        if let Some((asked, backoff)) = retry_after.filter(|_| nothing_shown).zip(self.backoff.next()) {
            tokio::time::sleep(asked.max(backoff).min(MAX_WAIT)).await;
            return Ok(());
        }
        if let Some(secret) = self.secret.filter(|secret| !secret.is_empty()) {
            // A quotation that was cut may end in the key's start.
            let cut_keys =
                secret.char_indices().rev().map(|(end, _)| format!("{}…", &secret[..end])).filter(|cut| cut.len() > 6);
            failure.message =
                cut_keys.fold(failure.message.replace(secret, "[key]"), |message, cut| message.replace(&cut, "[key]…"));
        }
        Err(failure)
    }
}
