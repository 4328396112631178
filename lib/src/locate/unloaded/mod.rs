//! Finds the module of frames whose library was unloaded before their stack was written down.
//!
//! A loader moves a module by whole pages, so an address keeps its offset in the page. Each return
//! address follows a call, and a direct call leads to the function of the next frame inward. A
//! few frames therefore fit only one binary, at only one shift. Plugins that are loaded in turn
//! reuse an address, so each stack is decided for itself.

mod callee;
mod candidate;
mod finder;
mod fit;
mod outcome;
mod search;
mod thresholds;

pub(crate) use callee::Callee;
pub(super) use finder::UnloadedModules;
pub(super) use fit::UnknownFrame;
