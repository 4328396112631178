//! Removes the frames of an allocator or a profiler, which start some tools' stacks and explain nothing.

use std::borrow::Cow;
use std::ops::Range;

use super::libraries::{AllocatorRole, allocator_role, is_allocator_library};
use crate::format::cpu::MAX_HANDLER_FRAMES;
use crate::format::frame::RawFrame;
use crate::format::heap::{Dump, Producer};
use crate::format::stacks::RawStacks;
use crate::image::names::readable;
use crate::locate::{Callee, Place, Resolver};
use crate::text::file_name;

/// No allocator is deeper than this when it takes a stack trace, even one that is not optimized.
const MAX_ALLOCATOR_DEPTH: usize = 16;
/// An optimized jemalloc is at most this deep.
const MAX_NAMELESS_DEPTH: usize = 4;

/// Where the stacks of a file start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StackStart {
    /// Wherever the program was. Nothing is removed.
    Anywhere,
    /// Where a signal came, and then perhaps in the profiler's handler of that signal.
    AtSignal,
    /// At the call that allocated, which is all that the tool records or what its rules match.
    /// Nothing is removed.
    AtAllocation,
    /// At a call of `malloc`, which may be that of `operator new` or another way into the allocator.
    AtMalloc,
    /// Inside the allocator.
    InAllocator,
    /// Inside jemalloc, whose frames have no names if it is linked into a stripped binary.
    InJemalloc,
}

impl StackStart {
    /// Where the stacks of `dump` start: at the call of `malloc`, or inside the allocator.
    pub(crate) fn of_dump(dump: &Dump) -> Self {
        if dump.producer == Producer::Jemalloc {
            Self::InJemalloc
        } else if dump.kind == "heapprofile" {
            Self::AtMalloc
        } else {
            Self::InAllocator
        }
    }

    /// What the innermost frame of a stack had called, once the stack is trimmed.
    pub(super) fn callee(self) -> Callee {
        match self {
            Self::Anywhere | Self::AtSignal => Callee::Unknown,
            Self::AtAllocation | Self::AtMalloc | Self::InAllocator | Self::InJemalloc => {
                Callee::Allocator
            }
        }
    }
}

/// Whose code a frame is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// A function that has the name of one of an allocator's.
    Allocator(AllocatorRole),
    /// The allocator's own shared library.
    AllocatorLibrary,
    Nameless,
    Program,
}

/// What trimming needs to know of a frame.
#[derive(Clone, Copy)]
struct OwnedFrame {
    owner: Owner,
    is_inlined: bool,
}

/// Removes from `stacks`, which `resolver` has seen, the frames of the allocator or of the profiler's
/// signal handler, if `start` says that they may have any. A stack with no frame of the program's
/// becomes empty.
pub(super) fn trim(stacks: &mut RawStacks, start: StackStart, resolver: &Resolver) {
    match start {
        StackStart::Anywhere | StackStart::AtAllocation => {}
        StackStart::AtSignal => trim_signal_handler(stacks, resolver),
        StackStart::AtMalloc | StackStart::InAllocator | StackStart::InJemalloc => {
            trim_allocator(stacks, start, resolver);
        }
    }
}

/// Removes the allocator's frames from the start of each stack, known by their names or their library. In a
/// jemalloc dump, up to four nameless frames that start every stack are guessed to be its too.
fn trim_allocator(stacks: &mut RawStacks, start: StackStart, resolver: &Resolver) {
    // With no mappings, nothing shows which frames are in the allocator's library.
    let may_hide_allocator = !resolver.is_program_known()
        && stacks.len() > 1
        && resolver.space.binaries().search.perf_maps.is_empty();
    let outside = if may_hide_allocator {
        Owner::Nameless
    } else {
        Owner::Program
    };
    let jemalloc = match start {
        StackStart::InJemalloc if may_hide_allocator => guess_jemalloc_library(stacks),
        _ => None,
    };
    let owner_outside_modules = |frame: &RawFrame| match jemalloc.as_ref().zip(frame.address()) {
        Some((library, address)) if library.contains(&address.0) => Owner::AllocatorLibrary,
        _ => outside,
    };
    let frames = Vec::from_iter(stacks.frames().iter().map(|frame| OwnedFrame {
        owner: owner_of(frame, resolver).unwrap_or_else(|| owner_outside_modules(frame)),
        is_inlined: frame.inlined,
    }));
    let nameless_depth = match start {
        // One stack shares all its frames with itself.
        StackStart::InJemalloc if stacks.len() > 1 => shared_nameless_depth(stacks, &frames),
        _ => 0,
    };
    let is_allocator =
        |it: &OwnedFrame| matches!(it.owner, Owner::Allocator(_) | Owner::AllocatorLibrary);
    if nameless_depth == 0 && !frames.iter().any(is_allocator) {
        return;
    }
    let starts_inside = start != StackStart::AtMalloc;
    stacks.list.remove_from_each(|stack| {
        // A guess must leave a frame.
        let guessed = nameless_depth.min(stack.len().saturating_sub(1));
        let stack = stack.iter().map(|&frame| frames[frame as usize]);
        0..allocator_depth(stack, guessed, starts_inside)
    });
}

/// Where the code of jemalloc is in a dump with no mappings, if it is a shared library. Every stack starts
/// in its unwinder, which is near the end of that code.
fn guess_jemalloc_library(stacks: &RawStacks) -> Option<Range<u64>> {
    /// Linux puts the libraries of a 64-bit process above this, and its executable below.
    const LOWEST_LIBRARY: u64 = 0x7000_0000_0000;
    const CODE_BEFORE_UNWINDER: u64 = 640 << 10;
    const CODE_AFTER_UNWINDER: u64 = 192 << 10;
    let unwinder = stacks.addresses_of(0).next()?.0;
    (unwinder >= LOWEST_LIBRARY)
        .then(|| unwinder - CODE_BEFORE_UNWINDER..unwinder.saturating_add(CODE_AFTER_UNWINDER))
}

/// How many frames at the start of `stack` are the allocator's, of which the first `guessed` are
/// taken to be.
///
/// Of `prof_backtrace, imalloc, malloc, do_malloc, main`, that is three. `imalloc` goes because it
/// lies before the entry point `malloc`. `do_malloc` is a name that an allocator has too, but it comes
/// after the entry point, so it is the program's.
fn allocator_depth(
    stack: impl Iterator<Item = OwnedFrame>,
    guessed: usize,
    starts_inside: bool,
) -> usize {
    let (mut trimmed, mut calls) = (guessed, guessed);
    let mut is_before_entry = starts_inside;
    // Whether no call lies between this frame and those that are already trimmed.
    let mut adjoins_trimmed = true;
    for (depth, OwnedFrame { owner, is_inlined }) in stack.enumerate().skip(guessed) {
        if calls == MAX_ALLOCATOR_DEPTH {
            break;
        }
        calls += usize::from(!is_inlined);
        // An unwinder's frames may come before the allocator's first.
        let may_follow_unwinder = trimmed == 0 && starts_inside;
        // Each arm that gives a value trims the frame, and all that came before it.
        is_before_entry = match owner {
            Owner::Allocator(AllocatorRole::Entry) => false,
            Owner::AllocatorLibrary if adjoins_trimmed => false,
            Owner::Allocator(AllocatorRole::Internal) if adjoins_trimmed || may_follow_unwinder => {
                true
            }
            Owner::Allocator(AllocatorRole::PerhapsInternal)
                if adjoins_trimmed && is_before_entry =>
            {
                true
            }
            Owner::Allocator(_) | Owner::AllocatorLibrary | Owner::Nameless | Owner::Program => {
                adjoins_trimmed &= is_inlined;
                continue;
            }
        };
        (trimmed, adjoins_trimmed) = (depth + 1, true);
    }
    trimmed
}

/// How many nameless frames, up to four, start every stack alike, as those of a jemalloc do that is linked
/// into a stripped binary. `frames` has the owner of each frame.
fn shared_nameless_depth(stacks: &RawStacks, frames: &[OwnedFrame]) -> usize {
    let first = stacks.list.iter().next().unwrap_or_default();
    let innermost = first.iter().enumerate().take(MAX_NAMELESS_DEPTH);
    let shared = innermost.take_while(|&(depth, frame)| {
        frames[*frame as usize].owner == Owner::Nameless
            && stacks
                .list
                .iter()
                .all(|stack| stack.get(depth) == Some(frame))
    });
    shared.count()
}

/// Whose code `frame` is in, or `None` if it has no name and is outside every module.
fn owner_of(frame: &RawFrame, resolver: &Resolver) -> Option<Owner> {
    let module = module_name(frame, resolver);
    if module.is_some_and(is_allocator_library) {
        return Some(Owner::AllocatorLibrary);
    }
    match function_name(frame, resolver) {
        Some(name) => Some(allocator_role(&name).map_or(Owner::Program, Owner::Allocator)),
        None => module.map(|_| Owner::Nameless),
    }
}

/// Removes up to two callers of the leaf that nearly all stacks share, taking them for the profiler's signal
/// handler unless they seem to be real callers or in an unloaded library. Then removes a second copy of each
/// leaf.
fn trim_signal_handler(stacks: &mut RawStacks, resolver: &Resolver) {
    let mut list = std::mem::take(&mut stacks.list);
    let is_unmapped = |frame: u32| resolver.module_of(stacks.frame(frame)).is_none();
    let leaves = list.iter().filter_map(<[u32]>::first);
    let unmapped_leaves = leaves.filter(|&&leaf| is_unmapped(leaf)).count();
    // The callers of a library that was unloaded are likely to be in that library too.
    let ran_unmapped_code =
        !resolver.space.modules().is_empty() && unmapped_leaves > list.len() / 2;
    for _ in 0..MAX_HANDLER_FRAMES {
        let callers = list.iter().filter_map(|stack| first_caller(stack, stacks));
        let callers = Vec::from_iter(callers.map(|(caller, _)| caller));
        let Some(handler) = nearly_all(callers, list.len()) else {
            break;
        };
        let may_be_unloaded = ran_unmapped_code && is_unmapped(handler);
        if may_be_unloaded || is_true_caller(stacks.frame(handler), resolver) {
            break;
        }
        list.remove_from_each(|stack| match first_caller(stack, stacks) {
            Some((caller, depths)) if caller == handler => depths,
            _ => 0..0,
        });
    }
    let address_of = |frame: u32| stacks.frame(frame).address();
    list.remove_from_each(|stack| match first_caller(stack, stacks) {
        Some((caller, depths)) if address_of(caller) == address_of(stack[0]) => depths,
        _ => 0..0,
    });
    stacks.list = list;
}

/// The frame that comes after the leaf of `stack`, and the depths that it has together with the
/// functions that were inlined into it.
fn first_caller(stack: &[u32], stacks: &RawStacks) -> Option<(u32, Range<usize>)> {
    let mut not_inlined = (0..stack.len()).filter(|&depth| !stacks.frame(stack[depth]).inlined);
    let (leaf, caller) = (not_inlined.next()?, not_inlined.next()?);
    Some((stack[caller], leaf + 1..caller + 1))
}

/// The one of `frames` that all but one in 32 of so many `stacks` have.
fn nearly_all(mut frames: Vec<u32>, stacks: usize) -> Option<u32> {
    frames.sort_unstable();
    let mut runs = frames.chunk_by(u32::eq);
    runs.find_map(|run| (run.len() >= stacks - stacks / 32).then_some(run[0]))
}

/// Whether `frame`, a second frame that nearly all samples share, is a real caller and not the signal
/// handler's: it has no handler's name, and the file names it or it follows a call outside the
/// profiler's library. pprof drops any such frame.
fn is_true_caller(frame: &RawFrame, resolver: &Resolver) -> bool {
    const HANDLERS: [&str; 4] = ["prof_handler", "SignalHandler", "sighandler", "__restore"];
    let name = function_name(frame, resolver).unwrap_or_default();
    if HANDLERS.iter().any(|part| name.contains(part)) {
        return false;
    }
    if frame.function.is_some() {
        return true;
    }
    let is_at_call = match resolver.place_in(resolver.module_of(frame), frame) {
        Place::InBinary(at) => at.image.follows_call(at.address) != Some(false),
        Place::Contradicted(_) | Place::Unknown | Place::Unneeded => false,
    };
    is_at_call && module_name(frame, resolver).is_some_and(|name| !name.contains("profiler"))
}

/// The file name of the module that `frame` is in, without its folders.
fn module_name<'a>(frame: &RawFrame, resolver: &'a Resolver) -> Option<&'a str> {
    let module = resolver.module_of(frame)?;
    Some(file_name(resolver.space.modules()[module].path()))
}

/// The demangled name that the file or else the binary has for the function of `frame`.
fn function_name<'a>(frame: &'a RawFrame, resolver: &Resolver) -> Option<Cow<'a, str>> {
    if let Some(recorded) = frame.function_name() {
        return Some(readable(recorded));
    }
    let place = resolver.place_in(resolver.module_of(frame), frame);
    let address = place.in_binary()?;
    let (image, function) = (
        &address.image,
        address.image.function_at(address.instruction())?,
    );
    Some(
        image
            .names_of(image.symbol_of(function))
            .1
            .to_string()
            .into(),
    )
}
