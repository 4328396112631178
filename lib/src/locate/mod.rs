//! Which module an address is in, how far that module was moved, and the evidence for it.
//!
//! A [`Locator`] holds the binaries, and any [`Location`] that the user knows. Reading or rewriting
//! a profile with it gives a [`Placement`] for each module.

mod code_address;
mod dump_stacks;
mod location;
mod locator;
mod log;
mod second_mapping;
mod space;
mod unloaded;

pub(crate) use code_address::{AddressKind, CodeAddress};
pub(crate) use dump_stacks::{CallStack, UnloadedFrames};
pub use location::{Location, Method, Placement, Target};
pub use locator::Locator;
pub(crate) use log::{LocatedFrame, LogLocator};
pub(crate) use second_mapping::in_second_mapping;
pub(crate) use space::{
    AddressSpace, NamedModule, PAGE_SIZE, Placed, mappings_under, shift_from_mappings,
};
pub(crate) use unloaded::{Callee, UnknownFrame, UnloadedModules, unknown_frames};
