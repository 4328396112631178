//! Turns raw stacks into the named frames of a profile, and says why some have no names.
//! It also tells the frames of allocators and standard libraries from the user's.
//!
//! The costly answers are kept by each [`Image`](crate::image::Image), so a binary is parsed once
//! and an address is looked up once, however many files are read.

mod gaps;
mod image;
pub(crate) mod libraries;
mod lines;
mod named_stacks;
mod site;
mod stacks;
mod stray;
mod trim;

pub use image::Detail;
pub(crate) use image::ImageNames;
pub(crate) use lines::read_lines;
pub(crate) use named_stacks::NamedStacks;
pub(crate) use site::{NO_FUNCTION, SystemCode, site_in};
pub(crate) use stacks::StackSymbolizer;
pub(crate) use trim::StackStart;
