//! The one way from runtime addresses to names, for all the files of a job.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::formats::importer_of;
use super::job::Job;
use crate::Result;
use crate::address::{AddressKind, RuntimeAddress, StaticAddress};
use crate::files::Input;
use crate::format::frame::RawFrame;
use crate::gmon::Batch;
use crate::locate::{Locator, Resolver};
use crate::profile::{Builder, Profile};
use crate::symbolize::{Detail, StackSymbolizer};

/// Names the runtime addresses of profiles, or single ones.
///
/// A binary and its DWARF are parsed once, and an address is looked up once, however many files
/// are read. That also holds across symbolizers whose locators have clones of one
/// [`Binaries`](crate::image::Binaries), as those of a profile and its baseline may.
///
/// ```
/// use gmonfix::address::RuntimeAddress;
/// use gmonfix::image::{Binaries, Search};
/// use gmonfix::import::{Detail, Symbolizer};
/// use gmonfix::locate::{Location, Locator};
///
/// let mut search = Search::default();
/// search.binaries.push("../samples/heap/app".into());
/// let binaries = Binaries::open(search)?;
/// # let main = binaries.given()[0].find("main")?.address().unwrap();
/// # let address = RuntimeAddress(0x5500_0000 + main.0);
/// let locator = Locator::new(binaries).at(Location::RuntimeBase(RuntimeAddress(0x5500_0000)));
///
/// let frames = Symbolizer::new(&locator, Detail::Lines).name(address)?;
/// assert_eq!(&*frames[0].function, "main");
/// # Ok::<(), gmonfix::Error>(())
/// ```
pub struct Symbolizer<'a> {
    locator: &'a Locator,
    detail: Detail,
    /// What names single addresses, and the frames that it has made, once one has been asked for.
    single_addresses: Option<(StackSymbolizer, Builder)>,
    gmon_batch: RefCell<Batch>,
    /// How many of the files that are read together are still to come.
    files_left: usize,
    /// Whether a single file is to be read as a series.
    over_time: bool,
    /// Whether the file that is being read is alone.
    is_single_file: bool,
}

/// One function's part in an address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedFrame {
    /// The demangled name, or `module+0xoffset` where no symbol covers the address.
    pub function: Arc<str>,
    /// The name as `nm` prints it.
    pub symbol: Option<Arc<str>>,
    /// The path of the module that holds the address.
    pub module: Option<Arc<str>>,
    /// The address as the module's binary has it.
    pub address: Option<StaticAddress>,
    /// The source file.
    pub file: Option<Arc<str>>,
    /// The source line.
    pub line: Option<u32>,
    /// Whether the function was inlined into that of the next frame.
    pub inlined: bool,
}

impl<'a> Symbolizer<'a> {
    /// A symbolizer that finds binaries through `locator`, and looks up as much as `detail` says.
    pub fn new(locator: &'a Locator, detail: Detail) -> Self {
        Self {
            locator,
            detail,
            single_addresses: None,
            gmon_batch: RefCell::default(),
            files_left: 0,
            over_time: false,
            is_single_file: false,
        }
    }

    /// Makes a heaptrack or massif file that is read alone give a profile of the live heap at each
    /// of several moments, for [`Options::series`](crate::report::Options::series).
    #[must_use]
    pub fn over_time(self, over_time: bool) -> Self {
        Self { over_time, ..self }
    }

    /// Reads a file of any format. It gives one profile, unless the file holds a series.
    pub fn read(&mut self, file: &Input) -> Result<Vec<Profile>> {
        self.locator.check(std::slice::from_ref(file))?;
        self.start(1);
        self.import(file)
    }

    /// Opens and reads the files at `paths` as the iterator advances, so that only one of them is in memory
    /// at a time. Fails at once unless each of the locator's locations belongs to one file and one module.
    pub fn read_each(
        &mut self,
        paths: &[PathBuf],
    ) -> Result<impl Iterator<Item = Result<Profile>>> {
        let named: Vec<&Path> = paths.iter().map(PathBuf::as_path).collect();
        self.locator.check_paths(&named)?;
        self.start(paths.len());
        Ok(paths.iter().flat_map(|path| {
            match Input::open(path).and_then(|file| self.import(&file)) {
                Ok(profiles) => profiles.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        }))
    }

    /// The frames of an address inside an instruction, innermost first. There are several where
    /// code was inlined. For a return address, pass the byte before it.
    ///
    /// The locator says where the modules were. A binary with no location is taken to have run at
    /// its static addresses.
    pub fn name(&mut self, address: RuntimeAddress) -> Result<Vec<NamedFrame>> {
        self.name_frame(&RawFrame::at(address.0, AddressKind::Instruction))
    }

    /// The named frames of one address, innermost first. The first call places the given binaries by
    /// the locator's locations, and those with none at their static addresses.
    pub(crate) fn name_frame(&mut self, raw: &RawFrame) -> Result<Vec<NamedFrame>> {
        let (symbolizer, builder) = match &mut self.single_addresses {
            Some(known) => known,
            unknown => {
                let no_file = Path::new("");
                let locator = self.locator.with_others_unmoved(no_file)?;
                let mut resolver = Resolver::new(Vec::new(), &locator, no_file)?;
                resolver.place_given_binaries();
                unknown.insert((
                    StackSymbolizer::new(resolver, self.detail),
                    Builder::of_frames(),
                ))
            }
        };
        let frames = symbolizer
            .symbolize_alone(raw, builder)
            .into_iter()
            .map(|frame| {
                let frame = &builder[frame];
                let function = &builder[frame.function];
                NamedFrame {
                    function: Arc::clone(&function.name),
                    symbol: function.symbol.clone(),
                    module: function.module.map(|id| Arc::clone(&builder[id].path)),
                    address: frame.address,
                    file: frame.file.clone().or_else(|| function.file.clone()),
                    line: frame.line,
                    inlined: frame.inlined,
                }
            });
        Ok(frames.collect())
    }

    /// Starts reading so many `files` together, and forgets what earlier gmon.out files left.
    pub(super) fn start(&mut self, files: usize) {
        self.gmon_batch = Batch::new(files).into();
        self.files_left = files;
        self.is_single_file = files == 1;
    }

    /// Reads a file whose locations have been checked, with the importer of its format. Each profile
    /// also gets the binaries' warnings and its list of inputs, and the last of a batch gets the
    /// warnings about all its gmon.out files.
    pub(crate) fn import(&mut self, file: &Input) -> Result<Vec<Profile>> {
        let job = Job {
            file,
            locator: self.locator,
            detail: self.detail,
            wants_series: self.over_time && self.is_single_file,
            gmon_batch: &self.gmon_batch,
        };
        let import = importer_of(file)?;
        let mut profiles = import(job).map_err(|error| error.in_file(file.path()))?;
        for profile in &mut profiles {
            let of_file = std::mem::take(&mut profile.warnings);
            profile.warnings = self.locator.binaries.warnings().chain(of_file).collect();
            profile.inputs.push(file.path().to_owned());
            profile.inputs.extend(self.locator.inputs());
        }
        self.files_left = self.files_left.saturating_sub(1);
        if let (0, Some(last)) = (self.files_left, profiles.last_mut()) {
            let of_all_files = self.gmon_batch.borrow().warnings(&self.locator.binaries);
            last.warnings.extend(of_all_files);
        }
        Ok(profiles)
    }
}
