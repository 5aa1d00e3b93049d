//! What must hold for any input. Each check panics if it does not, and otherwise says whether the
//! input was accepted, so that a test can tell that it reached past the parser.

mod ag_ui;
mod frame;
mod patch;
mod token;

use std::sync::LazyLock;

use tokio::runtime::Runtime;

pub use crate::{ag_ui::ag_ui, frame::frame, patch::patch, token::token};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));
