//! Finds the allocator's own frames, which start every stack of some profilers and explain nothing.

use super::building::call_site;
use crate::address::RuntimeAddress;
use crate::format::Format;
use crate::format::heap::Dump;
use crate::locate::AddressSpace;
use crate::text::file_name;

/// No allocator is deeper than this when it takes a stack trace.
const DEEPEST: usize = 12;

const LIBRARIES: [&str; 3] = ["libjemalloc", "libtcmalloc", "jemalloc."];

/// What programs call, after any of [`PREFIXES`]. jemalloc's `malloc` jumps to `malloc_default`.
const ENTRIES: [&str; 17] = [
    "malloc",
    "malloc_default",
    "calloc",
    "realloc",
    "reallocarray",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "valloc",
    "pvalloc",
    "mallocx",
    "rallocx",
    "xallocx",
    "new",
    "newarray",
    "new_nothrow",
    "newarray_nothrow",
];
const PREFIXES: [&str; 4] = ["je_", "_rjem_", "tc_", "__libc_"];

/// The starts of mangled names: `operator new`, `operator new[]`, and what jemalloc's jump to.
const NEW: [&str; 4] = ["_Znw", "_Zna", "_Z13fallback_impl", "_Z7newImpl"];

/// Parts of mangled names: Rust's ways into its global allocator.
const RUST_ENTRIES: [&str; 5] = [
    "__rust_alloc",
    "__rust_realloc",
    "__rg_alloc",
    "__rg_realloc",
    "jemallocator",
];

/// The starts of the names of a statically linked allocator's inner functions.
const INNER: [&str; 11] = [
    "je_",
    "_rjem_",
    "prof_",
    "imalloc",
    "irallocx",
    "do_rallocx",
    "_ZN8tcmalloc",
    "_ZN12_GLOBAL__N_19do_malloc",
    "_ZN12_GLOBAL__N_115do_malloc_pages",
    "_ZL19DoSampledAllocation",
    "_Z13GetStackTrace",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Whatever is inside this frame is the allocator's too.
    Entry,
    /// In the allocator's own library.
    Library,
    /// Named like the insides of an allocator. A program may have such a name itself.
    Inner,
    Nameless,
    Program,
}

pub(super) struct Allocator {
    /// For each address of the dump.
    roles: Vec<Role>,
    /// How many frames are the allocator's in every stack, though nothing names them.
    unnamed: usize,
    /// Whether stacks may start inside the allocator.
    is_innermost: bool,
}

impl Allocator {
    pub(super) fn new(dump: &Dump, space: &AddressSpace<'_>, format: Format, is_cut: bool) -> Self {
        let stacks = &dump.stacks;
        // A dump that was cut short has no mappings to show which frames are the library's.
        let is_blind = is_cut && stacks.len() > 1 && space.binaries().search.perf_maps.is_empty();
        let outside = if is_blind {
            Role::Nameless
        } else {
            Role::Program
        };
        let role = |&address| role_at(space, call_site(address)).unwrap_or(outside);
        let roles: Vec<Role> = stacks.addresses.iter().map(role).collect();
        let mut unnamed = 0;
        if let (Format::Jemalloc, Some(first)) = (format, stacks.iter().next()) {
            // Linked statically and stripped. Its way to a stack trace is at most four calls long.
            let is_shared = |&(depth, &frame): &(usize, &u32)| {
                roles[frame as usize] == Role::Nameless
                    && stacks.iter().all(|stack| stack.get(depth) == Some(&frame))
            };
            let frames = first.iter().enumerate().take(4);
            unnamed = frames.take_while(is_shared).count();
        }
        Self {
            roles,
            unnamed,
            // gperftools' heap profiler starts its stacks at the caller of `malloc`.
            is_innermost: dump.kind != "heapprofile",
        }
    }

    /// The part of `stack` that is the program's, or its last frame if none is.
    pub(super) fn trim<'s>(&self, stack: &'s [u32]) -> &'s [u32] {
        let (mut own, mut is_inside) = (self.unnamed, self.is_innermost);
        for (depth, &frame) in stack.iter().enumerate().take(DEEPEST).skip(own) {
            match self.roles[frame as usize] {
                Role::Entry => (own, is_inside) = (depth + 1, false),
                Role::Library if own == depth => (own, is_inside) = (own + 1, false),
                Role::Inner if own == depth && is_inside => own += 1,
                _ => {}
            }
        }
        &stack[own.min(stack.len().saturating_sub(1))..]
    }
}

/// `None` outside every module.
fn role_at(space: &AddressSpace<'_>, address: RuntimeAddress) -> Option<Role> {
    let module = space.module_at(address)?;
    let library = file_name(space.modules()[module].path());
    if LIBRARIES.iter().any(|name| library.starts_with(name)) {
        return Some(Role::Library);
    }
    let name = space.place(module).ok().and_then(|placed| {
        let function = placed.image.function_at(placed.to_static(address))?;
        Some(placed.image.symbol_of(function).undecorated())
    });
    Some(name.map_or(Role::Nameless, role_of))
}

fn role_of(name: &str) -> Role {
    let name = name.split('.').next().unwrap_or(name);
    let unprefixed = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    // tcmalloc has `tc_new`, but a bare `new` is the program's.
    let is_c_entry = ENTRIES.contains(&unprefixed.unwrap_or(name)) && !name.starts_with("new");
    if is_c_entry || NEW.iter().any(|start| name.starts_with(start)) {
        Role::Entry
    } else if INNER.iter().any(|start| name.starts_with(start)) {
        Role::Inner
    } else if RUST_ENTRIES.iter().any(|part| name.contains(part)) {
        Role::Entry
    } else {
        Role::Program
    }
}
