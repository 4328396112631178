//! Where debug files may be. These are only candidates: whoever opens one checks that it belongs.

use std::env;
use std::path::{Path, PathBuf};

use super::folders::files_in;
use crate::files::{names_server, within_root};
use crate::text::{file_name, hex};

/// Where a distribution's debug packages put their files, from the root.
const SYSTEM_FOLDER: &str = "usr/lib/debug";

/// What the user has said of where debug files are.
#[derive(Clone, Debug, Default)]
pub(crate) struct DebugPlaces {
    /// Files that were named one by one.
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
}

impl DebugPlaces {
    /// Where the debug file with a build ID may be: in the `.build-id` tree of each store or beside `near`,
    /// the file that needs it, or in debuginfod's caches.
    pub(super) fn by_build_id(&self, id: &[u8], near: &Path) -> Vec<PathBuf> {
        let mut stores = self.stores();
        stores.push(folder_of(near));
        let mut paths: Vec<_> = stores
            .iter()
            .map(|store| in_build_id_tree(store, id, ".debug"))
            .collect();
        paths.extend(in_debuginfod_cache(id, "debuginfo"));
        self.following_links(paths)
    }

    /// Where the file that the `.gnu_debuglink` of `binary` names may be, as gdb looks for it.
    pub(super) fn of_debug_link(&self, name: &str, binary: &Path) -> Vec<PathBuf> {
        let folder = folder_of(binary);
        let root = self
            .sysroot
            .as_ref()
            .and_then(|root| root.canonicalize().ok());
        let in_root = root.and_then(|root| folder.strip_prefix(root).ok());
        let from_root = in_root.or(folder.strip_prefix("/").ok()).unwrap_or(&folder);

        let mut folders = vec![folder.clone(), folder.join(".debug")];
        for store in self.stores() {
            let mirror = store.join(from_root);
            folders.extend([store, mirror]);
        }
        let mut paths: Vec<_> = folders
            .iter()
            .map(|folder| folder.join(file_name(name)))
            .collect();
        // A debug file may have the name of its binary.
        paths.retain(|path| Some(path) != binary.canonicalize().ok().as_ref());
        self.following_links(paths)
    }

    /// Where a `.dwo` file, a supplementary file or a PDB may be, whose path was `stated` in `near`: the
    /// files that the user named, then every end of that path beside `near` and in each folder, since its
    /// tree may have moved, then the path in the sysroot, and last the path itself unless it is on a server.
    pub(super) fn of_part(&self, stated: &Path, near: &Path) -> Vec<PathBuf> {
        let beside = folder_of(near);
        let text = stated.to_string_lossy().replace('\\', "/");
        let ends = text.match_indices('/').map(|(slash, _)| &text[slash + 1..]);
        let ends = [&*text]
            .into_iter()
            .chain(ends)
            .filter(|end| Path::new(end).is_relative());

        let mut paths = self.files.clone();
        for end in ends {
            paths.extend(
                [&beside]
                    .into_iter()
                    .chain(&self.folders)
                    .map(|folder| folder.join(end)),
            );
        }
        paths.extend(self.sysroot.iter().map(|root| within_root(root, stated)));
        if !names_server(&text) {
            paths.push(stated.to_owned());
        }
        paths
    }

    /// Where the `.dwp` file of `binary` may be. `debug_file` has the rest of its DWARF.
    #[cfg_attr(not(feature = "dwarf"), expect(dead_code))]
    pub(super) fn of_package(&self, binary: &Path, debug_file: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for owner in [binary, debug_file] {
            let name = format!("{}.dwp", file_name(&owner.to_string_lossy()));
            paths.extend(self.of_part(name.as_ref(), owner));
        }
        paths
    }

    /// Where the PDB that `binary` states may be: wherever another part of its debug info may, then under
    /// `key` in each folder as a symbol store, and last at the binary's own path with `.pdb`.
    pub(super) fn of_pdb(&self, stated: &str, key: &str, binary: &Path) -> Vec<PathBuf> {
        let name = file_name(stated);
        let mut paths = self.of_part(stated.as_ref(), binary);
        paths.extend(
            self.folders
                .iter()
                .map(|store| store.join(name).join(key).join(name)),
        );
        paths.push(binary.with_extension("pdb"));
        paths
    }

    /// Where the DWARF of the Mach-O file `binary` may be: in a dSYM bundle that is named after it or after
    /// the application or framework that it is in, which is beside that or in a folder, or is a folder.
    pub(super) fn of_dsym(&self, binary: &Path) -> Vec<PathBuf> {
        let real = binary.canonicalize().unwrap_or_else(|_| binary.to_owned());
        let packages = real
            .ancestors()
            .skip(1)
            .filter(|it| it.extension().is_some());
        let mut bundles = self.folders.clone();
        for owner in [&*real].into_iter().chain(packages) {
            let name = format!("{}.dSYM", file_name(&owner.to_string_lossy()));
            bundles.push(owner.with_file_name(&name));
            bundles.extend(self.folders.iter().map(|folder| folder.join(&name)));
        }
        bundles.iter().flat_map(|it| files_in_dsym(it)).collect()
    }

    /// The folders that may hold a `.build-id` tree, or mirror the file system: the user's own, and then
    /// `usr/lib/debug` under each of those, the sysroot and `/`.
    fn stores(&self) -> Vec<PathBuf> {
        let mut stores = self.folders.clone();
        // A debug package may have been unpacked into a folder, and not installed.
        let roots = self
            .folders
            .iter()
            .chain(&self.sysroot)
            .map(PathBuf::as_path);
        stores.extend(
            roots
                .chain([Path::new("/")])
                .map(|root| root.join(SYSTEM_FOLDER)),
        );
        stores
    }

    /// Resolves the absolute links of paths in the system root inside that root.
    fn following_links(&self, mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
        for path in &mut paths {
            if let Some(root) = &self.sysroot
                && let Ok(inside) = path.strip_prefix(root)
            {
                *path = within_root(root, inside);
            }
        }
        paths
    }
}

/// The debug files in `bundle`. There are none if it is no dSYM bundle.
pub(super) fn files_in_dsym(bundle: &Path) -> Vec<PathBuf> {
    files_in(&bundle.join("Contents/Resources/DWARF"))
}

/// The folder that `file` really is in, behind any link.
fn folder_of(file: &Path) -> PathBuf {
    let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    real.parent().map(Path::to_owned).unwrap_or_default()
}

/// The path of the file with build ID `id` in a store: `STORE/.build-id/ab/cdef…SUFFIX`.
pub(super) fn in_build_id_tree(store: &Path, id: &[u8], suffix: &str) -> PathBuf {
    let id = hex(id);
    let (first, rest) = id.split_at(id.len().min(2));
    store
        .join(".build-id")
        .join(first)
        .join(format!("{rest}{suffix}"))
}

/// Where gdb or `debuginfod-find` would have left a download. `kind` is `debuginfo` or `executable`.
pub(super) fn in_debuginfod_cache(id: &[u8], kind: &str) -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let user_cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let caches = [
        variable("DEBUGINFOD_CACHE_PATH"),
        variable("HOME").map(|home| home.join(".debuginfod_client_cache")),
        user_cache.map(|cache| cache.join("debuginfod_client")),
    ];
    caches
        .into_iter()
        .flatten()
        .map(|cache| cache.join(hex(id)).join(kind))
        .collect()
}
