//! A core is too large and too empty to mutate as it is, so an input is a list of changes to a real one.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use gmonfix::files::Input;
use gmonfix::process::Process;
use object::elf::{FileHeader32, FileHeader64, PF_W, PT_NOTE};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{FileKind, LittleEndian};

use crate::files::{sample, scratch};

const PAGE: usize = 4096;
/// Counts, sizes and addresses are below this. Text and the patterns of freed memory are not.
const USER_SPACE_END: u64 = 1 << 47;

/// The part of a core that an input changes.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    HeadersAndNotes,
    WritableMemory,
}

pub struct CoreSample {
    bytes: Vec<u8>,
    word_size: usize,
    /// The offsets of the words that are worth changing.
    places: Vec<usize>,
    /// A sparse copy, which is changed in place. That is far faster than a new copy for each input.
    file: File,
    path: PathBuf,
}

impl CoreSample {
    pub fn new(name: &str, part: Part) -> Self {
        let input = Input::open(sample(&format!("cores/{name}.core.zst"))).unwrap();
        let bytes = input.bytes().to_vec();
        let (word_size, ranges) = match FileKind::parse(&*bytes).unwrap() {
            FileKind::Elf32 => (4, ranges_of::<FileHeader32<_>>(&bytes, part)),
            _ => (8, ranges_of::<FileHeader64<_>>(&bytes, part)),
        };
        let path = scratch(name);
        let mut core = Self {
            file: File::create(&path).unwrap(),
            path,
            bytes,
            word_size,
            places: Vec::new(),
        };
        for place in ranges
            .into_iter()
            .flat_map(|range| range.step_by(word_size))
        {
            let word = core.word_at(place);
            if word != 0 && (word < USER_SPACE_END || part == Part::HeadersAndNotes) {
                core.places.push(place);
            }
        }
        core.file.set_len(core.bytes.len() as u64).unwrap();
        for (index, page) in core.bytes.chunks(PAGE).enumerate() {
            if page.iter().any(|&byte| byte != 0) {
                core.write(index * PAGE, page);
            }
        }
        core
    }

    /// Calls `examine` on the process of the changed core, if that can still be opened. Every eight
    /// bytes of `changes` are one change: three for the place, one for its kind, and four for a number.
    pub fn with_changes(&self, changes: &[u8], examine: impl FnOnce(&Process)) {
        let mut changed = Vec::new();
        for &[a, b, c, kind, number @ ..] in changes.as_chunks::<8>().0 {
            // The kind's top bit picks the next word, which may be a null pointer or a zero count.
            let step = usize::from(kind >> 7) * self.word_size;
            let place = self.place(u32::from_le_bytes([a, b, c, 0])) + step;
            let place = place.min(self.bytes.len() - self.word_size);
            let word = self.changed_word(place, kind, u32::from_le_bytes(number));
            self.write(place, &word.to_le_bytes()[..self.word_size]);
            changed.push(place);
        }
        if let Ok(process) = Process::open(&self.path) {
            examine(&process);
        }
        for place in changed {
            self.write(place, &self.bytes[place..][..self.word_size]);
        }
    }

    fn changed_word(&self, place: usize, kind: u8, number: u32) -> u64 {
        let (old, small) = (self.word_at(place), number as u8);
        match kind % 8 {
            0 => u64::from(number),
            1 => u64::from(small),
            2 => u64::from(small).wrapping_neg(),
            3 => old ^ 1 << (small % 64),
            4 => old.wrapping_add_signed(i64::from(small as i8) * 8),
            5 => self.word_at(self.place(number)),
            6 => u64::from(number) << 32,
            _ => 0,
        }
    }

    fn place(&self, number: u32) -> usize {
        self.places[number as usize % self.places.len()]
    }

    fn word_at(&self, place: usize) -> u64 {
        let bytes = self.bytes[place..][..self.word_size].iter();
        bytes.rfold(0, |word, &byte| word << 8 | u64::from(byte))
    }

    fn write(&self, place: usize, bytes: &[u8]) {
        self.file.write_all_at(bytes, place as u64).unwrap();
    }
}

/// Where `part` is in the file.
fn ranges_of<Header>(core: &[u8], part: Part) -> Vec<Range<usize>>
where
    Header: FileHeader<Endian = LittleEndian>,
{
    let header = Header::parse(core).unwrap();
    let mut ranges = Vec::new();
    for segment in header.program_headers(LittleEndian, core).unwrap() {
        let (start, size) = segment.file_range(LittleEndian);
        let end = (start + size) as usize;
        match part {
            Part::HeadersAndNotes if segment.p_type(LittleEndian) == PT_NOTE => ranges.push(0..end),
            Part::WritableMemory if segment.p_flags(LittleEndian).contains(PF_W) => {
                ranges.push(start as usize..end);
            }
            _ => {}
        }
    }
    ranges
}
