//! `gmonfix leaks`

use crate::Outcome;

#[derive(clap::Args)]
pub(crate) struct Arguments {}

pub(crate) fn run(_: Arguments) -> anyhow::Result<Outcome> {
    anyhow::bail!("this build cannot read cores")
}
