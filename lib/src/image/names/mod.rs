//! From a linker's name for a function to a programmer's.

mod ada;
mod allocation;
mod languages;
#[cfg_attr(not(feature = "pdb"), path = "without_microsoft.rs")]
mod microsoft;
mod recorded;

pub(crate) use allocation::ALLOCATION_FUNCTIONS;
use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions};
pub(crate) use languages::Languages;
use object::Architecture;
pub(crate) use recorded::{NAMELESS_INLINED, readable};

use super::Container;

/// Each back-reference can double a name, so a short one could demangle to gigabytes.
const MAX_DEMANGLED: usize = 64 << 10;
const MAX_DEPTH: u32 = 160;

/// What a platform puts before every C name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Prefix {
    #[default]
    None,
    /// 32-bit Windows, and macOS.
    Underscore,
    /// AIX, for the code of a function as opposed to its descriptor.
    Dot,
}

impl Prefix {
    /// What compilers put before a C name on this platform: an underscore, a dot or nothing.
    pub(super) fn of(container: Container, architecture: Architecture) -> Self {
        match container {
            Container::Pe if architecture == Architecture::I386 => Self::Underscore,
            Container::MachO => Self::Underscore,
            Container::Xcoff => Self::Dot,
            _ => Self::None,
        }
    }
}

/// Removes the platform's prefix, the `@8` of stdcall and fastcall, and an ELF version.
pub(crate) fn undecorate(name: &str, prefix: Prefix) -> &str {
    let bare = match prefix {
        // Microsoft's C++ names are full of `@`.
        _ if name.starts_with('?') => return name,
        Prefix::None => None,
        Prefix::Underscore => name.strip_prefix(['_', '@']),
        Prefix::Dot => name.strip_prefix('.'),
    };
    let bare = bare.unwrap_or(name);
    let bare = memchr::memchr(b'@', bare.as_bytes()).map_or(bare, |at| &bare[..at]);
    if bare.is_empty() { name } else { bare }
}

/// A C++ or Rust name as the source has it. Any other comes back unchanged.
pub(crate) fn demangle(name: &str) -> Cow<'_, str> {
    demangle_with(name, false).map_or(name.into(), Cow::Owned)
}

/// A C++ or Rust name as the source has it, without parameters and return type. Any other comes back
/// unchanged.
pub(crate) fn demangle_bare(name: &str) -> Cow<'_, str> {
    demangle_with(name, true).map_or(name.into(), Cow::Owned)
}

/// Whether `name` starts like a mangled C++ or Rust name.
pub(crate) fn is_mangled(name: &str) -> bool {
    is_itanium_or_rust(name) || name.starts_with('?')
}

/// Whether `name` is mangled in one of the two ways that every tool demangles.
pub(crate) fn is_itanium_or_rust(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

/// Demangles a name of Microsoft's, Rust's or Itanium C++, without its parameters if `is_bare`.
/// `None` if it is not mangled, or cannot be read.
fn demangle_with(name: &str, is_bare: bool) -> Option<String> {
    if name.starts_with('?') {
        return microsoft::demangle(name, is_bare);
    }
    if !is_mangled(name) {
        return None;
    }
    // Rust's older names are valid C++ too; the hash at their end tells them apart.
    if let Ok(rust) = rustc_demangle::try_demangle(name)
        && (name.starts_with("_R") || name.contains("17h"))
    {
        let mut text = Bounded(String::new());
        write!(text, "{rust:#}").ok()?;
        return Some(text.0);
    }
    // In a build that checks for overflow, cpp_demangle panics on the largest numbers.
    std::panic::catch_unwind(|| demangle_cpp(name, is_bare)).ok()?
}

/// Demangles a C++ name. If it `is_bare`, it gets neither parameters nor a return type.
fn demangle_cpp(name: &str, is_bare: bool) -> Option<String> {
    let mut options = DemangleOptions::new().recursion_limit(MAX_DEPTH);
    if is_bare {
        options = options.no_params().no_return_type();
    }
    let limits = ParseOptions::default().recursion_limit(MAX_DEPTH);
    let symbol = cpp_demangle::Symbol::new_with_options(name, &limits).ok()?;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

struct Bounded(String);

impl Write for Bounded {
    /// Appends `text`, and fails once the whole passes `MAX_DEMANGLED` bytes.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoration_goes_and_the_name_stays() {
        for decorated in ["_entry", "_entry@8", "@entry@8"] {
            assert_eq!(undecorate(decorated, Prefix::Underscore), "entry");
        }
        assert_eq!(undecorate("_exit@@GLIBC_2.2.5", Prefix::None), "_exit");
        assert_eq!(undecorate(".main", Prefix::Dot), "main");
    }

    #[test]
    fn cpp_and_rust_names_demangle() {
        assert_eq!(demangle("_ZN3geo4areaIiEET_S1_"), "int geo::area<int>(int)");
        assert_eq!(demangle_bare("_ZN3geo4areaIiEET_S1_"), "geo::area<int>");
        assert_eq!(
            demangle("_ZN4core3fmt5write17h0123456789abcdefE"),
            "core::fmt::write"
        );
        assert_eq!(demangle("_RNvCs1234_4demo4main"), "demo::main");
        assert_eq!(demangle("i"), "i");
    }

    #[test]
    #[cfg(feature = "pdb")]
    fn microsofts_names_read_like_the_others() {
        assert_eq!(demangle("?scale@geo@@YANN@Z"), "geo::scale(double)");
        assert_eq!(demangle_bare("?scale@geo@@YANN@Z"), "geo::scale");
        assert_eq!(demangle("?area@Shape@@QEBAHXZ"), "Shape::area() const");
        assert_eq!(demangle("?count@geo@@3HA"), "geo::count");
        let deep = format!("?f@@YAX{}H@Z", "PA".repeat(500));
        assert!(demangle(&deep).ends_with("**)"));
    }

    #[test]
    fn a_name_that_would_explode_stays_mangled() {
        let mut name = String::from("_Z1f1A1BIS_S_E");
        for previous in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars() {
            name += &format!("S0_IS{previous}_S{previous}_E");
        }
        assert_eq!(demangle(&name), name);
        let deep = format!("_Z1f{}i", "P".repeat(100_000));
        assert_eq!(demangle(&deep), deep);
    }
}
