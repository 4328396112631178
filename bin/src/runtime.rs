//! `gmonfix runtime`

use std::path::PathBuf;

use anyhow::Context;
use gmonfix::files::Output;
use gmonfix::record::COUNTER_SOURCES;

use crate::Outcome;
use crate::console::{self, quoted};

/// Write the call counter's C sources, to link with Windows code that is compiled with -pg
#[derive(clap::Args)]
#[command(after_help = "Example:
  gmonfix runtime rt
  gcc -O2 -shared rt/*.c -o gmonfix_rt.dll
  gcc -O2 -g -pg -c plugin.c && gcc -shared plugin.o gmonfix_rt.dll -o plugin.dll
  gmonfix record -o prof -- host.exe
  gmonfix report prof")]
pub(crate) struct Arguments {
    /// The folder to write them to
    folder: PathBuf,
}

pub(crate) fn run(Arguments { folder }: Arguments) -> anyhow::Result<Outcome> {
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("{}: cannot make the folder", folder.display()))?;
    // Names such as `tables.c` may well be the user's own, and other sources would spoil `*.c`.
    if !folder.join("counter.h").exists()
        && let Some((name, _)) = COUNTER_SOURCES
            .iter()
            .find(|(name, _)| folder.join(name).exists())
    {
        anyhow::bail!(
            "{}: it would be replaced; name a new folder",
            folder.join(name).display()
        );
    }
    for (name, text) in COUNTER_SOURCES {
        Output::new(folder.join(name), None::<&str>)?
            .write(|out| out.write_all(text.as_bytes()))?;
    }
    let folder = quoted(&folder);
    console::note(&format!(
        "wrote {folder}; next: gcc -O2 -shared {folder}/*.c -o gmonfix_rt.dll"
    ));
    Ok(Outcome::Done)
}
