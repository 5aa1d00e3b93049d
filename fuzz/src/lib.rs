//! What must hold for any input. Each check panics if it does not, and otherwise says whether the
//! input was accepted, so that a test can tell that it reached past the parser.

#[cfg(feature = "server")]
mod ag_ui;
mod frame;
mod patch;
#[cfg(feature = "server")]
mod token;

#[cfg(feature = "server")]
pub use crate::{ag_ui::ag_ui, token::token};
pub use crate::{frame::frame, patch::patch};

#[cfg(feature = "server")]
static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
    std::sync::LazyLock::new(|| tokio::runtime::Runtime::new().expect("a runtime"));
