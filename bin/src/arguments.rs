//! The flags that several commands share.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gmonfix::address::{RuntimeAddress, Shift};
use gmonfix::image::{Binaries, Search, is_binary_file};
use gmonfix::locate::{Location, Locator, Target};
use gmonfix::process::Process;

use crate::wildcards::{self, expanded};

#[derive(Args, Clone)]
#[command(next_help_heading = "Binaries")]
pub(crate) struct BinaryFlags {
    /// The DLL, executable or shared library; repeat it where a file covers several
    #[arg(short = 'b', long, visible_aliases = ["binary", "exe"], value_name = "FILE")]
    pub dll: Vec<PathBuf>,
    /// A listing from `nm`, for a binary that you do not have
    #[arg(long, value_name = "FILE")]
    pub nm: Vec<PathBuf>,
    /// A separate debug file: what `objcopy --only-keep-debug` wrote, a PDB or a .dwp
    #[arg(long, value_name = "FILE")]
    pub debug_file: Vec<PathBuf>,
    /// A folder to search for binaries, plugins, debug files and sources
    #[arg(long, value_name = "DIR")]
    search_dir: Vec<PathBuf>,
    /// A copy of the file system that the process ran in
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// A perf-PID.map, which names code that a JIT compiler made
    #[arg(long, value_name = "FILE")]
    perf_map: Vec<PathBuf>,
}

impl BinaryFlags {
    /// Takes each binary among `files` as if `--dll` had named it, and returns the other files.
    pub(crate) fn take_binaries(&mut self, files: Vec<PathBuf>) -> Vec<PathBuf> {
        let mut others = Vec::new();
        for file in files {
            if !is_binary_file(&file) {
                others.push(file);
            } else if !self.dll.contains(&file) {
                self.dll.push(file);
            }
        }
        others
    }

    /// The folders that were named, in which source files may be too.
    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        self.search_dir
            .iter()
            .chain(&self.sysroot)
            .cloned()
            .collect()
    }

    pub(crate) fn open(self) -> gmonfix::Result<Binaries> {
        let mut search = Search::default();
        search.binaries = expanded(&self.dll);
        search.listings = expanded(&self.nm);
        search.debug_files = self.debug_file;
        search.search_dirs = self.search_dir;
        search.sysroot = self.sysroot;
        search.perf_maps = self.perf_map;
        Binaries::open(search)
    }
}

#[derive(Args, Clone)]
#[command(
    next_help_heading = "Location (inferred if absent; with several files, write FILE=VALUE)"
)]
pub(crate) struct LocationFlags {
    /// The address, in hex, that a function had in the running process
    #[arg(long, value_name = "ADDR")]
    runtime_entry: Vec<ForFile<RuntimeAddress>>,
    /// The function whose address --runtime-entry gives [default: `entry`, or any that fits]
    #[arg(long, value_name = "NAME", requires = "runtime_entry")]
    symbol: Option<String>,
    /// The address that the module was loaded at
    #[arg(long, value_name = "ADDR")]
    runtime_base: Vec<ForFile<RuntimeAddress>>,
    /// How far the module was moved: a runtime address minus the same address in the binary
    #[arg(long, value_name = "HEX", allow_hyphen_values = true)]
    shift: Vec<ForFile<Shift>>,
    /// A copy of the process's /proc/PID/maps
    #[arg(long, value_name = "FILE")]
    maps: Vec<ForFile<PathBuf>>,
    /// Use the address, the binary or the baseline that you gave, even if the profile contradicts it
    #[arg(long)]
    pub force: bool,
    /// Keep the whole records of a truncated gmon.out
    #[arg(long, help_heading = "Reading gmon.out")]
    salvage: bool,
    /// Which system wrote a 64-bit gmon.out; needed only if you give no binary
    #[arg(
        long, value_parser = one_of(TARGETS), ignore_case = true, help_heading = "Reading gmon.out"
    )]
    target: Option<Target>,
}

const TARGETS: &[(&str, Target)] = &[("windows", Target::Windows), ("bsd", Target::Bsd)];

/// Parses one of the names in `choices` into the value beside it.
pub(crate) fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).try_map(|given| {
        let choice = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(&given));
        choice
            .map(|&(_, value)| value)
            .ok_or("it is none of the choices")
    })
}

impl LocationFlags {
    pub(crate) fn locator(&self, binaries: Binaries) -> Locator {
        let mut locator = Locator::new(binaries)
            .force(self.force)
            .salvage(self.salvage);
        if let Some(target) = self.target {
            locator = locator.target(target);
        }
        for given in &self.runtime_entry {
            let (address, symbol) = (given.value, self.symbol.clone());
            locator = given.add_to(locator, Location::RuntimeEntry { address, symbol });
        }
        for given in &self.runtime_base {
            locator = given.add_to(locator, Location::RuntimeBase(given.value));
        }
        for given in &self.shift {
            locator = given.add_to(locator, Location::Shift(given.value));
        }
        for given in &self.maps {
            locator = given.add_to(locator, Location::Maps(given.value.clone()));
        }
        locator
    }

    /// Splits the addresses in two: those for the profiles, and those that name one of `baselines`
    /// or of their `binaries`.
    pub(crate) fn split(self, baselines: &[PathBuf], binaries: &[PathBuf]) -> (Self, Self) {
        let old_files = [baselines, binaries].concat();
        let is_old = |file: Option<&PathBuf>| file.is_some_and(|file| old_files.contains(file));
        (
            self.clone().keeping(|file| !is_old(file)),
            self.keeping(is_old),
        )
    }

    /// These flags with only the addresses that `is_kept` accepts, given the `FILE` of each.
    fn keeping(mut self, is_kept: impl Fn(Option<&PathBuf>) -> bool) -> Self {
        self.runtime_entry
            .retain(|given| is_kept(given.file.as_ref()));
        self.runtime_base
            .retain(|given| is_kept(given.file.as_ref()));
        self.shift.retain(|given| is_kept(given.file.as_ref()));
        self.maps.retain(|given| is_kept(given.file.as_ref()));
        self
    }
}

// The process that a command examines. A doc comment would become the command's help.
#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Subject {
    /// An ELF core file, plain or compressed
    core: Option<PathBuf>,
    /// A running process, which is stopped while its memory is copied
    #[arg(long, value_name = "N")]
    pid: Option<u32>,
}

impl Subject {
    pub(crate) fn open(self) -> anyhow::Result<Process> {
        Ok(match self.pid {
            Some(pid) => attach(pid)?,
            None => Process::open(wildcards::one(&self.core.unwrap_or_default())?)?,
        })
    }
}

/// A snapshot of the process that `--pid` names. A recorder stands for the program that it records.
pub(crate) fn attach(pid: u32) -> gmonfix::Result<Process> {
    Process::attach(recorded_by(pid).unwrap_or(pid))
}

/// The program that `pid` has started, if that is a gmonfix on Linux. A shell's `$!` is the recorder's ID.
fn recorded_by(pid: u32) -> Option<u32> {
    let executable = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    if executable != std::env::current_exe().ok()? {
        return None;
    }
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?;
    let children = children.split_whitespace().filter_map(|it| it.parse().ok());
    let is_ours = |child: &u32| {
        std::fs::read_link(format!("/proc/{child}/exe")).is_ok_and(|it| it == executable)
    };
    let (ours, programs): (Vec<u32>, Vec<u32>) = children.partition(is_ours);
    (programs.first().copied()).or_else(|| ours.into_iter().find_map(recorded_by))
}

/// `VALUE` or `FILE=VALUE`.
#[derive(Clone)]
struct ForFile<T> {
    file: Option<PathBuf>,
    value: T,
}

impl<T> ForFile<T> {
    /// Gives `locator` the `location`, for this file if there is one.
    fn add_to(&self, locator: Locator, location: Location) -> Locator {
        match &self.file {
            Some(file) => locator.file_at(file.clone(), location),
            None => locator.at(location),
        }
    }
}

impl<T: FromStr> FromStr for ForFile<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        // The path of a maps file may itself hold a `=`.
        let (file, value) = match text.rsplit_once('=') {
            Some((file, value)) if !Path::new(text).exists() => (Some(file.into()), value),
            _ => (None, text),
        };
        let value = value.parse()?;
        Ok(Self { file, value })
    }
}
