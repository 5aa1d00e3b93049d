//! Files that users write, and files that only their owner may read.

use std::{fs::OpenOptions, path::Path};

use anyhow::{Context, ensure};

/// Reads a text file, with or without the byte-order mark that some editors write.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8 text; save it as UTF-8", path.display());
    Ok(text.into_owned())
}

/// Options for writing a file that only its owner can read.
pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}
