//! Text logs, and the frames of unloaded plugins in logs and dumps.

mod copying;
mod in_turn;
mod plugins;
mod producers;
mod shapes;
