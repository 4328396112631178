//! What a rewrite changes, merges and converts.

use super::planted::Program;
use super::*;
use crate::harness::warning_codes;

#[test]
fn only_addresses_change() {
    let scratch = Scratch::with_sample("win32-dll");
    scratch.gmonfix("--dll mydll.dll").ok();
    let mut expected = scratch.read("gmon.out");
    let arcs = u32::from_le_bytes(expected[8..12].try_into().unwrap()) as usize;
    for record in [0].into_iter().chain((arcs..expected.len()).step_by(12)) {
        // The top bytes of two addresses.
        expected[record + 3] -= 0x50;
        expected[record + 7] -= 0x50;
    }
    assert!(scratch.read("gmon2.out") == expected);
}

#[test]
fn win64_padding_is_cleared_once_it_is_known_to_be_padding() {
    let scratch = Scratch::with_sample("win64-exe");
    let mut profile = scratch.read("gmon.out");
    *profile.last_mut().unwrap() = 0x7f;
    scratch.write("gmon.out", profile);
    let shift = format!("--shift {}", facts("win64-exe", "gmon.out").shift);
    for (flags, last_byte, warns) in [
        ("--dll app.exe", 0, false),
        ("--target windows", 0, false),
        ("--target bsd", 0x7f, false),
        ("", 0x7f, true),
    ] {
        let done = scratch
            .gmonfix(&format!("{shift} {flags} --format json"))
            .json();
        assert_eq!(
            scratch.read("gmon2.out").last(),
            Some(&last_byte),
            "{flags}"
        );
        assert_eq!(
            warning_codes(&done).contains(&"high-halves"),
            warns,
            "{flags}"
        );
    }
}

#[test]
fn runs_at_different_bases_merge() {
    let scratch = Scratch::with_sample("win64-exe");
    scratch.gmonfix("gmon.out second.out --dll app.exe").ok();
    let samples = |file| {
        scratch
            .gmonfix(&format!("info {file} --format json"))
            .json()["samples"]
            .as_u64()
    };
    assert_eq!(
        samples("gmon2.out"),
        Some(samples("gmon.out").unwrap() + samples("second.out").unwrap())
    );
    assert_calls(&report(&scratch, "gmon2.out --dll app.exe"), 2);
}

#[test]
fn wildcards_that_the_shell_left_are_expanded() {
    let scratch = Scratch::new();
    scratch.copy_from(&repository("samples/win64-exe"), "runs[1]");
    assert_calls(&report(&scratch, "runs[1]/*.out --dll runs[1]/a??.exe"), 2);
    scratch.gmonfix("info runs[1]/g*").ok().prints("14 arcs");
    let info = scratch.gmonfix("info runs[1]/*.out --format json").json();
    assert_eq!(info["files"][1]["path"], "runs[1]/second.out");
    scratch.gmonfix("report *.absent").exits(1).says("*.absent");
}

#[test]
fn a_merge_that_overflows_loses_nothing() {
    let scratch = Program::new([("main", 60_000), ("leaf", 1)])
        .calls([(0, 1, u32::MAX)])
        .saved();
    scratch.gmonfix("gmon.out --to bsd44 -o one").ok();
    scratch.write("two", scratch.read("one"));
    scratch
        .gmonfix("one two --shift one=0 --shift two=0 --target windows -o sum")
        .ok();
    assert_eq!(
        scratch.gmonfix("info sum --format json").json()["dialect"],
        "gnu"
    );
    let sum = report(&scratch, "sum --nm app.nm --shift 0");
    assert_eq!(value(&sum, "main", "self", "samples"), 120_000.0);
    assert_eq!(
        value(&sum, "leaf", "self", "calls"),
        2.0 * f64::from(u32::MAX)
    );
}

#[test]
fn dialects_convert_both_ways() {
    let scratch = Scratch::with_sample("win32-dll");
    let functions = report(&scratch, "--dll mydll.dll")["functions"].clone();
    for (from, to) in [("gmon.out", "gnu"), ("gnu", "bsd44"), ("bsd44", "bsd")] {
        scratch
            .gmonfix(&format!("{from} --dll mydll.dll --to {to} -o {to}"))
            .ok();
        let info = scratch.gmonfix(&format!("info {to} --format json")).json();
        assert_eq!(
            (&info["dialect"], &info["bits"], &info["arcs"]),
            (&to.into(), &32.into(), &13.into())
        );
        assert_eq!(
            report(&scratch, &format!("{to} --dll mydll.dll"))["functions"],
            functions
        );
    }
}

#[test]
fn a_truncated_file_is_refused_unless_it_is_salvaged() {
    let scratch = Scratch::with_sample("win32-dll");
    let profile = scratch.read("gmon.out");
    scratch.write("gmon.out", &profile[..profile.len() - 5]);
    let place = format!("gmon.out: byte {}", profile.len() - 5);
    scratch
        .gmonfix("--dll mydll.dll")
        .exits(1)
        .says(&place)
        .says("--salvage");
    assert!(!scratch.path("gmon2.out").exists());
    (scratch.gmonfix("--dll mydll.dll --salvage").ok()).says("12 arcs, and lost the last 7 bytes");
    assert_eq!(scratch.read("gmon2.out").len(), profile.len() - 12);
}

#[test]
#[ignore = "second tier: needs gprof for PE files"]
fn gprof_reads_the_output_and_shows_the_true_calls() {
    for sample in ["win32-dll", "win64-exe", "linux-so"] {
        let (scratch, binary) = (
            Scratch::with_sample(sample),
            facts(sample, "gmon.out").binary,
        );
        let script = format!("gmonfix --dll {binary} && gprof -b {binary} gmon2.out");
        let graph = call_graph(&scratch.shell(&script).ok().stdout);
        for (function, called) in [
            ("parse", "3"),
            ("render", "1"),
            ("fib", "1+21890"),
            ("pong", "50"),
        ] {
            assert_eq!(graph[function].called, called, "{sample}");
        }
        assert!(graph["checksum"].own > 0.1, "{sample}");
    }
}

#[test]
#[ignore = "second tier: needs gcc and gprof"]
fn ld_profiles_file_comes_out_as_one_that_gprof_reads() {
    let scratch = Scratch::with_sample("src");
    let script = "gcc -O0 -fPIC -shared work.c -Wl,-soname,libwork.so -o libwork.so
        gcc main.c -L. -lwork -Wl,-rpath,. -o host
        LD_PROFILE=libwork.so LD_PROFILE_OUTPUT=. ./host
        gmonfix libwork.so.profile --dll libwork.so
        gprof -b libwork.so gmon2.out";
    assert_eq!(
        call_graph(&scratch.shell(script).ok().stdout)["checksum"].called,
        "3550"
    );
    let report = report(&scratch, "libwork.so.profile --dll libwork.so");
    assert_eq!(value(&report, "entry", "self", "calls"), 1.0);
}

#[test]
fn the_rewrite_says_how_many_calls_gprof_will_misplace_in_a_pe_file() {
    // The static functions are `tokenize`, with 3,000 calls, and the `printf` of MinGW's header.
    Scratch::with_sample("win32-dll")
        .gmonfix("mydll.dll -o -")
        .ok()
        .says("the 3,001 calls of static functions");
    let elf = Scratch::with_sample("linux-so").gmonfix("libwork.so").ok();
    assert!(
        elf.stderr.contains("next: gprof libwork.so"),
        "{}",
        elf.stderr
    );
}
