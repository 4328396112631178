use proptest::prelude::*;

use super::*;
use crate::ErrorKind;
use crate::address::{RuntimeAddress, Shift};
use crate::files::Input;
use crate::format::gmon::tests::seeded;
use crate::format::maps::Mapping;
use crate::format::maps::tests::any_mapping;

fn parse(text: &str) -> Dump {
    Dump::parse(&Input::from_bytes("dump", text).unwrap()).expect(text)
}

fn written(dump: &Dump) -> String {
    let mut bytes = Vec::new();
    dump.write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn stacks(dump: &Dump) -> Vec<Vec<u64>> {
    let stack = |row: Row| row.stack.iter().map(|address| address.0).collect();
    dump.rows().map(stack).collect()
}

fn any_counts() -> impl Strategy<Value = Counts> {
    let amount = || any::<(u64, u64)>().prop_map(|(objects, bytes)| Amount { objects, bytes });
    (amount(), amount()).prop_map(|(live, allocated)| Counts { live, allocated })
}

/// Rows whose stacks share some addresses, as real ones do.
fn any_rows(highest: u64) -> impl Strategy<Value = Vec<Row>> {
    let address = prop_oneof![0..4_u64, 0..=highest].prop_map(RuntimeAddress);
    let row = (prop::collection::vec(address, 0..6), any_counts());
    prop::collection::vec(row.prop_map(|(stack, counts)| Row { stack, counts }), 0..8)
}

fn any_producer() -> impl Strategy<Value = Producer> {
    prop::sample::select(&[Producer::Gperftools, Producer::Jemalloc][..])
}

fn dump_of(producer: Producer, interval: Option<u64>, rows: &[Row], mappings: &[Mapping]) -> Dump {
    let mut dump = Dump::new(producer, interval);
    for row in rows {
        dump.add_row(&row.stack, row.counts).unwrap();
    }
    for mapping in mappings {
        dump.add_mapping(mapping.clone()).unwrap();
    }
    dump
}

fn code(start: u64, end: u64, path: &str) -> Mapping {
    Mapping::new(RuntimeAddress(start)..RuntimeAddress(end), "r-xp", 0, path)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_dump_that_was_built_is_read_back_and_written_again_unchanged(
        producer in any_producer(),
        interval in prop::option::of(2..u64::MAX),
        rows in any_rows(u64::MAX),
        mappings in prop::collection::vec(any_mapping(), 0..4),
    ) {
        let built = dump_of(producer, interval, &rows, &mappings);
        let text = written(&built);
        let read = parse(&text);
        prop_assert_eq!((read.producer(), read.sample_interval()), (producer, interval));
        prop_assert_eq!(read.totals(), built.totals());
        prop_assert_eq!(Vec::from_iter(read.rows()), rows);
        prop_assert_eq!(read.mappings(), Some(&mappings[..]));
        prop_assert_eq!(written(&read), text);
    }

    #[test]
    fn a_shift_moves_only_its_module_and_can_be_undone(
        producer in any_producer(),
        rows in any_rows(0x4000),
        pages in 4..1_i64 << 40,
    ) {
        let mappings = [code(0x1000, 0x2000, "/lib/a.so"), code(0x2000, 0x3000, "/app")];
        let mut dump = dump_of(producer, None, &rows, &mappings);
        let (text, mut expected) = (written(&dump), stacks(&dump));
        for address in expected.iter_mut().flatten() {
            if (0x1001..=0x2000).contains(address) {
                *address += pages.cast_unsigned() << 12;
            }
        }
        dump.shift_module("a.so", Shift(-pages << 12)).unwrap();
        let mut read = parse(&written(&dump));
        prop_assert_eq!(stacks(&read), expected);
        read.shift_module("/lib/a.so", Shift(pages << 12)).unwrap();
        prop_assert_eq!(written(&read), text);
    }
}

#[test]
fn the_profilers_own_dumps_are_written_back_unchanged_but_for_blanks() {
    let without_blanks = |text: &str| {
        let lines = text.lines().map(|line| line.replace([' ', '\t'], ""));
        Vec::from_iter(lines.filter(|line| !line.is_empty()))
    };
    for name in [
        "heap/gperftools.0002.heap",
        "heap/jemalloc.heap",
        "heap/jemalloc-sampled.heap",
        "tools/go.heap",
    ] {
        let text = std::fs::read_to_string(format!("../samples/{name}")).unwrap();
        let copy = written(&parse(&text));
        assert!(without_blanks(&copy) == without_blanks(&text), "{name}");
    }
}

#[test]
fn lines_that_are_no_rows_stay_after_the_record_that_they_followed() {
    let text = "%warn few samples\nheap_v2/1\n  t*: 3: 24 [0: 0]\n  t7: 3: 24 [0: 0] io @ 1\n\
                @ 0x10\n  t*: 1: 8 [0: 0]\n  t7: 1: 8 [0: 0]\n  f: 1 2\n\
                @ 0x20\n  t*: 2: 16 [0: 0]\n# the last\n";
    let dump = parse(text);
    assert_eq!(written(&dump), text);
    let threads = dump.thread_rows().into_iter();
    let threads = threads.map(|it| (it.row, it.thread, it.name, it.counts.live.bytes));
    let expected = [
        (None, 7, "io @ 1".into(), 24),
        (Some(0), 7, String::new(), 8),
    ];
    assert_eq!(Vec::from_iter(threads), expected);
}

#[test]
fn a_dump_that_was_cut_anywhere_keeps_its_rows_when_it_is_given_mappings() {
    for text in [
        "heap_v2/1\n  t*: 1: 8 [0: 0]\n@ 0x10 0x20\n  t*: 1: 8 [0: 0]\n  t0: 1: 8 [0: 0]\n",
        "heap profile: 2: 16 [2: 16] @ heapprofile\n1: 8 [1: 8] @ 0x10\n1: 8 [1: 8] @ 0x20 0x30\n",
    ] {
        for end in text.find('\n').unwrap()..=text.len() {
            let mut dump = parse(&text[..end]);
            assert_eq!(parse(&written(&dump)).mappings(), None);
            dump.add_mapping(code(0, 0x1000, "app")).unwrap();
            let copy = parse(&written(&dump));
            assert!(copy.rows().eq(dump.rows()), "{}", &text[..end]);
        }
    }
}

#[test]
fn a_shift_that_would_confuse_addresses_is_refused_and_changes_nothing() {
    let mappings = [
        code(0x1000, 0x2000, "/app"),
        code(0x5000, 0x6000, "/one/a.so"),
        code(0x7000, 0x8000, "/two/a.so"),
    ];
    let row = Row {
        stack: [0x1010, 0x3010].map(RuntimeAddress).into(),
        counts: Counts::default(),
    };
    let mut dump = dump_of(Producer::Jemalloc, None, &[row], &mappings);
    let before = written(&dump);
    for (module, shift, kind, cause) in [
        ("b.so", 0, ErrorKind::NotFound, "no mapping"),
        ("a.so", 0, ErrorKind::Ambiguous, "/one/a.so, /two/a.so"),
        (
            "app",
            -0x4800,
            ErrorKind::Mismatch,
            "overlap the mapping at 0x5000",
        ),
        ("app", -0x2000, ErrorKind::Mismatch, "cover 0x3010"),
        (
            "app",
            0x1800,
            ErrorKind::Mismatch,
            "leave the address space",
        ),
    ] {
        let error = dump.shift_module(module, Shift(shift)).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(written(&dump), before);
    }
}

#[test]
fn a_mapping_that_could_not_be_read_back_is_refused() {
    let mut dump = Dump::new(Producer::Gperftools, None);
    let mut short_permissions = code(0, 1, "app");
    short_permissions.permissions = "rx".into();
    for mapping in [code(2, 1, "app"), code(0, 1, "a\nb"), short_permissions] {
        assert_eq!(
            dump.add_mapping(mapping).unwrap_err().kind(),
            ErrorKind::Usage
        );
    }
    assert_eq!(dump.mappings(), Some(&[][..]));
}

#[test]
fn a_file_of_another_format_is_refused_by_name() {
    let error = Dump::parse(&Input::from_bytes("notes", "main;work 3\n").unwrap()).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("notes: this is not a heap dump"),
        "{error}"
    );
}
