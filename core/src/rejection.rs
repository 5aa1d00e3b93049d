//! Why a command or a read was refused.

use std::fmt;

use macro_rules_attribute::apply;

use crate::{ArtifactId, json::excerpt};

/// A refusal. It is an answer, not a fault: nothing was changed.
#[apply(wire)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Rejection {
    /// The artifact has changed since `base`, and the change cannot be carried over.
    VersionConflict { message: String, artifact_id: ArtifactId, base: u64, head: u64 },
    /// The command does not fit the state of what it names.
    InvalidState {
        message: String,
        /// `already_exists` for an id that is in use, with `entity` and `id`.
        reason: Option<String>,
        entity: Option<Entity>,
        id: Option<String>,
    },
    /// A value is malformed, past a limit, or does not fit its schema.
    ValidationFailed { message: String, errors: Vec<FieldError> },
    /// The patch does not apply, or changes nothing.
    PatchFailed { message: String },
    /// Something that the request names does not exist.
    NotFound { message: String, entity: Entity, id: String },
    /// The caller may not do this.
    Forbidden { message: String },
    /// The request has no valid token.
    Unauthenticated { message: String },
    /// The request's body is over the size limit.
    TooLarge { message: String },
    /// The caller sends commands too fast. Send it again after `retry_after_ms`.
    RateLimited { message: String, retry_after_ms: u64 },
    /// Storage is away. A command may or may not have been applied: send it again under the same id.
    Unavailable { message: String },
}

/// One thing that is wrong with a value.
#[apply(wire)]
pub struct FieldError {
    /// The field at fault: a JSON Pointer into data, or the name of a field or parameter.
    pub path: String,
    pub message: String,
}

/// The kinds of thing that a rejection can name.
#[apply(word)]
pub enum Entity {
    Artifact,
    #[serde(rename = "artifact type")]
    ArtifactType,
    #[serde(rename = "artifact version")]
    ArtifactVersion,
    Proposal,
    Thread,
    Message,
    Run,
    #[serde(rename = "running run")]
    RunningRun,
    #[serde(rename = "feedback type")]
    FeedbackType,
    #[serde(rename = "deferred request")]
    DeferredRequest,
    Route,
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

impl Rejection {
    /// What went wrong, in words.
    pub fn message(&self) -> &str {
        match self {
            Self::VersionConflict { message, .. }
            | Self::InvalidState { message, .. }
            | Self::ValidationFailed { message, .. }
            | Self::PatchFailed { message }
            | Self::NotFound { message, .. }
            | Self::Forbidden { message }
            | Self::Unauthenticated { message }
            | Self::TooLarge { message }
            | Self::RateLimited { message, .. }
            | Self::Unavailable { message } => message,
        }
    }

    /// `version_conflict`: the artifact went from `base` to `head` in the meantime.
    pub fn conflict(artifact_id: &ArtifactId, base: u64, head: u64) -> Self {
        let message = format!(
            "artifact `{artifact_id}` is at version {head}, but this change was made on version {base}; \
             read it again and redo the change"
        );
        Self::VersionConflict { message, artifact_id: artifact_id.clone(), base, head }
    }

    /// `not_found`.
    pub fn not_found(entity: Entity, id: &str) -> Self {
        let id = excerpt(id, 512);
        Self::NotFound { message: format!("there is no {entity} `{id}`"), entity, id }
    }

    /// `not_found`, for a version that an artifact never had.
    pub fn no_version(artifact_id: &ArtifactId, version: u64) -> Self {
        Self::not_found(Entity::ArtifactVersion, &format!("{artifact_id} v{version}"))
    }

    /// `invalid_state`, for an id that is in use.
    pub fn already_exists(entity: Entity, id: &str) -> Self {
        Self::InvalidState {
            message: format!("{entity} `{id}` already exists; choose another id, or leave it out"),
            reason: Some("already_exists".into()),
            entity: Some(entity),
            id: Some(id.into()),
        }
    }

    /// `invalid_state`.
    pub fn invalid_state(message: impl Into<String>) -> Self {
        Self::InvalidState { message: message.into(), reason: None, entity: None, id: None }
    }

    /// `validation_failed`, for one field.
    pub fn invalid(path: &str, message: impl Into<String>) -> Self {
        let message = excerpt(&message.into(), 1024);
        Self::ValidationFailed {
            message: format!("{path}: {message}"),
            errors: vec![FieldError { path: path.into(), message }],
        }
    }

    /// `validation_failed`, for a value that does not fit the schema of `what`.
    pub fn unfit(what: &str, errors: Vec<FieldError>) -> Self {
        let place =
            |error: &FieldError| if error.path.is_empty() { String::new() } else { format!("{}: ", error.path) };
        let faults: Vec<_> = errors.iter().map(|error| place(error) + &error.message).collect();
        Self::ValidationFailed { message: format!("not a valid `{what}`: {}", faults.join("; ")), errors }
    }

    /// `patch_failed`.
    pub fn patch_failed(message: impl Into<String>) -> Self {
        Self::PatchFailed { message: excerpt(&message.into(), 1024) }
    }

    /// `forbidden`.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::Forbidden { message: message.into() }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Rejection {}
