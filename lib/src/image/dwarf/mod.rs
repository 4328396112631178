//! DWARF: its sections, the parts of it that are in other files, and the lines and types that it gives.

#[cfg(feature = "leaks")]
mod containers;
mod eh_frame;
mod elsewhere;
mod folded;
mod fortran;
#[cfg(feature = "leaks")]
mod layout;
#[cfg(feature = "leaks")]
mod library_types;
mod lines;
#[cfg(feature = "leaks")]
mod locals;
#[cfg(feature = "leaks")]
mod location;
#[cfg(feature = "leaks")]
mod scopes;
pub(crate) mod sections;
#[cfg(feature = "leaks")]
mod type_index;
#[cfg(feature = "leaks")]
mod types;

#[cfg(feature = "leaks")]
pub(crate) use eh_frame::eh_frame_section;
pub(super) use eh_frame::function_ranges;
pub(super) use fortran::procedure_names;
#[cfg(feature = "leaks")]
pub(crate) use library_types::is_of_library;
pub(super) use lines::open_lines;
#[cfg(feature = "leaks")]
pub(crate) use location::FrameState;
#[cfg(feature = "leaks")]
pub(crate) use types::{DwarfType, DwarfTypes, Local, Reach};
