//! The parts of a binary's DWARF that are in other files.
//!
//! `dwz` moves what several binaries share into a supplementary file, as distributions' debug
//! packages have it. `-gsplit-dwarf` leaves only a skeleton of each unit in the binary, and the rest
//! in a `.dwo` file, which `dwp` can pack with the others. Each part is checked by its ID.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use elsa::sync::FrozenVec;
use foldhash::HashMap;
use gimli::{Dwarf, DwoId, Reader as _};
use object::{File, Object, ObjectSection};
use same_file::is_same_file;

use super::sections::{Reader, Sections};
use crate::diagnostic::{BinaryWarning, SupplementFault};
use crate::files::Input;
use crate::image::places::DebugPlaces;
use crate::{Result, Warning};

/// The DWARF of one binary, in all of its files.
pub(super) struct DwarfFiles {
    main: Sections,
    binary: PathBuf,
    places: Arc<DebugPlaces>,
    /// An error says that the binary needs one and it was not found.
    supplement: Result<Option<Sections>, Warning>,
    split: OnceLock<SplitFiles>,
    /// The `.dwo` files that look-ups have needed so far.
    loaded: FrozenVec<Box<Sections>>,
}

/// Where the split units are.
#[derive(Default)]
struct SplitFiles {
    package: Option<Sections>,
    objects: HashMap<DwoId, PathBuf>,
    /// The paths that the compiler gave to the units that were not found.
    missing: Vec<PathBuf>,
    /// The `.dwp` files that were found, and that have none of the units.
    useless_packages: Vec<PathBuf>,
    /// The code of each split unit.
    code: Vec<(gimli::Range, DwoId)>,
}

/// What the binary itself has of a split unit.
struct Skeleton {
    id: DwoId,
    /// The path of the `.dwo` file that the compiler wrote.
    stated_path: PathBuf,
    code: Vec<gimli::Range>,
}

impl DwarfFiles {
    /// Reads the DWARF sections of `input`, and looks for its supplementary file. `input` is the
    /// file with the DWARF of `binary`: itself, or its debug file.
    pub(super) fn open(input: &Input, binary: &Path, places: Arc<DebugPlaces>) -> Result<Self> {
        Ok(Self {
            main: Sections::read(input)?,
            binary: binary.to_owned(),
            supplement: find_supplement(input, &places),
            places,
            split: OnceLock::new(),
            loaded: FrozenVec::new(),
        })
    }

    pub(super) fn input(&self) -> &Input {
        self.main.input()
    }

    /// The DWARF of the main file, joined to its supplementary file if that was found.
    pub(super) fn dwarf(&self) -> Dwarf<Reader<'_>> {
        let mut dwarf = self.main.dwarf();
        if let Ok(Some(supplement)) = &self.supplement {
            dwarf.set_sup(supplement.dwarf());
        }
        dwarf
    }

    /// The rest of the unit whose skeleton in `parent` has this ID. It is read from its `.dwo` file or
    /// from the package, and is `None` if that is missing or damaged.
    pub(super) fn split_unit<'a>(
        &'a self,
        id: DwoId,
        parent: &Dwarf<Reader<'a>>,
    ) -> Option<Dwarf<Reader<'a>>> {
        let split = self.split();
        let Some(path) = split.objects.get(&id) else {
            return split
                .package
                .as_ref()?
                .package()
                .ok()?
                .find_cu(id, parent)
                .ok()?;
        };
        let sections = self.loaded.push_get(Box::new(open_split(path)?));
        let mut dwarf = sections.dwarf();
        dwarf.make_dwo(parent);
        Some(dwarf)
    }

    /// The file that has the functions at `address`: a `.dwo`, a `.dwp`, or else the main one.
    pub(super) fn holder_of(&self, address: u64) -> &Path {
        let split = self.split();
        let mut units = split.code.iter();
        let Some((_, id)) = units.find(|(code, _)| (code.begin..code.end).contains(&address))
        else {
            return self.input().path();
        };
        match (split.objects.get(id), &split.package) {
            (Some(object), _) => object,
            (None, Some(package)) if is_in_package(package, *id) => package.input().path(),
            _ => self.input().path(),
        }
    }

    /// A warning for each kind of file that inlined functions need and that was not found.
    pub(super) fn missing_parts(&self) -> Vec<Warning> {
        let mut warnings = Vec::from_iter(self.supplement.as_ref().err().cloned());
        let SplitFiles {
            missing,
            useless_packages,
            ..
        } = self.split();
        if !missing.is_empty() {
            let warning = Warning::new(BinaryWarning::MissingSplitDwarf {
                files: missing.clone(),
                useless_packages: useless_packages.clone(),
            });
            warnings.push(warning.about(self.binary.display()));
        }
        warnings
    }

    /// The supplementary, `.dwp` and `.dwo` files that have been found so far. This starts no search.
    pub(super) fn other_paths(&self) -> Vec<PathBuf> {
        let split = self.split.get();
        let package = split.and_then(|split| split.package.as_ref());
        let whole_files = self.supplement.iter().flatten().chain(package);
        let mut paths: Vec<_> = whole_files
            .map(|file| file.input().path().to_owned())
            .collect();
        paths.extend(
            split
                .iter()
                .flat_map(|split| split.objects.values().cloned()),
        );
        paths
    }

    /// Where the split units are, which is searched for at the first use.
    fn split(&self) -> &SplitFiles {
        self.split.get_or_init(|| self.find_split_files())
    }

    /// Looks for each split unit in a `.dwp` package and then in `.dwo` files. Notes the units that
    /// are missing, and the packages that hold none.
    fn find_split_files(&self) -> SplitFiles {
        let dwarf = self.dwarf();
        let skeletons = skeletons(&dwarf);
        let mut split = SplitFiles::default();
        if skeletons.is_empty() {
            return split;
        }
        for path in self.places.of_package(&self.binary, self.input().path()) {
            split.package = open_split(&path)
                .filter(|package| skeletons.iter().any(|unit| is_in_package(package, unit.id)));
            if split.package.is_some() {
                break;
            }
            let is_package = path.extension() == Some("dwp".as_ref()) && path.is_file();
            let is_same = |known: &PathBuf| is_same_file(known, &path).unwrap_or(false);
            if is_package && !split.useless_packages.iter().any(is_same) {
                split.useless_packages.push(path);
            }
        }
        for Skeleton {
            id,
            stated_path,
            code,
        } in skeletons
        {
            split.code.extend(code.into_iter().map(|range| (range, id)));
            if split
                .package
                .as_ref()
                .is_some_and(|package| is_in_package(package, id))
            {
                continue;
            }
            let candidates = self.places.of_part(&stated_path, &self.binary);
            match candidates.into_iter().find(|path| holds_unit(path, id)) {
                Some(path) => _ = split.objects.insert(id, path),
                None => split.missing.push(stated_path),
            }
        }
        split
    }
}

/// Lists the skeleton units, each with its ID, the path of its `.dwo` file and its code. Damaged
/// units are skipped.
fn skeletons(dwarf: &Dwarf<Reader<'_>>) -> Vec<Skeleton> {
    let (mut skeletons, mut headers) = (Vec::new(), dwarf.units());
    while let Ok(Some(header)) = headers.next() {
        if let Ok(unit) = dwarf.unit(header)
            && let Some(id) = unit.dwo_id
            && let Ok(Some(name)) = unit.dwo_name()
            && let Ok(name) = dwarf.attr_string(&unit, name)
        {
            let folder = unit
                .comp_dir
                .map(|folder| folder.to_string_lossy())
                .unwrap_or_default();
            let mut code = Vec::new();
            if let Ok(mut ranges) = dwarf.unit_ranges(&unit) {
                while let Ok(Some(range)) = ranges.next() {
                    code.push(range);
                }
            }
            skeletons.push(Skeleton {
                id,
                stated_path: Path::new(&*folder).join(&*name.to_string_lossy()),
                code,
            });
        }
    }
    skeletons
}

fn is_in_package(sections: &Sections, id: DwoId) -> bool {
    sections
        .package()
        .is_ok_and(|package| package.cu_index.find(id.0).is_some())
}

/// The sections of the `.dwo` or `.dwp` file at `path`, if it can be read.
fn open_split(path: &Path) -> Option<Sections> {
    Sections::read_split(&Input::open_regular(path).ok()?).ok()
}

/// Whether the file at `path` can be read, and has the split unit `id`.
fn holds_unit(path: &Path, id: DwoId) -> bool {
    let Some(sections) = open_split(path) else {
        return false;
    };
    let dwarf = sections.dwarf();
    // Type units may come before the one that was compiled.
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        if dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(id)) {
            return true;
        }
    }
    false
}

/// Opens the supplementary file that `input` links to, if it does. The error is a warning that it was
/// not found, is of another build, or is damaged.
fn find_supplement(input: &Input, places: &DebugPlaces) -> Result<Option<Sections>, Warning> {
    let Some((stated_path, id)) = supplement_link(input) else {
        return Ok(None);
    };
    let mut candidates = places.of_part(&stated_path, input.path());
    candidates.extend(places.by_build_id(&id, input.path()));
    let mut fault = SupplementFault::NotFound;
    for candidate in candidates
        .iter()
        .filter_map(|path| Input::open_regular(path).ok())
    {
        if !is_supplement(&candidate, &id) {
            fault = SupplementFault::OtherBuild;
            continue;
        }
        match Sections::read(&candidate) {
            Ok(sections) => return Ok(Some(sections)),
            Err(_) => fault = SupplementFault::Damaged,
        }
    }
    let facts = BinaryWarning::MissingSupplement {
        stated_path,
        build_id: id,
        fault,
    };
    Err(Warning::new(facts).about(input.path().display()))
}

/// The path and the ID of the supplementary file, from GNU's section or from that of DWARF 5.
fn supplement_link(input: &Input) -> Option<(PathBuf, Vec<u8>)> {
    let file = File::parse(input.bytes()).ok()?;
    let (path, id) = file
        .gnu_debugaltlink()
        .ok()
        .flatten()
        .or_else(|| debug_sup(&file))?;
    Some((PathBuf::from(&*String::from_utf8_lossy(path)), id.to_vec()))
}

/// Whether `candidate` has `id` as its build ID, or as the checksum in its `.debug_sup`.
fn is_supplement(candidate: &Input, id: &[u8]) -> bool {
    File::parse(candidate.bytes())
        .is_ok_and(|file| file.build_id() == Ok(Some(id)) || debug_sup(&file) == Some((&[], id)))
}

/// The file name and the checksum in `.debug_sup`. The name is empty in the supplementary file itself.
fn debug_sup<'a>(file: &File<'a>) -> Option<(&'a [u8], &'a [u8])> {
    /// Two bytes of version, and one that says which of the two files this is.
    const HEADER: usize = 3;
    let bytes = file.section_by_name(".debug_sup")?.data().ok()?;
    let mut reader = gimli::EndianSlice::new(bytes.get(HEADER..)?, gimli::LittleEndian);
    let name = reader.read_null_terminated_slice().ok()?;
    let length = reader.read_uleb128().ok()?;
    Some((
        name.slice(),
        reader.slice().get(..usize::try_from(length).ok()?)?,
    ))
}
