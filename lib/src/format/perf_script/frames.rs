//! The lines of a call chain, and what its frames say about each other.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::{ADDRESS_DIGITS, KERNEL};
use crate::Result;
use crate::format::frame::{ModulePosition, RawFrame, RawFunction, RawModule};
use crate::format::log::{split_last_parentheses, split_source, without_offset};
use crate::format::maps::without_deleted_suffix;
use crate::format::scan::Scanner;
use crate::format::stacks::RawStacks;

/// What perf prints for a function or a module that it does not know.
const UNKNOWN: &str = "[unknown]";

/// Reads the lines of frames. Those with the same function or module share one copy of it.
#[derive(Default)]
pub(super) struct FrameParser {
    functions: HashMap<Arc<str>, Arc<RawFunction>>,
    /// For each path, its module for addresses that may be offsets in it, and then its module for the others.
    modules: HashMap<Arc<str>, [Arc<RawModule>; 2]>,
}

impl FrameParser {
    /// Reads `ADDRESS FUNCTION+OFFSET (MODULE)`, and drops the offset and any `[unknown]`. The module is
    /// `inlined` for a function that is.
    pub(super) fn parse(&mut self, text: &str, is_interrupted: bool) -> Option<RawFrame> {
        /// No binary is this large, and no library of a 64-bit process is loaded this low.
        const LOWEST_RUNTIME_ADDRESS: u64 = 1 << 32;
        let mut rest = Scanner(text);
        let address = u64::from_str_radix(rest.word(), 16).ok()?;
        let (function, module) = split_module(rest.rest());
        let mut frame = RawFrame::of_sample(address, is_interrupted);
        if !function.is_empty() && function != UNKNOWN {
            frame.function = Some(self.function(without_offset(function)));
        }
        match module {
            "inlined" => frame.inlined = true,
            "" | UNKNOWN if is_kernel_frame(text) => {
                frame.module = Some(self.module(KERNEL, false))
            }
            "" => {}
            // perf knows every mapping that can be executed, even one of generated code.
            UNKNOWN | "[stack]" | "[heap]" => frame.is_outside_code = !is_interrupted,
            // Some versions print an offset into the module's file, and others the runtime address.
            path => frame.module = Some(self.module(path, address < LOWEST_RUNTIME_ADDRESS)),
        }
        Some(frame)
    }

    fn function(&mut self, name: &str) -> Arc<RawFunction> {
        if !self.functions.contains_key(name) {
            let function = RawFunction::named(name);
            self.functions.insert(Arc::clone(&function.name), function);
        }
        Arc::clone(&self.functions[name])
    }

    fn module(&mut self, path: &str, may_be_offset: bool) -> Arc<RawModule> {
        if !self.modules.contains_key(path) {
            let positions = [ModulePosition::Unsure, ModulePosition::Unknown];
            let modules = positions.map(|position| RawModule::new(path, position).into());
            self.modules.insert(path.into(), modules);
        }
        Arc::clone(&self.modules[path][usize::from(!may_be_offset)])
    }
}

/// Whether the frame in `text` is the kernel's, by its module or by a 64-bit address in the top half.
pub(super) fn is_kernel_frame(text: &str) -> bool {
    let address = Scanner(text).word();
    let is_in_top_half = address.len() == ADDRESS_DIGITS && address.starts_with("ffff");
    is_in_top_half || text.ends_with("([kernel.kallsyms])")
}

/// Splits `FUNCTION (MODULE)`. The module is empty if there is none, and loses any ` (deleted)`.
fn split_module(text: &str) -> (&str, &str) {
    match split_last_parentheses(text) {
        Some((function, module)) if function.is_empty() || function.ends_with([' ', '\t']) => {
            (function.trim_end(), without_deleted_suffix(module))
        }
        _ => (text, ""),
    }
}

/// Gives `frame` what the line after it says under `-F +srcline`: `FILE:LINE`, or else `MODULE[ADDRESS]` or
/// `FUNCTION+OFFSET`, and perhaps that it is inlined. `None` if `text` is no such line.
pub(super) fn with_source_line(frame: &RawFrame, text: &str) -> Option<RawFrame> {
    let inlined = text.strip_suffix(" (inlined)");
    let place = inlined.unwrap_or(text);
    let place = place.split(" (discriminator ").next()?;
    let source = split_source(place);
    let has_offset = place
        .rsplit_once('+')
        .is_some_and(|(_, it)| it.parse::<u64>().is_ok());
    if source.is_none() && !has_offset && !place.ends_with(']') && !place.ends_with(":?") {
        return None;
    }
    let source = source.filter(|&(file, line)| file != "??" && line > 0);
    Some(RawFrame {
        file: source.map(|(file, _)| file.into()),
        line: source.map(|(_, line)| line),
        inlined: frame.inlined || inlined.is_some(),
        ..frame.clone()
    })
}

/// Returns `stacks` with what each frame lacks and its neighbours show.
pub(super) fn completed(mut stacks: RawStacks) -> Result<RawStacks> {
    if stacks.frames().iter().any(|frame| frame.inlined) {
        stacks = with_modules_of_inlined(&stacks)?;
    }
    for index in 0..stacks.len() {
        trust_callers_of_unknown_code(&mut stacks, index)?;
    }
    Ok(stacks)
}

/// Returns `stacks` with a module for each inlined frame. Those with no name are left out, since a binary gives
/// them together with the function that they are in.
fn with_modules_of_inlined(stacks: &RawStacks) -> Result<RawStacks> {
    let mut completed = RawStacks::default();
    // The new position of each frame that has been in some stack unchanged.
    let mut copies = vec![None; stacks.frames().len()];
    let (mut frames, mut positions) = (Vec::new(), Vec::new());
    for stack in stacks.list.iter() {
        frames.clear();
        frames.extend(stack.iter().map(|&it| Cow::Borrowed(stacks.frame(it))));
        give_modules_to_inlined(&mut frames);
        positions.clear();
        for (frame, &old) in frames.drain(..).zip(stack) {
            if frame.inlined && frame.function.is_none() {
                continue;
            }
            positions.push(match (frame, &mut copies[old as usize]) {
                (Cow::Owned(changed), _) => completed.intern(changed)?,
                (Cow::Borrowed(_), Some(copy)) => *copy,
                (Cow::Borrowed(frame), copy) => *copy.insert(completed.intern(frame.clone())?),
            });
        }
        completed.push(&positions)?;
    }
    Ok(completed)
}

/// Gives each inlined frame the module of the function that it is in, which comes next with its address.
///
/// perf also calls a function inlined if its symbol is not its name in the source, as with a clone. No frame
/// at that address then has a module, and it gets that of a neighbour whose address is close.
fn give_modules_to_inlined(frames: &mut [Cow<'_, RawFrame>]) {
    // The depths of those that get no module from their callers, outermost first.
    let mut without_module = Vec::new();
    for depth in (0..frames.len()).rev() {
        let (inner, outer) = frames.split_at_mut(depth + 1);
        if !inner[depth].inlined {
            continue;
        }
        let (frame, caller) = (inner[depth].to_mut(), outer.first());
        frame.inlined = caller.is_some_and(|it| it.address() == frame.address());
        frame.module = caller.and_then(|it| module_if_close(it, frame));
        if frame.module.is_none() && depth > 0 {
            without_module.push(depth);
        }
    }
    for depth in without_module.into_iter().rev() {
        frames[depth].to_mut().module = module_if_close(&frames[depth - 1], &frames[depth]);
    }
}

/// The module of `neighbour`, if it is so close to `frame` that they are hardly in two.
fn module_if_close(neighbour: &RawFrame, frame: &RawFrame) -> Option<Arc<RawModule>> {
    const CLOSE: u64 = 8 << 10;
    let distance = neighbour.address()?.0.abs_diff(frame.address()?.0);
    neighbour.module.clone().filter(|_| distance <= CLOSE)
}

/// If the sample at `index` was taken in code that perf did not know, it has missed a mapping. The unknown
/// callers next to it may then be code too.
fn trust_callers_of_unknown_code(stacks: &mut RawStacks, index: usize) -> Result<()> {
    for depth in 0..stacks.list.get(index).len() {
        let frame = stacks.frame(stacks.list.get(index)[depth]);
        if frame.module.is_some() || frame.function.is_some() {
            break;
        }
        stacks.list.get_mut(index)[depth] = stacks.intern(RawFrame {
            is_outside_code: false,
            ..frame.clone()
        })?;
    }
    Ok(())
}
