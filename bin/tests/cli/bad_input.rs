//! Whatever a command is given, it ends soon, says why, and damages nothing.

use std::fs;
use std::io::Write;

use crate::harness::{Run, Scratch, repository};

/// Every place where a command reads a file. `{}` stands for it.
const READERS: [&str; 16] = [
    "{} --dll mydll.dll -o out",
    "--dll {} -o out",
    "--nm {} -o out",
    "--dll mydll.dll --maps {} -o out",
    "--dll mydll.dll --debug-file {} -o out",
    "info {}",
    "symbols {}",
    "report {} --dll mydll.dll -o out",
    "report --dll {} -o out",
    "report --dll mydll.dll --baseline {} -o out",
    "report --dll mydll.dll --policy {} -o out",
    "report heap/jemalloc.heap --perf-map {} -o out",
    "leaks {} -o out",
    "leaks cores/glibc.core.zst --baseline {} -o out",
    "leaks cores/glibc.core.zst --suppress {} -o out",
    "allocator {}",
];

/// Every command that writes a file. `{}` stands for it.
const WRITERS: [&str; 5] = [
    "--dll mydll.dll -o {}",
    "heap/jemalloc.heap --dll heap/libstore.so -o {}",
    "report --dll mydll.dll --format html -o {}",
    "report --dll mydll.dll --format json -o {}",
    "leaks cores/glibc.core.zst --list --format json -o {}",
];

fn samples() -> Scratch {
    let scratch = Scratch::with_sample("win32-dll");
    for folder in ["heap", "cores"] {
        scratch.copy_from(&repository("samples").join(folder), folder);
    }
    scratch
}

/// With at most 1 GB of memory and 30 seconds of processor time.
fn capped(scratch: &Scratch, prefix: &str, command: &str, file: &str) -> Run {
    let command = command.replace("{}", file);
    scratch.shell(&format!(
        "ulimit -d 1000000 -t 30; {prefix} gmonfix {command}"
    ))
}

fn names(scratch: &Scratch) -> Vec<std::ffi::OsString> {
    let entries = fs::read_dir(scratch.path("")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    names
}

/// The command fails with a message that has `file` and `cause`, and leaves nothing behind.
#[track_caller]
fn assert_refused(scratch: &Scratch, command: &str, file: &str, cause: &str) {
    let before = names(scratch);
    capped(scratch, "", command, file)
        .exits(1)
        .says(file)
        .says(cause);
    assert_eq!(names(scratch), before, "{command}");
}

#[test]
fn a_missing_file_a_folder_and_an_endless_one_are_refused_everywhere() {
    let scratch = samples();
    for command in READERS {
        assert_refused(&scratch, command, "absent", "No such file");
        assert_refused(&scratch, command, "heap", "folder");
        let is_core = command.starts_with("leaks {}")
            || command.contains("zst --baseline")
            || command.starts_with("allocator");
        let cause = if is_core {
            "not an ELF core"
        } else {
            "4 MiB of the byte 0x00"
        };
        assert_refused(&scratch, command, "/dev/zero", cause);
    }
}

#[test]
fn an_empty_file_is_refused_wherever_it_cannot_mean_an_empty_list() {
    let scratch = samples();
    scratch.write("nothing", "");
    for command in READERS {
        if command.contains("--suppress") || command.contains("--perf-map") {
            capped(&scratch, "", command, "nothing").ok();
        } else {
            let cause = if command.contains("--maps") {
                "no mapping"
            } else if command.contains("--policy") {
                "no rules"
            } else if command.starts_with("leaks") || command.starts_with("allocator") {
                "not an ELF core"
            } else {
                "is empty"
            };
            assert_refused(&scratch, command, "nothing", cause);
        }
    }
}

#[test]
fn a_file_in_the_wrong_place_is_recognized() {
    let scratch = samples();
    for (command, file, cause) in [
        ("mydll.dll --dll {}", "gmon.out", "swapped"),
        ("report mydll.dll --dll {}", "gmon.out", "swapped"),
        ("report --dll mydll.dll --baseline {}", "mydll.dll", "--dll"),
        ("--nm {}", "mydll.dll", "--dll"),
        ("report {}", "cores/glibc.core.zst", "gmonfix leaks"),
        ("leaks {}", "gmon.out", "gmonfix report"),
        ("allocator {}", "heap/jemalloc.heap", "gmonfix report"),
    ] {
        assert_refused(&scratch, command, file, cause);
    }
}

/// What a command answers for a file.
#[derive(PartialEq)]
struct Answer {
    output: Vec<u8>,
    warnings: Vec<String>,
}

/// Runs `command` on `bytes`. Returns `None` where it refuses them, by name and with no output.
fn answer(scratch: &Scratch, command: &str, bytes: &[u8]) -> Option<Answer> {
    scratch.write("cut", bytes);
    let run = capped(scratch, "", command, "cut");
    let written = fs::read(scratch.path("out")).ok();
    if written.is_none() && run.status != Some(0) {
        run.exits(1).says("cut");
        return None;
    }
    let _ = fs::remove_file(scratch.path("out"));
    let run = run.ok();
    let lines = run.stderr.lines().chain(run.stdout.lines());
    Some(Answer {
        warnings: lines
            .filter(|line| line.starts_with("warning: "))
            .map(String::from)
            .collect(),
        output: written.unwrap_or(run.stdout.into_bytes()),
    })
}

/// Cuts `bytes` at many lengths. Each of `commands` must refuse what is left, warn of it, or give
/// the same answer as for the whole.
fn assert_cuts_are_noticed(scratch: &Scratch, bytes: &[u8], commands: &[&str]) {
    let spread = (1..12).map(|step| bytes.len() * step / 12);
    let lengths = [1, 7, 21, 33, 70, bytes.len() - 9, bytes.len() - 1];
    let mut unnoticed = Vec::new();
    for command in commands {
        let whole = answer(scratch, command, bytes).expect("the whole file is read");
        for length in lengths.into_iter().chain(spread.clone()) {
            let Some(cut) = answer(scratch, command, &bytes[..length]) else {
                continue;
            };
            let has_new_warning = cut
                .warnings
                .iter()
                .any(|warning| !whole.warnings.contains(warning));
            if cut.output != whole.output && !has_new_warning {
                unnoticed.push(format!("`{command}` at {length} of {}", bytes.len()));
            }
        }
    }
    assert!(unnoticed.is_empty(), "{unnoticed:#?}");
}

#[test]
fn gmon_samples_that_are_cut_are_noticed() {
    for (sample, binary) in [
        ("win32-dll", "mydll.dll"),
        ("win64-exe", "app.exe"),
        ("win64-cpp-dll", "shapes.dll"),
        ("linux-so", "libwork.so"),
    ] {
        let scratch = Scratch::with_sample(sample);
        let fix = format!("{{}} --dll {binary} -o out");
        let report = format!("report {fix} --salvage");
        assert_cuts_are_noticed(
            &scratch,
            &scratch.read("gmon.out"),
            &[&fix, &report, "info {}"],
        );
        let commands = ["symbols {}", "report --dll {} --lines -o out"];
        assert_cuts_are_noticed(&scratch, &scratch.read(binary), &commands);
    }
}

#[test]
fn dumps_that_are_cut_are_noticed() {
    let scratch = Scratch::with_sample("heap");
    scratch.gmonfix("report jemalloc.heap -o dump.pb.gz").ok();
    for dump in [
        "gperftools.0003.heap",
        "gperftools.cpu",
        "jemalloc.heap",
        "dmalloc.log",
        "dmalloc-transactions.log",
        "mtrace.log",
        "dump.pb.gz",
    ] {
        let commands = [
            "report {} --sysroot . --format html -o out",
            "info {} --sysroot .",
        ];
        assert_cuts_are_noticed(&scratch, &scratch.read(dump), &commands);
    }
}

#[test]
fn cores_that_are_cut_are_noticed() {
    let scratch = Scratch::with_sample("cores");
    let unpacked = gmonfix::files::Input::open(scratch.path("glibc.core.zst")).unwrap();
    assert_cuts_are_noticed(
        &scratch,
        &scratch.read("glibc.core.zst"),
        &["leaks {} -o out"],
    );
    assert_cuts_are_noticed(
        &scratch,
        unpacked.bytes(),
        &["leaks {} -o out", "allocator {}"],
    );
}

#[test]
fn a_huge_count_in_a_small_file_allocates_nothing() {
    let scratch = samples();
    let gnu =
        |version: &[u8], rest: &[&[u8]]| [&[b"gmon", version, &[0; 12]], rest].concat().concat();
    let bounds = [[0, 0x10, 0, 0], [0, 0, 0, 0x70]].concat();
    let histogram =
        |bins: &[u8]| [&bounds, bins, &[100, 0, 0, 0], b"seconds\0\0\0\0\0\0\0\0s"].concat();
    let huge = [0xfe, 0xff, 0xff, 0x7f];
    let mut bsd = scratch.read("gmon.out");
    bsd[8..12].copy_from_slice(&huge);
    for bytes in [
        bsd,
        gnu(&[1, 0, 0, 0], &[&[0], &histogram(&huge)]),
        gnu(&[1, 0, 0, 0], &[&[2], &huge, &[0; 16]]),
        gnu(
            &[0xff, 0xff, 1, 0],
            &[&[0; 4], &histogram(&[0; 4]), &[1, 0, 0, 0], &huge],
        ),
    ] {
        scratch.write("huge", bytes);
        assert_refused(&scratch, "{} --dll mydll.dll -o out", "huge", "truncated");
    }
    let words = [0, 3, 0, 10_000, 0, 1, 1 << 60, 1];
    scratch.write("huge", words.map(u64::to_le_bytes).concat());
    capped(&scratch, "", "report {}", "huge").says("cut short");
}

#[test]
fn input_past_a_limit_is_refused() {
    let scratch = samples();
    let dump = |rest: String| format!("heap profile: 1: 1 [1: 1] @ heapprofile\n{rest}");
    let mapping = "1000-2000 r-xp 00000000 00:00 0\n";
    for (command, text, cause) in [
        (
            "--nm {}",
            format!("00401000 T {}\n", "x".repeat(1 << 21)),
            "1 MiB",
        ),
        (
            "report {}",
            dump(format!("1: 1 [1: 1] @{}\n", " 0x1".repeat(140_000))),
            "limit",
        ),
        (
            "--dll mydll.dll --maps {}",
            mapping.repeat((1 << 20) + 1),
            "limit",
        ),
        (
            "report --dll mydll.dll --policy {}",
            "a malloc .*\n".repeat(10_001),
            "limit",
        ),
        (
            "report --dll mydll.dll --policy {}",
            format!("a malloc {}", "(".repeat(9999)),
            "nest",
        ),
        (
            "report --dll mydll.dll --policy {}",
            "a malloc ((x{900}){900}){900}".into(),
            "too large",
        ),
        (
            "leaks cores/glibc.core.zst --suppress {}",
            "leak:x\n".repeat(100_001),
            "limit",
        ),
    ] {
        scratch.write("large", text);
        assert_refused(&scratch, command, "large", cause);
    }

    let member = |bytes: &[u8]| {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        packed.write_all(bytes).unwrap();
        packed.finish().unwrap()
    };
    scratch.write("bomb", member(&[0; 1 << 20]).repeat(8192));
    for (command, cause) in [
        ("report {}", "4 MiB of the byte 0x00"),
        ("leaks {}", "not an ELF core"),
        ("symbols {}", "4 MiB of the byte 0x00"),
    ] {
        assert_refused(&scratch, command, "bomb", cause);
    }
}

#[test]
fn a_full_disk_leaves_the_earlier_output_as_it_was() {
    let scratch = samples();
    scratch.write("out", "earlier");
    let before = names(&scratch);
    for command in WRITERS {
        capped(&scratch, "", command, "/dev/full")
            .exits(1)
            .says("No space left");
        capped(&scratch, ">/dev/full", &command.replace("{}", "-"), "")
            .exits(1)
            .says("standard output");
        capped(&scratch, "ulimit -f 1;", command, "out")
            .exits(1)
            .says("out: cannot write it");
        assert_eq!(
            (scratch.text("out"), names(&scratch)),
            ("earlier".into(), before.clone())
        );
    }
}

#[test]
fn a_read_only_folder_is_named() {
    let scratch = samples();
    // No permission stops root, who becomes nobody.
    let prepare = "cp $(which gmonfix) . && mkdir -m 555 locked && chmod -R a+rX .";
    scratch.shell(prepare).ok();
    let prefix = "PATH=.:$PATH; $([ $UID != 0 ] || echo setpriv --reuid 65534)";
    for command in WRITERS {
        let run = capped(&scratch, prefix, command, "locked/out");
        run.exits(1)
            .says("locked/out: cannot write it: Permission denied");
    }
}

#[test]
fn no_input_is_replaced_under_any_name() {
    let scratch = samples();
    scratch.write("rules", "all malloc .*");
    scratch.write("known", "leak:nothing");
    scratch.write("maps", "6eff0000-6f040000 r-xp 00000000 08:01 7 /mydll.dll");
    scratch.write("old", scratch.read("gmon.out"));
    scratch.write("old-core", scratch.read("cores/glibc.core.zst"));
    for (command, input) in [
        (WRITERS[0], "gmon.out"),
        (WRITERS[0], "mydll.dll"),
        (WRITERS[1], "heap/app"),
        (WRITERS[2], "gmon.out"),
        (WRITERS[4], "cores/glibc.core.zst"),
        ("--dll mydll.dll --maps maps -o {}", "maps"),
        ("report --dll mydll.dll --policy rules -o {}", "rules"),
        ("report --dll mydll.dll --baseline old -o {}", "old"),
        ("report heap/jemalloc.heap -o {}", "heap/libstore.so"),
        ("leaks cores/glibc.core.zst --suppress known -o {}", "known"),
        ("leaks cores/glibc.core.zst --policy rules -o {}", "rules"),
        (
            "leaks cores/glibc.core.zst --suppress known --format html -o {}",
            "known",
        ),
        (
            "leaks cores/glibc.core.zst --baseline old-core --format svg -o {}",
            "old-core",
        ),
        (
            "leaks cores/glibc.core.zst --baseline old-core -o {}",
            "old-core",
        ),
        ("- --dll mydll.dll -o {} < gmon.out", "gmon.out"),
    ] {
        let before = scratch.read(input);
        scratch
            .shell(&format!("ln -sf {input} soft && ln -f {input} hard"))
            .ok();
        for name in [&format!("heap/../{input}"), "soft", "hard"] {
            assert_refused(&scratch, command, name, "would replace the input");
        }
        assert!(scratch.read(input) == before);
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scratch = samples();
    let formats = [
        "text",
        "html",
        "svg",
        "json",
        "csv",
        "gprof",
        "pprof",
        "callgrind",
        "folded",
        "dot",
    ];
    let reports = formats.map(|format| format!("report --dll mydll.dll --format {format}"));
    for command in reports
        .iter()
        .map(String::as_str)
        .chain(["symbols mydll.dll", "leaks cores/glibc.core.zst"])
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut gmonfix = std::process::Command::new(crate::harness::GMONFIX);
        let run = scratch
            .run(gmonfix.args(command.split(' ')).stdout(writer))
            .ok();
        assert!(!run.stderr.contains("error"), "{}", run.stderr);
    }
}
