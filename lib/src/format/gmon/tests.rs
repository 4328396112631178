use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::ErrorKind;
use crate::address::{Endian, RuntimeAddress, Shift, Width, Word};

/// Quick, and the same on every run.
pub(crate) fn seeded() -> Config {
    Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Builds a file field by field, without the code under test.
pub(crate) struct File {
    word: Word,
    pub bytes: Vec<u8>,
}

impl File {
    pub(crate) fn new(word: Word) -> Self {
        Self {
            word,
            bytes: Vec::new(),
        }
    }

    fn int(&mut self, size: usize, value: u64) -> &mut Self {
        match self.word.endian {
            Endian::Little => self.bytes.extend(&value.to_le_bytes()[..size]),
            Endian::Big => self.bytes.extend(&value.to_be_bytes()[8 - size..]),
        }
        self
    }

    fn words(&mut self, values: &[u64]) -> &mut Self {
        let size = self.word.width.bytes();
        values
            .iter()
            .fold(self, |file, &value| file.int(size, value))
    }

    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend(bytes);
        self
    }

    fn bins(&mut self, bins: &[u16]) -> &mut Self {
        bins.iter().fold(self, |file, &bin| file.int(2, bin.into()))
    }

    fn gnu_header(&mut self, version: u64) -> &mut Self {
        self.raw(b"gmon").int(4, version).raw(b"spare bytes.")
    }

    fn gnu_histogram(&mut self, low: u64, bins: &[u16]) -> &mut Self {
        let length = bins.len() as u64;
        self.words(&[low, low + 4 * length])
            .int(4, length)
            .int(4, 100)
            .raw(&Histogram::SECONDS)
            .bins(bins)
    }

    /// One histogram of four-byte bins from `low`, and arcs of `[from, to, count]`.
    pub(crate) fn profile(
        mut self,
        dialect: Dialect,
        low: u64,
        bins: &[u16],
        arcs: &[[u64; 3]],
    ) -> Vec<u8> {
        let (length, header) = (bins.len() as u64, 2 * self.word.width.bytes() as u64 + 4);
        let bounds = [low, low + 4 * length];
        match dialect {
            Dialect::Bsd => self.words(&bounds).int(4, header + 2 * length).bins(bins),
            Dialect::Bsd44 => {
                self.words(&bounds)
                    .int(4, header + 20 + 2 * length)
                    .int(4, 0x51879)
                    .int(4, 100);
                self.raw(b"stackgarbage").bins(bins)
            }
            Dialect::Gnu => self.gnu_header(1).int(1, 0).gnu_histogram(low, bins),
            Dialect::Shobj => self
                .gnu_header(0x1ffff)
                .int(4, 0)
                .gnu_histogram(low, bins)
                .int(4, 1)
                .int(4, arcs.len() as u64),
        };
        for arc in arcs {
            match dialect {
                Dialect::Bsd | Dialect::Bsd44 => self.words(arc),
                Dialect::Gnu => self.int(1, 1).words(&arc[..2]).int(4, arc[2]),
                Dialect::Shobj => self.words(&arc[..2]).int(4, arc[2]),
            };
        }
        if dialect == Dialect::Shobj {
            self.raw(&[0; 37]);
        }
        self.bytes
    }
}

pub(crate) fn written(gmon: &Gmon<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    gmon.write(&mut bytes).unwrap();
    bytes
}

pub(crate) fn any_word() -> impl Strategy<Value = Word> {
    prop::sample::select(&Word::ALL[..])
}

pub(crate) fn any_arcs() -> impl Strategy<Value = Vec<[u64; 3]>> {
    prop::collection::vec([0x1000..0x1010_u64, 0x2000..0x2004_u64, 1..1 << 32], 0..20)
}

const DIALECTS: [Dialect; 4] = [Dialect::Bsd44, Dialect::Bsd, Dialect::Gnu, Dialect::Shobj];
const X64: Word = Word::ALL[0];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_dialect_is_detected_and_written_back_unchanged(
        dialect in prop::sample::select(&DIALECTS[..]),
        word in any_word(),
        low in 0x400..0x3fff_0000_u64,
        bins in prop::collection::vec(any::<u16>(), 8..200),
        arcs in any_arcs(),
    ) {
        let bytes = File::new(word).profile(dialect, low * 4, &bins, &arcs);
        let gmon = Gmon::parse(&bytes, None).unwrap();
        prop_assert_eq!((gmon.dialect, gmon.word), (dialect, word));
        prop_assert_eq!(gmon.samples(), bins.iter().map(|&bin| u64::from(bin)).sum::<u64>());
        let hits: Vec<_> = bins.iter().copied().enumerate().filter(|hit| hit.1 != 0).collect();
        prop_assert_eq!(gmon.histograms[0].hits().collect::<Vec<_>>(), hits);
        prop_assert_eq!(gmon.arcs.iter().map(|arc| [arc.from.0, arc.to.0, arc.count]).collect::<Vec<_>>(), arcs);
        prop_assert_eq!(&written(&gmon), &bytes);
    }

    #[test]
    fn gnu_records_keep_their_order(word in any_word(), tags in prop::collection::vec(0..3_u64, 1..12)) {
        let mut file = File::new(word);
        file.gnu_header(1);
        for (index, &tag) in tags.iter().enumerate() {
            let address = 0x40_1234 + 0x100 * index as u64;
            match tag {
                0 => file.int(1, 0).gnu_histogram(address, &[1, 0, 2]),
                1 => file.int(1, 1).words(&[address, address + 8]).int(4, 7),
                _ => file.int(1, 2).int(4, 2).words(&[address, 5, address + 4, 6]),
            };
        }
        let gmon = Gmon::parse(&file.bytes, Some(word)).unwrap();
        let records = |tag| tags.iter().filter(|&&known| known == tag).count();
        prop_assert_eq!([gmon.histograms.len(), gmon.arcs.len(), gmon.blocks.len()], [0, 1, 2].map(records));
        prop_assert_eq!(&written(&gmon), &file.bytes);
    }
}

fn block_counts(bytes: &[u8]) -> Vec<(u64, u64)> {
    let gmon = Gmon::parse(bytes, None).unwrap();
    assert_eq!(written(&gmon), bytes);
    gmon.blocks()
        .map(|block| (block.address.0, block.count))
        .collect()
}

#[test]
fn glibc_writes_the_number_of_blocks_as_a_size_t() {
    let mut file = File::new(X64);
    file.gnu_header(1)
        .int(1, 0)
        .gnu_histogram(0x1000, &[1; 8])
        .int(1, 2)
        .words(&[1, 0x1004, 9]);
    assert_eq!(block_counts(&file.bytes), [(0x1004, 9)]);
}

#[test]
fn version_0_blocks_have_the_count_first_and_names_after() {
    let mut file = File::new(X64);
    file.gnu_header(0)
        .int(1, 2)
        .int(4, 1)
        .raw(b"a.c\0")
        .words(&[9, 0x1004])
        .raw(b"main\0a.c\0")
        .int(4, 12);
    assert_eq!(block_counts(&file.bytes), [(0x1004, 9)]);
}

#[test]
fn alphas_header_padding_is_not_two_bins() {
    let mut file = File::new(X64);
    file.words(&[0x1_2000_0000, 0x1_2000_0040])
        .int(4, 24 + 32)
        .raw(b"junk")
        .bins(&[1; 16]);
    let gmon = Gmon::parse(&file.bytes, None).unwrap();
    assert_eq!((gmon.samples(), gmon.histograms[0].bins()), (16, 16));
    assert_eq!(written(&gmon), file.bytes);
}

#[test]
fn a_cut_file_says_where_it_ends_and_keeps_its_whole_arcs() {
    for (dialect, word) in DIALECTS[..3]
        .iter()
        .flat_map(|&dialect| Word::ALL.map(|word| (dialect, word)))
    {
        let bytes = File::new(word).profile(
            dialect,
            0x40_1000,
            &[3; 64],
            &[[0x40_1010, 0x40_1020, 5]; 3],
        );
        let cut = &bytes[..bytes.len() - 3];
        let error = Gmon::parse(cut, None).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Truncated, "{dialect} {word}");
        assert!(
            error
                .to_string()
                .starts_with(&format!("byte {}: ", cut.len()))
        );
        let (gmon, _) = Gmon::salvage(cut, None).unwrap();
        assert_eq!((gmon.word, gmon.samples(), gmon.arcs.len()), (word, 192, 2));
    }
}

#[test]
fn a_huge_count_in_a_small_file_is_only_a_truncation() {
    let mut file = File::new(X64);
    file.gnu_header(1)
        .int(1, 2)
        .int(4, u32::MAX.into())
        .words(&[1, 2]);
    assert_eq!(
        Gmon::parse(&file.bytes, Some(X64)).unwrap_err().kind(),
        ErrorKind::Truncated
    );
}

#[test]
fn ld_profile_arcs_count_from_the_histogram_except_from_outside() {
    let word = Word {
        width: Width::Bits32,
        endian: Endian::Big,
    };
    let bytes = File::new(word).profile(Dialect::Shobj, 0x1000, &[0; 16], &[[0, 8, 1], [4, 8, 2]]);
    let mut gmon = Gmon::parse(&bytes, None).unwrap();
    gmon.make_arcs_absolute();
    assert_eq!(
        gmon.arcs
            .iter()
            .map(|arc| (arc.from.0, arc.to.0))
            .collect::<Vec<_>>(),
        [(0, 0x1008), (0x1004, 0x1008)]
    );
}

#[test]
fn a_header_whose_bins_only_roughly_fit_is_not_a_truncated_old_bsd_file() {
    let header = |span: u64| {
        let mut file = File::new(Word::ALL[1]);
        file.words(&[0x1000, 0x1000 + span]).int(4, 12 + 2_000_000);
        file.bins(&[0; 64]);
        file.bytes
    };
    assert!(is_gmon(&header(4_000_000)));
    assert!(!is_gmon(&header(4_010_000)));
}

#[test]
fn a_built_profile_holds_counts_that_overflow_their_records() {
    let mut gmon = Gmon::new(X64);
    let (caller, callee) = (RuntimeAddress(0x1004), RuntimeAddress(0x100c));
    gmon.add_histogram(RuntimeAddress(0x1000), 4, 100, &[0, 70_000, 3, 0])
        .unwrap();
    gmon.add_arc(caller, callee, 5_000_000_000).unwrap();
    let bytes = written(&gmon);
    let read = Gmon::parse(&bytes, None).unwrap();
    assert_eq!(read.samples(), 70_003);
    assert_eq!(read.histograms[0].high, RuntimeAddress(0x1010));
    let calls: u64 = read.arcs.iter().map(|arc| arc.count).sum();
    assert_eq!(calls, 5_000_000_000);
}

#[test]
fn a_built_profile_refuses_what_gprof_would() {
    let mut gmon = Gmon::new(Word::ALL[1]);
    let too_high = RuntimeAddress(1 << 32);
    assert!(gmon.add_arc(too_high, RuntimeAddress(4), 1).is_err());
    assert!(
        gmon.add_histogram(RuntimeAddress(0xffff_fffc), 4, 100, &[1, 1])
            .is_err()
    );
    gmon.add_histogram(RuntimeAddress(0x1000), 4, 100, &[1, 1])
        .unwrap();
    assert!(
        gmon.add_histogram(RuntimeAddress(0x1004), 4, 100, &[1, 1])
            .is_err()
    );
    assert!(
        gmon.add_histogram(RuntimeAddress(0x2000), 4, 1000, &[1, 1])
            .is_err()
    );
    assert_eq!(gmon.samples(), 2);
}

#[test]
fn shifting_leaves_the_relative_arcs_of_ld_profile_alone() {
    let file = |low| File::new(X64).profile(Dialect::Shobj, low, &[0; 16], &[[4, 8, 2]]);
    let bytes = file(0x5000);
    let shifted = Gmon::parse(&bytes, None).unwrap().shifted(Shift(0x4000));
    assert_eq!(written(&shifted), file(0x1000));
}
