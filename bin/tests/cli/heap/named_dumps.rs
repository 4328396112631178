//! Dumps that carry their names in a `--- symbol` section.

use super::{
    GPERFTOOLS, IMAGES, assert_planted, find, function, own, report, sample, under_jemalloc,
};
use crate::harness::{Scratch, warning_codes};

/// A folder that has only `dump` with its names, as the file `named`.
fn sent_away(dump: &str) -> Scratch {
    let (here, there) = (sample(), Scratch::new());
    here.gmonfix(&format!("{dump} --with-names -o named")).ok();
    there.write("named", here.read("named"));
    there
}

#[test]
fn a_heap_dump_with_its_names_needs_no_binary() {
    for dump in ["jemalloc.heap", GPERFTOOLS] {
        let named = report(&sent_away(dump), "named --sysroot .");
        assert_planted(&named);
        assert_eq!(named["total"], report(&sample(), dump)["total"]);
    }
}

#[test]
fn a_cpu_profile_with_its_names_needs_no_binary() {
    let named = report(&sent_away("gperftools.cpu"), "named --sysroot .");
    let original = report(&sample(), "gperftools.cpu");
    for name in ["store::checksum", "net::verify"] {
        assert_eq!(
            function(&named, name)["total"],
            function(&original, name)["total"]
        );
    }
}

#[test]
fn carried_names_show_inlined_functions_and_the_allocators_frames() {
    let scratch = Scratch::new();
    let dump = "--- symbol\nbinary=app\n0x10 prof_backtrace\n0x1f malloc\n0x2f load--grab\n---\n\
                --- heap\nheap_v2/0\n t*: 1: 8 [0: 0]\n@ 0x10 0x20 0x30\n t*: 1: 8 [0: 0]\nMAPPED_LIBRARIES:\n";
    scratch.write("named", dump);
    let named = report(&scratch, "named");
    assert_eq!([own(&named, "grab"), own(&named, "load")], [8, 0]);
    assert!(find(&named, "malloc").is_none());
    assert_eq!(warning_codes(&named), [""; 0]);
    scratch.write("named", dump.replace("0x30", "0x3g"));
    scratch
        .gmonfix("report named")
        .exits(1)
        .says("line 10: expected");
}

#[test]
fn the_allocators_frames_have_a_name_that_jeprof_drops() {
    let named = sent_away("jemalloc.heap").text("named");
    let (_, stack) = named.split_once("\n@ 0x").unwrap();
    let (innermost, _) = stack.split_once(' ').unwrap();
    assert!(named.contains(&format!("{innermost} malloc\n")), "{named}");
}

#[test]
fn unloaded_plugins_that_get_no_names_are_warned_of() {
    let scratch = Scratch::with_sample("plugins");
    let command = "jemalloc.heap --with-names -o named";
    let warning = "outside every module: 6 nameless frames";
    scratch.gmonfix(command).ok().says(warning);
    let run = scratch
        .gmonfix(&format!("{command} --search-dir plugins"))
        .ok();
    assert!(!run.stderr.contains("nameless"), "{}", run.stderr);
}

#[test]
fn a_healthy_dump_has_no_warning_of_nameless_frames() {
    for dump in ["jemalloc.heap", GPERFTOOLS, "gperftools.cpu"] {
        let run = sample()
            .gmonfix(&format!("{dump} --with-names -o named"))
            .ok();
        assert!(!run.stderr.contains("nameless"), "{}", run.stderr);
    }
}

#[test]
#[ignore = "second tier: needs jeprof and jemalloc"]
fn jeprof_charges_the_callers_of_a_stripped_jemalloc_as_we_do() {
    let scratch = sample();
    let record = format!("LD_LIBRARY_PATH=. {} ./app", under_jemalloc("fresh"));
    scratch
        .shell(&format!("{record}; mv fresh.*.heap fresh"))
        .ok();
    scratch.gmonfix("fresh --with-names -o named").ok();
    let ours = report(&scratch, "named");
    assert_planted(&ours);
    let run = scratch.shell("jeprof --text --show_bytes named").ok();
    for name in ["store::put", "text::intern"] {
        let row = run.stdout.lines().find(|row| row.contains(name));
        let own_bytes = row.and_then(|row| row.split_whitespace().next());
        let expected = own(&ours, name).to_string();
        assert_eq!(own_bytes, Some(&*expected), "{}", run.stdout);
    }
}

#[test]
fn only_a_dump_of_addresses_is_given_names() {
    let run = sample().gmonfix("mtrace.log --with-names -o named");
    run.exits(1)
        .says("only the dumps of gperftools and jemalloc");
}

#[test]
#[ignore = "second tier: needs jeprof and google-pprof"]
fn jeprof_and_pprof_read_the_names_that_we_write() {
    for (peer, dump) in [("jeprof", "jemalloc.heap"), ("google-pprof", GPERFTOOLS)] {
        let run = sent_away(dump)
            .shell(&format!("{peer} --text --show_bytes named"))
            .ok();
        let row = run.stdout.lines().find(|row| row.contains("image::decode"));
        assert!(
            row.is_some_and(|row| row.contains(&IMAGES.to_string())),
            "{}",
            run.stdout
        );
    }
}

#[test]
#[ignore = "second tier: needs google-pprof and tcmalloc"]
fn we_read_the_names_that_pprof_writes() {
    let scratch = sample();
    let script = "LD_LIBRARY_PATH=. LD_PRELOAD=libtcmalloc.so.4 HEAPPROFILE=fresh ./app
        google-pprof --raw ./app fresh.0001.heap > named; rm app libstore.so";
    scratch.shell(script).ok();
    let named = report(&scratch, "named");
    assert_eq!(function(&named, "image::decode")["total"]["count"], IMAGES);
    assert!(!warning_codes(&named).contains(&"truncated"));
}

#[test]
#[ignore = "second tier: needs google-pprof and tcmalloc"]
fn a_given_binary_takes_the_place_of_the_names_that_pprof_wrote() {
    let scratch = sample();
    let script = "LD_LIBRARY_PATH=. LD_PRELOAD=libtcmalloc.so.4 HEAPPROFILE=fresh ./app
        google-pprof --raw ./app fresh.0001.heap > named";
    scratch.shell(script).ok();
    let named = report(&scratch, "named --dll app");
    let decode = function(&named, "image::decode");
    assert_eq!(decode["total"]["count"], IMAGES);
    assert_eq!(decode["module"], "app");
    assert!(!warning_codes(&named).contains(&"unused-binary"));
}

/// A file as `google-pprof --raw` converts one. `records` are the words after its header.
fn converted(records: &[u64]) -> Vec<u8> {
    const HEADER: [u64; 5] = [0, 3, 0, 1, 0];
    let mut file = b"--- symbol\n0x10 leaf\n0x1f other\n0x20 caller\n---\n--- profile\n".to_vec();
    for word in HEADER.iter().chain(records) {
        file.extend(word.to_le_bytes());
    }
    file
}

#[test]
fn a_file_that_pprof_converted_is_cut_short_only_if_it_ends_in_a_record() {
    let scratch = Scratch::new();
    // The first stack has no bytes and one frame, which makes it look like a trailer.
    let whole = converted(&[0, 1, 0x10, 7, 2, 0x10, 0x20]);
    scratch.write("named", &whole);
    let named = report(&scratch, "named");
    assert_eq!(function(&named, "caller")["total"]["count"], 7);
    assert_eq!(warning_codes(&named), [""; 0]);

    scratch.write("named", &whole[..whole.len() - 1]);
    assert!(warning_codes(&report(&scratch, "named")).contains(&"truncated"));
}
