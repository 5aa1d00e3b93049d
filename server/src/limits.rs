//! The `[limits]` of a server.

use std::num::NonZeroU32;

use serde::Deserialize;

/// What one client, command or tenant may cost.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most bytes in a frame or request body, and in an artifact's data.
    pub max_bytes: usize,
    /// The deepest nesting in a value.
    pub max_depth: usize,
    /// The most operations or text edits in a patch.
    pub max_patch_ops: usize,
    /// For each participant.
    pub commands_per_second: NonZeroU32,
    /// How far a connection may fall behind the live log.
    pub outbox_bytes: usize,
    /// How many runs of one tenant a node drives at once. More wait.
    pub runs_per_tenant: NonZeroU32,
    /// About how much memory idle workspaces may keep.
    pub cache_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let artifactr_core::Limits { max_bytes, max_depth, max_patch_ops } = Default::default();
        Self {
            max_bytes,
            max_depth,
            max_patch_ops,
            commands_per_second: const { NonZeroU32::new(2000).unwrap() },
            outbox_bytes: 16 << 20,
            runs_per_tenant: const { NonZeroU32::new(256).unwrap() },
            cache_bytes: 256 << 20,
        }
    }
}

impl Limits {
    /// The part that the rules apply.
    pub(crate) fn core(&self) -> artifactr_core::Limits {
        artifactr_core::Limits {
            max_bytes: self.max_bytes,
            max_depth: self.max_depth,
            max_patch_ops: self.max_patch_ops,
        }
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        // The JSON parser stops at 128 levels, and events wrap data in a few of their own.
        anyhow::ensure!((1..=100).contains(&self.max_depth), "limits.max_depth must be between 1 and 100");
        anyhow::ensure!(
            (1024..=64 << 20).contains(&self.max_bytes),
            "limits.max_bytes must be between 1 KiB and 64 MiB"
        );
        Ok(())
    }
}
