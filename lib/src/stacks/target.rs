//! Lets the unwinder read a process that has stopped.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::stopped::StoppedProcess;
use crate::address::{RuntimeAddress, Shift};
use crate::format::frame::RawFrame;
use crate::locate::Placed;
use crate::unwind::{self, Code, Registers, Stack, Target, UnwindTables};

/// The most frames of one thread. A stack of 8 MiB cannot overflow with more.
const MAX_DEPTH: usize = 1 << 20;
/// After so many frames in all, each further thread gets `MIN_DEPTH`.
const MAX_FRAMES: usize = 1 << 22;
const MIN_DEPTH: usize = 256;
/// Registers take room, so this stands for `MAX_FRAMES` where they are kept.
const MAX_FRAMES_WITH_REGISTERS: usize = 1 << 17;

/// What is kept of each frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kept {
    Addresses,
    /// Its registers too.
    Registers,
}

pub(super) struct UnwoundStack {
    pub stack: Stack,
    /// The registers of each frame, if they are kept. The root of a coroutine has none.
    pub registers: Vec<Registers>,
}

/// The tables and the shift of each module that has been asked for, if it has a binary.
type Tables = HashMap<usize, Option<(Rc<UnwindTables>, Shift)>>;

struct StoppedTarget<'a, 'dump> {
    process: &'a StoppedProcess<'dump>,
    tables: &'a mut Tables,
    max_depth: usize,
    /// The registers of each frame so far, if they are kept.
    registers: Option<Vec<Registers>>,
}

/// The stack of each thread of `process`, whose resolver is given their frames.
///
/// A binary with no build ID is checked by the frames in it, and those are found with its tables. So it is
/// first taken on trust, and if it then fails the check the threads are unwound without it.
pub(super) fn unwind_all(process: &mut StoppedProcess<'_>, kept: Kept) -> Vec<UnwoundStack> {
    let mut tables = Tables::default();
    let stacks = unwind_with(process, &mut tables, kept);
    let mut addresses = Vec::from_iter(stacks.iter().flat_map(|it| &it.stack.frames).copied());
    addresses.sort_unstable();
    addresses.dedup();
    let frames = addresses
        .iter()
        .map(|it| RawFrame::at(it.address.0, it.kind));
    process.resolver.add_frames(&Vec::from_iter(frames));

    let mut has_changed = false;
    for (&module, tried) in &mut tables {
        let placed = process.resolver.space.placed_binary(module).ok();
        let image = tried.as_ref().map(|(tables, _)| Arc::as_ptr(&tables.image));
        if image != placed.map(|it| Arc::as_ptr(&it.image)) {
            *tried = placed.cloned().map(tables_of);
            has_changed = true;
        }
    }
    if has_changed {
        unwind_with(process, &mut tables, kept)
    } else {
        stacks
    }
}

fn unwind_with(process: &StoppedProcess<'_>, tables: &mut Tables, kept: Kept) -> Vec<UnwoundStack> {
    let mut frames_left = match kept {
        Kept::Addresses => MAX_FRAMES,
        Kept::Registers => MAX_FRAMES_WITH_REGISTERS,
    };
    let stacks = process.threads.iter().map(|thread| {
        let mut target = StoppedTarget {
            process,
            tables,
            max_depth: frames_left.clamp(MIN_DEPTH, MAX_DEPTH),
            registers: (kept == Kept::Registers).then(Vec::new),
        };
        let stack = thread
            .registers
            .clone()
            .map(|it| unwind::unwind(it, &mut target));
        let stack = stack.unwrap_or_default();
        frames_left = frames_left.saturating_sub(stack.frames.len());
        UnwoundStack {
            stack,
            registers: target.registers.unwrap_or_default(),
        }
    });
    stacks.collect()
}

fn tables_of(Placed { image, shift }: Placed) -> (Rc<UnwindTables>, Shift) {
    (Rc::new(UnwindTables::new(image)), shift)
}

impl Target for StoppedTarget<'_, '_> {
    /// A dump leaves out code, which is then read from its binary.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        if let Some(dumped) = (self.process.memory)(address).get(..bytes.len()) {
            bytes.copy_from_slice(dumped);
            return Some(());
        }
        let Code::Binary(tables, shift) = self.code_at(RuntimeAddress(address))? else {
            return None;
        };
        let address = tables.image.to_static(RuntimeAddress(address), shift);
        bytes.copy_from_slice(tables.image.bytes_at(address)?.get(..bytes.len())?);
        Some(())
    }

    fn see_frame(&mut self, registers: &Registers) {
        if let Some(kept) = &mut self.registers {
            kept.push(registers.clone());
        }
    }

    fn code_at(&mut self, address: RuntimeAddress) -> Option<Code> {
        let space = &self.process.resolver.space;
        let Some(module) = space.module_at(address) else {
            return (self.process.may_be_code)(address.0).then_some(Code::Unknown);
        };
        let entry = self.tables.entry(module);
        let Some((tables, shift)) =
            entry.or_insert_with(|| space.binary_to_try(module).map(tables_of))
        else {
            return (!space.modules()[module].is_data(address)).then_some(Code::Unknown);
        };
        // A call that never returns may be the last instruction of its section.
        let image = &tables.image;
        let is_code = |it: u64| {
            image
                .code_at(image.to_static(RuntimeAddress(it), *shift))
                .is_some()
        };
        (is_code(address.0) || is_code(address.0.wrapping_sub(1)))
            .then(|| Code::Binary(Rc::clone(tables), *shift))
    }

    fn may_scan(&self) -> bool {
        true
    }

    fn may_have_crashed(&self) -> bool {
        self.process.crash.is_some()
    }

    fn max_depth(&self) -> usize {
        self.max_depth
    }
}
