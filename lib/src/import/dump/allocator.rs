//! Finds the allocator's own frames, which start every stack of some profilers and explain nothing.

use super::call_site;
use crate::format::stacks::Stacks;
use crate::locate::AddressSpace;
use crate::text::file_name;

/// No allocator is deeper than this when it takes a stack trace.
const DEEPEST: usize = 12;

const LIBRARIES: [&str; 3] = ["libjemalloc", "libtcmalloc", "jemalloc."];

/// What programs call, after any of [`PREFIXES`].
const ENTRIES: [&str; 16] = [
    "malloc",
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

/// Parts of mangled names: Rust's ways into its global allocator.
const RUST_ENTRIES: [&str; 5] = [
    "__rust_alloc",
    "__rust_realloc",
    "__rg_alloc",
    "__rg_realloc",
    "jemallocator",
];

/// The starts of the names of a statically linked allocator's inner functions.
const INNER: [&str; 14] = [
    "je_",
    "_rjem_",
    "prof_",
    "imalloc",
    "irallocx",
    "do_rallocx",
    "malloc_default",
    "_Z13fallback_impl",
    "_Z7newImpl",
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
    /// The allocator's if all the frames inside it are. A program may have such a name itself.
    Inner,
    Nameless,
    Program,
}

pub(super) struct Allocator<'a> {
    stacks: &'a Stacks,
    space: &'a AddressSpace<'a>,
    /// For each address, once it is known.
    roles: Vec<Option<Role>>,
    /// How many frames are the allocator's in every stack, though nothing names them.
    unnamed: usize,
}

impl<'a> Allocator<'a> {
    /// `is_innermost` says that the profiler never leaves out its own frames.
    pub(super) fn new(stacks: &'a Stacks, space: &'a AddressSpace<'a>, is_innermost: bool) -> Self {
        let mut allocator = Self {
            stacks,
            space,
            roles: vec![None; stacks.addresses.len()],
            unnamed: 0,
        };
        if is_innermost && let Some(first) = stacks.iter().next() {
            // Linked statically and stripped. Its way to a stack trace is at most four calls long.
            let is_shared = |(depth, &frame): (usize, &u32)| {
                allocator.role(frame) == Role::Nameless
                    && stacks.iter().all(|stack| stack.get(depth) == Some(&frame))
            };
            let shared = first.iter().enumerate().take(4).map(is_shared);
            allocator.unnamed = shared.take_while(|&is_shared| is_shared).count();
        }
        allocator
    }

    /// The part of `stack` that is the program's, or its last frame if none is.
    pub(super) fn trim<'s>(&mut self, stack: &'s [u32]) -> &'s [u32] {
        let mut own = self.unnamed;
        for (depth, &frame) in stack.iter().enumerate().take(DEEPEST).skip(own) {
            match self.role(frame) {
                Role::Entry => own = depth + 1,
                Role::Inner if own == depth => own += 1,
                _ => {}
            }
        }
        &stack[own.min(stack.len().saturating_sub(1))..]
    }

    fn role(&mut self, frame: u32) -> Role {
        *self.roles[frame as usize].get_or_insert_with(|| {
            let address = call_site(self.stacks.addresses[frame as usize]);
            let Some(module) = self.space.module_at(address) else {
                return Role::Program;
            };
            let library = file_name(self.space.modules()[module].path());
            if LIBRARIES.iter().any(|name| library.starts_with(name)) {
                return Role::Inner;
            }
            let name = self.space.place(module).ok().and_then(|placed| {
                let function = placed.image.function_at(placed.to_static(address))?;
                Some(placed.image.symbol_of(function).undecorated())
            });
            name.map_or(Role::Nameless, role_of)
        })
    }
}

fn role_of(name: &str) -> Role {
    let name = name.split('.').next().unwrap_or(name);
    let unprefixed = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    let is_c_entry = ENTRIES.contains(&unprefixed.unwrap_or(name)) && !name.starts_with("new");
    // `operator new` and `operator new[]`.
    if is_c_entry || name.starts_with("_Znw") || name.starts_with("_Zna") {
        Role::Entry
    } else if INNER.iter().any(|start| name.starts_with(start)) {
        Role::Inner
    } else if RUST_ENTRIES.iter().any(|part| name.contains(part)) {
        Role::Entry
    } else {
        Role::Program
    }
}
