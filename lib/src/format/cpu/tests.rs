use proptest::prelude::*;

use super::*;
use crate::ErrorKind;
use crate::address::{Endian, RuntimeAddress, Shift, Width, Word};
use crate::files::Input;
use crate::format::gmon::tests::seeded;
use crate::format::maps::Mapping;
use crate::format::maps::tests::any_mapping;

const I386: Word = Word {
    width: Width::Bits32,
    endian: Endian::Little,
};

/// The bytes of `words`, encoded without the code under test.
fn encoded(words: &[u64], word: Word) -> Vec<u8> {
    let size = word.width.bytes();
    let encode = |value: &u64| match word.endian {
        Endian::Little => value.to_le_bytes()[..size].to_vec(),
        Endian::Big => value.to_be_bytes()[8 - size..].to_vec(),
    };
    words.iter().flat_map(encode).collect()
}

fn parse(bytes: &[u8]) -> CpuProfile {
    CpuProfile::parse(&Input::from_bytes("profile", bytes).unwrap()).unwrap()
}

fn written(profile: &CpuProfile) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.write(&mut bytes).unwrap();
    bytes
}

/// A word, and rows whose numbers fit in it.
fn any_word_and_rows() -> impl Strategy<Value = (Word, Vec<Row>)> {
    prop::sample::select(&Word::ALL[..]).prop_flat_map(|word| {
        let most = word.width.max();
        let address = prop_oneof![0..4_u64, 0..=most].prop_map(RuntimeAddress);
        let row = (prop::collection::vec(address, 0..6), 1..=most);
        let row = row.prop_map(|(stack, samples)| Row { stack, samples });
        (Just(word), prop::collection::vec(row, 0..8))
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_profile_that_was_built_has_the_profilers_bytes_and_is_read_back(
        (word, rows) in any_word_and_rows(),
        period in any::<u32>(),
        mappings in prop::collection::vec(any_mapping(), 0..4),
    ) {
        let mut built = CpuProfile::new(word, period);
        let mut words = vec![0, 3, 0, period.into(), 0];
        for Row { stack, samples } in &rows {
            built.add_row(stack, *samples).unwrap();
            words.extend([*samples, stack.len() as u64]);
            words.extend(stack.iter().map(|address| address.0));
        }
        words.extend([0, 1, 0]);
        for mapping in &mappings {
            built.add_mapping(mapping.clone()).unwrap();
        }
        let bytes = written(&built);
        prop_assert!(bytes.starts_with(&encoded(&words, word)));

        let read = parse(&bytes);
        prop_assert_eq!((read.word(), read.period_microseconds()), (word, period.into()));
        prop_assert_eq!(Vec::from_iter(read.rows()), rows);
        prop_assert_eq!(read.mappings(), Some(&mappings[..]));
        prop_assert_eq!(written(&read), bytes);
    }
}

#[test]
fn every_word_shape_reads_and_writes_back() {
    for word in Word::ALL {
        let mut bytes = encoded(&[0, 3, 0, 1000, 1, 7, 2, 0x1010, 0x1020, 0, 1, 0], word);
        bytes.extend(b"00001000-00002000 r-xp 00000000 fe:01 75 /app (deleted)\n");
        let profile = parse(&bytes);
        assert_eq!(
            (profile.word(), profile.period_microseconds()),
            (word, 1000)
        );
        let stack = [0x1010, 0x1020].map(RuntimeAddress).into();
        assert_eq!(Vec::from_iter(profile.rows()), [Row { stack, samples: 7 }]);
        assert_eq!(written(&profile), bytes);
    }
}

#[test]
fn a_depth_past_the_end_of_the_file_allocates_nothing() {
    let profile = parse(&encoded(
        &[0, 3, 0, 1000, 0, 1, u64::MAX >> 4, 5],
        Word::ALL[0],
    ));
    assert_eq!((profile.rows().len(), profile.dropped), (0, 24));
    assert_eq!(parse(&written(&profile)).mappings(), None);
}

#[test]
fn a_modules_end_is_its_own_only_as_a_return_address() {
    let mut profile = CpuProfile::new(Word::ALL[0], 1000);
    let [start, end] = [0x5000, 0x6000].map(RuntimeAddress);
    let mapping = Mapping::new(start..end, "r-xp", 0, "/app");
    profile.add_mapping(mapping).unwrap();
    profile.add_row(&[start, end], 1).unwrap();
    profile.add_row(&[end], 1).unwrap();
    profile.shift_module("app", Shift(0x4000)).unwrap();
    let addresses = profile.rows().flat_map(|row| row.stack);
    assert!(addresses.eq([0x1000, 0x2000, 0x6000].map(RuntimeAddress)));
}

#[test]
fn a_row_that_the_file_cannot_hold_is_refused() {
    let mut profile = CpuProfile::new(I386, 1000);
    for (address, samples) in [(0x1000, 0), (1 << 32, 1), (0x1000, 1 << 32)] {
        let added = profile.add_row(&[RuntimeAddress(address)], samples);
        assert_eq!(added.unwrap_err().kind(), ErrorKind::Usage);
    }
    assert_eq!(profile.rows().len(), 0);
}
