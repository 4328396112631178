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

/// The static address of one of the sample's functions.
fn address_of(scratch: &Scratch, name: &str) -> u64 {
    let named = report(scratch, GPERFTOOLS);
    let address = function(&named, name)["address"].as_str().unwrap();
    u64::from_str_radix(&address[2..], 16).unwrap()
}

#[test]
fn a_location_with_no_mapping_is_named_from_a_binary_that_the_user_places() {
    let scratch = sample();
    let address = 0x5000_0000 + address_of(&scratch, "text::intern");
    let unmapped = message([numbers(2, &[2, 5]), numbers(4, &[2, 0, address])]);
    let mapped = unsymbolized(address_of(&scratch, "store::put"), "", 1);
    scratch.write("bare", [mapped, unmapped].concat());
    let placed = report(&scratch, "bare --dll app --runtime-base 0x50000000");
    assert_eq!(function(&placed, "text::intern")["self"]["waits"], 5);
    assert_eq!(function(&placed, "store::put")["self"]["waits"], 7);
    assert_eq!(warning_codes(&placed), [""; 0]);
}

#[test]
fn a_binary_that_is_forced_below_a_mapping_does_not_take_its_place() {
    let scratch = sample();
    let address = address_of(&scratch, "store::put");
    scratch.write("bare", unsymbolized(address, "", 1));
    let forced = report(&scratch, "bare --dll app --runtime-base 0x50000000 --force");
    assert_eq!(function(&forced, "store::put")["self"]["waits"], 7);
}

#[test]
fn a_long_string_that_many_records_refer_to_is_refused() {
    const LONG: u64 = 3;
    let long = "x".repeat(4 << 20);
    let location = |id, function| {
        let line = numbers(4, &[function]);
        Field::Bytes(4, message([Field::Number(1, id), line]))
    };
    let scratch = Scratch::new();
    for kind in ["types", "mappings", "offsets", "names", "files", "labels"] {
        let mut fields = strings(&["", "samples", "count", &long]);
        fields.extend([
            numbers(1, &[1, 2]),
            numbers(3, &[1000, 0, 0, 0, LONG]),
            numbers(5, &[1000, 1, 1, LONG]),
        ]);
        for id in 1..=200 {
            fields.extend(match kind {
                "types" => vec![numbers(1, &[1, LONG])],
                "mappings" => vec![numbers(3, &[id, 0, 0, 0, LONG])],
                "offsets" => vec![numbers(4, &[id, 1000, id])],
                "names" => vec![numbers(5, &[id, LONG]), location(id, id)],
                "files" => vec![location(id, 1000)],
                _ => {
                    let sample = [Field::Number(2, 1), numbers(3, &[1, LONG])];
                    vec![Field::Bytes(2, message(sample))]
                }
            });
        }
        scratch.write(kind, message(fields));
        let run = scratch.gmonfix(&format!("report {kind}"));
        run.exits(1).says("limit of 536,870,912");
    }
}

#[test]
fn a_profile_without_symbols_gets_them_unless_the_build_differs() {
    let scratch = sample();
    let address = address_of(&scratch, "store::put");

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

/// A message whose fields, numbered from 1, are these numbers.
fn numbers(tag: u8, numbers: &[u64]) -> Field {
    let fields = (1..)
        .zip(numbers)
        .map(|(tag, &number)| Field::Number(tag, number));
    Field::Bytes(tag, message(fields))
}

fn strings(table: &[&str]) -> Vec<Field> {
    table
        .iter()
        .map(|&text| Field::Bytes(6, text.into()))
        .collect()
}

/// A sample of 4,000 whose stack is these locations.
fn sample_at(locations: Vec<u8>) -> Field {
    Field::Bytes(
        2,
        message([Field::Bytes(1, locations), Field::Number(2, 4000)]),
    )
}

#[test]
fn frames_to_drop_are_matched_without_templates_and_return_types() {
    let mut fields = strings(&[
        "",
        "space",
        "bytes",
        "slow_alloc|std::__new_allocator::allocate",
        "_Z10slow_allocI6PolicyEPvmT_",
        "_ZNSt15__new_allocatorIiE8allocateEmPKv",
        "_Z4loadv",
    ]);
    fields.extend([
        numbers(1, &[1, 2]),
        Field::Number(7, 3),
        sample_at(vec![1, 2, 3]),
        sample_at(vec![1, 3]),
    ]);
    for id in 1..=3 {
        fields.push(numbers(5, &[id, id + 3]));
        fields.push(Field::Bytes(
            4,
            message([Field::Number(1, id), numbers(4, &[id])]),
        ));
    }
    let scratch = Scratch::new();
    scratch.write("heap", message(fields));
    assert_eq!(
        scratch.gmonfix("report heap --format folded").ok().stdout,
        "load() 8000\n"
    );
}

#[test]
#[ignore = "second tier: needs a C compiler"]
fn a_mapping_with_no_bounds_may_hold_the_static_addresses_of_a_fixed_program() {
    let scratch = Scratch::new();
    scratch.write("app.c", "int main(void) { return 0; }\n");
    let address = scratch
        .shell("gcc -no-pie app.c -o app; nm app | grep ' T main$'")
        .ok()
        .stdout;
    let address = u64::from_str_radix(&address[..16], 16).unwrap();
    let mut fields = strings(&["", "inuse_space", "bytes", "app"]);
    fields.extend([numbers(1, &[1, 2]), sample_at(vec![1])]);
    fields.extend([
        numbers(3, &[1, 0, u64::MAX, 0, 3]),
        numbers(4, &[1, 1, address + 1]),
    ]);
    scratch.write("heap", message(fields));
    assert_eq!(*own(&report(&scratch, "heap --dll app"), "main"), 4000);
}

#[test]
#[cfg(target_os = "linux")]
fn a_small_file_of_very_many_frames_is_refused_within_a_gigabyte() {
    use std::io::Write;
    let mut head = strings(&["", "samples", "count"]);
    head.extend([numbers(1, &[1, 2]), numbers(4, &[1])]);
    // The members of a gzip file are read as one, so a megabyte is packed once and repeated.
    let [head, samples] =
        [head, (0..10).map(|_| sample_at(vec![1; 100_000])).collect()].map(|fields| {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&message(fields)).unwrap();
            gzip.finish().unwrap()
        });
    let scratch = Scratch::new();
    scratch.write("frames.pb.gz", [head, samples.repeat(70)].concat());
    scratch
        .shell("ulimit -v 1000000; gmonfix report frames.pb.gz")
        .exits(1)
        .says("67,108,864 frames");
}
