//! A program that is recorded behaves as it does alone.

use super::{AS_USER, built, report, total};

/// Runs `hosts HOW` alone and recorded, for each of `hows`, and compares what it prints and its status.
#[track_caller]
fn assert_undisturbed(compiler: &str, hows: &[&str]) {
    let scratch = built(&format!("{compiler} -O2 -Wl,-z,now hosts.c -o hosts"));
    for how in hows {
        let alone = scratch.shell(&format!("./hosts {how}")).exits(42);
        let recorded = scratch
            .gmonfix(&format!("record -o {how} -- ./hosts {how}"))
            .exits(42);
        assert_eq!(recorded.stdout, alone.stdout, "{how}");
        assert!(
            report(&scratch, how)["total"]["samples"].as_u64() > Some(0),
            "{how}"
        );
    }
}

#[test]
#[ignore = "second tier: needs GCC"]
fn sandboxes_signals_small_stacks_and_tight_limits_are_safe() {
    let hows = [
        "seccomp",
        "real-time-signals",
        "signal-storm",
        "small-stacks",
        "few-signals-allowed",
    ];
    assert_undisturbed("gcc", &hows);
}

#[test]
#[ignore = "second tier: needs GCC, for i386 too"]
fn a_sample_makes_no_wait_fail_and_cuts_no_transfer_short() {
    assert_undisturbed("gcc", &["waits", "transfers"]);
    assert_undisturbed("i686-linux-gnu-gcc -static", &["waits"]);
}

#[test]
#[ignore = "second tier: needs GCC and root"]
fn a_file_that_has_the_descriptor_of_standard_error_keeps_its_data() {
    let scratch = built("gcc -O2 -pg hosts.c -o hosts");
    scratch
        .gmonfix("record -o prof -- ./hosts reused-descriptor")
        .exits(42);
    assert_eq!(scratch.text("data.db"), "precious\n");
    assert!(total(&report(&scratch, "prof"), "reused_descriptor") > 0.0);
}

#[test]
#[ignore = "second tier: needs GCC, for i386 too, musl and root"]
fn children_of_every_kind_start_without_a_word() {
    let scratch = built(
        r#"echo 'int puts(const char *); int main(void) { puts("ok"); }' > ok.c
        musl-gcc ok.c -o musl; gcc -fsanitize=address ok.c -o asan
        i686-linux-gnu-gcc ok.c -o narrow; mkdir -m 700 private; chmod 755 ."#,
    );
    let run = scratch.shell(
        "gmonfix record -o private/prof -- sh -c '
            ./musl; ./narrow; ASAN_OPTIONS=detect_leaks=1 ./asan; setpriv --reuid=65534 echo ok
            unshare --pid --fork sh -c \"sleep 0.1; echo ok\"' 2>&1 | grep -v 'recording\\|could not be sampled'",
    );
    assert_eq!(run.ok().stdout, "ok\n".repeat(5));
}

#[test]
#[ignore = "second tier: needs GCC, gdb and strace"]
fn programs_that_trace_others_or_themselves_work_every_time() {
    assert_undisturbed("gcc", &["tracer"]);
    // The block is lost far down the stack, so that no old copy of its address is in the frames of the check.
    let scratch = built(
        r#"echo '#include <stdlib.h>
        void *volatile block; void lose(void) { volatile char depth[1 << 16]; depth[0] = 0; block = malloc(7); block = 0; }
        int main(void) { for (int n = 0; n < 50000; n++) free(block = malloc(9)); lose(); }' > leak.c
        gcc -fsanitize=leak leak.c -o leak; gcc -O2 stacks.c -o stacks"#,
    );
    let each = |times: usize, command: &str, expected: &str| {
        let script = format!(
            "gmonfix record -o prof -- bash -c 'for _ in {{1..{times}}}; do {command}; done; true' 2>&1"
        );
        let printed = scratch.shell(&script).ok().stdout;
        assert_eq!(printed.matches(expected).count(), times, "{printed}");
    };
    each(100, "./leak", "7 byte(s) leaked in 1 allocation(s)");
    each(
        100,
        "strace -f -e trace=none ./stacks short",
        "+++ exited with 0 +++",
    );
    each(
        100,
        "gdb -nx -q -batch -ex run --args ./stacks short",
        "exited normally",
    );
}

#[test]
#[ignore = "second tier: needs GCC and strace"]
fn a_process_that_another_is_tracing_is_named_with_its_tracer() {
    let scratch = built("gcc -O2 stacks.c -o stacks");
    let run = scratch
        .gmonfix("record -o prof -- strace -e trace=none ./stacks callers")
        .ok();
    run.says("stacks could not be sampled for 0.")
        .says("strace is tracing it");
    assert!(total(&report(&scratch, "prof"), "(not sampled)") > 0.1);
}

#[test]
#[ignore = "second tier: needs GCC and root"]
fn a_setuid_child_always_gets_its_rights() {
    let scratch =
        built("gcc -O2 privileged.c -o parent; cp parent child; chown 1 child; chmod u+s child");
    let run = scratch.shell(&format!(
        "{AS_USER}; as_user ./gmonfix record -o prof -- ./parent ./child"
    ));
    assert_eq!(run.ok().stdout, "0 without rights\n");
}

#[test]
#[ignore = "second tier: needs GCC, setcap and root"]
fn a_program_that_gains_rights_is_refused_with_the_reason_unless_root_records_it() {
    let scratch = built(
        "gcc -O2 stacks.c -o setuid; cp setuid capable; chown 1 setuid; chmod u+s setuid
        setcap cap_net_bind_service=ep capable",
    );
    for (program, reason) in [
        ("setuid", "it is setuid"),
        ("capable", "it has a file capability"),
    ] {
        let script = format!("{AS_USER}; as_user ./gmonfix record -o refused -- ./{program}");
        scratch
            .shell(&script)
            .exits(1)
            .says(reason)
            .says("record as root");
        scratch
            .gmonfix(&format!("record -o {program}.prof -- ./{program} callers"))
            .ok();
        super::assert_dominates(&report(&scratch, &format!("{program}.prof")), "seldom");
    }
}
