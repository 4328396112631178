//! A program that has the heap hook: a process, from its start, a fork or an `exec` to its end or the next.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::dumps::Sums;
use super::shared::ModuleAnswer;
use crate::address::{AddressKind, CodeAddress, RuntimeAddress};
use crate::format::elf_core::Machine;
use crate::format::hook::describe_module;
use crate::process::{Memory, Process};
use crate::record::binaries::Binaries;
use crate::record::code_map::{CodeMap, Place};
use crate::record::layout::Layout;
use crate::record::system::{self, HookedFamily, Thread};
use crate::record::target::{Copies, LiveThread};
use crate::text::file_name;
use crate::unwind::{self, Code, Registers, Rule, Target};

/// The offset of `program` in `struct hook`.
const PROGRAM_IN_HEADER: u64 = 56;
/// The functions that end a process.
const EXITS: [&str; 4] = ["exit", "_exit", "_Exit", "quick_exit"];

pub(super) struct HookedProgram {
    pub process: u32,
    pub system: system::Process,
    pub executable: Option<String>,
    /// The children of its forks have its stacks, and so share this.
    pub layout: Rc<RefCell<Layout>>,
    pub sums: Option<Sums>,
    /// One of its threads, through which it is read. `None` if we may not read it.
    thread: Option<(Thread, Machine)>,
    code: CodeMap,
    /// The description of each module so far, by its start in the process and that in a profile.
    module_texts: HashMap<(u64, u64), Rc<str>>,
}

/// A thread of a snapshot that is being unwound. It has run on since, so only its code is as it was.
struct EndingThread<'a> {
    live: LiveThread<'a>,
    memory: &'a Memory,
    /// The registers of each frame so far.
    frames: Vec<Registers>,
}

impl HookedProgram {
    /// The program with this `number`, whose hook is at `header` in the process that calls itself `own_id`.
    pub(super) fn find(
        number: u32,
        own_id: u32,
        header: u64,
        layout: Rc<RefCell<Layout>>,
        family: &mut HookedFamily,
    ) -> Option<Self> {
        let is_it = |family: &HookedFamily, process: u32| {
            let mut found = [0; 4];
            family.thread_of(process).is_some_and(|(thread, _)| {
                thread.read(header.wrapping_add(PROGRAM_IN_HEADER), &mut found);
                u32::from_le_bytes(found) == number
            })
        };
        // In a container it has another ID, which other processes may have too.
        let process = if is_it(family, own_id) {
            own_id
        } else {
            let candidates = family.processes_called(own_id);
            let found = candidates.iter().find(|&&it| is_it(family, it));
            *found.or(candidates.first())?
        };
        let system = system::Process::open(process)?;
        let executable = system.executable();
        Some(Self {
            process,
            system,
            code: CodeMap::new(executable.clone()),
            executable,
            layout,
            sums: None,
            module_texts: HashMap::default(),
            thread: family.thread_of(process),
        })
    }

    /// The name of its executable, without the folders.
    pub(super) fn name(&self) -> &str {
        self.executable.as_deref().map_or("program", file_name)
    }

    /// The rule for the frame at `address`, whose stack pointer and frame pointer are `pointers`. With it
    /// come what a profile calls that address, and its module.
    pub(super) fn rule_at(
        &mut self,
        address: u64,
        pointers: [u64; 2],
        is_interrupted: bool,
        binaries: &mut Binaries,
        family: &HookedFamily,
    ) -> (Rule, u64, ModuleAnswer) {
        self.keep_thread_alive(pointers[0], family);
        let Some((thread, machine)) = &self.thread else {
            return (Rule::NoFrame, 0, ModuleAnswer::default());
        };
        // The hook has added one to such an address, so that it is named as a return address is.
        let frame = if is_interrupted {
            CodeAddress::new(address.wrapping_sub(1), AddressKind::Instruction)
        } else {
            CodeAddress::new(address, AddressKind::Return)
        };
        let mut copies = Copies::default();
        let mut target =
            LiveThread::new(thread, frame.address, &mut self.code, binaries, &mut copies);
        let rule = unwind::rule_at(frame, *machine, pointers, &mut target);
        self.code
            .end_sample([frame.address].into_iter(), thread, binaries);

        let mut layout = self.layout.borrow_mut();
        let Place::Binary(loaded, _) = self.code.place_of(frame.address) else {
            return (
                rule,
                layout.address_of_generated(address).0,
                ModuleAnswer::default(),
            );
        };
        let base = layout.address_in(loaded, loaded.base).0;
        let describe = || describe_module(&Vec::from_iter(loaded.binary.mappings_at(base))).into();
        let text = self.module_texts.entry((loaded.base, base));
        let module = ModuleAnswer {
            start: loaded.base,
            size: loaded.binary.header.size,
            name: base,
            text: Rc::clone(text.or_insert_with(describe)),
        };
        (rule, layout.address_in(loaded, address).0, module)
    }

    /// The start of the mapping that holds `address`.
    pub(super) fn start_of_mapping(&mut self, address: u64, family: &HookedFamily) -> Option<u64> {
        self.keep_thread_alive(address, family);
        let mappings = self.thread.as_ref()?.0.mappings().into_iter();
        let mut ranges = mappings.map(|it| it.range.start.0..it.range.end.0);
        Some(ranges.find(|range| range.contains(&address))?.start)
    }

    /// Takes the thread of `snapshot` that has `in_stack` among its innermost frames back to its call of
    /// `exit`. The frames beyond that lie where those of `main` were, and would keep its old pointers alive.
    pub(super) fn undo_exit(
        &mut self,
        snapshot: &mut Process,
        in_stack: u64,
        binaries: &mut Binaries,
        family: &HookedFamily,
    ) -> Option<()> {
        // On Windows the hook sees that call, and the snapshot has its registers.
        if snapshot.files.are_of_windows() {
            return None;
        }
        self.keep_thread_alive(in_stack, family);
        let (thread, machine) = self.thread.as_ref()?;
        let below = snapshot
            .threads
            .iter_mut()
            .filter(|it| it.stack_pointer <= in_stack);
        let ending = below.max_by_key(|it| it.stack_pointer)?;
        let registers = Registers::of_user_regs(*machine, &ending.general_registers)?;
        let mut copies = Copies::default();
        let innermost = RuntimeAddress(registers.program_counter);
        let live = LiveThread::new(thread, innermost, &mut self.code, binaries, &mut copies);
        let mut target = EndingThread {
            live,
            memory: &snapshot.memory,
            frames: Vec::new(),
        };
        let stack = unwind::unwind(registers, &mut target);
        let of_frames = target.frames;
        (self.code).end_sample(stack.frames.iter().map(|it| it.address), thread, binaries);
        let is_exit = |frame: &CodeAddress| {
            let symbol = self.code.symbol_at(frame.instruction());
            symbol.is_some_and(|it| EXITS.contains(&it.trim_start_matches("__GI_")))
        };
        let caller = of_frames.get(stack.frames.iter().rposition(is_exit)? + 1)?;
        ending.stack_pointer = caller.stack_pointer() + machine.red_zone();
        caller.write_preserved(&mut ending.general_registers);
        ending.vector_registers.fill(0);
        Some(())
    }

    /// Whether we may read its memory, of which `address` is a part.
    pub(super) fn is_readable(&self, address: u64) -> bool {
        (self.thread.as_ref()).is_some_and(|(thread, _)| thread.read(address, &mut [0]) > 0)
    }

    /// Takes another thread if `address` cannot be read through the present one, which may have ended.
    fn keep_thread_alive(&mut self, address: u64, family: &HookedFamily) {
        if !self.is_readable(address) {
            self.thread = family.thread_of(self.process);
        }
    }
}

impl Target for EndingThread<'_> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let saved = self.memory.bytes_at(address, bytes.len() as u64);
        (saved.len() == bytes.len()).then(|| bytes.copy_from_slice(saved))
    }

    fn code_at(&mut self, address: RuntimeAddress) -> Option<Code> {
        self.live.code_at(address)
    }

    fn see_frame(&mut self, registers: &Registers) {
        self.frames.push(registers.clone());
    }
}
