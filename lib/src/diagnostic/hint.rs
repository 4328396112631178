//! Remedies as values. A program built on this crate words them for its own users.

use std::path::PathBuf;

use crate::address::Shift;

/// What would cure an [`Error`](crate::Error) or a [`Warning`](crate::Warning).
///
/// Messages say what is wrong, and never name a flag or a command. An [`Advisor`] adds that.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    // Binaries.
    /// Give the binary that wrote the profile, or its `nm` listing.
    GiveBinary,
    /// Give the binary, against which the profile can be checked.
    CheckWithBinary,
    /// Give only the profile's own binary, of the several that fit.
    GiveOneBinary,
    /// Give the binaries of the other modules that the profile covers, too.
    AddBinary,
    /// Give the one module that is to be taken out of a profile of several.
    ChooseModule,
    /// Give this file as a binary.
    UseAsBinary,
    /// Give this file as an `nm` listing, if it is one.
    UseAsListing,
    /// Say where a module's binary is: by its path, a folder to search or a system root.
    FindBinary,
    /// Give the debug file of a stripped binary, or a folder that holds it.
    GiveDebugFile,
    /// Find the debug file that a binary asks for, and give it or a folder that holds it.
    #[non_exhaustive]
    FindDebugFile {
        /// Its file name, if the binary states one.
        name: Option<String>,
        /// Its build ID in hex, by which a debuginfod server would have it.
        build_id: Option<String>,
    },
    /// Give a folder that holds the `.dwo` files, or the `.dwp` file that packs them.
    FindSplitDwarf,
    /// Build with DWARF, or give a debug file that has it.
    GiveDwarf,
    /// Give a perf map for generated code, or add the module that the mappings lack.
    NameCodeOutsideModules,
    /// Give the libraries that may have been unloaded, or a folder that holds them.
    GiveUnloadedModules,
    /// Give only the unloaded library that ran, of the several that fit.
    ChooseUnloadedModule,
    /// Give the unloaded library with its location, or record deeper stacks.
    ProveUnloadedModule,
    /// Offer only the libraries that may have been unloaded, or record deeper stacks.
    NarrowUnloadedModules,

    /// Give the build that ran, if this is another.
    GiveBuildThatRan,
    /// Give the build that ran, or insist on this one.
    UseBuildThatRan,

    // Locations.
    /// Say where the module was loaded.
    GiveLocation,
    /// Give the binary and, if it was relocated, its location; or give the process's mappings.
    GiveBinaryAndLocation,
    /// Give the binary or the shift, so that addresses can be changed.
    GiveBinaryOrShift,
    /// Give the runtime address of a function together with its name.
    GiveRuntimeEntry,
    /// Say which function ran at the given address.
    NameFunction,
    /// Use this shift, which fits.
    UseShift(Shift),
    /// Apply the location although the profile contradicts it.
    Force,

    // Reading and rewriting a gmon.out.
    /// Keep the whole records of a damaged file.
    Salvage,
    /// Say whether Windows or a BSD wrote the profile.
    GiveTarget,
    /// Record the run with gmonfix's recorder, which covers every module, thread and process.
    Record,
    /// Record without counting calls.
    RecordWithoutCalls,
    /// Convert to the GNU dialect.
    ConvertToGnu,
    /// Write to another path.
    ChooseOutput,

    // Files that are for another job.
    /// Have the file described, to learn what it is.
    Describe,
    /// Make a report, which reads, adds up and converts profiles of any format.
    MakeReport,
    /// Copy the log with its frames named.
    NameLogFrames,
    /// Scan this core file for leaks.
    ScanCore(PathBuf),
    /// Show the backtraces in this core or minidump.
    ShowStacks(PathBuf),
    /// List the symbols of this binary, or give it beside a profile.
    ListSymbols(PathBuf),

    // Reports.
    /// Show every row of a table.
    ShowAllRows,
    /// Choose one of these metrics.
    ChooseMetric(Vec<String>),
    /// Choose one of these groups to explain.
    ChooseGroup(Vec<String>),
    /// Choose one of these threads.
    ChooseThread(Vec<String>),
    /// Correct the pattern of the functions to focus on.
    CorrectFocus,
    /// Correct the pattern of the functions to ignore.
    CorrectIgnore,
    /// Correct the pattern of the functions to hide.
    CorrectHide,
    /// Hide the functions with these names, to see their callers. Each name is a valid pattern.
    HideWrappers(Vec<String>),
    /// Correct the pattern of the functions whose source to list.
    CorrectSource,
    /// Give a folder that holds the source files.
    FindSource,
    /// Give an earlier profile to compare with.
    GiveBaseline,
    /// Ask for a comparison although the baseline seems to be of another program.
    CompareAnyway,
    /// Give one policy, or two.
    GivePolicy,
    /// Compare two dumps of one process, or show them as a series.
    CompareDumps,

    // Leak scans.
    /// Scan the running process, which has the memory that its core lacks.
    ScanLiveProcess,
    /// List the blocks that leaked.
    ListBlocks,
    /// Verify the heap, which lists its problems.
    VerifyHeap,

    // Inlined functions.
    /// Read the profile with its source lines, which gives inlined functions frames of their own.
    ReadLines,
    /// Read both the profile and its baseline with source lines, and export a baseline with them.
    ReadLinesOnBothSides,
}

/// Puts [`Hint`]s into the words of one program, such as the names of its flags.
///
/// The default one says nothing.
///
/// ```
/// use gmonfix::{Advisor, Hint};
///
/// let advisor = Advisor::new(|hint| match hint {
///     Hint::GiveBinary => Some("choose File > Open Binary".to_owned()),
///     _ => None,
/// });
/// let message = advisor.complete("there is no binary", Some(&Hint::GiveBinary));
/// assert_eq!(message, "there is no binary; choose File > Open Binary");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Advisor(fn(&Hint) -> Option<String>);

impl Advisor {
    /// `advice` returns a clause that can follow a semicolon, or `None` to say nothing.
    pub const fn new(advice: fn(&Hint) -> Option<String>) -> Self {
        Self(advice)
    }

    /// The clause for `hint`, if this advisor has one.
    pub(super) fn advice(self, hint: &Hint) -> Option<String> {
        (self.0)(hint)
    }

    /// Returns `message`, followed by the advice for `hint` if there is any.
    pub fn complete(self, message: &str, hint: Option<&Hint>) -> String {
        match hint.and_then(|hint| self.advice(hint)) {
            Some(advice) => format!("{message}; {advice}"),
            None => message.to_owned(),
        }
    }
}

impl Default for Advisor {
    fn default() -> Self {
        Self(|_| None)
    }
}
