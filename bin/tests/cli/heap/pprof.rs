//! pprof's protocol buffers as input.

use std::fs;

use super::*;

#[test]
fn an_exported_profile_reads_back_without_its_binaries() {
    let (scratch, elsewhere) = (sample(), Scratch::new());
    scratch
        .gmonfix(&format!("report {GPERFTOOLS} -o out.pb.gz"))
        .ok();
    elsewhere.write("in", scratch.read("out.pb.gz"));
    fs::remove_file(scratch.path("app")).unwrap();
    assert_planted(&report(&elsewhere, "in"));
}

#[test]
fn a_profile_that_was_exported_without_binaries_gets_its_names_later() {
    let (scratch, elsewhere) = (sample(), Scratch::new());
    elsewhere.write("dump", scratch.read(GPERFTOOLS));
    elsewhere.gmonfix("report dump -o out.pb.gz").ok();
    assert_eq!(*own(&report(&elsewhere, "out.pb.gz"), "app+0x"), INTERNED);
    scratch.write("bare", elsewhere.read("out.pb.gz"));
    assert_planted(&report(&scratch, "bare"));

    fs::copy(scratch.path("logged"), scratch.path("app")).unwrap();
    assert_warns(
        &report(&scratch, "bare"),
        "nameless-module",
        "app is not it",
    );
}

/// A field of a protocol buffer.
enum Field {
    Number(u8, u64),
    Bytes(u8, Vec<u8>),
}

fn message(fields: impl IntoIterator<Item = Field>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        let (key, mut number, payload) = match field {
            Field::Number(tag, number) => (tag << 3, number, Vec::new()),
            Field::Bytes(tag, payload) => (tag << 3 | 2, payload.len() as u64, payload),
        };
        bytes.push(key);
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
        bytes.extend(payload);
    }
    bytes
}

/// One sample at a file offset in `libstore.so`, with no symbols.
fn unsymbolized(offset: u64, build_id: &str, location: u64) -> Vec<u8> {
    let numbers = |tag, numbers: &[u64]| {
        Field::Bytes(
            tag,
            message((1..).zip(numbers).map(|(tag, &at)| Field::Number(tag, at))),
        )
    };
    let strings = ["", "waits", "count", "/gone/libstore.so", build_id];
    let fields = [
        numbers(1, &[1, 2]),
        numbers(2, &[location, 7]),
        numbers(3, &[1, 0x7f00_1000, 0x7f00_2000, 0x1000, 3, 4]),
        numbers(4, &[1, 1, 0x7f00_0000 + offset]),
    ];
    message(
        fields
            .into_iter()
            .chain(strings.map(|text| Field::Bytes(6, text.into()))),
    )
}

#[test]
fn a_profile_without_symbols_gets_them_unless_the_build_differs() {
    let scratch = sample();
    let named = report(&scratch, GPERFTOOLS);
    let address = function(&named, "store::put")["address"].as_str().unwrap();
    let address = u64::from_str_radix(&address[2..], 16).unwrap();

    scratch.write("bare", unsymbolized(address, "", 1));
    assert_eq!(
        function(&report(&scratch, "bare"), "store::put")["self"]["waits"],
        7
    );
    scratch.write("other", unsymbolized(address, "0123456789abcdef", 1));
    assert_warns(
        &report(&scratch, "other"),
        "nameless-module",
        "its build ID differs",
    );
}

#[test]
fn a_reference_to_nothing_is_an_error() {
    let scratch = Scratch::new();
    scratch.write("bad", unsymbolized(0x1100, "", 9));
    scratch.gmonfix("report bad").exits(1).says("location 9");
}
