//! Finds the file that holds what stripping took from a binary, and joins the two.

use std::path::{Path, PathBuf};

use super::{Image, Search};
use crate::Warning;
use crate::files::{Input, within_root};
use crate::text::file_name;

const SYSTEM_FOLDER: &str = "usr/lib/debug";

impl Image {
    /// Why `debug` cannot be this binary's debug file, if it cannot.
    pub(super) fn objection_to(&self, debug: &Self) -> Option<&'static str> {
        if let (Some(own), Some(other)) = (&self.build_id, &debug.build_id) {
            return (own != other).then_some("their build IDs differ");
        }
        let is_same_code = (self.word, self.architecture, &self.code)
            == (debug.word, debug.architecture, &debug.code);
        (!is_same_code).then_some("their code has different layouts")
    }

    /// Takes the symbols and the DWARF of `debug`.
    pub(super) fn adopt(&mut self, debug: Self) {
        if !debug.table.entries().is_empty() && (self.is_stripped() || !debug.is_stripped()) {
            self.table = debug.table;
            self.functions.take();
        }
        self.dwarf = debug.dwarf.or(self.dwarf.take());
        self.warnings.extend(debug.warnings);
    }

    /// Looks by build ID and by `.gnu_debuglink`, in the places that gdb would.
    pub(super) fn find_debug_file(&mut self, search: &Search) -> Option<Self> {
        let mut roots = search.search_dirs.clone();
        roots.extend(search.sysroot.iter().map(|root| root.join(SYSTEM_FOLDER)));
        roots.push(Path::new("/").join(SYSTEM_FOLDER));
        // A binary that is only in memory has a name, and no place.
        let path = self
            .path()
            .canonicalize()
            .unwrap_or_else(|_| self.path().to_owned());
        let folder = path.parent()?;

        let mut paths = Vec::new();
        if let Some(id) = &self.build_id {
            paths.extend(
                roots
                    .iter()
                    .map(PathBuf::as_path)
                    .chain([folder])
                    .map(|root| by_build_id(root, id, ".debug")),
            );
        }
        if let Some((name, _)) = &self.debug_link {
            let inside = search
                .sysroot
                .iter()
                .find_map(|root| folder.strip_prefix(root.canonicalize().ok()?).ok());
            let inside = inside.or(folder.strip_prefix("/").ok()).unwrap_or(folder);
            let folders = [folder.to_owned(), folder.join(".debug")].into_iter();
            let folders = folders.chain(
                roots
                    .iter()
                    .flat_map(|root| [root.clone(), root.join(inside)]),
            );
            paths.extend(
                folders
                    .map(|folder| folder.join(file_name(name)))
                    .filter(|debug| *debug != path),
            );
        }
        for mut path in paths {
            if let Some(root) = &search.sysroot
                && let Ok(inside) = path.strip_prefix(root)
            {
                path = within_root(root, inside);
            }
            let Ok(debug) = Input::open_regular(&path).and_then(Self::parse) else {
                continue;
            };
            let has_build_ids = self.build_id.is_some() && debug.build_id.is_some();
            let is_stale = !has_build_ids
                && self
                    .debug_link
                    .as_ref()
                    .is_some_and(|link| link.1 != crc32fast::hash(debug.bytes()));
            let Some(objection) = self
                .objection_to(&debug)
                .or(is_stale.then_some("its checksum differs"))
            else {
                return Some(debug);
            };
            let message = format!(
                "{} is not the debug file of {}: {objection}",
                path.display(),
                self.name()
            );
            self.warnings
                .push(Warning::new("stale-debug-file", message));
        }
        None
    }
}

/// `ROOT/.build-id/ab/cdef…SUFFIX`
pub(super) fn by_build_id(root: &Path, id: &[u8], suffix: &str) -> PathBuf {
    let hex = crate::text::hex(id);
    let (first, rest) = hex.split_at(hex.len().min(2));
    root.join(".build-id")
        .join(first)
        .join(format!("{rest}{suffix}"))
}
