//! Nothing is lost at the edges of the command: links, descriptors, signals and limits.

use crate::harness::{Scratch, warning_codes};

#[test]
fn a_descriptor_that_the_shell_opened_is_appended_to() {
    let scratch = Scratch::with_sample("win32-dll");
    let script = "echo first > log
        gmonfix report --dll mydll.dll -o /dev/stdout >> log
        gmonfix report --dll mydll.dll -o /dev/fd/3 3>> log
        { echo before; gmonfix report --dll mydll.dll -o /dev/stdout; echo after; } > group
        gmonfix report --dll mydll.dll > alone";
    scratch.shell(script).ok();
    let report = scratch.text("alone");
    assert_eq!(scratch.text("log"), format!("first\n{report}{report}"));
    assert_eq!(scratch.text("group"), format!("before\n{report}after\n"));
}

#[test]
fn a_dangling_link_is_followed_and_a_loop_is_refused() {
    let scratch = Scratch::with_sample("win32-dll");
    let script = "mkdir runs; ln -s runs/next latest; ln -s today.out runs/next; ln -s loop loop
        gmonfix --dll mydll.dll -o latest
        test -L latest && test -L runs/next
        cmp runs/today.out <(gmonfix --dll mydll.dll -o -)";
    scratch.shell(script).ok();
    scratch
        .gmonfix("--dll mydll.dll -o loop")
        .exits(1)
        .says("form a loop");
}

#[test]
fn an_absolute_link_is_followed_inside_the_sysroot() {
    let scratch = Scratch::with_sample("heap");
    let script = "in_process=$(grep -om1 '/.*libstore.so' jemalloc.heap)
        mkdir -p root/real root/$(dirname $in_process)
        mv libstore.so root/real/libstore.so.1
        ln -s /real/libstore.so.1 root/$in_process
        gmonfix report jemalloc.heap --sysroot root";
    scratch.shell(script).ok().prints("store::");
}

#[test]
fn more_inputs_than_descriptors_are_read() {
    let scratch = Scratch::with_sample("win64-exe");
    // The padding makes the binary large enough to be mapped.
    let script = "truncate -s 2M app.exe
        for n in $(seq 100); do ln gmon.out $n.run; ln app.exe $n.exe; done
        ulimit -n 64
        gmonfix report *.run --dll app.exe
        gmonfix symbols $(printf -- '--dll %s ' *.exe) || test $? = 2";
    scratch
        .shell(script)
        .ok()
        .prints("355,000  checksum")
        .says("one binary at a time");
}

/// A shell function that repeats a command until it succeeds.
const AWAIT: &str = r#"await() { until "$@"; do sleep 0.005; done >/dev/null 2>&1; }"#;

#[test]
fn a_signal_leaves_no_temporary_file_and_still_kills() {
    let scratch = Scratch::new();
    let script = r#"
        ulimit -c 0
        for signal in INT QUIT TERM HUP; do
            echo earlier > out
            env --default-signal gmonfix slow.out --to gnu -o out &
            await compgen -G '.gmonfix*'
            kill -$signal $!
            status=0; wait $! || status=$?
            echo $signal $status $(cat out) $(ls -A)
        done"#;
    // Each arc is written on its own, which takes long enough to be interrupted.
    let arc = [&[1][..], &[0x10; 8], &[0x20; 8], &[1, 0, 0, 0]].concat();
    let header = [&b"gmon\x01"[..], &[0; 15]].concat();
    scratch.write("slow.out", [header, arc.repeat(500_001)].concat());
    let run = scratch.shell(&format!("{AWAIT}{script}")).ok();
    let expected = ["INT 130", "QUIT 131", "TERM 143", "HUP 129"]
        .map(|end| format!("{end} earlier out slow.out\n"));
    assert_eq!(run.stdout, expected.concat());
}

#[test]
fn a_mapped_input_that_shrinks_is_named() {
    let scratch = Scratch::with_sample("win32-dll");
    // The binary is mapped first. The command then waits for its profile, which comes through a pipe.
    let script = r#"
        truncate -s 2M mydll.dll; mkfifo pipe
        gmonfix report pipe --dll mydll.dll --lines &
        exec 3> pipe
        await grep mydll.dll /proc/$!/maps
        truncate -s 0 mydll.dll
        cat gmon.out >&3; exec 3>&-
        wait $!"#;
    let run = scratch.shell(&format!("{AWAIT}{script}"));
    run.exits(1).says("mydll.dll: it was cut short");
}

#[test]
#[ignore = "second tier: needs zstd, xz and lz4"]
fn a_core_is_read_however_it_is_packed_and_even_if_it_is_cut() {
    let scratch = Scratch::with_sample("cores");
    scratch.shell("zstd -dq glibc.core.zst -o core").ok();
    let scan = |file: &str| {
        scratch
            .gmonfix(&format!("leaks {file} --format json"))
            .json()
    };
    let whole = scan("core");
    for packer in ["xz", "lz4 -B4", "gzip", "zstd --long=31"] {
        // Two streams, one after the other, are one file.
        let script = format!(
            "{{ head -c 100000 core | {packer} -c; tail -c +100001 core | {packer} -c; }} > packed
            head -c $(($(wc -c < packed) * 9 / 10)) packed > cut"
        );
        scratch.shell(&script).ok();
        assert_eq!(scan("packed")["summary"], whole["summary"], "{packer}");
        assert!(
            warning_codes(&scan("cut")).contains(&"truncated-core"),
            "{packer}"
        );
    }
}
