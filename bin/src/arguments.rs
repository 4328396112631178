//! The flags that several commands share.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gmonfix::address::{RuntimeAddress, Shift};
use gmonfix::files::Input;
use gmonfix::image::{Binaries, Search};
use gmonfix::locate::{Location, Locator, Target};

use crate::wildcards::expanded;

#[derive(Args, Clone)]
#[command(next_help_heading = "Binaries")]
pub(crate) struct BinaryFlags {
    /// The DLL, executable or shared library; repeat it where a file covers several
    #[arg(short = 'b', long, visible_aliases = ["binary", "exe"], value_name = "FILE")]
    pub dll: Vec<PathBuf>,
    /// What `nm` printed for the binary, in place of it
    #[arg(long, value_name = "FILE")]
    pub nm: Vec<PathBuf>,
    /// The debug file of a binary: its symbols and DWARF, its PDB or its .dwp
    #[arg(long, value_name = "FILE")]
    pub debug_file: Vec<PathBuf>,
    /// A folder that holds binaries, debug files or sources, by name or under .build-id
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
    /// The address, in hex, that a function ran at
    #[arg(long, value_name = "ADDR")]
    runtime_entry: Vec<ForFile<RuntimeAddress>>,
    /// That function [default: `entry`, the entry point, the base, or any that fits]
    #[arg(long, value_name = "NAME", requires = "runtime_entry")]
    symbol: Option<String>,
    /// The address that the module was loaded at
    #[arg(long, value_name = "ADDR")]
    runtime_base: Vec<ForFile<RuntimeAddress>>,
    /// Runtime address minus static address; it is subtracted
    #[arg(long, value_name = "HEX", allow_hyphen_values = true)]
    shift: Vec<ForFile<Shift>>,
    /// A copy of the process's /proc/PID/maps
    #[arg(long, value_name = "FILE")]
    maps: Vec<ForFile<PathBuf>>,
    /// Apply the location even if the profile contradicts it
    #[arg(long)]
    force: bool,
    /// Keep the whole records of a truncated gmon.out
    #[arg(long, help_heading = "Reading gmon.out")]
    salvage: bool,
    /// The system that wrote a 64-bit 4.4BSD profile, where no binary shows it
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
        let entry = |address| Location::RuntimeEntry {
            address,
            symbol: self.symbol.clone(),
        };
        let locations = (self.runtime_entry.iter().map(|given| given.map(entry)))
            .chain(
                self.runtime_base
                    .iter()
                    .map(|given| given.map(Location::RuntimeBase)),
            )
            .chain(self.shift.iter().map(|given| given.map(Location::Shift)))
            .chain(self.maps.iter().map(|given| given.map(Location::Maps)));
        locations.fold(self.inferring(binaries), |locator, given| {
            match given.file {
                Some(file) => locator.file_at(file, given.value),
                None => locator.at(given.value),
            }
        })
    }

    /// Parts the addresses that name a baseline or its binary from the others, which come first.
    pub(crate) fn split(self, baselines: &[PathBuf], binaries: &[PathBuf]) -> (Self, Self) {
        let is_old = |file: &Option<PathBuf>| {
            (file.as_ref()).is_some_and(|file| baselines.contains(file) || binaries.contains(file))
        };
        let [new, old] = [false, true].map(|side| {
            let mut flags = self.clone();
            flags.runtime_entry.retain(|at| is_old(&at.file) == side);
            flags.runtime_base.retain(|at| is_old(&at.file) == side);
            flags.shift.retain(|at| is_old(&at.file) == side);
            flags.maps.retain(|at| is_old(&at.file) == side);
            flags
        });
        (new, old)
    }

    /// A locator with none of the addresses.
    fn inferring(&self, binaries: Binaries) -> Locator {
        let locator = Locator::new(binaries)
            .force(self.force)
            .salvage(self.salvage);
        match self.target {
            Some(target) => locator.target(target),
            None => locator,
        }
    }
}

/// `VALUE` or `FILE=VALUE`.
#[derive(Clone)]
struct ForFile<T> {
    file: Option<PathBuf>,
    value: T,
}

impl<T: Clone> ForFile<T> {
    fn map<U>(&self, convert: impl FnOnce(T) -> U) -> ForFile<U> {
        ForFile {
            file: self.file.clone(),
            value: convert(self.value.clone()),
        }
    }
}

impl<T: FromStr> FromStr for ForFile<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        // The path of a maps file may itself hold a `=`.
        Ok(
            match text
                .rsplit_once('=')
                .filter(|_| !PathBuf::from(text).exists())
            {
                Some((file, value)) => Self {
                    file: Some(file.into()),
                    value: value.parse()?,
                },
                None => Self {
                    file: None,
                    value: text.parse()?,
                },
            },
        )
    }
}

pub(crate) fn open_all(paths: &[PathBuf]) -> gmonfix::Result<Vec<Input>> {
    expanded(paths).iter().map(Input::open).collect()
}
