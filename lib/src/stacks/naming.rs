//! Names the frames of unwound threads, and says where and why each stack ends.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::backtraces::{Backtraces, Crash, MissingBinary, StackFrame, ThreadBacktrace};
use super::stopped::StoppedProcess;
use super::target::{Kept, unwind_all};
use crate::address::{AddressKind, CodeAddress};
use crate::diagnostic::Warnings;
use crate::format::frame::RawFrame;
use crate::format::stacks::RawStacks;
use crate::locate::AddressSpace;
use crate::profile::{Builder, FrameId, Profile, SourcePlace};
use crate::symbolize::libraries::is_standard_module;
use crate::symbolize::{Detail, StackStart, StackSymbolizer, site_in};
use crate::text::{file_name, grouped, hex};
use crate::unwind::{End, Stack};

/// The name of the frame to which a signal handler returns. It is gdb's.
const SIGNAL_FRAME: &str = "<signal handler called>";
/// A deeper stack is named in pieces, each well within the limits of a batch.
const PIECE: usize = 1 << 16;

/// The frames of one stack, and for each its frame in the profile. A signal's frame has none.
#[derive(Default)]
struct NamedStack {
    frames: Vec<StackFrame>,
    ids: Vec<Option<FrameId>>,
}

/// Unwinds and names the threads of `process`.
pub(super) fn backtraces_of(mut process: StoppedProcess<'_>) -> Backtraces {
    let crashed = process.crash.as_ref().map(|crash| crash.thread);
    process
        .threads
        .sort_by_key(|thread| Some(thread.id) != crashed);
    let unwound = unwind_all(&mut process, Kept::Addresses);
    let stacks = Vec::from_iter(unwound.into_iter().map(|it| it.stack));
    let distinct = IndexSet::<&Stack, RandomState>::from_iter(&stacks);

    let mut symbolizer = StackSymbolizer::new(process.resolver, Detail::Lines);
    let mut builder = Builder::of_frames();
    let named = name_stacks(&distinct, &mut symbolizer, &mut builder);
    let mut crash = process.crash;
    if let Some((crash, stack)) = crash.as_mut().zip(named.first())
        && process.threads[0].id == crash.thread
    {
        find_sites(crash, stack, &builder);
    }

    let space = &symbolizer.resolver.space;
    let shared = Vec::from_iter(
        named
            .into_iter()
            .map(|it| Arc::<[StackFrame]>::from(it.frames)),
    );
    let threads = process
        .threads
        .into_iter()
        .zip(&stacks)
        .map(|(thread, stack)| {
            let position = distinct
                .get_index_of(&stack)
                .expect("every stack is listed");
            let frames = Arc::clone(&shared[position]);
            let stopped = why_stopped(stack, space);
            ThreadBacktrace {
                id: thread.id,
                name: thread.name,
                complete: stopped.is_none(),
                stopped,
                frames,
            }
        });
    let mut warnings = Warnings::from_iter(process.warnings);
    warnings.extend(space.binaries().warnings());
    warnings.extend(symbolizer.gap_warnings());
    warnings.extend(builder.warnings.iter().cloned());
    warnings.extend(symbolizer.resolver.warnings());
    warnings.extend(symbolizer.resolver.unused_binary_warnings());
    Backtraces {
        source: process.source,
        program: process.program,
        crash,
        threads: threads.collect(),
        missing: missing_binaries(distinct.iter().flat_map(|it| &it.frames), space),
        warnings: warnings.abridged(),
        inputs: space.binaries().inputs(),
    }
}

/// Whether the frame at `depth` is the one between a signal handler and the code that was interrupted.
fn is_signal_frame(stack: &[CodeAddress], depth: usize) -> bool {
    stack
        .get(depth + 1)
        .is_some_and(|it| it.kind == AddressKind::Instruction)
}

/// Names `stacks` a batch at a time.
fn name_stacks(
    stacks: &IndexSet<&Stack, RandomState>,
    symbolizer: &mut StackSymbolizer,
    builder: &mut Builder,
) -> Vec<NamedStack> {
    let pieces = stacks.iter().enumerate().flat_map(|(index, stack)| {
        let depth = stack.frames.len();
        let starts = (0..depth).step_by(PIECE);
        starts.map(move |start| (index, start..depth.min(start + PIECE)))
    });
    let mut pieces = pieces.peekable();
    let mut all = Vec::from_iter(stacks.iter().map(|_| NamedStack::default()));
    while pieces.peek().is_some() {
        let (mut raw, mut batch) = (RawStacks::default(), Vec::new());
        while let Some((index, depths)) = pieces.next_if(|_| !raw.is_full_batch()) {
            let stack = &stacks[index].frames;
            let in_code = depths.clone().filter(|&it| !is_signal_frame(stack, it));
            raw.push_to_batch(in_code.map(|it| RawFrame::at(stack[it].address.0, stack[it].kind)));
            batch.push((index, depths));
        }
        let named = symbolizer.symbolize(raw, StackStart::Anywhere, builder);
        for (position, (index, depths)) in batch.into_iter().enumerate() {
            let mut resolved = named.resolved.list.get(position).iter();
            for depth in depths {
                let stack = stacks[index];
                let frame = if is_signal_frame(&stack.frames, depth) {
                    None
                } else {
                    resolved.next()
                };
                let ids = frame.map_or(&[][..], |&it| named.frames_of(it));
                all[index].push(stack, depth, ids, builder);
            }
        }
    }
    all
}

impl NamedStack {
    /// Adds the frame at `depth` of `stack`, which has `ids` in `profile` unless it is a signal's.
    fn push(&mut self, stack: &Stack, depth: usize, ids: &[FrameId], profile: &Profile) {
        let guessed = stack.guessed.binary_search(&depth).is_ok();
        let frame = |place: SourcePlace, module, inlined| StackFrame {
            address: stack.frames[depth].address,
            module,
            name: place.function,
            file: place.file,
            line: place.line,
            inlined,
            guessed,
        };
        if ids.is_empty() {
            self.frames
                .push(frame(SourcePlace::named(SIGNAL_FRAME.into()), None, false));
            self.ids.push(None);
        }
        for &id in ids {
            let own = &profile[id];
            let module = profile[own.function]
                .module
                .map(|it| Arc::clone(&profile[it].path));
            self.frames
                .push(frame(SourcePlace::of(profile, own), module, own.inlined));
            self.ids.push(Some(id));
        }
    }
}

/// Gives `crash` the innermost frame of the user's in its `stack`, and the first beyond a signal after that.
fn find_sites(crash: &mut Crash, stack: &NamedStack, profile: &Profile) {
    let site_from = |start: usize| {
        let mut sites = (start..stack.ids.len()).filter_map(|depth| {
            // A frame in no module is generated code, or the target of a bad pointer.
            stack.frames[depth].module.as_ref()?;
            let place = site_in(profile, &profile[stack.ids[depth]?], |_| false)?;
            Some((depth, stack.frames[depth].at(place)))
        });
        // A static program has the C library in it, which mostly has no lines.
        let with_line = sites.clone().find(|(_, frame)| frame.line.is_some());
        with_line.or_else(|| sites.next())
    };
    // An interpreter may crash with no native code of the user's on its stack.
    let outside_standard_libraries = || {
        let is_other = |module: &Arc<str>| !is_standard_module(file_name(module));
        let mut frames = stack.frames.iter().enumerate();
        let (depth, frame) = frames.find(|(_, it)| it.module.as_ref().is_some_and(is_other))?;
        Some((depth, frame.clone()))
    };
    let Some((depth, site)) = site_from(0).or_else(outside_standard_libraries) else {
        return;
    };
    let signal = (depth..stack.ids.len()).find(|&it| stack.ids[it].is_none());
    crash.site = Some(site);
    crash.interrupted = signal.and_then(site_from).map(|(_, frame)| frame);
}

/// Why `stack` may not be whole. `None` if it is.
fn why_stopped(stack: &Stack, space: &AddressSpace) -> Option<String> {
    let Some(last) = stack.frames.last() else {
        return Some("the file lacks this thread's registers".to_owned());
    };
    Some(match stack.end {
        End::Root if stack.guessed.is_empty() => return None,
        End::Root => "frames may be lacking before those that were guessed".to_owned(),
        End::DepthLimit => {
            let depth = grouped(stack.frames.len() as u64);
            format!("unwinding stops at the limit of {depth} frames")
        }
        End::BadReturn => {
            "unwinding stops here: a function has returned to this address, so the stack was overwritten".to_owned()
        }
        End::Lost => why_lost(*last, space),
    })
}

/// Why the caller of `frame` cannot be told.
fn why_lost(frame: CodeAddress, space: &AddressSpace) -> String {
    match space.module_at(frame.address) {
        Some(module) if space.placed_binary(module).is_err() => {
            let name = file_name(space.modules()[module].path());
            format!("unwinding stops here, for want of the binary of {name}")
        }
        Some(_) => "unwinding stops here: the stack is overwritten or not in the file, or this code has no \
                    unwind table"
            .to_owned(),
        None => "unwinding stops here, in code of no known module".to_owned(),
    }
}

/// The modules that hold some of `frames` and have no binary.
fn missing_binaries<'a>(
    frames: impl Iterator<Item = &'a CodeAddress>,
    space: &AddressSpace,
) -> Vec<MissingBinary> {
    let modules = BTreeSet::from_iter(frames.filter_map(|it| space.module_at(it.address)));
    let missing = modules
        .into_iter()
        .filter(|&it| space.placed_binary(it).is_err());
    let describe = |position: usize| {
        let module = &space.modules()[position];
        let size = module.range().end.0 - module.range().start.0;
        let key = module.mappings[0]
            .time_stamp
            .map(|stamp| format!("{stamp:08X}{size:x}"));
        MissingBinary {
            path: module.path().to_owned(),
            build_id: module.build_id().map(hex).or(key),
        }
    };
    missing.map(describe).collect()
}
