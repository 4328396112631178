//! Reads profiles and dumps whose addresses belong to a process that is gone.
//!
//! A relocated DLL writes a gmon.out full of runtime addresses, of which gprof makes an empty table.
//! [`fix`] finds where the DLL was loaded and writes the profile with static addresses, and
//! [`report()`] goes straight to the answer:
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # for name in ["gmon.out", "mydll.dll"] {
//! #     std::fs::copy(format!("../samples/win32-dll/{name}"), folder.path().join(name))?;
//! # }
//! # std::env::set_current_dir(&folder)?;
//! let fixed = gmonfix::fix("gmon.out", "mydll.dll", None, "gmon2.out")?;
//! println!("the DLL was moved by {}", fixed.placement.shift);
//!
//! let report = gmonfix::report("gmon.out", ["mydll.dll"])?;
//! println!("{} took the most time", report.functions()[0].function.name);
//! # assert_eq!(fixed.placement.shift.to_string(), "0x50000000");
//! # assert!(report.functions().iter().any(|row| row.calls == Some(3550)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The parts
//!
//! | To | Use |
//! |---|---|
//! | open a file, plain or compressed | [`files::Input`] |
//! | read or write the records of a gmon.out | [`format::gmon::Gmon`] |
//! | read, build, shift or write a heap dump or a CPU profile of gperftools or jemalloc | [`format::heap::Dump`], [`format::cpu::CpuProfile`] |
//! | learn what a file is and holds | [`info::Description`] |
//! | list or look up a binary's symbols | [`image::Image`] |
//! | say which binaries there are, and where they were loaded | [`image::Binaries`], [`locate::Locator`] |
//! | shift, merge and convert profiles, or relocate a heap dump | [`rewrite::Rewritten`] |
//! | read any profile or dump, with names | [`import::read`], [`profile::Profile`] |
//! | name the addresses of a backtrace, from a binary and its base | [`name_addresses`] |
//! | name addresses in several modules, or read many files one at a time | [`import::Symbolizer`] |
//! | make a profile of your own measurements | [`profile::ProfileBuilder`] |
//! | name the frames in a sanitizer's or Valgrind's log | [`logs::LogSymbolizer`] |
//! | add up, filter, compare and group | [`report::Report`] |
//! | write text, HTML, pprof and the rest | [`export::save`] |
//! | run or watch a program, and sample its stacks | `record::Recorder` |
//! | find leaks in a core or a process | `process::Process`, `heap::Heap`, `leak::Scan` |
//!
//! Nothing here prints or exits. What qualifies a result comes with it, as [`Warning`]s. A warning
//! or an [`Error`] may carry a [`Hint`] at its remedy, which an [`Advisor`] puts into your own words.
//!
//! # Features
//!
//! All are on by default. With none, the crate still fixes and reports gmon.out and heap dumps.
//!
//! | Feature | Adds |
//! |---|---|
//! | `compression` | inputs packed with xz or lz4, beside gzip and zstd |
//! | `dwarf` | source files, lines and inlined functions |
//! | `exports` | HTML, SVG, JSON and CSV |
//! | `leaks` | scans of cores and running processes |
//! | `pdb` | names and lines from PDB files, and Microsoft's C++ names |
//! | `policy` | policies, which group a report's stacks by rules |
//! | `pprof` | pprof's format, read and written |
//! | `record` | the recorder, which samples a program from outside |

#![deny(missing_docs)]

pub mod address;
// It has the words for what every feature can report, so only the whole build uses them all.
#[cfg_attr(not(all(feature = "record", target_os = "linux")), allow(dead_code))]
mod diagnostic;
pub mod export;
pub mod files;
pub mod format;
mod gmon;
#[cfg(feature = "leaks")]
pub mod heap;
pub mod image;
pub mod import;
pub mod info;
#[cfg(feature = "leaks")]
pub mod leak;
pub mod locate;
pub mod logs;
#[cfg(feature = "policy")]
pub mod policy;
#[cfg(feature = "leaks")]
pub mod process;
pub mod profile;
#[cfg(all(feature = "record", any(target_os = "linux", windows)))]
pub mod record;
pub mod report;
pub mod rewrite;
mod stack_list;
#[cfg(feature = "leaks")]
pub mod stacks;
mod symbolize;
pub mod text;
#[cfg(feature = "leaks")]
mod unwind;

use std::path::Path;

use address::{AddressKind, RuntimeAddress};
pub use diagnostic::{Advisor, Error, ErrorKind, Hint, Result, Warning};
use files::Input;
use format::frame::RawFrame;
use image::{Binaries, Search};
use import::{Detail, NamedFrame, Symbolizer};
use locate::{Location, Locator, Placement};
use report::{Options, Report};
use rewrite::Rewritten;

/// What [`fix`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fixed {
    /// Where the binary was, and the evidence for it.
    pub placement: Placement,
    /// What was dropped, changed or left unchecked.
    pub warnings: Vec<Warning>,
}

/// Writes `profile`, a gmon.out or a heap dump, to `output` with the static addresses of `binary`.
///
/// With no `location`, it is inferred. One that the profile contradicts is an error, and so is an
/// `output` that is one of the inputs; nothing is written then.
pub fn fix(
    profile: impl AsRef<Path>,
    binary: impl AsRef<Path>,
    location: Option<Location>,
    output: impl AsRef<Path>,
) -> Result<Fixed> {
    let profiles = [Input::open(&profile)?];
    let locator = location.into_iter().fold(locator([&binary])?, Locator::at);
    let rewritten = Rewritten::new(&profiles, &locator, None)?;
    let path = binary.as_ref().display().to_string();
    let mut modules = rewritten.sources().iter().flat_map(|at| &at.modules);
    let placement = (modules.find(|module| module.path.as_ref() == Some(&path)))
        .ok_or_else(|| Error::new(ErrorKind::Mismatch, format!("no address is in {path}")))
        .map_err(|error| error.in_file(&profile))?;
    rewritten.save(output)?;
    Ok(Fixed {
        placement: placement.clone(),
        warnings: rewritten.warnings().to_vec(),
    })
}

/// Reads a profile or a dump of any format, and adds it up by function.
///
/// A gmon.out needs its binary. A dump names its own, so `binaries` may be empty for one.
pub fn report(
    profile: impl AsRef<Path>,
    binaries: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<Report> {
    let files = [Input::open(profile)?];
    let profiles = import::read(&files, &locator(binaries)?, Detail::Files)?;
    Report::new(profiles, Vec::new(), Options::default())
}

/// Names `addresses` of a process in which `binary` was loaded at `base`.
///
/// Each address gives its frames, innermost first: several where code was inlined. One that follows
/// a call is taken for a return address, as those of a backtrace are, and gets the line of the call.
pub fn name_addresses(
    binary: impl AsRef<Path>,
    base: u64,
    addresses: &[u64],
) -> Result<Vec<Vec<NamedFrame>>> {
    let locator = locator([binary])?.at(Location::RuntimeBase(RuntimeAddress(base)));
    let mut symbolizer = Symbolizer::new(&locator, Detail::Lines);
    let frames = addresses
        .iter()
        .map(|&it| RawFrame::at(it, AddressKind::ReturnOrInstruction));
    frames.map(|frame| symbolizer.name_frame(&frame)).collect()
}

fn locator(binaries: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Locator> {
    let paths = binaries.into_iter().map(|path| path.as_ref().to_owned());
    let search = Search {
        binaries: paths.collect(),
        ..Search::default()
    };
    Ok(Locator::new(Binaries::open(search)?))
}
