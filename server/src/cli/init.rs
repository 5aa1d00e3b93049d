//! `artifactr init`.

use std::{fs, path::PathBuf};

use anyhow::{Context, bail};
use clap::Args;

use crate::{config, types};

#[derive(Args)]
pub(super) struct Init {
    /// The folder to write to
    #[arg(default_value = ".")]
    dir: PathBuf,
}

impl Init {
    pub fn run(self) -> anyhow::Result<()> {
        let schemas = types::BUILT_IN.map(|(kind, schema, _)| (self.dir.join(format!("types/{kind}.json")), schema));
        let files =
            [&[(self.dir.join(config::DEFAULT_FILE), include_str!("../../templates/artifactr.toml"))], &schemas[..]]
                .concat();
        if let Some((path, _)) = files.iter().find(|(path, _)| path.exists()) {
            bail!("{} is already there, so nothing was written; move it away, or name another folder", path.display());
        }
        for (path, text) in files {
            let written = fs::create_dir_all(self.dir.join("types")).and_then(|()| fs::write(&path, text));
            written.with_context(|| format!("cannot write {}; name a folder that you can write to", path.display()))?;
            println!("wrote {}", path.display());
        }
        Ok(())
    }
}
