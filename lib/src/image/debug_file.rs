//! Finds the file that holds what a binary lacks, checks that it belongs, and joins the two.

use std::path::{Path, PathBuf};

use object::{File, Object, ObjectSection};

use super::links::{CodeViewId, PDB_MAGIC};
use super::names::Prefix;
use super::{Container, Image, dwarf, pdb};
use crate::diagnostic::{BinaryWarning, Facts, Failure};
use crate::files::Input;
use crate::{Error, ErrorKind, Result, Warning};

/// A file that may belong to some binary.
#[derive(Debug)]
pub(super) enum DebugFile {
    /// A copy of a binary with its symbols and DWARF, and perhaps without its code.
    Binary(Box<Image>),
    Pdb(Input, CodeViewId),
    /// A `.dwo`, `.dwp` or supplementary file. It is of use only to the DWARF that refers to it.
    Part,
}

impl DebugFile {
    /// Reads a debug file as a PDB or as a binary. A file with DWARF alone, such as a `.dwo`, is
    /// only recognized.
    pub(super) fn read(input: Input) -> Result<Self> {
        if input.bytes().starts_with(PDB_MAGIC) {
            let id = pdb::identity(&input)?;
            return Ok(Self::Pdb(input, id));
        }
        if File::parse(input.bytes()).is_ok_and(|file| is_part(&file)) {
            return Ok(Self::Part);
        }
        Ok(Self::Binary(Box::new(Image::parse(input)?)))
    }
}

/// Whether a file has DWARF and nothing that a loader would map.
fn is_part(file: &File<'_>) -> bool {
    let is_dwarf = |name: &str| name.starts_with(".debug_") || name.starts_with(".zdebug_");
    file.segments().next().is_none()
        && file.section_by_name(".text").is_none()
        && file
            .sections()
            .any(|section| section.name().is_ok_and(is_dwarf))
}

/// Why `debug` cannot be this binary's debug file, if it cannot. Build IDs decide where both have one, and
/// otherwise the layout of the code; for a PDB, its CodeView ID. A mere part of some DWARF never fits.
pub(super) fn objection_to(image: &Image, debug: &DebugFile) -> Option<&'static str> {
    match debug {
        DebugFile::Binary(debug) => {
            if let (Some(own), Some(other)) = (&image.build_id, &debug.build_id) {
                return (own != other).then_some("their build IDs differ");
            }
            let is_same_code = (image.word, image.architecture, &image.code)
                == (debug.word, debug.architecture, &debug.code);
            (!is_same_code).then_some("their code has different layouts")
        }
        DebugFile::Pdb(_, id) => match &image.links.pdb {
            Some((_, own)) => (own != id).then_some("their CodeView IDs differ"),
            None => Some("it was linked without a PDB"),
        },
        DebugFile::Part => Some("it is only a part of some DWARF"),
    }
}

/// Takes the symbols and the debug info of a file to which there is no objection. A file's symbols
/// replace the image's unless it has none, or it is stripped and the image is not. A PDB's replace only
/// those of a stripped image.
pub(super) fn adopt(image: &mut Image, debug: DebugFile) {
    match debug {
        DebugFile::Binary(debug) => {
            if !debug.table.entries().is_empty() && (image.is_stripped() || !debug.is_stripped()) {
                image.replace_table(debug.table);
            }
            image.debug_info.dwarf = debug.debug_info.dwarf.or(image.debug_info.dwarf.take());
            image.warnings.extend(debug.warnings);
        }
        DebugFile::Pdb(file, _) => adopt_pdb(image, file),
        DebugFile::Part => {}
    }
}

/// Makes the PDB the source of the image's lines, and of its symbols if it is stripped. An
/// unreadable PDB adds a warning instead.
fn adopt_pdb(image: &mut Image, file: Input) {
    let base = image.base.unwrap_or_default();
    let prefix = Prefix::of(image.container, image.architecture);
    let is_code = |address| image.code_at(address).is_some();
    match pdb::read_table(&file, base, prefix, is_code) {
        Ok(table) => {
            if image.is_stripped() {
                image.replace_table(table);
            }
            image.debug_info.pdb = Some(file);
        }
        Err(error) => image
            .warnings
            .push(Warning::new(BinaryWarning::BadDebugFile(Failure::from(
                &error,
            )))),
    }
}

/// Looks for the debug file by its build ID, its `.gnu_debuglink` or its CodeView record, and adopts
/// it. Returns its path. If none fits, each file that was passed over gets a warning.
pub(super) fn find_debug_file(image: &mut Image) -> Option<PathBuf> {
    let mut passed_over = Vec::new();
    let mut tried = Vec::new();
    for path in debug_file_candidates(image) {
        let real_path = path.canonicalize().ok().filter(|path| path.is_file());
        if real_path.is_none() || tried.contains(&real_path) {
            continue;
        }
        tried.push(real_path);
        match read_own_debug_file(image, &path) {
            Ok(debug) => {
                adopt(image, debug);
                return Some(path);
            }
            Err(error) if error.kind() == ErrorKind::Mismatch => {
                passed_over.push(BinaryWarning::StaleDebugFile(Failure::from(&error)))
            }
            Err(error) => passed_over.push(BinaryWarning::BadDebugFile(Failure::from(&error))),
        }
    }
    image
        .warnings
        .extend(passed_over.into_iter().map(Warning::new));
    None
}

/// The paths at which the image's debug file may be, by its build ID, its debug link, its dSYM bundle
/// and its PDB's name. Files that the user named are left out. An image that has DWARF gets only the paths of its
/// PDB.
fn debug_file_candidates(image: &Image) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let lacks_dwarf = image.dwarf().is_none();
    if lacks_dwarf && let Some(id) = &image.build_id {
        paths.extend(image.places.by_build_id(id, image.path()));
    }
    if lacks_dwarf && let Some((name, _)) = &image.links.gnu {
        paths.extend(image.places.of_debug_link(name, image.path()));
    }
    if lacks_dwarf && image.container == Container::MachO {
        paths.extend(image.places.of_dsym(image.path()));
    }
    if let Some((stated, id)) = &image.links.pdb {
        paths.extend(image.places.of_pdb(stated, &id.store_key(), image.path()));
    }
    // Those have been tried, and may well be for another binary.
    paths.retain(|path| !image.places.files.contains(path));
    paths
}

/// Reads the debug file at `path`, and fails with the reason if it does not belong to `image`.
fn read_own_debug_file(image: &Image, path: &Path) -> Result<DebugFile> {
    let debug = DebugFile::read(Input::open_regular(path)?)?;
    match objection_to(image, &debug).or_else(|| objection_to_checksum(image, &debug)) {
        None => Ok(debug),
        Some(objection) => {
            let cause = format!(
                "{} is not the debug file of {}: {objection}",
                path.display(),
                image.name()
            );
            Err(Error::new(ErrorKind::Mismatch, cause))
        }
    }
}

/// Why `debug` is not the image's debug file, if its checksum is not the one in `.gnu_debuglink`.
/// That is tested only where a build ID is lacking, since nothing else then shows a rebuild of the
/// same layout.
fn objection_to_checksum(image: &Image, debug: &DebugFile) -> Option<&'static str> {
    let (DebugFile::Binary(debug), Some((_, checksum))) = (debug, &image.links.gnu) else {
        return None;
    };
    let has_build_ids = image.build_id.is_some() && debug.build_id.is_some();
    (!has_build_ids && *checksum != crc32fast::hash(debug.bytes()))
        .then_some("its checksum differs")
}

/// Gives Fortran's procedures the names that the DWARF has for them.
pub(super) fn name_fortran_procedures(image: &mut Image) {
    let Some(file) = image.dwarf().filter(|_| image.table.languages.has_fortran) else {
        return;
    };
    let names = dwarf::procedure_names(file);
    for function in image.functions().to_vec() {
        if let Some(name) = names.get(&function.range.start) {
            let entry = *image.symbol_of(&function).entry;
            image.table.set_source_name(&entry, name);
        }
    }
}

/// The warning that this stripped binary has its names in a PDB, which was not found or is of no use.
/// `None` if it is not stripped, names no PDB, or has got it.
pub(super) fn missing_pdb(image: &Image) -> Option<Warning> {
    let (stated, _) = image.links.pdb.as_ref()?;
    let was_passed_over = image.warnings.iter().any(|warning| {
        matches!(
            warning.facts(),
            Facts::Binary(BinaryWarning::BadDebugFile(_) | BinaryWarning::StaleDebugFile(_))
        )
    });
    let warning = Warning::new(BinaryWarning::MissingPdb {
        stated_path: stated.clone(),
        was_passed_over,
    });
    (image.debug_info.pdb.is_none() && image.is_stripped())
        .then(|| warning.about(image.path().display()))
}
