//! The recorder's side of the memory that it shares with the heap hook. `runtime/heap/shared.h` describes it.
//!
//! Any process of the command can write there, so no offset is taken from it.

use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::Result;
use crate::record::system::{HookedFamily, SharedMemory};
use crate::unwind::{Base, Location, Rule, StepKind};

/// The variable that tells the hook where the memory is.
pub(super) const VARIABLE: &str = "GMONFIX_HEAP";
const MAGIC: u32 = 0x3168_6d67;

// Sizes and positions are in words of 32 bits.
const WORD_SIZE: usize = 4;
const REQUEST_COUNT: usize = 128;
const REQUEST_WORDS: usize = 1024;
const CHUNK_WORDS: usize = 4096;
const FIRST_CHUNK: usize = ((REQUEST_COUNT + 1) * REQUEST_WORDS).div_ceil(CHUNK_WORDS);
// `struct shared`.
const BELL: usize = 5;
const OWNERS: usize = 32;
const STATES: usize = OWNERS + REQUEST_COUNT;
// `struct request`.
const ARGUMENTS: usize = 2;
const ANSWER: usize = 10;
const RULE: usize = 12;
const TEXT: usize = 32;
// `enum request_state`.
const IDLE: u32 = 0;
const ASKED: u32 = 1;
const ANSWERED: u32 = 2;

/// The most bytes that are cleared of a new block: where a scan is sure to come, and where it is not.
const CLEARED_FOR_SCANS: u32 = 64 << 10;
const CLEARED_OTHERWISE: u32 = 256;

pub(super) struct Shared {
    pub memory: SharedMemory,
    next_chunk: usize,
    returned_chunks: Vec<Chunk>,
}

/// A piece of the memory in which one thread keeps records.
#[derive(Clone, Copy)]
pub(super) struct Chunk(usize);

/// What a process is waiting for.
pub(super) struct Request {
    pub index: usize,
    /// The ID that the process has for itself.
    pub process: u32,
    pub program: u32,
    /// `None` if the request is damaged.
    pub question: Option<Question>,
}

/// `enum question`, with its arguments.
pub(super) enum Question {
    /// `first_program` is zero, but in the child of a fork.
    Start {
        header: u64,
        first_program: u32,
    },
    Rule {
        address: u64,
        pointers: [u64; 2],
        is_interrupted: bool,
    },
    ChunkOfLinks,
    ChunkOfSums,
    Mapping(u64),
    End {
        in_stack: u64,
    },
    EmptyEnd,
    ChildEnded {
        child: u32,
        status: u32,
    },
    HookChild(u32),
}

/// The module of an address.
#[derive(Default)]
pub(super) struct ModuleAnswer {
    pub start: u64,
    pub size: u64,
    /// Its start in a profile.
    pub name: u64,
    pub text: Rc<str>,
}

impl Shared {
    /// Memory for a hook that either `keeps_sums`, or waits for a scan at the end of each process.
    pub(super) fn new(keeps_sums: bool) -> Result<Self> {
        let size_of_requests = FIRST_CHUNK * CHUNK_WORDS * WORD_SIZE;
        let memory = SharedMemory::new(if keeps_sums {
            HookedFamily::SHARED_SIZE
        } else {
            size_of_requests
        })?;
        let chunks = (memory.words().len() / CHUNK_WORDS) as u32;
        let cleared = if keeps_sums {
            CLEARED_OTHERWISE
        } else {
            CLEARED_FOR_SCANS
        };
        store(
            memory.words(),
            [MAGIC, chunks, (!keeps_sums).into(), cleared],
        );
        Ok(Self {
            memory,
            next_chunk: FIRST_CHUNK,
            returned_chunks: Vec::new(),
        })
    }

    /// The word that changes with each request.
    pub(super) fn bell(&self) -> &AtomicU32 {
        &self.memory.words()[BELL]
    }

    /// The requests that have no answer yet.
    pub(super) fn requests(&self) -> Vec<Request> {
        let words = self.memory.words();
        let asked = (0..REQUEST_COUNT).filter(|index| words[STATES + index].load(Acquire) == ASKED);
        let requests = asked.map(|index| {
            let request = self.request(index);
            let arguments = [0, 1, 2, 3].map(|it| load_wide(request, ARGUMENTS + 2 * it));
            Request {
                index,
                process: words[OWNERS + index].load(Relaxed),
                program: request[1].load(Relaxed),
                question: Question::new(request[0].load(Relaxed), arguments),
            }
        });
        requests.collect()
    }

    /// Fills in the `rule` of a request, for an address that a profile calls `name`.
    pub(super) fn set_rule(&self, index: usize, name: u64, rule: Rule, module: &ModuleAnswer) {
        let request = self.request(index);
        let fits = module.text.len() <= (REQUEST_WORDS - TEXT) * WORD_SIZE;
        let text = if fits { module.text.as_bytes() } else { &[] };
        let place = [module.start, module.size, module.name]
            .into_iter()
            .flat_map(halves);
        let fields = halves(name).into_iter().chain(encode(rule)).chain(place);
        store(&request[RULE..], fields.chain([text.len() as u32]));
        let words = text.chunks(WORD_SIZE).map(|bytes| {
            bytes
                .iter()
                .rev()
                .fold(0, |word, &byte| word << 8 | u32::from(byte))
        });
        store(&request[TEXT..], words);
    }

    /// Answers a request, and returns the word that its thread is waiting on.
    pub(super) fn answer(&self, index: usize, answer: u64) -> &AtomicU32 {
        store(&self.request(index)[ANSWER..], halves(answer));
        let state = &self.memory.words()[STATES + index];
        state.store(ANSWERED, Release);
        state
    }

    /// Frees the requests that `process` was making when it was killed.
    pub(super) fn abandon_requests(&self, process: u32) {
        let words = self.memory.words();
        for index in (0..REQUEST_COUNT).filter(|it| words[OWNERS + it].load(Acquire) == process) {
            words[STATES + index].store(IDLE, Release);
            words[OWNERS + index].store(0, Release);
        }
    }

    /// A chunk of zeros, unless all are in use.
    pub(super) fn take_chunk(&mut self) -> Option<Chunk> {
        if let Some(chunk) = self.returned_chunks.pop() {
            store(self.words_of(chunk), std::iter::repeat(0));
            return Some(chunk);
        }
        let chunk = Chunk(self.next_chunk);
        (self.next_chunk < self.memory.words().len() / CHUNK_WORDS).then(|| {
            self.next_chunk += 1;
            chunk
        })
    }

    pub(super) fn return_chunks(&mut self, chunks: impl Iterator<Item = Chunk>) {
        self.returned_chunks.extend(chunks);
    }

    pub(super) fn words_of(&self, chunk: Chunk) -> &[AtomicU32] {
        &self.memory.words()[chunk.0 * CHUNK_WORDS..][..CHUNK_WORDS]
    }

    fn request(&self, index: usize) -> &[AtomicU32] {
        &self.memory.words()[(index + 1) * REQUEST_WORDS..][..REQUEST_WORDS]
    }
}

impl Chunk {
    /// Where it starts, in bytes.
    pub(super) fn offset(self) -> u64 {
        (self.0 * CHUNK_WORDS * WORD_SIZE) as u64
    }
}

impl Question {
    fn new(number: u32, [first, second, third, fourth]: [u64; 4]) -> Option<Self> {
        Some(match number {
            1 => Self::Start {
                header: first,
                first_program: second as u32,
            },
            2 => Self::Rule {
                address: first,
                pointers: [second, third],
                is_interrupted: fourth != 0,
            },
            3 => Self::ChunkOfLinks,
            4 => Self::ChunkOfSums,
            5 => Self::Mapping(first),
            6 => Self::End { in_stack: first },
            7 => Self::EmptyEnd,
            8 => Self::ChildEnded {
                child: first as u32,
                status: second as u32,
            },
            9 => Self::HookChild(first as u32),
            _ => return None,
        })
    }
}

/// `struct rule`, from its offsets on.
fn encode(rule: Rule) -> [u32; 4] {
    const NO_BASE: u8 = 3;
    let caller = match rule {
        Rule::NoFrame => return [0; 4],
        Rule::Lost => return [0, 0, 0, 1],
        Rule::Root => return [0, 0, 0, 2],
        Rule::Caller(caller) => caller,
    };
    let kind = match caller.kind {
        StepKind::Direct => 3,
        StepKind::Guess => 4,
        StepKind::Indirect => 5,
        StepKind::Signal => 6,
    };
    let locations = [
        Some(caller.frame_address),
        Some(caller.return_address),
        caller.frame_pointer,
    ];
    let [frame, returned, saved] = locations.map(|location| match location {
        Some(Location(Base::StackPointer, offset)) => (0, offset.cast_unsigned()),
        Some(Location(Base::FramePointer, offset)) => (1, offset.cast_unsigned()),
        Some(Location(Base::FrameAddress, offset)) => (2, offset.cast_unsigned()),
        None => (NO_BASE, 0),
    });
    [
        frame.1,
        returned.1,
        saved.1,
        u32::from_le_bytes([kind, frame.0, returned.0, saved.0]),
    ]
}

/// The number of 64 bits at `position`, which a thread may be adding to.
pub(super) fn load_wide(words: &[AtomicU32], position: usize) -> u64 {
    let half = |offset: usize| u64::from(words[position + offset].load(Acquire));
    let (high, low) = (half(1), half(0));
    match half(1) {
        same if same == high => high << 32 | low,
        carried => carried << 32,
    }
}

fn halves(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

fn store(words: &[AtomicU32], values: impl IntoIterator<Item = u32>) {
    for (word, value) in words.iter().zip(values) {
        word.store(value, Relaxed);
    }
}
