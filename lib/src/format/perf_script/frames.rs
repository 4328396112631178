//! The lines of a call chain, and what its frames say about each other.

use std::sync::Arc;

use super::{ADDRESS_DIGITS, KERNEL};
use crate::Result;
use crate::format::frame::{ModulePosition, RawFrame, RawFunction, RawModule};
use crate::format::log::{split_last_parentheses, split_source, without_offset};
use crate::format::maps::without_deleted_suffix;
use crate::format::scan::Scanner;
use crate::format::stacks::RawStacks;

/// What perf prints for a function or a module that it does not know.
const UNKNOWN: &str = "[unknown]";

/// Reads `ADDRESS FUNCTION+OFFSET (MODULE)`, and drops the offset and any `[unknown]`. The module is
/// `inlined` for a function that is. An address below 4 GiB is marked as perhaps an offset in its
/// module.
pub(super) fn parse_frame(text: &str, is_innermost: bool) -> Option<RawFrame> {
    /// No binary is this large, and no library of a 64-bit process is loaded this low.
    const LOWEST_RUNTIME_ADDRESS: u64 = 1 << 32;
    let mut rest = Scanner(text);
    let address = u64::from_str_radix(rest.word(), 16).ok()?;
    let (function, module) = split_module(rest.rest());
    let mut frame = RawFrame::of_sample(address, is_innermost);
    if !function.is_empty() && function != UNKNOWN {
        frame.function = Some(RawFunction::named(without_offset(function)));
    }
    match module {
        "inlined" => frame.inlined = true,
        "" | UNKNOWN if is_kernel_frame(text) => {
            frame.module = Some(RawModule::new(KERNEL, ModulePosition::Unknown).into());
        }
        "" => {}
        // perf knows every mapping that can be executed, even one of generated code.
        UNKNOWN | "[stack]" | "[heap]" => frame.is_outside_code = !is_innermost,
        // Some versions print an offset into the module's file, and others the runtime address.
        path => {
            let position = match address {
                ..LOWEST_RUNTIME_ADDRESS => ModulePosition::Unsure,
                _ => ModulePosition::Unknown,
            };
            frame.module = Some(RawModule::new(path, position).into());
        }
    }
    Some(frame)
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
pub(super) fn completed(stacks: RawStacks) -> Result<RawStacks> {
    let needs_neighbours = |frame: &RawFrame| frame.inlined || frame.is_outside_code;
    if !stacks.frames().iter().any(needs_neighbours) {
        return Ok(stacks);
    }
    let mut completed = RawStacks::default();
    for stack in stacks.list.iter() {
        let mut frames = Vec::from_iter(stack.iter().map(|&it| stacks.frame(it).clone()));
        give_modules_to_inlined(&mut frames);
        // A binary gives the inlined functions together with the one that they are in.
        frames.retain(|frame| frame.function.is_some() || !frame.inlined);
        trust_callers_of_unknown_code(&mut frames);
        completed.push_frames(frames)?;
    }
    Ok(completed)
}

/// Gives each inlined frame the module of the function that it is in, which comes next with its address.
///
/// perf also calls a function inlined if its symbol is not its name in the source, as with a clone. No frame
/// at that address then has a module, and it gets that of a neighbour whose address is close.
fn give_modules_to_inlined(frames: &mut [RawFrame]) {
    let mut lacks_module = vec![false; frames.len()];
    for depth in (0..frames.len()).rev() {
        let (inner, outer) = frames.split_at_mut(depth + 1);
        let (frame, caller) = (&mut inner[depth], outer.first());
        if !frame.inlined {
            continue;
        }
        frame.inlined = caller.is_some_and(|it| it.address() == frame.address());
        frame.module = caller.and_then(|it| module_if_close(it, frame));
        lacks_module[depth] = frame.module.is_none();
    }
    for depth in (1..frames.len()).filter(|&depth| lacks_module[depth]) {
        frames[depth].module = module_if_close(&frames[depth - 1], &frames[depth]);
    }
}

/// The module of `neighbour`, if it is so close to `frame` that they are hardly in two.
fn module_if_close(neighbour: &RawFrame, frame: &RawFrame) -> Option<Arc<RawModule>> {
    const CLOSE: u64 = 8 << 10;
    let distance = neighbour.address()?.0.abs_diff(frame.address()?.0);
    neighbour.module.clone().filter(|_| distance <= CLOSE)
}

/// If a sample was taken in code that perf did not know, it has missed a mapping. The unknown callers next
/// to it may then be code too.
fn trust_callers_of_unknown_code(frames: &mut [RawFrame]) {
    let is_unknown = |frame: &&mut RawFrame| frame.module.is_none() && frame.function.is_none();
    for frame in frames.iter_mut().take_while(is_unknown) {
        frame.is_outside_code = false;
    }
}
