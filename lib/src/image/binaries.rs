//! Finds the binaries that a profile or a dump speaks of.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;
use rayon::prelude::*;

use super::debug_file::{self, DebugFile};
use super::places::{DebugPlaces, files_in_dsym, in_build_id_tree, in_debuginfod_cache};
use super::{Image, folders, name_cache};
use crate::diagnostic::{BinaryWarning, Failure, Missing};
use crate::files::{Input, ModuleFolders, names_server, text, within_root};
use crate::format::perf_map::PerfMap;

use crate::text::file_name;
use crate::{Error, ErrorKind, Result, Warning};

/// Where binaries are. Start from `Search::default()`, and set what you know.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Search {
    /// Executables and libraries.
    pub binaries: Vec<PathBuf>,
    /// `nm` listings that stand for binaries.
    pub listings: Vec<PathBuf>,
    /// The symbols and DWARF of stripped binaries.
    pub debug_files: Vec<PathBuf>,
    /// Folders that hold binaries, debug files or a `.build-id` tree.
    pub search_dirs: Vec<PathBuf>,
    /// A copy of the root of the file system that the process ran in.
    pub sysroot: Option<PathBuf>,
    /// `perf-PID.map` files, which name code that a JIT compiler made.
    pub perf_maps: Vec<PathBuf>,
}

/// The binaries that were named, and a way to find others. Each is read once.
///
/// Clones share what has been read and looked up.
#[derive(Clone, Debug, Default)]
pub struct Binaries {
    pub(crate) search: Search,
    given: Vec<Arc<Image>>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    found: HashMap<PathBuf, Arc<Image>>,
    opened: Vec<PathBuf>,
    perf_map: Option<Arc<PerfMap>>,
    module_folders: ModuleFolders,
}

/// A module as a dump describes it.
pub(crate) struct Wanted<'a> {
    /// Its path in the process, which is often on another machine.
    pub path: &'a str,
    pub build_id: Option<&'a [u8]>,
    /// The dump, beside which it may be.
    pub dump: &'a Path,
    /// The file that a running process has at `path`, if that is not the one which is there here.
    pub mapped_file: Option<&'a Input>,
}

impl Binaries {
    /// Reads the files that `search` names, and joins each binary with its debug file. A lone listing
    /// gives its symbols to a lone stripped binary. Fails if a folder is missing, a file cannot be
    /// read, or a lone debug file is not the lone binary's.
    pub fn open(mut search: Search) -> Result<Self> {
        let named = search.debug_files.into_iter();
        search.debug_files = named.flat_map(files_of_debug_path).collect();
        let mut folders = search.search_dirs.iter().chain(&search.sysroot);
        if let Some(folder) = folders.find(|folder| !folder.is_dir()) {
            return Err(Error::new(ErrorKind::NotFound, "there is no such folder").in_file(folder));
        }
        let mut binaries = Self {
            search,
            ..Self::default()
        };
        let search = &binaries.search;
        let listings = search
            .listings
            .iter()
            .map(|path| Image::parse_listing(Input::open(path)?));
        let mut listings = listings.collect::<Result<Vec<_>>>()?;
        let mut images = Vec::new();
        for path in &search.binaries {
            let mut image = binaries.with_debug_file(Image::parse(Input::open(path)?)?)?;
            image.warnings.extend(debug_file::missing_pdb(&image));
            images.push(image);
        }
        if let ([image], [_]) = (&mut images[..], &listings[..])
            && image.is_stripped()
        {
            debug_file::adopt(image, DebugFile::Binary(listings.remove(0).into()));
        }
        binaries.given = images.into_iter().chain(listings).map(Arc::new).collect();
        binaries.check_debug_files()?;
        Ok(binaries)
    }

    /// The same search with another build of the named binaries, such as that of a baseline. The
    /// libraries that both builds use are still read once. The listings and debug files that were named
    /// are left out.
    pub fn rebuilt_as(&self, binaries: Vec<PathBuf>) -> Result<Self> {
        let mut rebuilt = Self::open(Search {
            binaries,
            listings: Vec::new(),
            debug_files: Vec::new(),
            ..self.search.clone()
        })?;
        let opened = std::mem::take(&mut rebuilt.state().opened);
        self.state().opened.extend(opened);
        rebuilt.state = Arc::clone(&self.state);
        Ok(rebuilt)
    }

    /// The names of generated code, from all the perf maps that were named. They are read at the first
    /// call.
    pub(crate) fn perf_map(&self) -> Result<Arc<PerfMap>> {
        if let Some(known) = &self.state().perf_map {
            return Ok(Arc::clone(known));
        }
        let mut perf_map = PerfMap::default();
        for path in &self.search.perf_maps {
            let read = perf_map.read(&text::decode(Input::open(path)?.bytes()));
            read.map_err(|error| error.in_file(path))?;
        }
        Ok(Arc::clone(self.state().perf_map.insert(perf_map.into())))
    }

    /// Adds a binary that has been read already, such as one that is only in memory, and joins it with
    /// its debug file.
    ///
    /// ```
    /// use gmonfix::files::Input;
    /// use gmonfix::image::{Binaries, Image};
    ///
    /// # let bytes = std::fs::read("../samples/win32-dll/mydll.dll")?;
    /// let image = Image::parse(Input::from_bytes("mydll.dll", bytes)?)?;
    /// let binaries = Binaries::default().with(image)?;
    /// # assert_eq!(binaries.given().len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with(mut self, image: Image) -> Result<Self> {
        let image = self.with_debug_file(image)?;
        self.given.push(Arc::new(image));
        Ok(self)
    }

    /// The binaries and listings that were named.
    pub fn given(&self) -> &[Arc<Image>] {
        &self.given
    }

    /// Whether `image` is one of those that were named.
    pub(crate) fn is_given(&self, image: &Image) -> bool {
        self.given.iter().any(|given| std::ptr::eq(&**given, image))
    }

    /// Whether a binary or a folder to search has been named.
    pub(crate) fn has_candidates(&self) -> bool {
        !self.given.is_empty() || !self.search.search_dirs.is_empty()
    }

    /// The binaries that were named, and those directly in the folders to search. Copies of one
    /// build count once. Debug files have no code, and are left out.
    pub(crate) fn given_and_in_folders(&self) -> Vec<Arc<Image>> {
        let paths = folders::binaries_in(&self.search.search_dirs);
        let found: Vec<_> = paths
            .par_iter()
            .filter_map(|it| self.load(it).ok())
            .collect();
        folders::distinct_builds(self.given.iter().chain(&found))
    }

    /// Every file that has been read so far, none of which an output may replace.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let Search {
            binaries,
            listings,
            debug_files,
            perf_maps,
            ..
        } = &self.search;
        let state = self.state();
        let named = [binaries, listings, debug_files, perf_maps, &state.opened];
        let images = self.given.iter().chain(state.found.values());
        let parts = images.flat_map(|image| name_cache::debug_part_paths(image));
        named.into_iter().flatten().cloned().chain(parts).collect()
    }

    /// The warnings from reading the binaries and listings that were named.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = Warning> {
        self.given.iter().flat_map(|image| image.warnings.clone())
    }

    /// Finds a module's binary: the first that `fit` accepts, among the named ones that match it and
    /// then those on disk. `fit` checks a candidate against the dump, or says why it fails. The error
    /// lists the places that were tried and the candidates that were rejected.
    pub(crate) fn find<T>(
        &self,
        wanted: &Wanted<'_>,
        fit: impl Fn(&Image) -> Result<T, String>,
    ) -> Result<(Arc<Image>, T), Missing> {
        let mut missing = Missing::default();
        let given = self
            .given
            .iter()
            .filter(|image| image.is_named_for(wanted.path, wanted.build_id))
            .map(|image| Ok(Arc::clone(image)));
        let paths = self.places(wanted);
        let found = paths.iter().filter_map(|path| {
            let image = match wanted.mapped_file {
                Some(file) if path == Path::new(wanted.path) => self.parse(file.clone()),
                _ if path.is_file() => self.load(path),
                _ => return None,
            };
            Some(image.map_err(|error| (path, error)))
        });
        for candidate in given.chain(found) {
            match candidate.map(|image| (fit(&image), image)) {
                Ok((Ok(fitted), image)) => return Ok((image, fitted)),
                Ok((Err(reason), image)) => {
                    missing.rejected.push((image.path().to_owned(), reason))
                }
                Err((path, error)) => missing.rejected.push((path.clone(), error.to_string())),
            }
        }
        missing.looked = paths;
        Err(missing)
    }

    /// The paths at which a module's binary or its debug file may be, in the order to try them: in the
    /// sysroot, in the search folders, beside the dump, at its own path if there is no sysroot, in the
    /// current folder, and in the stores of debug files.
    fn places(&self, wanted: &Wanted<'_>) -> Vec<PathBuf> {
        let Search {
            search_dirs,
            sysroot,
            ..
        } = &self.search;
        let name = file_name(wanted.path);
        let beside = wanted.dump.parent().unwrap_or(Path::new(""));
        let mut paths = Vec::from_iter(
            sysroot
                .as_ref()
                .map(|root| self.in_any_case(within_root(root, wanted.path.as_ref()))),
        );
        for folder in search_dirs.iter().map(PathBuf::as_path).chain([beside]) {
            paths.extend(wanted.build_id.map(|id| in_build_id_tree(folder, id, "")));
            paths.push(self.in_any_case(folder.join(name)));
        }
        if sysroot.is_none() {
            paths.extend(local_path(wanted.path).map(|path| self.in_any_case(path)));
            let redirected = in_syswow64(wanted.path).and_then(|path| local_path(&path));
            paths.extend(redirected.filter(|path| path.is_file()));
        }
        paths.extend(Some(self.in_any_case(name.into())).filter(|path| path.is_file()));
        // A debug file has the names even where the binary is gone.
        let stores = search_dirs.iter().map(PathBuf::as_path).chain([beside]);
        paths.extend(
            stores.filter_map(|store| Some(in_build_id_tree(store, wanted.build_id?, ".debug"))),
        );
        for kind in ["executable", "debuginfo"] {
            paths.extend(
                wanted
                    .build_id
                    .iter()
                    .flat_map(|id| in_debuginfod_cache(id, kind))
                    .filter(|path| path.exists()),
            );
        }
        IndexSet::<PathBuf>::from_iter(paths).into_iter().collect()
    }

    /// `path`, or that of a Windows module whose name differs from it only in case.
    fn in_any_case(&self, path: PathBuf) -> PathBuf {
        self.state().module_folders.in_any_case(path)
    }

    /// Reads the binary at `path` together with its debug file, unless it has been read before.
    pub(crate) fn load(&self, path: &Path) -> Result<Arc<Image>> {
        if let Some(image) = self.state().found.get(path) {
            return Ok(Arc::clone(image));
        }
        let image = self.parse(Input::open_regular(path)?)?;
        self.state()
            .found
            .insert(path.to_owned(), Arc::clone(&image));
        Ok(image)
    }

    /// Reads a binary that is open, together with its debug file, and notes its path as an input. The
    /// result is not cached.
    pub(crate) fn parse(&self, file: Input) -> Result<Arc<Image>> {
        self.state().opened.push(file.path().to_owned());
        Ok(Arc::new(self.with_debug_file(Image::parse(file)?)?))
    }

    /// Gives `image` this search's places for debug files, and joins it to its debug file: one that the user
    /// named, or else one that is found there, which is noted as an input. Then names its Fortran procedures
    /// from DWARF.
    fn with_debug_file(&self, mut image: Image) -> Result<Image> {
        image.places = Arc::new(DebugPlaces {
            files: self.search.debug_files.clone(),
            folders: self.search.search_dirs.clone(),
            sysroot: self.search.sysroot.clone(),
        });
        if let Some(debug) = self.named_debug_file(&mut image)? {
            debug_file::adopt(&mut image, debug);
        } else if let Some(path) = debug_file::find_debug_file(&mut image) {
            self.state().opened.push(path);
        }
        debug_file::name_fortran_procedures(&mut image);
        Ok(image)
    }

    /// The first of the debug files that were named which belongs to `image`. If there is none, `image`
    /// gets a warning of each that has its name and is of another build.
    fn named_debug_file(&self, image: &mut Image) -> Result<Option<DebugFile>> {
        let mut stale = Vec::new();
        for path in &self.search.debug_files {
            let debug = DebugFile::read(Input::open(path)?)?;
            let Some(objection) = debug_file::objection_to(image, &debug) else {
                return Ok(Some(debug));
            };
            if !matches!(debug, DebugFile::Part) && is_named_after(path, image) {
                let failure = Failure::from(&not_its_debug_file(image, path, objection));
                stale.push(Warning::new(BinaryWarning::StaleDebugFile(failure)));
            }
        }
        image.warnings.extend(stale);
        Ok(None)
    }

    /// Fails if a debug file that was named cannot be read or, where there is just one binary and
    /// one debug file, if the two do not belong together.
    fn check_debug_files(&self) -> Result<()> {
        for path in &self.search.debug_files {
            let debug = DebugFile::read(Input::open(path)?)?;
            if let ([image], [_]) = (&self.given[..], &self.search.debug_files[..])
                && !matches!(debug, DebugFile::Part)
                && let Some(objection) = debug_file::objection_to(image, &debug)
            {
                return Err(not_its_debug_file(image, path, objection));
            }
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The file that a 32-bit process on 64-bit Windows opens at `path`, if that is in `System32`.
fn in_syswow64(path: &str) -> Option<String> {
    let (windows, name) = path
        .to_ascii_lowercase()
        .find(r"\system32\")
        .map(|at| path.split_at(at))?;
    Some(format!(
        r"{windows}\SysWOW64{}",
        &name[r"\system32".len()..]
    ))
}

/// The files in `path` if it is a dSYM bundle, and otherwise `path` itself.
fn files_of_debug_path(path: PathBuf) -> Vec<PathBuf> {
    let files = files_in_dsym(&path);
    if files.is_empty() { vec![path] } else { files }
}

/// Whether `debug_file` has the name of `image` and an extension, as `libfoo.so.debug` does.
fn is_named_after(debug_file: &Path, image: &Image) -> bool {
    debug_file.file_stem() == image.path().file_name()
}

/// Says that the file at `path` is not the debug file of `image`, because of `objection`.
fn not_its_debug_file(image: &Image, path: &Path, objection: &str) -> Error {
    let binary = image.path().display();
    let cause = format!("this is not the debug file of {binary}: {objection}");
    Error::new(ErrorKind::Mismatch, cause).in_file(path)
}

/// The path on this machine of a file that a process had at `path`. Wine's drive `Z:` is the root.
/// A server's path has none, since opening it would reach the network.
pub(crate) fn local_path(path: &str) -> Option<PathBuf> {
    let on_wines_drive = path
        .strip_prefix(['Z', 'z'])
        .and_then(|it| it.strip_prefix(':'));
    let path = match on_wines_drive {
        Some(path_on_drive) if !Path::new(path).is_file() => &path_on_drive.replace('\\', "/"),
        _ => path,
    };
    let is_on_server = names_server(path) || on_wines_drive.is_some() && path.starts_with("//");
    (!is_on_server).then(|| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_32_bit_process_has_another_system32() {
        let redirected = in_syswow64(r"C:\Windows\System32\KERNEL32.DLL");
        assert_eq!(redirected.unwrap(), r"C:\Windows\SysWOW64\KERNEL32.DLL");
        assert_eq!(in_syswow64(r"C:\app\system32.dll"), None);
    }

    #[test]
    fn a_path_under_wine_never_becomes_a_servers() {
        assert_eq!(local_path(r"Z:\opt\app.exe"), Some("/opt/app.exe".into()));
        assert_eq!(local_path(r"Z:\\host\share\app.exe"), None);
    }
}
