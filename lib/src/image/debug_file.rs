//! Finds the file that holds what a binary lacks, checks that it belongs, and joins the two.

use std::path::{Path, PathBuf};

use object::{File, Object, ObjectSection};

use super::Image;
use crate::diagnostic::{BinaryWarning, Facts, Failure};

use super::links::{CodeViewId, PDB_MAGIC};
use crate::files::Input;
use crate::text::{file_name, hex};
use crate::{Error, ErrorKind, Hint, Result, Warning};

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
    pub(super) fn read(input: Input) -> Result<Self> {
        if input.bytes().starts_with(PDB_MAGIC) {
            let id = pdb_identity(&input)?;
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

#[cfg(feature = "pdb")]
use super::pdb::identity as pdb_identity;

#[cfg(not(feature = "pdb"))]
fn pdb_identity(file: &Input) -> Result<CodeViewId> {
    let cause = "this is a PDB, and this build lacks the feature `pdb`";
    Err(Error::new(ErrorKind::Unsupported, cause).in_file(file.path()))
}

impl Image {
    /// Why `debug` cannot be this binary's debug file, if it cannot.
    pub(super) fn objection_to(&self, debug: &DebugFile) -> Option<&'static str> {
        match debug {
            DebugFile::Binary(debug) => {
                if let (Some(own), Some(other)) = (&self.build_id, &debug.build_id) {
                    return (own != other).then_some("their build IDs differ");
                }
                let is_same_code = (self.word, self.architecture, &self.code)
                    == (debug.word, debug.architecture, &debug.code);
                (!is_same_code).then_some("their code has different layouts")
            }
            DebugFile::Pdb(_, id) => match &self.links.pdb {
                Some((_, own)) => (own != id).then_some("their CodeView IDs differ"),
                None => Some("it was linked without a PDB"),
            },
            DebugFile::Part => Some("it is only a part of some DWARF"),
        }
    }

    /// Takes the symbols and the debug info of a file to which there is no objection.
    pub(super) fn adopt(&mut self, debug: DebugFile) {
        match debug {
            DebugFile::Binary(debug) => {
                if !debug.table.entries().is_empty() && (self.is_stripped() || !debug.is_stripped())
                {
                    self.replace_table(debug.table);
                }
                self.debug_info.dwarf = debug.debug_info.dwarf.or(self.debug_info.dwarf.take());
                self.warnings.extend(debug.warnings);
            }
            #[cfg(feature = "pdb")]
            DebugFile::Pdb(file, _) => self.adopt_pdb(file),
            _ => {}
        }
    }

    #[cfg(feature = "pdb")]
    fn adopt_pdb(&mut self, file: Input) {
        let base = self.base.unwrap_or_default();
        let prefix = super::names::Prefix::of(self.container, self.architecture);
        let is_code = |address| self.code_at(address).is_some();
        match super::pdb::read_table(&file, base, prefix, is_code) {
            Ok(table) => {
                if self.is_stripped() {
                    self.replace_table(table);
                }
                self.debug_info.pdb = Some(file);
            }
            Err(error) => {
                self.warnings
                    .push(Warning::new(BinaryWarning::BadDebugFile(Failure::from(
                        &error,
                    ))))
            }
        }
    }

    /// Looks for the debug file by its build ID, its `.gnu_debuglink` or its CodeView record, and
    /// adopts it. Returns its path. A file that is passed over gets a warning.
    pub(super) fn find_debug_file(&mut self) -> Option<PathBuf> {
        let mut passed_over = Vec::new();
        let mut tried = Vec::new();
        for path in self.debug_file_candidates() {
            let real_path = path.canonicalize().ok().filter(|path| path.is_file());
            if real_path.is_none() || tried.contains(&real_path) {
                continue;
            }
            tried.push(real_path);
            match self.read_own_debug_file(&path) {
                Ok(debug) => {
                    self.adopt(debug);
                    return Some(path);
                }
                Err(error) if error.kind() == ErrorKind::Mismatch => {
                    passed_over.push(BinaryWarning::StaleDebugFile(Failure::from(&error)))
                }
                Err(error) => passed_over.push(BinaryWarning::BadDebugFile(Failure::from(&error))),
            }
        }
        self.warnings
            .extend(passed_over.into_iter().map(Warning::new));
        None
    }

    fn debug_file_candidates(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        let lacks_dwarf = self.dwarf().is_none();
        if lacks_dwarf && let Some(id) = &self.build_id {
            paths.extend(self.places.by_build_id(id, self.path()));
        }
        if lacks_dwarf && let Some((name, _)) = &self.links.gnu {
            paths.extend(self.places.of_debug_link(name, self.path()));
        }
        if let Some((stated, id)) = &self.links.pdb {
            paths.extend(self.places.of_pdb(stated, &id.store_key(), self.path()));
        }
        // Those have been tried, and may well be for another binary.
        paths.retain(|path| !self.places.files.contains(path));
        paths
    }

    fn read_own_debug_file(&self, path: &Path) -> Result<DebugFile> {
        let debug = DebugFile::read(Input::open_regular(path)?)?;
        match self
            .objection_to(&debug)
            .or_else(|| self.objection_to_checksum(&debug))
        {
            None => Ok(debug),
            Some(objection) => {
                let cause = format!(
                    "{} is not the debug file of {}: {objection}",
                    path.display(),
                    self.name()
                );
                Err(Error::new(ErrorKind::Mismatch, cause))
            }
        }
    }

    /// Without build IDs, only the checksum in `.gnu_debuglink` shows a rebuild of the same layout.
    fn objection_to_checksum(&self, debug: &DebugFile) -> Option<&'static str> {
        let (DebugFile::Binary(debug), Some((_, checksum))) = (debug, &self.links.gnu) else {
            return None;
        };
        let has_build_ids = self.build_id.is_some() && debug.build_id.is_some();
        (!has_build_ids && *checksum != crc32fast::hash(debug.bytes()))
            .then_some("its checksum differs")
    }

    /// Gives Fortran's procedures the names that the DWARF has for them.
    #[cfg(feature = "dwarf")]
    pub(super) fn name_fortran_procedures(&mut self) {
        use super::dwarf::{Sections, procedure_names};

        let dwarf = self.dwarf().filter(|_| self.table.languages.has_fortran);
        let Some(Ok(sections)) = dwarf.map(Sections::read) else {
            return;
        };
        let names = procedure_names(&sections);
        for function in self.functions().to_vec() {
            if let Some(name) = names.get(&function.range.start) {
                let entry = *self.symbol_of(&function).entry;
                self.table.set_source_name(&entry, name);
            }
        }
    }

    /// The remedy for names or lines that this binary lacks: the debug file that it asks for.
    pub(crate) fn debug_file_hint(&self) -> Hint {
        let pdb = self.links.pdb.as_ref().map(|(path, _)| path);
        let name = pdb.or(self.links.gnu.as_ref().map(|(name, _)| name));
        Hint::FindDebugFile {
            name: name.map(|name| file_name(name).to_owned()),
            build_id: self.build_id.as_deref().map(hex),
        }
    }

    /// The warning that this binary has its names in a PDB, which was not found or is of no use.
    pub(crate) fn missing_pdb(&self) -> Option<Warning> {
        let (stated, _) = self.links.pdb.as_ref()?;
        let was_passed_over = self.warnings.iter().any(|warning| {
            matches!(
                warning.facts(),
                Facts::Binary(BinaryWarning::BadDebugFile(_) | BinaryWarning::StaleDebugFile(_))
            )
        });
        let warning = Warning::new(BinaryWarning::MissingPdb {
            stated_path: stated.clone(),
            was_passed_over,
        });
        (self.debug_info.pdb.is_none() && self.is_stripped())
            .then(|| warning.about(self.path().display()))
    }
}
