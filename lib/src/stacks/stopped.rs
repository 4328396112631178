//! A core, a snapshot or a minidump, in the one form that unwinding needs.

use std::path::Path;
use std::sync::Arc;

use super::backtraces::Crash;
use crate::address::{PAGE_SIZE, RuntimeAddress, Shift};
use crate::diagnostic::{Facts, LeakWarning};
use crate::files::Input;
use crate::format::maps::Mapping;
use crate::format::minidump::Minidump;
use crate::image::{Binaries, Image, Linkage, Wanted};
use crate::locate::{Locator, Placed, Resolver, is_page_shift, mappings_under};
use crate::process::{Modules, Process};
use crate::text::file_name;
use crate::unwind::Registers;
use crate::{Result, Warning};

/// The most of glibc's last message that is shown.
const MAX_MESSAGE: u64 = 4096;

/// The bytes of a process from some address on, as far as they are known and in one piece.
pub(super) type BytesFrom<'a> = Box<dyn Fn(u64) -> &'a [u8] + 'a>;

/// A process at one instant.
pub(super) struct StoppedProcess<'a> {
    pub source: String,
    /// The file name of the executable.
    pub program: Option<String>,
    pub threads: Vec<StoppedThread>,
    /// It has no frames yet.
    pub crash: Option<Crash>,
    pub resolver: Resolver,
    pub memory: BytesFrom<'a>,
    /// Whether code that is in no module can be at an address.
    pub may_be_code: Box<dyn Fn(u64) -> bool + 'a>,
    pub warnings: Vec<Warning>,
}

pub(super) struct StoppedThread {
    pub id: u32,
    pub name: Option<String>,
    pub registers: Option<Registers>,
}

impl<'a> StoppedProcess<'a> {
    pub(super) fn of_process(process: &'a Process, binaries: &Binaries) -> Result<Self> {
        let memory = &process.memory;
        let mut resolver = if process.files.is_empty() {
            let mappings = mappings_of_executable(process, binaries).unwrap_or_default();
            Resolver::new(
                mappings,
                &Locator::new(binaries.clone()),
                Path::new(process.name()),
            )?
        } else {
            Modules::new(process, binaries)?.resolver
        };
        add_vdso(process, &mut resolver);
        let threads = process.threads.iter().map(|thread| StoppedThread {
            id: thread.id,
            name: process.thread_names.get(&thread.id).cloned(),
            registers: Registers::of_user_regs(memory.machine, &thread.general_registers),
        });
        let crash = process.signal.and_then(|signal| {
            let name = signal.name_if_fatal(process.is_from_gdb)?;
            let mut crash = new_crash(name.to_owned(), signal.address, signal.thread);
            crash.is_stack_overflow = name == "SIGSEGV" && is_at_stack_pointer(&crash, process);
            crash.message = abort_message(process, &resolver);
            Some(crash)
        });
        // The others are about what a scan of the heap would miss.
        let missing_bytes = process
            .warnings
            .iter()
            .filter_map(|warning| match warning.facts() {
                Facts::Leak(LeakWarning::TruncatedCore {
                    length,
                    whole_length,
                }) => Some(whole_length - length),
                _ => None,
            });
        let cut = missing_bytes.map(|missing_bytes| LeakWarning::CoreLacksEnd { missing_bytes });
        let threads_lacking = process
            .may_lack_threads
            .then_some(LeakWarning::MissingThreads);
        Ok(Self {
            source: process.name().to_owned(),
            program: process.program().map(str::to_owned),
            threads: threads.collect(),
            crash,
            resolver,
            memory: Box::new(|address| memory.bytes_from(address)),
            may_be_code: Box::new(|address| {
                memory.segment_at(address).is_some_and(|it| it.executable)
            }),
            warnings: cut.chain(threads_lacking).map(Warning::new).collect(),
        })
    }

    pub(super) fn of_minidump(
        dump: &'a Minidump,
        file: &'a Input,
        binaries: &Binaries,
    ) -> Result<Self> {
        let threads = dump.threads.iter().map(|thread| StoppedThread {
            id: thread.id,
            name: thread.name.clone(),
            registers: Registers::in_dwarf_order(dump.machine, &thread.registers),
        });
        let locator = Locator::new(binaries.clone());
        Ok(Self {
            source: file.path().display().to_string(),
            program: dump
                .modules
                .first()
                .map(|it| file_name(&it.path).to_owned()),
            threads: threads.collect(),
            crash: (dump.exception.as_ref())
                .map(|it| new_crash(it.name.clone(), Some(it.address), it.thread)),
            resolver: Resolver::new(dump.modules.clone(), &locator, file.path())?,
            memory: Box::new(|address| dump.bytes_from(address, file.bytes())),
            may_be_code: Box::new(|_| false),
            warnings: Vec::new(),
        })
    }
}

/// Whether the address of `crash` is in the red zone or the innermost frame of its thread, and no memory is there.
fn is_at_stack_pointer(crash: &Crash, process: &Process) -> bool {
    /// A call or a leaf function writes up to this far below the stack pointer.
    const BELOW: u64 = 256;
    let thread = process.threads.iter().find(|it| it.id == crash.thread);
    let Some((pointer, address)) = thread.map(|it| it.stack_pointer).zip(crash.address) else {
        return false;
    };
    // A fault above a stack pointer that still has memory is past the stack's other end.
    let has_left_stack = !process
        .memory
        .segment_at(pointer)
        .is_some_and(|it| it.writable);
    let above = if has_left_stack { 1 << 20 } else { 0 };
    // Jumping to the stack, which cannot be executed, faults there too.
    let is_usable = process
        .memory
        .segment_at(address.0)
        .is_some_and(|it| it.writable);
    !is_usable
        && pointer >= PAGE_SIZE
        && (pointer - BELOW..pointer.saturating_add(above)).contains(&address.0)
}

fn new_crash(signal: String, address: Option<RuntimeAddress>, thread: u32) -> Crash {
    Crash {
        signal,
        address,
        is_stack_overflow: false,
        thread,
        site: None,
        interrupted: None,
        message: None,
    }
}

/// Where the executable was in a core that lists no files, as qemu's do. It is a binary that was given
/// or has the process's name, and whose entry point can have been the process's.
fn mappings_of_executable(process: &Process, binaries: &Binaries) -> Option<Vec<Mapping>> {
    let entry_point = RuntimeAddress(process.entry_point?);
    let shift_of = |image: &Image| {
        let shift = Shift::between(entry_point, image.entry_point?);
        let can_move = image.linkage() == Linkage::Movable && is_page_shift(shift);
        (shift == Shift::ZERO || can_move).then_some(shift)
    };
    let mut given = binaries.given().iter();
    let (image, shift) = given
        .find_map(|it| Some((Arc::clone(it), shift_of(it)?)))
        .or_else(|| {
            let wanted = Wanted {
                path: process.command.as_deref()?,
                build_id: None,
                dump: Path::new(process.name()),
                mapped_file: None,
            };
            binaries
                .find(&wanted, |it| shift_of(it).ok_or_else(String::new))
                .ok()
        })?;
    Some(mappings_under(&image, shift))
}

/// Adds the module that the kernel maps into every process. It has no file, but the core has all of it.
fn add_vdso(process: &Process, resolver: &mut Resolver) -> Option<usize> {
    /// Real ones have a few pages.
    const MAX_SIZE: u64 = 1 << 20;
    let start = process.vdso?;
    let size = (process.memory.segment_at(start)?.end - start).min(MAX_SIZE);
    let file = Input::from_bytes("[vdso]", process.memory.bytes_at(start, size)).ok()?;
    let image = Arc::new(Image::parse(file).ok()?);
    let shift = Shift::between(RuntimeAddress(start), image.base?);
    let range = RuntimeAddress(start)..RuntimeAddress(start + size);
    let mapping = Mapping::new(range, "r-xp", 0, "[vdso]");
    Some(
        resolver
            .space
            .add_module(vec![mapping], Ok(Placed { image, shift })),
    )
}

/// The message that glibc keeps for debuggers when it aborts. It follows a size of four bytes.
fn abort_message(process: &Process, resolver: &Resolver) -> Option<String> {
    let space = &resolver.space;
    let libc = space.modules().iter().position(|it| it.is_libc());
    let module = libc.or_else(|| space.module_at(RuntimeAddress(process.entry_point?)))?;
    let placed = space.binary_to_try(module)?;
    let pointer = placed.to_runtime(placed.image.address_of(&["__abort_msg"])?);
    let record = process.memory.word(pointer.0).filter(|&it| it != 0)?;
    let bytes = process.memory.bytes_at(record.checked_add(4)?, MAX_MESSAGE);
    let text = String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?);
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
