//! Has the heap hook list the entries of its process's heaps, which Windows tells only that process.
//!
//! The hook locks the heaps, the other threads are suspended, and the hook writes the list into its
//! own memory, where the snapshot finds it. `runtime/heap/windows_heaps.c` is the other side.

use std::io::{self, Cursor};
use std::ptr;
use std::time::{Duration, Instant};

use binrw::BinRead;
use windows_sys::Win32::System::Threading::{CreateRemoteThread, LPTHREAD_START_ROUTINE};

use super::context::{Context, user_regs};
use super::handle::ProcessHandle;
use super::owned;
use crate::format::hook::is_hook;
use crate::format::maps::Mapping;
use crate::{Error, ErrorKind, Result};

const MAGIC: &[u8; 8] = b"gmfxlist";
const STEP_OFFSET: u64 = 8;
const SCANNER_OFFSET: u64 = 12;
/// A thread cannot start while another holds the loader's lock, which may be for good.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The values of `enum step`.
#[derive(Clone, Copy)]
enum Step {
    Unwanted,
    Wanted,
    Locked = 3,
    MayList,
    Listed,
    Done,
}

/// `struct lister`
#[derive(BinRead)]
#[br(little, magic = b"gmfxlist")]
struct State {
    step: u32,
    #[br(pad_before = 4)]
    listing_thread: u32,
    /// The thread that waits to end the process, or zero.
    ending_thread: u32,
    thread_function: u64,
    /// An address on the stack of the listing thread.
    listing_stack: u64,
    shared_memory: u64,
    /// What the ending thread had when it left the program's code.
    program_counter: u64,
    stack_pointer: u64,
    preserved_registers: [u8; 256],
}

/// The hook of a process whose heaps are locked. It lets go of them when this is dropped.
pub(super) struct HeapLister<'a> {
    process: &'a ProcessHandle,
    address: u64,
    state: State,
}

impl<'a> HeapLister<'a> {
    /// Has the hook lock the heaps of `process`. `None` if it is not among the `modules`.
    pub(super) fn lock(process: &'a ProcessHandle, modules: &[Mapping]) -> Result<Option<Self>> {
        let Some(address) = find_state(process, modules) else {
            return Ok(None);
        };
        let state = await_step(process, address, Step::Unwanted)?;
        let mut lister = Self {
            process,
            address,
            state,
        };
        let scanner = std::process::id().to_le_bytes();
        (process.write(address + SCANNER_OFFSET, &scanner)).map_err(cannot_reach)?;
        lister.set_step(Step::Wanted)?;
        if lister.state.ending_thread == 0 {
            lister.start_thread()?;
        }
        lister.state = await_step(process, address, Step::Locked)?;
        Ok(Some(lister))
    }

    /// The thread that holds the locks, and that must not be suspended.
    pub(super) fn thread(&self) -> u32 {
        self.state.listing_thread
    }

    /// Has the hook list the heaps' entries.
    pub(super) fn list(&self) -> Result<()> {
        self.set_step(Step::MayList)?;
        await_step(self.process, self.address, Step::Listed).map(drop)
    }

    /// The ID of the thread that waits to end the process, if one does, and the registers that the
    /// program had left it with. What it has held since is the hook's.
    pub(super) fn ending_thread(&self) -> Option<(u32, Context)> {
        let (state, machine) = (&self.state, self.process.machine());
        let context = Context {
            general: user_regs(machine, &[], state.program_counter, state.stack_pointer),
            vector: state.preserved_registers.to_vec(),
        };
        (state.ending_thread != 0).then_some((state.ending_thread, context))
    }

    /// An address in each allocation that is no part of the program: the memory that the hook shares, and
    /// the stack of the listing thread if that was started only for this.
    pub(super) fn own_memory(&self) -> Vec<u64> {
        let state = &self.state;
        let stack = (self.thread() != state.ending_thread).then_some(state.listing_stack);
        Vec::from_iter(stack.into_iter().chain([state.shared_memory]))
    }

    fn start_thread(&self) -> Result<()> {
        // SAFETY: the function is never called in this process, and the handle is new.
        let thread = unsafe {
            let function = self.state.thread_function as usize;
            owned(CreateRemoteThread(
                self.process.raw(),
                ptr::null(),
                0,
                std::mem::transmute::<usize, LPTHREAD_START_ROUTINE>(function),
                ptr::null(),
                0,
                ptr::null_mut(),
            ))
        };
        thread
            .map(drop)
            .ok_or_else(|| cannot_reach(io::Error::last_os_error()))
    }

    fn set_step(&self, step: Step) -> Result<()> {
        let bytes = (step as u32).to_le_bytes();
        (self.process.write(self.address + STEP_OFFSET, &bytes)).map_err(cannot_reach)
    }
}

impl Drop for HeapLister<'_> {
    fn drop(&mut self) {
        let state = read_state(self.process, self.address);
        let was_heard = state.is_ok_and(|state| state.step != Step::Wanted as u32);
        // It fails only if the process has ended.
        let _ = self.set_step(if was_heard {
            Step::Done
        } else {
            Step::Unwanted
        });
    }
}

/// The address of the hook's `struct lister`, which is among its variables.
fn find_state(process: &ProcessHandle, modules: &[Mapping]) -> Option<u64> {
    let base = modules.iter().find(|it| is_hook(&it.path))?.range.start.0;
    let regions = process.regions_from(base);
    let of_hook = regions.take_while(|region| region.allocation() == base);
    of_hook.filter(|it| it.is_writable()).find_map(|region| {
        let range = region.range();
        let bytes = process.read_exactly(range.start, (range.end - range.start) as usize);
        Some(range.start + memchr::memmem::find(&bytes.ok()?, MAGIC)? as u64)
    })
}

fn read_state(process: &ProcessHandle, address: u64) -> Result<State> {
    let bytes = process.read_exactly(address, 2 * size_of::<State>());
    State::read(&mut Cursor::new(bytes.map_err(cannot_reach)?))
        .map_err(|_| Error::malformed("the program has overwritten the heap hook's variables"))
}

fn await_step(process: &ProcessHandle, address: u64, step: Step) -> Result<State> {
    let start = Instant::now();
    // The hook writes the step last, so the other fields are read once more after it.
    while read_state(process, address)?.step != step as u32 {
        if start.elapsed() > LONGEST_WAIT {
            let cause =
                "its heaps cannot be listed: one of its threads keeps a heap or the loader locked";
            return Err(Error::new(ErrorKind::Io, cause));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    read_state(process, address)
}

fn cannot_reach(error: io::Error) -> Error {
    Error::io("reach the heap hook in it", error)
}
