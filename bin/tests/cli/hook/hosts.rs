//! A program that has the hook behaves as it does alone.

use super::built;

#[test]
#[ignore = "second tier: needs GCC and root"]
fn sandboxes_signals_small_stacks_and_tracers_are_safe() {
    let scratch = built("gcc -O2 -Wl,-z,now hosts.c -o hosts");
    let hows = "seccomp real-time-signals signal-storm small-stacks reused-descriptor few-signals-allowed \
                waits transfers tracer";
    for how in hows.split_whitespace() {
        let alone = scratch.shell(&format!("./hosts {how}")).exits(42);
        for job in [
            "leaks --fail-on definite",
            &format!("record --heap -o {how}"),
        ] {
            let run = scratch
                .gmonfix(&format!("{job} -- ./hosts {how}"))
                .exits(42);
            assert_eq!(run.stdout, alone.stdout, "{job} {how}");
            let complaints = ["warning: ", "error: ", " is lost, ", "keeps alive"];
            assert!(
                !complaints.iter().any(|it| run.stderr.contains(it)),
                "{job} {how}: {}",
                run.stderr
            );
        }
    }
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_program_goes_on_when_gmonfix_is_killed_and_then_cannot_pass() {
    let scratch = built("");
    // The shell's parent is the gmonfix that answers the hook.
    let script = "gmonfix leaks --fail-on definite -- bash -c 'kill -9 $PPID; ./leaky forks 2; ./leaky healthy'";
    scratch
        .shell(script)
        .exits(1)
        .prints("all is well")
        .says("has been killed");
}

#[test]
#[ignore = "second tier: needs GCC, root, and unshare"]
fn a_child_in_a_container_and_one_that_is_left_running_are_scanned() {
    let scratch = built("");
    let run = scratch
        .gmonfix("leaks -- unshare --pid --fork ./leaky family")
        .ok();
    assert!(!run.says("at family (leaky.c:").stderr.contains("unchecked"));
    let script = r#"mkfifo in out; exec 3<>in 4<>out; echo >&3
        gmonfix leaks -- sh -c './leaky serves <in >out 2>/dev/null 3>&- & read pid <out'"#;
    scratch.shell(script).ok().says("at serves (leaky.c:");
}
