//! Where a path really leads.

use std::io;
use std::path::{Component, Path, PathBuf};

/// Linux gives up after as many symbolic links in one path.
const MAX_LINKS: usize = 40;

/// Whether `path` is `-`, which stands for standard input or standard output.
pub(super) fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether `path` names a server, as `\\host\share\app.dll` does on Windows. Even looking for such a
/// file reaches out to the network, so a path like that is ignored where an input states it.
pub(crate) fn names_server(path: &str) -> bool {
    cfg!(windows) && matches!(path.as_bytes(), [b'/' | b'\\', b'/' | b'\\', ..])
}

/// What writing to a path reaches.
pub(super) enum Destination {
    StandardOutput,
    /// A device, a pipe or a descriptor that the shell opened. It is appended to, never replaced.
    Stream(PathBuf),
    /// A regular file, which may not exist yet. The path does not end in a symbolic link.
    File(PathBuf),
}

impl Destination {
    /// Tells whether `path` leads to standard output, a stream or a regular file, following the
    /// symbolic links that it ends in, dangling ones too. A folder or a loop of links is an error.
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        if is_standard_stream(path) {
            return Ok(Self::StandardOutput);
        }
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            if is_descriptor(&path) && path.ends_with("1") {
                return Ok(Self::StandardOutput);
            }
            if is_descriptor(&path) {
                return Ok(Self::Stream(path));
            }
            match path.read_link() {
                Ok(target) => path = path.with_file_name("").join(target),
                Err(_) if path.is_dir() => {
                    return Err(io::Error::other("this is a folder; name a file"));
                }
                Err(_) if path.exists() && !path.is_file() => return Ok(Self::Stream(path)),
                Err(_) => return Ok(Self::File(path)),
            }
        }
        Err(io::Error::other("its symbolic links form a loop"))
    }
}

/// Whether `path` names one of this process's open files by its number, as `/dev/fd/3` does.
fn is_descriptor(path: &Path) -> bool {
    let Ok(descriptors) = Path::new("/dev/fd").canonicalize() else {
        return false;
    };
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    folder == Some(descriptors)
}

/// The file that `path` would be if `root` were the root of the file system. A link such as
/// `/lib/libz.so -> /usr/lib/libz.so.1` is followed inside `root`, but the path is returned
/// unresolved if it leads to the same file as it is.
pub(crate) fn within_root(root: &Path, path: &Path) -> PathBuf {
    let plain = root.join(path.strip_prefix("/").unwrap_or(path));
    let mut links_left = MAX_LINKS;
    let resolved = root.join(resolve(root, PathBuf::new(), path, &mut links_left));
    // Where no link leaves the root, the path keeps the name that the user knows.
    if plain.canonicalize().ok() == resolved.canonicalize().ok() {
        plain
    } else {
        resolved
    }
}

/// Walks `path` from the folder `inside`, which like the result is relative to `root`. Symbolic
/// links are followed as if `root` were `/`, for as long as `links_left` lasts.
fn resolve(root: &Path, mut inside: PathBuf, path: &Path, links_left: &mut usize) -> PathBuf {
    for component in path.components() {
        match component {
            Component::Prefix(_) | Component::RootDir => inside.clear(),
            Component::CurDir => {}
            Component::ParentDir => {
                inside.pop();
            }
            Component::Normal(name) => match root.join(&inside).join(name).read_link() {
                Ok(target) if *links_left > 0 => {
                    *links_left -= 1;
                    inside = resolve(root, inside, &target, links_left);
                }
                _ => inside.push(name),
            },
        }
    }
    inside
}
