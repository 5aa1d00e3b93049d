//! Bearer tokens, and the claims of JWTs.

use std::{sync::LazyLock, time::SystemTime};

use artifactr::{Auth, Caller, Credentials, JwtSettings, Tokens};
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use crate::RUNTIME;

const SECRET: &str = "a secret that is long enough to be taken";

static TOKENS: LazyLock<Tokens> = LazyLock::new(|| {
    let [secret, issuer, audience] = [SECRET, "issuer", "audience"].map(|text| Some(text.into()));
    Tokens::default().jwt(JwtSettings { secret, issuer, audience, ..JwtSettings::default() }).expect("good settings")
});

/// Offers the input as a token, and then as the claims of one that is signed with each of two keys.
pub fn token(input: &str) -> bool {
    assert!(caller(input.trim()).is_none(), "a token that nobody signed was accepted");
    let Ok(claims) = serde_json::from_str::<Value>(input) else { return false };
    assert!(caller(&signed(&claims, &SECRET.to_uppercase())).is_none(), "another key's token was accepted");
    let Some(caller) = caller(&signed(&claims, SECRET)) else { return false };

    let names = |claim: &str, name: &str| {
        claims[claim] == name || claims[claim].as_array().is_some_and(|names| names.contains(&json!(name)))
    };
    assert!(names("iss", "issuer") && names("aud", "audience"));
    assert!(caller.expires_at.is_some_and(|at| at > SystemTime::now()));
    assert_eq!(claims["tenant"], *caller.tenant);
    assert!(claims["access"].is_null() || claims["access"] == json!(caller.access));
    true
}

fn signed(claims: &Value, secret: &str) -> String {
    let key = EncodingKey::from_secret(secret.as_bytes()).expect("a key");
    jsonwebtoken::encode(&Header::default(), claims, &key).expect("claims can be signed")
}

fn caller(token: &str) -> Option<Caller> {
    RUNTIME.block_on(TOKENS.resolve_actor(Credentials { token: Some(token), headers: &Default::default() })).ok()
}
