//! What a binary is, and how well it can name addresses.

use serde::Serialize;

use crate::address::Endian;
use crate::gmon::is_profiler_function;
use crate::image::{Container, Image, Linkage};
use crate::text::{counted, hex};

#[derive(Debug, Serialize)]
pub(super) struct ImageFacts {
    container: &'static str,
    machine: String,
    bits: Option<u32>,
    endian: Option<Endian>,
    build_id: Option<String>,
    functions: usize,
    stripped: bool,
    lines: bool,
    debug_file: Option<String>,
    /// Whether it defines or imports `mcount`.
    profiled: bool,
    #[serde(skip)]
    linkage: Linkage,
}

impl ImageFacts {
    /// Gathers the format, machine and build ID of `image`, its number of functions, whether it has
    /// symbols, lines or a separate debug file, and whether it names `mcount`.
    pub(super) fn of(image: &Image) -> Self {
        let debug_file = image.dwarf().map(|file| file.path());
        let mut names = image.symbols().map(|symbol| symbol.name());
        Self {
            container: match image.container {
                Container::Elf => "ELF",
                Container::Pe => "PE",
                Container::MachO => "Mach-O",
                Container::Xcoff => "XCOFF",
                Container::Unknown => "unknown",
            },
            machine: image.machine_name(),
            bits: image.word.map(|word| word.width.bits()),
            endian: image.word.map(|word| word.endian),
            build_id: image.build_id.as_deref().map(hex),
            functions: image.functions().len(),
            stripped: !image.has_symbol_table() && image.is_stripped(),
            lines: image.has_lines() == Ok(true),
            debug_file: debug_file
                .filter(|&path| path != image.path())
                .map(|path| path.display().to_string()),
            // `nm` shows an import with its version, as in `mcount@GLIBC_2.2.5`.
            profiled: names
                .any(|name| is_profiler_function(name.split('@').next().unwrap_or(name))),
            linkage: image.linkage(),
        }
    }

    /// The format, the machine and the number of named functions, worded to continue "an executable
    /// or a library".
    pub(super) fn summary(&self) -> String {
        let functions = counted(self.functions as u64, "named function");
        format!(" ({}, {}), {functions}", self.container, self.machine)
    }

    /// A line for each fact that bears on profiling the binary: its build ID, its debug file, where
    /// it is loaded, its names and lines, and whether it has `mcount`.
    pub(super) fn details(&self) -> Vec<String> {
        let mut details = Vec::from_iter(self.build_id.iter().map(|id| format!("build ID {id}")));
        details.extend(
            self.debug_file
                .iter()
                .map(|path| format!("its debug file is {path}")),
        );
        let loading = match self.linkage {
            Linkage::Unlinked => "it is an object file, which has not been linked",
            Linkage::Fixed => "it runs at the addresses that it was linked for",
            Linkage::Movable => "it may be loaded at any address",
        };
        let names = match (self.stripped, self.lines) {
            (_, true) => "it has source lines",
            (false, false) => "it has names, and no source lines",
            (true, false) => "it is stripped, so only the functions that it exports have names",
        };
        let profiling = if self.profiled {
            "it has mcount, as a binary does that was built with -pg"
        } else {
            "it names no mcount, so nothing shows that it was built with -pg"
        };
        details.extend([loading, names, profiling].map(str::to_owned));
        details
    }
}
