//! The library's hints, as advice that names this command's flags.

use gmonfix::{Advisor, Hint};

use crate::console::quoted;

pub(crate) const ADVISOR: Advisor = Advisor::new(advice);

// The lint fails the build when the library gains a hint that has no words here.
#[deny(clippy::wildcard_enum_match_arm)]
#[rustfmt::skip]
fn advice(hint: &Hint) -> Option<String> {
    let advice = match hint {
        Hint::GiveBinary => "name the DLL or executable that wrote it with --dll FILE (or its `nm` listing with --nm FILE)",
        Hint::CheckWithBinary => "--dll FILE settles it",
        Hint::GiveOneBinary => "give only its own to --dll",
        Hint::GiveBuildThatRan => "if it was rebuilt, give the build that ran to --dll",
        Hint::UseBuildThatRan => "give the build that ran to --dll, or use this one with --force",
        Hint::AddBinary => "another --dll names it",
        Hint::ChooseModule => "name one with --dll, or see them all with `gmonfix report`",
        Hint::UseAsBinary => "give it to --dll",
        Hint::UseAsListing => "--nm takes a listing that `nm` printed",
        Hint::FindBinary => "--dll, --search-dir or --sysroot says where it is",
        Hint::GiveDebugFile => "--debug-file takes its symbols, and --search-dir a folder that has them",
        Hint::FindDebugFile { name, build_id, .. } => &find_debug_file(name.as_deref(), build_id.as_deref()),
        Hint::FindSplitDwarf => "--search-dir takes a folder with the .dwo files, and --debug-file a .dwp",
        Hint::GiveDwarf => "build with -g, or add --debug-file",
        Hint::NameCodeOutsideModules => "--perf-map names code that a JIT compiler made, and --search-dir takes a folder with the libraries that may have been unloaded",
        Hint::GiveUnloadedModules => "--search-dir takes a folder with the libraries that it may be, and --dll one of them",
        Hint::ChooseUnloadedModule => "if you know which one ran, give only that to --dll",
        Hint::NarrowUnloadedModules => "give only the libraries that the program loads, or get deeper stacks, which a sanitizer records with fast_unwind_on_malloc=0",
        Hint::ProveUnloadedModule => "if that is right, --dll with --runtime-base settles it; if a sanitizer cut the stacks short, set fast_unwind_on_malloc=0",

        Hint::GiveLocation => "say where it ran with --runtime-entry, --runtime-base, --shift or --maps",
        Hint::GiveBinaryAndLocation => "name the binary with --dll and, if it was relocated, add --runtime-base or --maps",
        Hint::GiveBinaryOrShift => "--dll or --shift makes them static",
        Hint::GiveRuntimeEntry => "use --runtime-entry with --symbol",
        Hint::NameFunction => "say with --symbol which function ran at that address",
        Hint::UseShift(shift) => &format!("--shift {shift} fits"),
        Hint::Force => "--force applies yours anyway",

        Hint::Salvage => "--salvage keeps the whole records before that",
        Hint::GiveTarget => "--target windows clears the high halves, and --target bsd keeps them",
        Hint::RecordWithoutCalls => "--no-calls records without it",
        Hint::Record => "`gmonfix record` counts every call in every module, thread and process",
        Hint::ConvertToGnu => "--to gnu can",
        Hint::ChooseOutput => "choose another with -o",

        Hint::Describe => "`gmonfix info` says what it is, and `gmonfix report` reads profiles and heap dumps",
        Hint::NameLogFrames => "`gmonfix symbolize` names the frames of a log",
        Hint::MakeReport => "`gmonfix report` reads, adds up and converts such files",
        Hint::ScanCore(core) => &format!("`gmonfix stacks {0}`, `gmonfix leaks {0}` and `gmonfix allocator {0}` read it", quoted(core)),
        Hint::ShowStacks(dump) => &format!("`gmonfix stacks {}` shows its backtraces", quoted(dump)),
        Hint::ListSymbols(binary) => &format!("give it to --dll, or try `gmonfix symbols {}`", quoted(binary)),

        Hint::ShowAllRows => "--top 0 shows all",
        Hint::ChooseMetric(names) => &format!("--metric takes {}", names.join(", ")),
        Hint::ChooseGroup(names) => &format!("--explain takes {}", names.join(", ")),
        Hint::ChooseThread(names) => &format!("--thread takes an ID, a regular expression or one of {}", names.join(", ")),
        Hint::CorrectFocus => "--focus takes a name or a regular expression",
        Hint::CorrectIgnore => "--ignore takes a name or a regular expression",
        Hint::CorrectHide => "--hide takes a name or a regular expression",
        Hint::HideWrappers(names) => &format!(r#"to see the callers, add --hide "\b({})\b""#, names.join("|")),
        Hint::CorrectSource => "--source takes a name or a regular expression",
        Hint::FindSource => "--search-dir takes the folder that it has moved to",
        Hint::GiveBaseline => "--baseline takes the earlier profile",
        Hint::CompareAnyway => "--force compares them anyway",
        Hint::GivePolicy => "give --policy once or twice",
        Hint::CompareDumps => "if they are of one process, compare two with --baseline, or see them over time with --series",

        Hint::ScanLiveProcess => "--pid settles it",
        Hint::ListBlocks => "--list gives the blocks that leaked",
        Hint::VerifyHeap => "`gmonfix allocator --verify` lists them",

        Hint::ReadLines => "add --lines to tell them apart",
        Hint::ReadLinesOnBothSides => "to tell them apart, give --lines both when you save the baseline and when you compare",
        _ => return None,
    };
    Some(advice.to_owned())
}

fn find_debug_file(name: Option<&str>, build_id: Option<&str>) -> String {
    // Debian calls a debug file after the end of its build ID, which tells a reader nothing.
    let is_from_id =
        |name: &str| build_id.is_some_and(|id| id.ends_with(name.trim_end_matches(".debug")));
    let name = name.filter(|name| !is_from_id(name));
    let name = name.unwrap_or("its debug file");
    let advice = format!("give {name} to --debug-file, or a folder with it to --search-dir");
    match build_id {
        Some(id) => format!(
            "{advice}; if a distribution built it, install its debug package or run `debuginfod-find debuginfo {id}`"
        ),
        None => advice,
    }
}
