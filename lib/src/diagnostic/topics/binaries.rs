//! Warnings about one binary and its debug files.

use std::path::PathBuf;

use super::Topic;
use super::reports::quoted;
use crate::diagnostic::{Failure, Hint};
use crate::text::{counted, grouped, hex, listed};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum BinaryWarning {
    /// The file is shorter than its headers say.
    Truncated {
        length: u64,
        stated_length: u64,
    },
    /// An `nm` listing has lines, with these numbers, that are no symbols.
    SkippedListingLines(Vec<usize>),
    /// `debug_file` says which file would give the names back.
    Stripped {
        binary: String,
        loss: LostNames,
        debug_file: Hint,
    },
    /// The symbols that are packed in `.gnu_debugdata` cannot be read.
    DamagedMiniDebugInfo,
    BadDebugFile(Failure),
    /// The debug file is that of another build.
    StaleDebugFile(Failure),
    BadDwarf(Failure),
    /// `was_passed_over` if there was such a file, and it was damaged or stale.
    MissingPdb {
        stated_path: String,
        was_passed_over: bool,
    },
    MissingSplitDwarf {
        files: Vec<PathBuf>,
        useless_packages: Vec<PathBuf>,
    },
    /// The file into which `dwz` moved a part of the DWARF cannot be used.
    MissingSupplement {
        stated_path: PathBuf,
        build_id: Vec<u8>,
        fault: SupplementFault,
    },
    NoLines(WhyNoLines),
}

/// What stripping did to the names of a binary's functions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LostNames {
    All,
    Statics,
    /// Nothing shows where the exports end, so each takes the static functions after it.
    StaticsAndBounds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SupplementFault {
    NotFound,
    OtherBuild,
    Damaged,
}

/// Why there are no source lines, though they were asked for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum WhyNoLines {
    /// A binary whose symbols are listed has no debug info. The hint says which file has it.
    NoDebugInfo(Hint),
    /// The only binary, which has this name, has no DWARF.
    NoDwarfIn(String),
    NoDwarfAnywhere,
    /// The file names its frames itself, and gives them no lines.
    NotInFile,
    /// The functions that these patterns match have none.
    NotInFunctions(Vec<String>),
    /// One side of a comparison has none.
    NotOnOneSide,
    NoAllocationStacks,
}

impl Topic for BinaryWarning {
    fn code(&self) -> &'static str {
        match self {
            Self::Truncated { .. } => "truncated",
            Self::SkippedListingLines(_) => "skipped-lines",
            Self::Stripped { .. } => "stripped",
            Self::DamagedMiniDebugInfo | Self::BadDebugFile(_) => "bad-debug-file",
            Self::StaleDebugFile(_) => "stale-debug-file",
            Self::BadDwarf(_) => "bad-dwarf",
            Self::MissingPdb { .. }
            | Self::MissingSplitDwarf { .. }
            | Self::MissingSupplement { .. } => "missing-debug-file",
            Self::NoLines(_) => "no-lines",
        }
    }

    fn hint(&self) -> Option<Hint> {
        match self {
            Self::NoLines(why) if why.is_for_lack_of_feature() => None,
            Self::Stripped { debug_file, .. }
            | Self::NoLines(WhyNoLines::NoDebugInfo(debug_file)) => Some(debug_file.clone()),
            Self::BadDebugFile(failure)
            | Self::StaleDebugFile(failure)
            | Self::BadDwarf(failure) => failure.hint.clone(),
            Self::MissingPdb { .. } => Some(Hint::GiveDebugFile),
            Self::MissingSplitDwarf { .. } => Some(Hint::FindSplitDwarf),
            Self::MissingSupplement { build_id, .. } => Some(Hint::FindDebugFile {
                name: None,
                build_id: Some(hex(build_id)),
            }),
            Self::NoLines(
                WhyNoLines::NoDwarfIn(_)
                | WhyNoLines::NoDwarfAnywhere
                | WhyNoLines::NotInFunctions(_),
            ) => Some(Hint::GiveDwarf),
            _ => None,
        }
    }

    fn words(&self) -> String {
        match self {
            Self::Truncated {
                length,
                stated_length,
            } => format!(
                "it is cut short, at {} bytes of at least {}, so names or code are missing; copy \
                 it again",
                grouped(*length),
                grouped(*stated_length)
            ),
            Self::SkippedListingLines(numbers) => format!(
                "skipped {} that `nm` would not print: {}",
                counted(numbers.len() as u64, "line"),
                listed(numbers, 5)
            ),
            Self::Stripped { binary, loss, .. } => {
                let effect = match loss {
                    LostNames::All => "no function has a name",
                    LostNames::Statics => "static functions have no names",
                    LostNames::StaticsAndBounds => {
                        "a static function counts toward the export before it"
                    }
                };
                format!("{binary} is stripped, so {effect}")
            }
            Self::DamagedMiniDebugInfo => {
                "its .gnu_debugdata is damaged, so static functions have no names".into()
            }
            Self::BadDebugFile(failure)
            | Self::StaleDebugFile(failure)
            | Self::BadDwarf(failure) => failure.cause.clone(),
            Self::MissingPdb {
                stated_path,
                was_passed_over,
            } => {
                let fate = if *was_passed_over {
                    "of which no usable copy was found"
                } else {
                    "which was not found"
                };
                format!("its names are in {stated_path}, {fate}")
            }
            Self::MissingSplitDwarf {
                files,
                useless_packages,
            } => {
                let mut words = format!(
                    "inlined functions are missing from {}, whose split DWARF is gone or of \
                     another build: {}",
                    counted(files.len() as u64, "source file"),
                    listed(files.iter().map(|path| path.display()), 3),
                );
                for package in useless_packages {
                    words += &format!("; {} has none of its units", package.display());
                }
                words
            }
            Self::MissingSupplement {
                stated_path, fault, ..
            } => {
                let fault = match fault {
                    SupplementFault::NotFound => "was not found",
                    SupplementFault::OtherBuild => "is damaged or of another build",
                    SupplementFault::Damaged => "is damaged",
                };
                format!(
                    "inlined functions lack their names, since {}, which has part of its DWARF, \
                     {fault}",
                    stated_path.display()
                )
            }
            Self::NoLines(why) => why.words(),
        }
    }
}

impl WhyNoLines {
    /// Whether no binary is to blame, since this build of the crate reads no DWARF.
    fn is_for_lack_of_feature(&self) -> bool {
        let needs_dwarf = matches!(
            self,
            Self::NoDebugInfo(_)
                | Self::NoDwarfIn(_)
                | Self::NoDwarfAnywhere
                | Self::NotInFunctions(_)
        );
        needs_dwarf && !cfg!(feature = "dwarf")
    }

    fn words(&self) -> String {
        match self {
            _ if self.is_for_lack_of_feature() => {
                "gmonfix was built without the `dwarf` feature, so there are no lines".into()
            }
            Self::NoDebugInfo(_) => "it has no debug info, so there are no lines".into(),
            Self::NoDwarfIn(binary) => format!("{binary} has no DWARF, so there are no lines"),
            Self::NotInFile => "the file names its functions without their source lines".into(),
            Self::NoDwarfAnywhere => "no binary has DWARF, so there are no lines".into(),
            Self::NotInFunctions(patterns) => format!(
                "the functions that {} matches have no source lines",
                quoted(patterns)
            ),
            Self::NotOnOneSide => "it has no source lines, so only functions are compared".into(),
            Self::NoAllocationStacks => {
                "the heap has no allocation stacks, so its blocks have no source lines".into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_lines_is_blamed_on_the_binaries_only_if_their_dwarf_can_be_read() {
        let (warning, can_read) = (
            BinaryWarning::NoLines(WhyNoLines::NoDwarfAnywhere),
            cfg!(feature = "dwarf"),
        );
        assert_eq!(warning.words().contains("`dwarf` feature"), !can_read);
        assert_eq!(warning.hint(), can_read.then_some(Hint::GiveDwarf));
    }
}
