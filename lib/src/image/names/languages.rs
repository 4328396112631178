//! Names that are mangled only if their language is in the binary. `geo__step` is Ada's `geo.step`,
//! but also a good name in C.

use super::ada;

const ADA_SUFFIXES: [&str; 2] = ["adb", "ads"];
const FORTRAN_SUFFIXES: [&str; 7] = ["f", "for", "ftn", "f90", "f95", "f03", "f08"];

/// Which of these languages a binary shows, by its runtime's symbols or by its source files.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Languages {
    has_ada: bool,
    pub has_fortran: bool,
}

impl Languages {
    /// Notes that the binary has Ada or Fortran, if `symbol` belongs to GNAT's or gfortran's runtime.
    pub(crate) fn note_symbol(&mut self, symbol: &str) {
        // The number of underscores depends on the platform.
        if let Some(name) = symbol.strip_prefix('_') {
            let name = name.trim_start_matches('_');
            self.has_ada |= name.starts_with("gnat_");
            self.has_fortran |= name.starts_with("gfortran_");
        }
    }

    /// Notes that the binary has Ada or Fortran, if `file` has an extension of theirs.
    pub(crate) fn note_source_file(&mut self, file: &str) {
        self.has_ada |= has_suffix(file, &ADA_SUFFIXES);
        self.has_fortran |= has_suffix(file, &FORTRAN_SUFFIXES);
    }

    /// The source's name for a symbol of GNAT's or a procedure of a Fortran module, if the binary has
    /// that language. `file` is the symbol's source file, where the table states it, and must be in
    /// that language too.
    pub(crate) fn demangle(self, symbol: &str, file: Option<&str>) -> Option<String> {
        let may_be_in = |suffixes: &[&str]| file.is_none_or(|file| has_suffix(file, suffixes));
        // gfortran writes a module's procedure as `__module_MOD_procedure`.
        if self.has_fortran
            && may_be_in(&FORTRAN_SUFFIXES)
            && let Some(qualified) = symbol.strip_prefix("__")
            && let Some((module, procedure)) = qualified.split_once("_MOD_")
        {
            return Some(format!("{module}::{procedure}"));
        }
        if self.has_ada && may_be_in(&ADA_SUFFIXES) {
            return ada::demangle(symbol);
        }
        None
    }
}

/// Whether the extension of `file` is one of `suffixes`, in any letter case.
fn has_suffix(file: &str, suffixes: &[&str]) -> bool {
    file.rsplit_once('.').is_some_and(|(_, own)| {
        suffixes
            .iter()
            .any(|suffix| suffix.eq_ignore_ascii_case(own))
    })
}
