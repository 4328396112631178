//! Runs a command with the heap hook in each of its processes, and answers what the hook asks.

mod dumps;
mod ledger;
mod program;
mod shared;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant, SystemTime};

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::Saved;
use super::binaries::Binaries;
use super::layout::Layout;
use super::recorder::make_folder;
use super::states::ProcessChange;
use super::system::HookedFamily;
use crate::process::Process;
use crate::unwind::Rule;
use crate::{Result, Warning};
use dumps::{Sums, dump_path};
use ledger::Ledger;
use program::HookedProgram;
use shared::{Chunk, ModuleAnswer, Question, Request, Shared};

/// How long requests are answered between two looks at the processes.
const ROUND: Duration = Duration::from_millis(5);
/// Many processes take long to look at, so the pause after that is so many times as long, up to a limit.
const PAUSE_PER_LOOK: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// A hook in a sandbox cannot ring. Its requests come close together, so for a round after each the
/// recorder looks this often.
const SHORT_WAIT: Duration = Duration::from_micros(100);

/// Notes the size and the stack of every block that a command's processes allocate.
///
/// It either writes heap profiles, or has each process scanned for leaks as it ends:
///
/// ```no_run
/// use std::process::Command;
/// use gmonfix::{heap::Heap, image::Binaries, leak::Scan, record::HeapRecorder};
///
/// let (mut recorder, binaries) = (HeapRecorder::for_scans(Command::new("./tests"))?, Binaries::default());
/// while !recorder.is_over() {
///     recorder.serve(&mut |process| {
///         let heap = Heap::walk(process, &binaries)?;
///         println!("{} groups of leaks", Scan::new(&heap).leaks().list.len());
///         Ok(())
///     })?;
/// }
/// assert!(recorder.warnings().is_empty(), "some process was not scanned");
/// # Ok::<(), gmonfix::Error>(())
/// ```
///
/// It must stay on the thread that made it. Once it is dropped, the processes go on and nothing is noted.
pub struct HeapRecorder {
    /// It is dropped first, since it may use the shared memory.
    family: HookedFamily,
    shared: Shared,
    binaries: Binaries,
    /// The programs that are running, by the hook's numbers for them.
    programs: IndexMap<u32, HookedProgram, RandomState>,
    /// The layout of each program that an `exec` has started. The child of a fork may outlive it.
    layouts: HashMap<u32, Rc<RefCell<Layout>>>,
    ledger: Ledger,
    next_look: Instant,
    /// Where the profiles go. With none, the processes are scanned.
    folder: Option<PathBuf>,
    /// What tells this recording from others in the same folder.
    number: u64,
    stems: HashSet<PathBuf>,
    profiles: Vec<PathBuf>,
    gaps: Vec<Warning>,
    /// The first failure to write a profile that has not been reported.
    failure: Result<()>,
}

/// Scans the snapshot of a process. A failure means that the process has gone unchecked.
type Scanner<'a> = dyn FnMut(&Process) -> Result<()> + 'a;

impl HeapRecorder {
    /// Starts `command`, each of whose processes will wait at its end for a scan.
    pub fn for_scans(command: Command) -> Result<Self> {
        Self::launch(command, None)
    }

    /// Starts `command`. Each of its programs leaves a series of profiles in `folder`, which is made if
    /// need be: `NAME.PID.0001.heap.pb.gz` and so on.
    pub fn for_profiles(command: Command, folder: impl Into<PathBuf>) -> Result<Self> {
        let folder = folder.into();
        make_folder(&folder)?;
        Self::launch(command, Some(folder))
    }

    fn launch(mut command: Command, folder: Option<PathBuf>) -> Result<Self> {
        let shared = Shared::new(folder.is_some())?;
        command.env(shared::VARIABLE, shared.memory.name());
        let name = Path::new(command.get_program())
            .file_name()
            .unwrap_or_default();
        let name = name.to_string_lossy().into_owned();
        let family = HookedFamily::launch(command, &shared.memory)?;
        let mut ledger = Ledger::default();
        ledger.see(family.first_process(), name);
        Ok(Self {
            family,
            shared,
            binaries: Binaries::default(),
            programs: IndexMap::default(),
            layouts: HashMap::default(),
            ledger,
            next_look: Instant::now(),
            folder,
            number: SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_nanos() as u64,
            stems: HashSet::default(),
            profiles: Vec::new(),
            gaps: Vec::new(),
            failure: Ok(()),
        })
    }

    /// The ID of the process that was started.
    pub fn process_id(&self) -> u32 {
        self.family.first_process()
    }

    /// How the command has ended. Others that it has started may still be running.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.family.exit_status()
    }

    /// Whether every process has ended.
    pub fn is_over(&self) -> bool {
        self.programs.is_empty() && self.family.has_ended()
    }

    /// Answers the processes for a few milliseconds, and gives `scan` a snapshot of each that ends and
    /// waits for that. It also writes the profiles that are due, and fails if it cannot. The recording can
    /// go on after that.
    pub fn serve(&mut self, scan: &mut Scanner<'_>) -> Result<()> {
        let (start, mut longest_wait) = (Instant::now(), ROUND);
        while let Some(left) = ROUND.checked_sub(start.elapsed()) {
            let seen = self.shared.bell().load(Acquire);
            for request in self.shared.requests() {
                let answer = self.answer(&request, scan).unwrap_or(0);
                (self.family).wake(request.index, self.shared.answer(request.index, answer));
                longest_wait = SHORT_WAIT;
            }
            self.family
                .wait(self.shared.bell(), seen, left.min(longest_wait));
        }
        if self.next_look <= Instant::now() {
            self.look_at_processes();
        }
        for position in 0..self.programs.len() {
            let sums = self.programs[position].sums.as_ref();
            if sums.is_some_and(|it| it.next_dump <= Instant::now()) {
                self.dump(position);
            }
        }
        std::mem::replace(&mut self.failure, Ok(()))
    }

    /// Notes which processes have come and gone, and finishes the programs of those that have ended.
    fn look_at_processes(&mut self) {
        let start = Instant::now();
        for change in self.family.changes() {
            match change {
                ProcessChange::Running { process, program } => self.ledger.see(process, program),
                ProcessChange::Ended { process, signal } => self.ledger.end(process, signal),
            }
        }
        self.next_look = Instant::now() + (start.elapsed() * PAUSE_PER_LOOK).min(LONGEST_PAUSE);
        for position in (0..self.programs.len()).rev() {
            let program = &self.programs[position];
            if program.system.has_ended() {
                self.ledger.end(program.process, None);
                self.finish(position);
            }
        }
    }

    /// Gives `scan` a snapshot of each process that is still running, such as a daemon.
    pub fn scan_running(&mut self, scan: &mut Scanner<'_>) {
        self.look_at_processes();
        for process in Vec::from_iter(self.ledger.running.keys().copied()) {
            self.scan(process, None, scan);
        }
    }

    /// Writes a profile of each program that is still running. The recording can go on.
    pub fn save(&mut self) -> Result<Saved> {
        (0..self.programs.len()).for_each(|position| self.dump(position));
        std::mem::replace(&mut self.failure, Ok(()))?;
        Ok(Saved {
            profiles: self.profiles.clone(),
            warnings: self.warnings(),
        })
    }

    /// Which processes have gone unchecked so far, and why.
    pub fn warnings(&self) -> Vec<Warning> {
        [self.ledger.warnings(), self.gaps.clone()].concat()
    }

    /// Does what `request` asks for, and returns its answer, if it has one.
    fn answer(&mut self, request: &Request, scan: &mut Scanner<'_>) -> Option<u64> {
        let program = self.programs.get_mut(&request.program);
        match *request.question.as_ref()? {
            Question::Start {
                header,
                first_program,
            } => {
                return self
                    .start(request, header, first_program)
                    .map(Chunk::offset);
            }
            Question::Rule {
                address,
                pointers,
                is_interrupted,
            } => {
                let (binaries, family) = (&mut self.binaries, &self.family);
                let found = program
                    .map(|it| it.rule_at(address, pointers, is_interrupted, binaries, family));
                let (rule, name, module) =
                    found.unwrap_or((Rule::NoFrame, 0, ModuleAnswer::default()));
                self.shared.set_rule(request.index, name, rule, &module);
            }
            ref question @ (Question::ChunkOfLinks | Question::ChunkOfSums) => {
                let (sums, chunk) = (program?.sums.as_mut()?, self.shared.take_chunk()?);
                match question {
                    Question::ChunkOfLinks => sums.link_chunks.push(chunk),
                    _ => sums.sum_chunks.push(chunk),
                }
                return Some(chunk.offset());
            }
            Question::Mapping(address) => return program?.start_of_mapping(address, &self.family),
            Question::End { in_stack } => {
                // Two threads may end a process at once.
                let process =
                    Some(program?.process).filter(|it| self.ledger.running.contains_key(it))?;
                self.scan(process, Some((request.program, in_stack)), scan);
            }
            Question::EmptyEnd => _ = self.ledger.settle(request.process),
            Question::ChildEnded { child, status } => {
                /// A wait status has the number of a fatal signal in these bits.
                const SIGNAL_MASK: u32 = 0x7f;
                let signal = Some((status & SIGNAL_MASK).cast_signed()).filter(|&it| it != 0);
                // The IDs of a container are not ours.
                if program.is_none_or(|it| it.process == it.system.own_id()) {
                    self.ledger.end(child, signal);
                }
            }
            Question::HookChild(child) => return Some(self.family.hook_child(child).into()),
        }
        None
    }

    /// Starts the program of `request`, whose hook is at `header`. Returns where it is to keep its totals.
    fn start(&mut self, request: &Request, header: u64, first_program: u32) -> Option<Chunk> {
        let first_program = if first_program == 0 {
            request.program
        } else {
            first_program
        };
        let layout = Rc::clone(self.layouts.entry(first_program).or_default());
        let family = &mut self.family;
        let mut program =
            HookedProgram::find(request.program, request.process, header, layout, family)?;
        if let Some(before_exec) = self
            .programs
            .values()
            .position(|it| it.process == program.process)
        {
            self.finish(before_exec);
        }
        self.ledger.start(program.process, program.name());
        if let Some(folder) = &self.folder {
            let name = format!("{}.{}", program.name(), program.process);
            let later = (2..).map(|number| format!("{name}-{number}"));
            let mut stems = std::iter::once(name.clone())
                .chain(later)
                .map(|it| folder.join(it));
            let stem =
                stems.find(|it| !dump_path(it, 1).exists() && self.stems.insert(it.clone()))?;
            program.sums = self
                .shared
                .take_chunk()
                .map(|totals| Sums::new(totals, stem));
            match &program.sums {
                _ if !program.is_readable(header) => {
                    self.ledger.fail(
                        program.process,
                        "we may not read its memory; run as root".into(),
                    );
                }
                Some(_) => _ = self.ledger.settle(program.process),
                None => self
                    .ledger
                    .fail(program.process, "the recorder's memory is full".into()),
            }
        }
        let totals = program.sums.as_ref().map(|sums| sums.totals);
        self.programs.insert(request.program, program);
        totals
    }

    /// Has `process` scanned. If it is `ending`, that has the number of its program, and an address on the
    /// stack of the thread that ends it.
    fn scan(&mut self, process: u32, ending: Option<(u32, u64)>, scan: &mut Scanner<'_>) {
        let scanned = Process::attach(process).and_then(|mut snapshot| {
            let name = self.ledger.running.get(&process).map_or("", |it| it);
            snapshot.mark_as_of_command(name);
            if let Some((number, in_stack)) = ending {
                self.programs[&number].undo_exit(
                    &mut snapshot,
                    in_stack,
                    &mut self.binaries,
                    &self.family,
                );
            }
            scan(&snapshot)
        });
        match scanned {
            Ok(()) => _ = self.ledger.settle(process),
            Err(error) => self.ledger.fail(process, error.to_string()),
        }
    }

    /// Writes the next profile of the program at `position`, if it keeps sums.
    fn dump(&mut self, position: usize) {
        let program = &mut self.programs[position];
        let Some(sums) = &mut program.sums else {
            return;
        };
        let mappings = program
            .layout
            .borrow()
            .mappings(program.executable.as_deref());
        match sums.dump(&self.shared, &mappings, self.number) {
            Ok(path) => self.profiles.push(path),
            Err(error) if self.failure.is_ok() => self.failure = Err(error),
            Err(_) => {}
        }
    }

    /// Writes the last profile of the program at `position`, which has ended, and frees what it had.
    fn finish(&mut self, position: usize) {
        let sums = self.programs[position].sums.as_ref();
        let has_allocated = sums.is_some_and(|it| !it.sum_chunks.is_empty());
        if has_allocated || self.programs[position].process == self.process_id() {
            self.dump(position);
        }
        let (_, program) = self
            .programs
            .swap_remove_index(position)
            .expect("it is running");
        if program.system.has_ended() && program.process == program.system.own_id() {
            self.shared.abandon_requests(program.process);
        }
        if let Some(sums) = program.sums {
            self.gaps.extend(sums.warning(&self.shared));
            self.shared.return_chunks(sums.chunks());
        }
    }
}
