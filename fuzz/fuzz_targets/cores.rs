//! What the targets for cores share. A core is too large and too empty to mutate as it is, so the
//! input is a list of changes to a real one. Run them with `-len_control=0`.

use std::ops::Range;

use gmonfix::files::Input;
use gmonfix::heap::Heap;
use gmonfix::image::{Binaries, Search};
use gmonfix::leak::{Scan, Verdict};
use gmonfix::process::Process;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/cores");

#[allow(dead_code, reason = "each target changes one part")]
pub enum Part {
    Headers,
    Data,
}

pub struct Sample {
    bytes: Vec<u8>,
    word: usize,
    /// The offsets of the words that are worth changing.
    places: Vec<usize>,
}

impl Sample {
    pub fn new(name: &str, part: Part) -> Self {
        let input = Input::open(format!("{SAMPLES}/{name}.core.zst")).unwrap();
        let mut sample = Self {
            bytes: input.bytes().to_vec(),
            word: 4 * usize::from(input.bytes()[4]),
            places: Vec::new(),
        };
        let (notes, writable) = sample.segments();
        let ranges = match part {
            Part::Headers => Vec::from_iter(std::iter::once(0..notes.end)),
            Part::Data => writable,
        };
        let places = (ranges.into_iter()).flat_map(|range| range.step_by(sample.word));
        // Counts, sizes and addresses, and not text or the free pattern.
        let is_telling = |&at: &usize| (1..1 << 47).contains(&sample.read(at));
        sample.places = places.filter(|&at| at < 1024 || is_telling(&at)).collect();
        sample
    }

    /// Where the notes and the writable segments are in the file.
    fn segments(&self) -> (Range<usize>, Vec<Range<usize>>) {
        let (table, size, flags) = if self.word == 8 {
            (64, 56, 4)
        } else {
            (52, 32, 24)
        };
        let entries = (0..usize::from(self.bytes[table - 8])).map(|index| table + index * size);
        let range = |entry| {
            let start = self.read(entry + self.word) as usize;
            start..start + self.read(entry + 4 * self.word) as usize
        };
        let writable = entries.filter(|entry| self.bytes[entry + flags] & 2 != 0);
        (range(table), writable.map(range).collect())
    }

    fn read(&self, place: usize) -> u64 {
        let bytes = self.bytes[place..][..self.word].iter();
        bytes.rfold(0, |word, &byte| word << 8 | u64::from(byte))
    }

    /// Every eight bytes of `changes` say where to change what.
    pub fn changed(&self, changes: &[u8]) -> Vec<u8> {
        let (mut bytes, mut length) = (self.bytes.clone(), self.bytes.len());
        let last = length - self.word;
        let place = |number: u32| self.places[number as usize % self.places.len()];
        for &[a, b, c, how, e, f, g, h] in changes.as_chunks().0 {
            let at = place(u32::from_le_bytes([a, b, c, 0])) + usize::from(how >> 7) * self.word;
            let at = at.min(last);
            let number = u32::from_le_bytes([e, f, g, h]);
            let value = match how % 8 {
                0 => u64::from(number),
                1 => u64::from(e),
                2 => u64::from(e).wrapping_neg(),
                3 => self.read(at) ^ 1 << (e % 64),
                4 => self.read(at).wrapping_add_signed(i64::from(e as i8) * 8),
                5 => self.read(place(number)),
                6 => u64::from(number) << 32,
                _ if how == u8::MAX => {
                    length = at;
                    continue;
                }
                _ => 0,
            };
            bytes[at..][..self.word].copy_from_slice(&value.to_le_bytes()[..self.word]);
        }
        bytes.truncate(length);
        bytes
    }
}

thread_local! {
    /// The sysroot keeps a core's paths away from the system's files.
    static BINARIES: Binaries = {
        let mut search = Search::default();
        search.search_dirs.push(SAMPLES.into());
        search.sysroot = Some(SAMPLES.into());
        Binaries::open(search).unwrap()
    };
}

/// Does all that the commands do. The different views of one scan must agree.
pub fn scan(bytes: Vec<u8>) {
    let Ok(process) = Input::from_bytes("fuzz", bytes).and_then(Process::from_input) else {
        return;
    };
    BINARIES.with(|binaries| {
        let Ok(heap) = Heap::verify(&process, binaries) else {
            return;
        };
        let scan = Scan::new(&heap);
        let blocks = Verdict::ALL.map(|verdict| scan.total(verdict).blocks);
        let live = heap.histogram().into_iter().map(|class| class.tally.blocks);
        assert_eq!(blocks.iter().sum::<u64>(), live.sum::<u64>());
        let grouped = scan
            .leaks()
            .list
            .into_iter()
            .map(|group| group.tally.blocks);
        assert_eq!(blocks[1..].iter().sum::<u64>(), grouped.sum::<u64>());
        let in_use = blocks[0] + blocks[1];
        let owned = scan.owners().iter().map(|owner| owner.tally.blocks);
        assert_eq!(owned.sum::<u64>(), in_use);
        let retained = scan.retained().tops.into_iter().map(|row| row.tally.blocks);
        assert_eq!(retained.sum::<u64>(), in_use);
        if let Some(leak) = scan.blocks().last() {
            assert_eq!(scan.why(leak.address).unwrap().verdict, Some(leak.verdict));
        }
    });
}
