//! The modules that are no part of a user's program.

use super::{is_allocator_library, is_among, starts_with_any};
use crate::text::file_name;

/// The names of standard libraries in lower case, up to their version or extension.
const STEMS: &str = "\
    kernel32 kernelbase ld ld64 libasan libatomic libc libc++ libc++abi libcxxrt libdispatch libdl libdyld \
    libffi libgcc_s libgfortran libgomp liblsan libm libmvec libobjc libomp libprofiler libpthread \
    libquadmath libresolv librt libstd libstdc++ libsys libsystem libthr libtsan libubsan libunwind \
    libwinpthread msvcrt ntdll ucrtbase ucrtbased";

/// Whether the module with this file name is a standard library, the loader, an allocator, or what a
/// tool has put into the process.
pub(crate) fn is_standard_module(file_name: &str) -> bool {
    const STARTS: [&str; 10] = [
        "libnss_",
        "libsystem_",
        "libgcc_s_",
        "libclang_rt.",
        "libheaptrack_",
        "vgpreload_",
        "linux-vdso.",
        "msvcp1",
        "msvcr1",
        "vcruntime1",
    ];
    let name = file_name.to_ascii_lowercase();
    let Some(end) = name.find(['.', '-']) else {
        return matches!(&*name, "[vdso]" | "dyld" | "corefoundation" | "foundation");
    };
    let is_library = name.contains(".so") || name.ends_with(".dll") || name.ends_with(".dylib");
    let (stem, rest) = name.split_at(end);
    // `libc-2.17.so` is the C library, and `libc-client.so` is not.
    let is_version = rest.starts_with('.')
        || rest[1..].starts_with(|first: char| first.is_ascii_digit())
        || matches!(stem, "ld" | "libstd" | "libunwind");
    is_library && (is_version && is_among(STEMS, stem) || starts_with_any(&name, &STARTS))
        || is_allocator_library(file_name)
}

/// Whether the module with this file name is the dynamic loader.
pub(crate) fn is_loader(file_name: &str) -> bool {
    file_name.starts_with("ld") && is_standard_module(file_name)
}

/// Whether the module at `path` is a [standard one](is_standard_module), or part of the kernel, of
/// Windows or of CPython.
pub(crate) fn is_system_module(path: &str) -> bool {
    let name = file_name(path);
    is_standard_module(name)
        || is_kernel(name)
        || is_python(name)
        || path.contains("/lib-dynload/")
        || is_part_of_windows(path)
}

/// Whether the module at `path` is in one of Windows's own folders.
pub(crate) fn is_part_of_windows(path: &str) -> bool {
    const FOLDERS: [&str; 3] = [
        r":\windows\system32\",
        r":\windows\syswow64\",
        r":\windows\winsxs\",
    ];
    path.contains(r":\")
        && FOLDERS
            .iter()
            .any(|folder| path.to_ascii_lowercase().contains(folder))
}

/// Whether perf gives this name to the kernel, or to code that was loaded into it.
fn is_kernel(file_name: &str) -> bool {
    // Android names the memory of its JIT compiler `[anon:...]`.
    file_name.starts_with('[') && !file_name.starts_with("[anon")
        || starts_with_any(file_name, &["vmlinux", "bpf_prog_"])
        || file_name.ends_with(".ko")
        || file_name.contains(".ko.")
}

/// Whether a file name is like `python`, `python3.11d` or `libpython3.12.so.1.0`.
fn is_python(file_name: &str) -> bool {
    let name = file_name.strip_prefix("lib").unwrap_or(file_name);
    let version = name.strip_prefix("python");
    version.is_some_and(|rest| rest.is_empty() || rest.starts_with(['2', '3', '.']))
}
