//! Warnings about which binary belongs to which module of a process.

use std::fmt;
use std::path::PathBuf;

use super::Topic;
use crate::address::Shift;
use crate::diagnostic::Hint;
use crate::text::{grouped, listed};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ModuleWarning {
    /// A binary that the user gave is that of no module.
    UnusedBinary { binary: PathBuf, reason: WhyUnused },
    /// No gmon.out covers these binaries that the user gave.
    NotInProfile {
        binaries: Vec<PathBuf>,
        reason: WhyNotCovered,
    },
    /// A binary fits the mappings of a module of another name, and no return address confirms it.
    AssumedBinary { binary: PathBuf, module: String },
    /// A binary is used, and may not be the build that ran.
    DoubtfulBinary { binary: PathBuf, doubt: Doubt },
}

/// Why a binary that the user gave is that of no module.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum WhyUnused {
    /// It does not fit the module that has its name.
    Misfit {
        module: String,
        misfit: String,
    },
    /// It fits the module that has its name, but not where the user put it.
    Misplaced {
        misfit: String,
    },
    /// The user gave an address without a name, and several of its functions may have been there.
    AmbiguousAddress,
    /// It does not fit its namesake, whose frames the profile names itself.
    HasOwnNames {
        module: String,
        misfit: String,
    },
    /// It does not fit where the user put it. Of the `returns` in its code, `after_call` follow a call.
    WrongShift {
        shift: Shift,
        after_call: usize,
        returns: usize,
    },
    NoAddresses,
    FitsNoModule,
    NotLocated,
    CoreListsNoFiles,
}

/// Why a gmon.out has nothing of a binary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WhyNotCovered {
    NoSample,
    NoSampleOrCall,
    OneModulePerFile,
}

/// A sign that a binary is not the build that ran.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Doubt {
    /// Only `after_call` of its `returns` follow a call.
    StrayReturns {
        after_call: usize,
        returns: usize,
    },
    /// It has another time stamp than the module, as a stripped copy would too.
    CopyHasOtherTimeStamp,
    /// It is the unchanged file at the module's path, and yet has another time stamp.
    FileHasOtherTimeStamp,
    NewerThanDump,
    ReplacedDuringRun,
}

/// Where a module's binary was looked for in vain.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Missing {
    pub looked: Vec<PathBuf>,
    /// Files of the right name, and why each is not the one.
    pub rejected: Vec<(PathBuf, String)>,
}

impl Topic for ModuleWarning {
    fn code(&self) -> &'static str {
        match self {
            Self::UnusedBinary { .. } | Self::NotInProfile { .. } => "unused-binary",
            Self::AssumedBinary { .. } => "assumed-binary",
            Self::DoubtfulBinary { .. } => "doubtful-binary",
        }
    }

    fn hint(&self) -> Option<Hint> {
        match self {
            Self::UnusedBinary {
                reason: WhyUnused::NotLocated,
                ..
            } => Some(Hint::GiveLocation),
            Self::UnusedBinary {
                reason: WhyUnused::AmbiguousAddress,
                ..
            } => Some(Hint::NameFunction),
            Self::UnusedBinary {
                reason: WhyUnused::Misfit { .. },
                ..
            } => Some(Hint::UseBuildThatRan),
            Self::UnusedBinary {
                reason: WhyUnused::Misplaced { .. },
                ..
            } => Some(Hint::Force),
            Self::DoubtfulBinary { .. } => Some(Hint::GiveBuildThatRan),
            Self::NotInProfile { .. } => Some(Hint::Record),
            _ => None,
        }
    }

    fn words(&self) -> String {
        match self {
            Self::UnusedBinary { binary, reason } => {
                format!("{} {}", binary.display(), reason.words())
            }
            Self::NotInProfile { binaries, reason } => {
                let paths = listed(binaries.iter().map(|path| path.display()), 5);
                let (verb, pronoun) = match binaries.len() {
                    1 => ("is", "it"),
                    _ => ("are", "them"),
                };
                let reason = match reason {
                    WhyNotCovered::NoSample => "no sample is in that code",
                    WhyNotCovered::NoSampleOrCall => "no sample or call is in that code",
                    WhyNotCovered::OneModulePerFile => {
                        "the stock runtimes write a gmon.out for one module, and the last to \
                         finish replaces the others"
                    }
                };
                format!(
                    "{paths} {verb} not in the profile, so any time and calls in {pronoun} \
                     are missing and the shares are of the rest: {reason}"
                )
            }
            Self::AssumedBinary { binary, module } => format!(
                "{} is taken for {module}, though only its name could show that",
                binary.display()
            ),
            Self::DoubtfulBinary { binary, doubt } => format!(
                "{} may be another build, with names that are wrong: {}",
                binary.display(),
                doubt.words()
            ),
        }
    }
}

impl WhyUnused {
    /// The words that follow the binary's path.
    fn words(&self) -> String {
        let reason = match self {
            Self::NoAddresses => return "is not needed: there is no address to name".into(),
            Self::Misfit { module, misfit } => {
                return format!(
                    "is not the {module} of this run: {misfit}, so it may have been rebuilt since"
                );
            }
            Self::Misplaced { misfit } => {
                return format!(
                    "was not where you say: {misfit}. It fits if you leave the location out"
                );
            }
            Self::WrongShift {
                shift, returns: 0, ..
            } => {
                return format!(
                    "does not fit at the shift {shift}: no return address is in its code"
                );
            }
            Self::AmbiguousAddress => {
                "nothing shows which of its functions ran at the given address".into()
            }
            Self::WrongShift {
                shift,
                after_call,
                returns,
            } => {
                let evidence = share_after_call(*after_call, *returns);
                return format!("does not fit at the shift {shift}: {evidence}");
            }
            Self::HasOwnNames { module, misfit } => {
                format!("{misfit}, and the profile has its own names for {module}")
            }
            Self::FitsNoModule => "it fits no module that lacks a binary".into(),
            Self::NotLocated => "the addresses do not show where it was loaded".into(),
            Self::CoreListsNoFiles => {
                "the core does not list its files, so it does not say where that was loaded".into()
            }
        };
        format!("is not used: {reason}")
    }
}

impl Doubt {
    pub(crate) fn words(self) -> String {
        match self {
            Self::StrayReturns {
                after_call,
                returns,
            } => format!("only {}", share_after_call(after_call, returns)),
            Self::CopyHasOtherTimeStamp => "the module that ran had another time stamp".into(),
            Self::FileHasOtherTimeStamp => {
                "the module that ran had another time stamp (if Wine ran its own DLL of this name, \
                 rename yours)"
                    .into()
            }
            Self::NewerThanDump => "the binary is newer than the dump or the log".into(),
            Self::ReplacedDuringRun => "the binary was replaced while the process ran".into(),
        }
    }
}

/// Says how many of a module's return addresses follow a call instruction, as all of them should.
pub(crate) fn share_after_call(after_call: usize, returns: usize) -> String {
    let [some, all] = [after_call, returns].map(|count| grouped(count as u64));
    format!("{some} of {all} return addresses follow a call")
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (path, reason) in &self.rejected {
            write!(f, "{} is not it: {reason}; ", path.display())?;
        }
        let looked = self.looked.iter().map(|path| path.display());
        write!(f, "looked for {}", listed(looked, 6))
    }
}
