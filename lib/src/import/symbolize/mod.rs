//! Turns addresses into the frames of one profile.
//!
//! The costly answers are kept by each [`Image`](crate::image::Image), so a binary is parsed once
//! and an address is looked up once, however many profiles are read.

mod gaps;
mod image;
mod process;
mod unloaded;

pub(crate) use image::ImageNames;
pub(crate) use process::{ProcessNames, call_site};
pub(crate) use unloaded::{UnloadedImageNames, notes_on_unloaded};
