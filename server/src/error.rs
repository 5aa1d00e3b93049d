//! The two ways in which a call can fail.

use std::{fmt, sync::Arc};

use artifactr_core::Rejection;

/// Storage could not do its job. The same call may work later.
#[derive(Clone, Debug)]
pub struct Outage(Arc<anyhow::Error>);

impl Outage {
    pub(crate) fn new(cause: impl Into<anyhow::Error>) -> Self {
        Self(Arc::new(cause.into()))
    }

    pub(crate) fn because(cause: impl fmt::Display) -> Self {
        Self::new(anyhow::anyhow!("{cause}"))
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Outage {}

impl From<sqlx::Error> for Outage {
    fn from(error: sqlx::Error) -> Self {
        Self::new(error)
    }
}

impl From<serde_json::Error> for Outage {
    fn from(error: serde_json::Error) -> Self {
        Self::because(format_args!("stored data cannot be read: {error}"))
    }
}

/// Why a read, or the opening of a workspace, gave nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    Outage(#[from] Outage),
}

impl Error {
    /// What a client is told. An outage's cause goes to the log instead, as it may name hosts and paths.
    pub fn into_rejection(self) -> Rejection {
        match self {
            Self::Rejected(rejection) => rejection,
            Self::Outage(outage) => {
                tracing::warn!(%outage, "a request failed on storage");
                let message = "storage is unavailable; try again, and send a command under the same `command_id`";
                Rejection::Unavailable { message: message.into() }
            }
        }
    }
}
