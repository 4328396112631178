//! The habits of each producer, and the verdict on a binary.

use super::builder::{Bins, GmonBuilder, address, return_address};
use super::incomplete::message;
use super::*;
use crate::harness::warning_codes;

/// What OpenOCD writes for 300 samples in `alpha` and 100 in `beta`.
fn write_probe_profile(scratch: &Scratch, binary: &str, builder: GmonBuilder) {
    let low_half = |function| (address(scratch, binary, function) + 40) & 0xffff_ffff;
    let bins =
        [("alpha", 300), ("beta", 100)].map(|(name, count)| Bins::single(low_half(name), count));
    scratch.write("gmon.out", builder.gnu(&bins, &[]));
}

#[track_caller]
fn assert_three_to_one(report: &Value) {
    let samples = ["alpha", "beta"].map(|function| value(report, function, "self", "samples"));
    assert_eq!(samples, [300.0, 100.0]);
}

/// The arcs from `app` in `arm.elf`, with callers rounded down to a multiple of `rounding`.
pub(super) fn firmware_arcs(scratch: &Scratch, rounding: u64) -> [[u64; 3]; 3] {
    ["alpha", "beta", "before_app"].map(|callee| {
        let from = return_address(scratch, "arm.elf", "app", callee);
        let thumb_bit = 1;
        let to = return_address(scratch, "arm.elf", callee, "__gnu_mcount_nc") + thumb_bit;
        [from / rounding * rounding, to, 10]
    })
}

#[test]
fn a_probes_profile_is_read_in_any_byte_order_and_width_and_again_once_rewritten() {
    let scratch = Scratch::with_sample("producers");
    for (binary, builder) in [
        ("arm.elf", GmonBuilder::new(4)),
        ("big_endian.elf", GmonBuilder::new(4).big_endian()),
        ("wide.elf", GmonBuilder::new(4)),
    ] {
        write_probe_profile(&scratch, binary, builder);
        let first = report(&scratch, &format!("--dll {binary}"));
        assert_three_to_one(&first);
        assert!(message(&first, "no-calls").contains("probe"), "{binary}");
        assert_eq!(scratch.gmonfix("info --format json").json()["samples"], 400);

        scratch.gmonfix(&format!("--dll {binary}")).ok();
        assert_three_to_one(&report(&scratch, &format!("gmon2.out --dll {binary}")));
    }
}

#[test]
#[ignore = "second tier: needs gprof for other architectures"]
fn gprof_reads_a_probes_profile_once_it_is_rewritten() {
    let scratch = Scratch::with_sample("producers");
    for (binary, builder) in [
        ("big_endian.elf", GmonBuilder::new(4).big_endian()),
        ("wide.elf", GmonBuilder::new(4)),
    ] {
        write_probe_profile(&scratch, binary, builder);
        let script = format!("gmonfix --dll {binary}; gprof -b -p {binary} gmon2.out | grep alpha");
        scratch.shell(&script).ok().prints("75.00      3.00");
    }
}

#[test]
fn firmware_is_never_moved_to_make_its_last_sample_meet_the_end_of_the_code() {
    let scratch = Scratch::with_sample("producers");
    let end = address(&scratch, "arm.elf", "_edata");
    let (inside, a_page_later) = (end - 0x100, end + 0x1000 - 2);
    let bins = [Bins::single(inside, 300), Bins::single(a_page_later, 100)];
    scratch.write("gmon.out", GmonBuilder::new(4).gnu(&bins, &[]));
    assert_eq!(placement(&scratch, "--dll arm.elf")["shift"], "0x0");
    let report = report(&scratch, "--dll arm.elf");
    assert!(message(&report, "nameless-module").contains("with 25.0% of"));

    let elsewhere = [Bins::single(a_page_later, 100)];
    scratch.write("gmon.out", GmonBuilder::new(4).gnu(&elsewhere, &[]));
    scratch
        .gmonfix("report --dll arm.elf")
        .exits(1)
        .says("it is not from arm.elf");
}

#[test]
fn firmware_that_fits_only_when_moved_is_doubted_until_the_shift_is_given() {
    let scratch = Scratch::with_sample("producers");
    let low = address(&scratch, "arm.elf", "alpha") + 0x240;
    let arcs =
        firmware_arcs(&scratch, 1).map(|[from, to, count]| [from + 0x240, to + 0x240, count]);
    let bins = Bins::over(low, low + 512, 4, &[(low + 40, 600)]);
    scratch.write("gmon.out", GmonBuilder::new(4).bsd44(&bins, &arcs));
    let inferred = report(&scratch, "--dll arm.elf");
    assert!(message(&inferred, "doubtful-binary").contains("shift 0x240"));
    let given = report(&scratch, "--dll arm.elf --shift 240");
    assert_eq!(warning_codes(&given), [""; 0]);
    assert_eq!(value(&given, "alpha", "self", "samples"), 600.0);
}

#[test]
fn coarsely_rounded_callers_are_found_by_their_calls() {
    let scratch = Scratch::with_sample("producers");
    let alpha = address(&scratch, "arm.elf", "alpha");
    for rounding in [8, 128, 256] {
        let bins = Bins::over(alpha, alpha + 512, 4, &[(alpha + 40, 600)]);
        let arcs = firmware_arcs(&scratch, rounding);
        scratch.write("gmon.out", GmonBuilder::new(4).bsd44(&bins, &arcs));
        let report = report(&scratch, "--dll arm.elf --graph");
        let edges = report["edges"].as_array().unwrap().iter();
        let caller = |edge: &Value| {
            report["functions"][edge["caller"].as_u64().unwrap() as usize]["name"].clone()
        };
        assert_eq!(
            edges.map(caller).collect::<Vec<_>>(),
            ["app"; 3],
            "{rounding}"
        );
        // In particular, a binary that merely has no static function is not called stripped.
        assert_eq!(warning_codes(&report), [""; 0], "{rounding}");
    }
}

#[test]
fn the_psp_sdks_bins_have_32_bits() {
    let scratch = Scratch::with_sample("producers");
    let [low, high] = ["_ftext", "_edata"].map(|symbol| address(&scratch, "arm.elf", symbol));
    let halves = vec![(6, (70_000 % 65_536) as u16), (7, 1)];
    let bins = Bins(low, high, 2 * (high - low).div_ceil(4) as usize, halves);
    scratch.write(
        "gmon.out",
        GmonBuilder::new(4).bsd44(&bins, &firmware_arcs(&scratch, 1)),
    );
    scratch.gmonfix("--dll arm.elf").ok();
    for profile in ["gmon.out", "gmon2.out"] {
        let report = report(&scratch, &format!("{profile} --dll arm.elf"));
        assert_eq!(value(&report, "alpha", "self", "samples"), 70_000.0);
        assert_eq!(warning_codes(&report), [""; 0]);
    }
}

#[test]
fn cygwins_counts_have_64_bits() {
    let scratch = Scratch::with_sample("producers");
    let mut profile = scratch.read("cygwin.out");
    let count = profile.len() - 8;
    profile[count..].copy_from_slice(&5_000_000_000_u64.to_le_bytes());
    scratch.write("gmon.out", profile);
    scratch.gmonfix("--dll cygwin.exe").ok().says("(Cygwin)");
    for profile in ["gmon.out", "gmon2.out"] {
        let report = report(&scratch, &format!("{profile} --dll cygwin.exe"));
        assert_eq!(value(&report, "leaf", "self", "calls"), 5e9);
    }
}

/// What Cygwin's profiler writes for `binary` at `base`, with `count` samples in `function`.
fn cygwin_profile(
    scratch: &Scratch,
    binary: &str,
    base: u64,
    function: &str,
    count: u16,
) -> Vec<u8> {
    const IMAGE_BASE: u64 = 0x1_4000_0000;
    let bytes = scratch.read(binary);
    let text = bytes
        .windows(8)
        .position(|name| name == b".text\0\0\0")
        .unwrap();
    let field = |at: usize| {
        u64::from(u32::from_le_bytes(
            bytes[text + at..][..4].try_into().unwrap(),
        ))
    };
    let (size, low) = (field(8), base + field(12));
    let sampled = base + address(scratch, binary, function) - IMAGE_BASE + 12;
    GmonBuilder::new(8).bsd44(&Bins::over(low, low + size, 4, &[(sampled, count)]), &[])
}

#[test]
fn cygwins_profiler_writes_a_file_for_each_module() {
    let scratch = Scratch::with_sample("producers");
    let first = cygwin_profile(&scratch, "cygwin.exe", 0x7ff7_1234_0000, "leaf", 300);
    let second = cygwin_profile(&scratch, "full.exe", 0x7ffa_0001_0000, "late", 100);
    let system = Bins::over(
        0x7ffb_0000_1000,
        0x7ffb_0000_1400,
        4,
        &[(0x7ffb_0000_1100, 100)],
    );
    scratch.write("gmon.out.41.cygwin.exe", first);
    scratch.write("gmon.out.41.full.exe", second);
    scratch.write(
        "gmon.out.41.ntdll.dll",
        GmonBuilder::new(8).bsd44(&system, &[]),
    );
    for binaries in ["--dll cygwin.exe --dll full.exe", "--dll full.exe", ""] {
        let report = report(&scratch, &format!("gmon.out.41.* {binaries}"));
        let seconds =
            ["leaf", "late", "(ntdll.dll)"].map(|row| value(&report, row, "self", "seconds"));
        assert_eq!(seconds, [3.0, 1.0, 1.0], "{binaries}");
        assert!(message(&report, "nameless-module").contains("ntdll.dll"));
    }
    let wrong = scratch.gmonfix("report gmon.out.41.full.exe --dll cygwin.exe");
    wrong.exits(1).says("it is not from cygwin.exe");
}

#[test]
fn stackprofs_arcs_are_stacks_and_not_calls() {
    let scratch = Scratch::with_sample("producers");
    let [alpha, beta] = ["alpha", "beta"].map(|name| address(&scratch, "sampled", name) + 21);
    let from = |callee| return_address(&scratch, "sampled", "app", callee);
    let last = (beta - alpha) as usize;
    let bins = Bins(alpha, beta, last + 1, vec![(0, 300), (last, 100)]);
    let arcs = [[from("alpha"), alpha, 300], [from("beta"), beta, 60]];
    scratch.write("gmon.out", GmonBuilder::new(8).gnu(&[bins], &arcs));
    let report = report(&scratch, "--dll sampled");
    assert_three_to_one(&report);
    assert_eq!(value(&report, "app", "total", "samples"), 360.0);
    assert!(report["total"]["calls"].is_null());
}

#[test]
fn a_stripped_program_is_accepted_on_the_evidence_that_is_named() {
    let scratch = Scratch::with_sample("producers");
    for (arguments, evidence) in [
        (
            "stripped.out --dll stripped.exe",
            "4 of 4 arcs end just after a call",
        ),
        ("gold.out --dll gold", "1 of 1 arc end just after a call"),
    ] {
        let found = placement(&scratch, arguments);
        assert_eq!(found["shift"], "0x0");
        assert!(
            found["evidence"].as_str().unwrap().contains(evidence),
            "{found}"
        );
        message(&report(&scratch, arguments), "stripped");
    }
}

#[test]
fn calls_of_functions_that_lto_inlined_do_not_count_for_their_host() {
    let scratch = Scratch::with_sample("producers");
    let report = report(&scratch, "lto.out --dll lto");
    assert_eq!(value(&report, "outer", "self", "calls"), 1000.0);
    assert!(report["notes"].to_string().contains("2,000 calls"));
    let rewrite = scratch.gmonfix("lto.out --dll lto --format json").json();
    assert_eq!(warning_codes(&rewrite), [""; 0]);
    let rewritten = super::report(&scratch, "gmon2.out --dll lto");
    assert_eq!(value(&rewritten, "outer", "self", "calls"), 1000.0);
    assert!(!rewritten["notes"].to_string().contains("inlined"));
}

#[test]
fn an_object_file_and_a_program_with_no_call_at_the_caller_are_refused() {
    let scratch = Scratch::with_sample("producers");
    let object = scratch.gmonfix("report alone.out --dll alone.o");
    object.exits(1).says("alone.o is an object file");
    let other = scratch.gmonfix("report twin.out --dll late_twin");
    other.exits(1).says("no call at 1 of 1 caller");
}

#[test]
#[ignore = "second tier: needs GCC, Clang and four linkers"]
fn a_healthy_program_is_accepted_without_a_doubt_however_it_was_built() {
    let scratch = Scratch::with_sample("src");
    scratch.write(
        "odd_callers.c",
        "#include <signal.h>
        #include <stdlib.h>
        #include <ucontext.h>
        void entry(void);
        static ucontext_t host, guest;
        static char stack[65536];
        static void handler(int number) {}
        static void coroutine(void) {}
        static int compare(const void *a, const void *b) { return 0; }
        int main(void) {
            signal(SIGUSR1, handler), raise(SIGUSR1);
            getcontext(&guest);
            guest.uc_stack = (stack_t){stack, 0, sizeof stack}, guest.uc_link = &host;
            makecontext(&guest, coroutine, 0), swapcontext(&host, &guest);
            qsort(stack, 4, 1, compare);
            entry();
        }",
    );
    for compiler in [
        "gcc -O2 -static",
        "gcc -O0 -no-pie -mfentry",
        "gcc -O2 -fuse-ld=gold",
        "gcc -O2 -fuse-ld=mold",
        "clang -O2 -flto -fuse-ld=lld",
    ] {
        let script = format!(
            "{compiler} -pg -DEFFORT=0 work.c odd_callers.c -o app; ./app; strip app -o bare"
        );
        scratch.shell(&script).ok();
        for (binary, expected) in [("app", &[][..]), ("bare", &["unchecked"])] {
            let done = scratch
                .gmonfix(&format!("--dll {binary} --format json"))
                .json();
            let codes = warning_codes(&done);
            assert_eq!(codes, expected, "{compiler}: {done:#}");
            assert_eq!(done["inputs"][0]["modules"][0]["shift"], "0x0");
        }
    }
}
