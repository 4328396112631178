//! Text logs, and the frames of unloaded plugins in logs and dumps.

mod copying;
mod plugins;
mod producers;
