//! Warnings about what a rewritten file has lost or changed.

use std::fmt;
use std::path::PathBuf;

use super::{Missing, Topic};
use crate::diagnostic::Hint;
use crate::text::{counted, listed};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RewriteWarning {
    // A gmon.out.
    NotShifted,
    /// One binary was taken out of a recording. `calls` came into it from the other modules.
    OtherModules {
        kept: String,
        samples: u64,
        arcs: usize,
        calls: u64,
    },
    /// The processes of these recordings did not have the binaries loaded.
    NotLoaded {
        profiles: Vec<PathBuf>,
        binaries: Vec<String>,
    },
    WrittenAsGnu(ObstacleToBsd),
    RateDropped {
        rate: u32,
    },
    RateSupplied {
        rate: u32,
    },

    // A dump.
    NoAddresses,
    /// An earlier binary has the static addresses of this module.
    NotStatic {
        module: String,
    },
    /// A module cannot get static addresses, since its binary was not found.
    KeepsPath {
        module: String,
        missing: Missing,
    },
    /// A module's frames cannot be named, since its binary was not found.
    GetsNoNames {
        module: String,
        missing: Missing,
    },
    /// So many frames move with a module whose binary shows that they cannot be its own.
    Contradicted {
        module: String,
        frames: usize,
    },
    /// So many frames outside every module are where a module has been moved to.
    Displaced {
        frames: usize,
    },
}

/// What keeps the BSD dialects from holding a profile.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ObstacleToBsd {
    NoHistogram,
    BinOverflows,
    Histograms(usize),
    /// The samples count this, and not seconds.
    Unit(String),
    BasicBlocks(usize),
    CallCountOverflows,
}

impl Topic for RewriteWarning {
    fn code(&self) -> &'static str {
        match self {
            Self::NotShifted => "not-shifted",
            Self::OtherModules { .. } | Self::NotLoaded { .. } => "other-modules",
            Self::WrittenAsGnu(_) => "written-as-gnu",
            Self::RateDropped { .. } => "rate-dropped",
            Self::RateSupplied { .. } => "rate-assumed",
            Self::NoAddresses => "no-addresses",
            Self::NotStatic { .. } => "not-static",
            Self::KeepsPath { .. } | Self::GetsNoNames { .. } => "missing-binary",
            Self::Contradicted { .. } => "uncertain-module",
            Self::Displaced { .. } => "displaced",
        }
    }

    fn hint(&self) -> Option<Hint> {
        match self {
            Self::NotShifted => Some(Hint::GiveBinaryOrShift),
            Self::OtherModules { .. } => Some(Hint::MakeReport),
            Self::KeepsPath { .. } | Self::GetsNoNames { .. } | Self::Contradicted { .. } => {
                Some(Hint::FindBinary)
            }
            _ => None,
        }
    }

    fn words(&self) -> String {
        match self {
            Self::NotShifted => "its addresses are unchanged".into(),
            Self::OtherModules {
                kept,
                samples,
                arcs,
                calls,
            } => {
                let mut words = format!(
                    "only {kept} is kept: {} and {} of other modules are left out",
                    counted(*samples, "sample"),
                    counted(*arcs as u64, "arc"),
                );
                if *calls > 0 {
                    let calls = counted(*calls, "call");
                    words += &format!(", and gprof does not count the {calls} that came from them");
                }
                words
            }
            Self::NotLoaded { profiles, binaries } => {
                format!("{}, so that is left out", not_loaded(profiles, binaries))
            }
            Self::WrittenAsGnu(obstacle) => {
                format!("the output is in the GNU dialect, since {obstacle}")
            }
            Self::RateDropped { rate } => {
                format!(
                    "the old BSD dialect has no room for the rate of {rate} Hz, so readers \
                     will show wrong times"
                )
            }
            Self::RateSupplied { rate } => {
                format!("the profile states no sampling rate; the output says {rate} Hz")
            }
            Self::NoAddresses => "it has no address to move".into(),
            Self::NotStatic { module } => {
                format!(
                    "the static addresses of {module} are taken by an earlier binary, so it \
                     goes to a fixed place"
                )
            }
            Self::KeepsPath { module, missing } => format!("{module} keeps its path: {missing}"),
            Self::GetsNoNames { module, missing } => {
                format!("the frames of {module} get no names: {missing}")
            }
            Self::Contradicted { module, frames } => format!(
                "{module} does not fit {} that moved with it: another library may have had its \
                 addresses before",
                counted(*frames as u64, "frame")
            ),
            Self::Displaced { frames } => format!(
                "{} outside every module became 0, since a module is now there",
                counted(*frames as u64, "frame")
            ),
        }
    }
}

/// Says that the processes of `profiles` did not have `binaries` loaded, for the warning and for the
/// error.
pub(crate) fn not_loaded(profiles: &[PathBuf], binaries: &[String]) -> String {
    let profiles = listed(profiles.iter().map(|path| path.display()), 3);
    format!("{profiles}: {} was not loaded", listed(binaries, 5))
}

impl fmt::Display for ObstacleToBsd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoHistogram => f.write_str("it has no histogram"),
            Self::BinOverflows => f.write_str("a bin overflows 16 bits"),
            Self::Histograms(count) => write!(f, "it has {count} histograms"),
            Self::Unit(unit) => write!(f, "its samples count {unit}"),
            Self::BasicBlocks(count) => write!(
                f,
                "it has counts for {}",
                counted(*count as u64, "basic block")
            ),
            Self::CallCountOverflows => f.write_str("a call count overflows 32 bits"),
        }
    }
}
