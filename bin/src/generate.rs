//! `gmonfix generate`

use std::path::PathBuf;

use anyhow::Context;
use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;

use crate::{Cli, Outcome};

/// Write the manual pages and shell completions
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  gmonfix generate share    fills share/man and share/completions"
)]
pub(crate) struct Arguments {
    /// The folder to write them under
    folder: PathBuf,
}

pub(crate) fn run(Arguments { folder }: Arguments) -> anyhow::Result<Outcome> {
    let write = || -> std::io::Result<()> {
        let (manual, completions) = (folder.join("man"), folder.join("completions"));
        std::fs::create_dir_all(&manual)?;
        std::fs::create_dir_all(&completions)?;
        clap_mangen::generate_to(Cli::command(), manual)?;
        for &shell in Shell::value_variants() {
            clap_complete::generate_to(shell, &mut Cli::command(), "gmonfix", &completions)?;
        }
        Ok(())
    };
    write().with_context(|| format!("{}: cannot write there", folder.display()))?;
    Ok(Outcome::Done)
}
