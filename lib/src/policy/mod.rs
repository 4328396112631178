//! Rules that sort samples into named groups, with the meaning that they have in dmprof.
//!
//! A sample belongs to the first rule, from the top, of its own region type whose patterns all
//! match. A pattern is a Python regular expression for the whole of a stack's function names,
//! innermost first, joined by spaces.
//!
//! ```
//! use gmonfix::{files::Input, policy::Policy};
//!
//! let text = "fonts    malloc  .*cache::add_entry font::load.*
//!             strings  malloc  .*(text::|std::basic_string).*";
//! let policy = Policy::parse(&Input::from_bytes("parts.policy", text)?)?;
//! # Ok::<(), gmonfix::Error>(())
//! ```

mod classify;
mod file;
mod json;
mod literals;
mod pattern;
mod prefilter;
mod python;
mod rule;
mod stack_text;
mod syntax;
mod text;

pub(crate) use classify::{Classified, RuleMatch};
pub use file::Policy;
pub(crate) use rule::RegionType;
