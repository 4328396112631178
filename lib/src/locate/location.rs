//! What the user says of where a module was, and what is concluded.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::address::{RuntimeAddress, Shift};

/// What the user knows of where a module was loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// The address that a function ran at.
    RuntimeEntry {
        /// The address, as the program printed it.
        address: RuntimeAddress,
        /// The function's name. Without it, the profile decides between `entry`, the image's entry
        /// point, its base and the start of any function.
        symbol: Option<String>,
    },
    /// The address that the module was loaded at.
    RuntimeBase(RuntimeAddress),
    /// The shift itself.
    Shift(Shift),
    /// A copy of the process's `/proc/PID/maps`.
    Maps(PathBuf),
}

impl Location {
    /// The path of the maps file, if this is one.
    pub(super) fn maps(&self) -> Option<&Path> {
        match self {
            Self::Maps(path) => Some(path),
            _ => None,
        }
    }
}

/// How a shift was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// From [`Location::RuntimeEntry`].
    RuntimeEntry,
    /// From [`Location::RuntimeBase`].
    RuntimeBase,
    /// From [`Location::Shift`].
    Shift,
    /// From [`Location::Maps`], or from the mappings in a dump.
    Maps,
    /// From the profile and the binary alone.
    Inferred,
}

/// Where one module of one profile was, and why we believe it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Placement {
    /// The module's binary, if there is one.
    pub path: Option<String>,
    /// Runtime address minus static address.
    pub shift: Shift,
    /// How the shift was found.
    pub method: Method,
    /// Whether the profile confirms it.
    pub verified: bool,
    /// The evidence, for a person.
    pub evidence: String,
}

/// The system that wrote a 64-bit 4.4BSD profile, which the file itself does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Counts have 32 bits, and garbage after them.
    Windows,
    /// Counts have 64 bits.
    Bsd,
}
