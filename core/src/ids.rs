//! Ids: checked once, when they are made, and cheap to copy afterwards.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::reading::{Read, Reader};

/// The longest id, in bytes of UTF-8.
pub const MAX_ID_BYTES: usize = 256;

/// Why a text cannot be an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidId {
    #[error("an id cannot be empty")]
    Empty,
    #[error("an id can be at most {MAX_ID_BYTES} bytes long")]
    TooLong,
    #[error("an id cannot hold control characters")]
    Control,
    #[error("an id cannot be `.` or `..`, which URLs do not keep")]
    Dots,
}

fn check(id: &str) -> Result<Arc<str>, InvalidId> {
    match id {
        "" => Err(InvalidId::Empty),
        "." | ".." => Err(InvalidId::Dots),
        _ if id.len() > MAX_ID_BYTES => Err(InvalidId::TooLong),
        _ if has_control(id.as_bytes()) => Err(InvalidId::Control),
        _ => Ok(id.into()),
    }
}

/// As `char::is_control`, without decoding: nearly every event has several ids.
fn has_control(mut id: &[u8]) -> bool {
    const ONES: u64 = u64::MAX / 0xff;
    while let Some((word, rest)) = id.split_first_chunk() {
        // Some byte's top bit is set unless all eight are from 0x20 to 0x7e.
        let word = u64::from_le_bytes(*word);
        if (word | word.wrapping_sub(0x20 * ONES) | word.wrapping_add(ONES)) & (0x80 * ONES) != 0 {
            break;
        }
        id = rest;
    }
    loop {
        match id {
            [] => return false,
            [..0x20 | 0x7f, ..] | [0xc2, ..0xa0, ..] => return true,
            [_, rest @ ..] => id = rest,
        }
    }
}

fn generated(prefix: &str, entropy: u128) -> Arc<str> {
    let digits = (0..32).rev().filter_map(|place| char::from_digit((entropy >> (4 * place)) as u32 & 15, 16));
    let mut id = String::with_capacity(prefix.len() + 33);
    id.extend(prefix.chars().chain(['_']).chain(digits));
    id.into()
}

fn read(reader: &mut Reader) -> Arc<str> {
    check(&reader.text()).unwrap_or_else(|invalid| {
        reader.fail(invalid.to_string());
        "".into()
    })
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident $(= $prefix:literal)?;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline, description = ""))]
        #[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
        pub struct $name(#[cfg_attr(feature = "schema", schemars(length(min = 1, max = 256), pattern(r"^[^\x00-\x1f\x7f-\x9f]*$")))] Arc<str>);

        $(impl $name {
            /// A generated id: this kind's prefix, then `entropy` in hexadecimal.
            pub fn generate(entropy: u128) -> Self {
                Self(generated($prefix, entropy))
            }
        })?

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(id: &str) -> Result<Self, InvalidId> {
                check(id).map(Self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl Read for $name {
            fn read(reader: &mut Reader) -> Self {
                Self(read(reader))
            }
        }

        impl AsRef<Arc<str>> for $name {
            fn as_ref(&self) -> &Arc<str> {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

ids! {
    /// A customer whose workspaces are sealed from all others.
    TenantId;
    /// A workspace, within its tenant.
    WorkspaceId;
    /// Who an actor is: a user's id, an agent's client id, an evaluator's name.
    ActorId;
    /// An artifact, within its workspace.
    ArtifactId = "art";
    /// A thread, within its workspace.
    ThreadId = "thr";
    /// A message, within its workspace.
    MessageId = "msg";
    /// A proposal, within its workspace.
    ProposalId = "prp";
    /// A run, within its workspace.
    RunId = "run";
    /// An idempotency key, within a workspace and a participant.
    CommandId = "cmd";
    /// An event. With its `seq`, it tells one log from another.
    EventId = "evt";
    /// One connection that shows presence.
    PeerId = "peer";
}
