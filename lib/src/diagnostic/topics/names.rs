//! Warnings about frames that are left without names.

use std::path::PathBuf;

use super::{Missing, NOT_UTF8, Tool, Topic};
use crate::address::RuntimeAddress;
use crate::diagnostic::Hint;
use crate::text::{counted, grouped, listed};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NameWarning {
    // Profiles.
    /// A part of a profile has no names, or no frames at all. `place` is where it is, such as the path
    /// of a module. It has no share if the profile adds up to nothing.
    Gap {
        place: String,
        frames: usize,
        share: Option<GapShare>,
        cause: GapCause,
    },
    /// So many further modules have nameless frames.
    MoreGaps {
        modules: usize,
    },

    // Logs.
    NoFramesInLog(WhyNoFrames),

    // Libraries that were unloaded.
    /// Some stacks fit each of the binaries at `places`, and prove none.
    Unproved {
        stacks: u64,
        example: RuntimeAddress,
        places: Vec<(PathBuf, RuntimeAddress)>,
        reason: WhyUnproved,
    },
    MoreUnproved {
        stacks: u64,
    },
    StacksTooShort {
        stacks: u64,
        candidates: usize,
        fewest_frames: u64,
    },
    /// A symbolized dump has one name for an address, and so many addresses would need several.
    ReusedAddresses(u64),
}

/// How much of one metric a gap holds, from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GapShare {
    pub metric: String,
    /// The share of the samples whose innermost frame is in the gap.
    pub innermost: f64,
    /// The share of the samples with any frame in the gap.
    pub anywhere: f64,
}

/// Why a part of a profile has no names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum GapCause {
    // Samples without frames.
    EmptyStack(Tool),
    /// The log gives no caller, so a frame called `unknown` stands in.
    UnknownCaller(Tool),
    /// The unwinder took something else for a return address.
    BrokenStack,

    // Frames outside every module.
    /// The file says nothing of any module or function.
    NoMappings,
    /// None of the `candidates` is proved to be a library that was unloaded from there.
    OutsideMappings {
        candidates: usize,
    },
    /// The recorder lists every module, so the process made the code itself.
    GeneratedCode {
        may_be_wine: bool,
    },
    /// A gmon.out has addresses outside the binaries that were located.
    OutsideBinaries,

    // Frames in a module.
    KernelCode,
    MissingBinary(Missing),
    /// The frames fit their module's binary at no shift.
    FitNowhere,
    /// The binary has no call at these frames. `found` is it, unless it is at the module's own path.
    NoCall {
        found: Option<PathBuf>,
    },
    /// `found` is the binary, unless it is at the module's own path.
    Stripped {
        found: Option<PathBuf>,
        debug_file: Hint,
    },
    /// A module of a recorded process is stripped.
    StrippedInRecording {
        debug_file: Hint,
    },
    /// `found` is the binary, unless it is at the module's own path.
    NoSymbol {
        found: Option<PathBuf>,
    },
}

/// Why a log has no frame.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum WhyNoFrames {
    /// It is a file of the format that this describes.
    OtherFormat(String),
    NotUtf8,
    NoAddressInModules,
    NoAddresses,
    /// It has numbers, and there is no binary to hold them against.
    NoBinaries,
    NoBinaryProved,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WhyUnproved {
    SeveralFit,
    /// Other stacks prove the binary, and another may have had its addresses in turn.
    MayHaveBeenReplaced,
    TooFewFrames,
}

impl Topic for NameWarning {
    fn code(&self) -> &'static str {
        match self {
            Self::Gap {
                cause: GapCause::EmptyStack(_) | GapCause::UnknownCaller(_),
                ..
            }
            | Self::NoFramesInLog(_) => "no-frames",
            Self::Gap {
                cause: GapCause::BrokenStack,
                ..
            } => "broken-stacks",
            Self::Gap { .. } | Self::MoreGaps { .. } => "nameless-module",
            Self::Unproved { .. }
            | Self::MoreUnproved { .. }
            | Self::StacksTooShort { .. }
            | Self::ReusedAddresses(_) => "uncertain-module",
        }
    }

    fn hint(&self) -> Option<Hint> {
        match self {
            Self::Gap { cause, .. } => cause.hint(),
            Self::NoFramesInLog(WhyNoFrames::NoBinaries) => Some(Hint::FindBinary),
            Self::NoFramesInLog(WhyNoFrames::NoBinaryProved) => Some(Hint::GiveLocation),
            Self::NoFramesInLog(WhyNoFrames::OtherFormat(_)) | Self::ReusedAddresses(_) => {
                Some(Hint::MakeReport)
            }
            Self::Unproved {
                reason: WhyUnproved::SeveralFit,
                ..
            } => Some(Hint::ChooseUnloadedModule),
            Self::Unproved { .. } => Some(Hint::ProveUnloadedModule),
            Self::StacksTooShort { .. } => Some(Hint::NarrowUnloadedModules),
            _ => None,
        }
    }

    fn words(&self) -> String {
        match self {
            Self::Gap {
                place,
                frames,
                share,
                cause,
            } => gap_words(place, *frames, share.as_ref(), cause),
            Self::MoreGaps { modules } => format!(
                "{} with nameless frames",
                counted(*modules as u64, "more module")
            ),
            Self::NoFramesInLog(why) => why.words(),
            Self::Unproved {
                stacks,
                example,
                places,
                reason,
            } => {
                let places = places
                    .iter()
                    .map(|(binary, address)| format!("{} at {address}", binary.display()));
                let places = listed(places, 4);
                let reason = match reason {
                    WhyUnproved::SeveralFit => format!("each of {places}"),
                    WhyUnproved::MayHaveBeenReplaced => {
                        format!("{places}, but another library may have been there at the time")
                    }
                    WhyUnproved::TooFewFrames => {
                        format!("{places}, but are too few to rule out chance")
                    }
                };
                let stacks = counted(*stacks, "stack");
                format!(
                    "frames such as {example} in {stacks} are left without names: they fit \
                     {reason}"
                )
            }
            Self::MoreUnproved { stacks } => format!(
                "the frames of {} are left for such reasons",
                counted(*stacks, "more stack")
            ),
            Self::StacksTooShort {
                stacks,
                candidates,
                fewest_frames,
            } => format!(
                "{} cannot choose among {} binaries: that takes at least {fewest_frames} frames \
                 outside every module",
                counted(*stacks, "stack"),
                grouped(*candidates as u64),
            ),
            Self::ReusedAddresses(count) => format!(
                "no name is written for {}: each may be in another library in each stack, and the \
                 file has room for one name",
                counted(*count, "code location")
            ),
        }
    }
}

/// The text of a warning about a gap in the names: where it is, how much of the cost it has, and its cause.
fn gap_words(place: &str, frames: usize, share: Option<&GapShare>, cause: &GapCause) -> String {
    /// A smaller share would read as 0.0%.
    const SMALLEST_SHOWN: f64 = 0.0005;
    let GapShare {
        metric,
        innermost,
        anywhere,
    } = share.cloned().unwrap_or_default();
    let has_self_cost = innermost >= SMALLEST_SHOWN;
    let [innermost, anywhere] = [innermost, anywhere].map(|it| format!("{:.1}%", 100.0 * it));
    let frames = counted(frames as u64, "nameless frame");
    let gap = match cause {
        GapCause::EmptyStack(_) => {
            format!(
                "{innermost} of {metric} has no frame of the program, so no function is charged with it:"
            )
        }
        GapCause::UnknownCaller(_) => format!("{innermost} of {metric} is from `unknown`:"),
        GapCause::BrokenStack => {
            format!("{anywhere} of {metric} has broken stacks, so callers are missing:")
        }
        _ if share.is_none() => format!("{place}: {frames};"),
        _ if !has_self_cost => format!("{place}: {frames}, with {anywhere} of {metric} as total;"),
        _ => format!(
            "{place}: {frames}, with {innermost} of {metric} as self cost and {anywhere} as total;"
        ),
    };
    format!("{gap} {}", cause.words())
}

impl GapCause {
    fn hint(&self) -> Option<Hint> {
        match self {
            Self::NoMappings | Self::FitNowhere => Some(Hint::GiveBinaryAndLocation),
            Self::OutsideMappings { .. } | Self::GeneratedCode { .. } => {
                Some(Hint::NameCodeOutsideModules)
            }
            Self::OutsideBinaries => Some(Hint::AddBinary),
            Self::NoCall { .. } => Some(Hint::GiveUnloadedModules),
            Self::MissingBinary(_) => Some(Hint::FindBinary),
            Self::Stripped { debug_file, .. } | Self::StrippedInRecording { debug_file } => {
                Some(debug_file.clone())
            }
            Self::EmptyStack(_)
            | Self::UnknownCaller(_)
            | Self::BrokenStack
            | Self::KernelCode
            | Self::NoSymbol { .. } => None,
        }
    }

    fn words(&self) -> String {
        let file = |found: &Option<PathBuf>| match found {
            Some(path) => path.display().to_string(),
            None => "it".to_owned(),
        };
        match self {
            Self::EmptyStack(tool) | Self::UnknownCaller(tool) => tool.why_no_frames().into(),
            Self::BrokenStack => {
                "build with -fno-omit-frame-pointer, or have the profiler unwind by DWARF, \
                as `perf record --call-graph dwarf` does"
                    .into()
            }
            Self::NoMappings => "the file has no mappings".into(),
            Self::OutsideMappings { candidates } => {
                let causes = "they may be generated code, a library that was unloaded, or made up \
                              by an unwinder that missed frame pointers";
                match candidates {
                    0 => causes.into(),
                    1 => format!("{causes}; the one binary at hand is not proved to be theirs"),
                    many => format!(
                        "{causes}; none of the {many} binaries at hand is proved to be theirs"
                    ),
                }
            }
            Self::GeneratedCode { may_be_wine: false } => "the process generated that code".into(),
            Self::GeneratedCode { may_be_wine: true } => {
                "the process generated that code, or it is Wine's own".into()
            }
            Self::OutsideBinaries => {
                "that is a ROM, another module or code copied to RAM, unless the binary is of \
                 another build"
                    .into()
            }
            Self::KernelCode => {
                "this is the kernel's code, which no file holds; perf names it when run as root"
                    .into()
            }
            Self::MissingBinary(missing) => missing.to_string(),
            Self::FitNowhere => {
                "they do not show where it was loaded, or the file of that name is another build"
                    .into()
            }
            Self::NoCall { found } => format!(
                "{} has no call there, so it may be another build, or they are those of a library \
                 that was unloaded from its addresses",
                file(found)
            ),
            Self::Stripped { found, .. } => format!(
                "{} is stripped, and no debug file is beside it or in a `.build-id` folder",
                file(found)
            ),
            Self::StrippedInRecording { .. } => "it is stripped".into(),
            Self::NoSymbol { found } => format!("{} has no symbol that covers them", file(found)),
        }
    }
}

impl WhyNoFrames {
    fn words(&self) -> String {
        match self {
            Self::OtherFormat(format) => format!("this is {format}, which is copied as it is"),
            Self::NotUtf8 => format!("{NOT_UTF8}, so no frame was found; save it as UTF-8"),
            Self::NoAddressInModules => {
                "it has no frame, and no address in the code of a module at its location".into()
            }
            Self::NoAddresses => "it has no address, and no module with an offset".into(),
            Self::NoBinaries => {
                "its numbers may be addresses, but only their binary can tell".into()
            }
            Self::NoBinaryProved => {
                "its numbers prove no binary at hand: that takes about three frames of one module, \
                 and the build that ran"
                    .into()
            }
        }
    }
}
