//! What `symbolize` writes, and what it leaves as it is.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::harness::{GMONFIX, Scratch, named, warning_codes};

fn plugins() -> Scratch {
    Scratch::with_sample("plugins")
}

#[test]
fn only_the_lines_of_nameless_frames_change() {
    let scratch = plugins();
    let named = scratch
        .gmonfix("symbolize lsan.log --search-dir plugins")
        .ok();
    let original = scratch.text("lsan.log");
    let kept = original
        .lines()
        .filter(|line| !line.contains("<unknown module>"));
    let not_of_plugins = |line: &&str| !line.contains("lexer.c") && !line.contains("painter.c");
    assert!(named.stdout.lines().filter(not_of_plugins).eq(kept));
    assert!(!named.stderr.contains("warning"), "{}", named.stderr);
}

#[test]
fn line_endings_prefixes_and_bytes_of_other_encodings_stay() {
    let scratch = plugins();
    let clean = scratch
        .gmonfix("symbolize valgrind.log --search-dir plugins")
        .ok()
        .stdout;
    for ending in ["\r\n", "\r"] {
        let saved = |text: &str| {
            let lines = text
                .lines()
                .map(|line| [b"\xb5s 12:00 ", line.as_bytes(), ending.as_bytes()].concat());
            [b"\xef\xbb\xbf".to_vec()]
                .into_iter()
                .chain(lines)
                .flatten()
                .collect::<Vec<u8>>()
        };
        scratch.write("saved.log", saved(&scratch.text("valgrind.log")));
        scratch
            .gmonfix("symbolize saved.log --search-dir plugins -o named.log")
            .ok();
        assert_eq!(scratch.read("named.log"), saved(&clean));
    }
}

#[test]
fn a_log_in_utf_16_is_copied_and_the_encoding_is_named() {
    let scratch = plugins();
    let wide: Vec<u8> = scratch
        .text("lsan.log")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    scratch.write("wide.log", &wide);
    scratch
        .gmonfix("symbolize wide.log -o out.log")
        .ok()
        .says("not UTF-8");
    assert_eq!(scratch.read("out.log"), wide);
}

#[test]
fn a_pipe_is_answered_before_it_is_closed() {
    let scratch = plugins();
    let mut child = Command::new(GMONFIX)
        .args(["symbolize", "--search-dir"])
        .arg(scratch.path("plugins"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(&scratch.read("lsan.log")).unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let report: Vec<_> = lines
        .take_while(|line| !line.starts_with("SUMMARY"))
        .collect();
    assert!(
        report
            .iter()
            .any(|line| line.ends_with("in copy_token ./lexer.c:5")),
        "{report:?}"
    );
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_output_replaces_neither_the_log_nor_a_plugin() {
    let scratch = plugins();
    for input in ["lsan.log", "plugins/lexer.so"] {
        let before = scratch.read(input);
        let run = scratch.gmonfix(&format!(
            "symbolize lsan.log --search-dir plugins -o {input}"
        ));
        run.exits(1).says("would replace the input");
        assert_eq!(scratch.read(input), before);
    }
}

#[test]
fn a_crash_handlers_backtrace_has_the_line_that_crashed_and_the_lines_of_the_calls() {
    let run = plugins()
        .gmonfix("symbolize backtrace.log --sysroot .")
        .ok();
    run.prints("./crash(peek+0x")
        .prints("] at ./crash.c:17\n")
        .prints("] at ./crash.c:23\n");
}

#[test]
fn a_bare_address_is_named_once_its_module_has_a_location() {
    let scratch = plugins();
    let summary = scratch
        .gmonfix("symbolize backtrace.log --format json")
        .json();
    let shift = summary["modules"][0]["shift"].as_str().unwrap();
    let run = scratch.gmonfix(&format!(
        "symbolize backtrace.log --dll crash --shift {shift}"
    ));
    run.ok().prints(" <on_crash at ./crash.c:7>\n");
}

/// The address in `lexer.so` after the call of `malloc` in line 5, from Valgrind's log.
fn after_call_of_malloc(scratch: &Scratch) -> u64 {
    let log = scratch.text("valgrind.log");
    let (_, frame) = log.split_once("by 0x").unwrap();
    let in_page = u64::from_str_radix(frame.split(':').next().unwrap(), 16).unwrap() % 0x1000;
    0x1000 + in_page + 1
}

#[test]
fn a_frame_with_an_offset_is_named_in_the_style_of_its_tool() {
    let scratch = plugins();
    let after = after_call_of_malloc(&scratch);
    let inside = after - 1;
    let cases = [
        (
            format!("  #1 0x7f{inside:x}  (/gone/lexer.so+{inside:#x})"),
            format!("  #1 0x7f{inside:x} in copy_token ./lexer.c:5"),
        ),
        (
            format!("  #1 <null> <null> (lexer.so+{inside:#x})"),
            format!("  #1 copy_token ./lexer.c:5 (lexer.so+{inside:#x})"),
        ),
        (
            format!("# 1 lexer.so!?   +0x0 (0x7f{after:x} <lexer.so+{after:#x}>)"),
            format!("# 1 lexer.so!copy_token [./lexer.c:5] (0x7f{after:x} <lexer.so+{after:#x}>)"),
        ),
    ];
    for (nameless, named) in cases {
        scratch.write("one.log", nameless);
        assert_eq!(
            scratch
                .gmonfix("symbolize one.log --search-dir plugins")
                .ok()
                .stdout,
            named
        );
    }
}

#[test]
fn a_binary_of_another_build_gives_no_name() {
    let scratch = plugins();
    let inside = after_call_of_malloc(&scratch) - 1;
    let cases = [
        (
            format!("#1 0x7f{inside:x}  (lexer.so+{inside:#x}) (BuildId: 0123abcd)"),
            "its build ID differs",
        ),
        (
            format!("#1 0x7f{inside:x}  (painter.so+{inside:#x})"),
            "0 of 1 return addresses follow a call",
        ),
    ];
    for (line, cause) in cases {
        scratch.write("one.log", &line);
        let run = scratch
            .gmonfix("symbolize one.log --search-dir plugins")
            .ok()
            .says(cause);
        assert_eq!(run.stdout, line);
    }
}

#[test]
fn a_text_with_no_frame_gets_a_warning_and_a_binary_an_error() {
    let scratch = plugins();
    let summary = scratch.gmonfix("symbolize host.c --format json").json();
    assert_eq!(warning_codes(&summary), ["no-frames"]);
    scratch
        .gmonfix("symbolize host")
        .exits(1)
        .says("a library, not a text log");
}

#[test]
fn binaries_beside_the_log_are_taken_as_the_shell_expands_them() {
    let scratch = plugins();
    let run = scratch.gmonfix("symbolize lsan.log --dll plugins/lexer.so plugins/painter.so");
    run.ok().says("named 6 frames");
    let run = scratch.gmonfix("symbolize lsan.log valgrind.log");
    run.exits(2).says("would both be the log");
}

#[test]
fn a_file_for_another_command_is_pointed_there() {
    let scratch = plugins();
    let run = scratch.gmonfix("symbolize jemalloc.heap").ok();
    run.says("this is a jemalloc heap dump")
        .says("`gmonfix report`");
    let run = scratch.gmonfix("report backtrace.log").exits(1);
    run.says("no leak report").says("`gmonfix symbolize`");
}

#[test]
fn two_builds_at_one_path_and_base_are_told_apart_in_a_report() {
    let scratch = plugins();
    let inside = after_call_of_malloc(&scratch) - 1;
    let leak = |pid: u32, bytes: u64, build_id: &str| {
        format!(
            "=={pid}==ERROR: LeakSanitizer: detected memory leaks\n\n\
             Direct leak of {bytes} byte(s) in 1 object(s) allocated from:\n\
             #0 0x10 in malloc lsan.cpp:1\n\
             #1 {:#x}  (lexer.so+{inside:#x}){build_id}\n\n\
             SUMMARY: LeakSanitizer: {bytes} byte(s) leaked in 1 allocation(s).\n",
            0x7f00_0000_0000 + inside
        )
    };
    let (at_hand, other) = (leak(1, 100, ""), leak(2, 7, " (BuildId: 0123abcd)"));
    for log in [format!("{at_hand}{other}"), format!("{other}{at_hand}")] {
        scratch.write("both.log", log);
        let command = "report both.log --search-dir plugins --format json";
        let report = scratch.gmonfix(command).json();
        let function = named(&report["functions"], "copy_token");
        assert_eq!(function["self"]["inuse_space"], 100);
    }
}

#[test]
#[cfg(unix)]
fn input_that_cannot_be_read_is_not_blamed_on_the_output() {
    let scratch = plugins();
    scratch.write("named.log", "earlier");
    let run = scratch.shell("gmonfix symbolize -o named.log < plugins");
    run.exits(1).says("cannot read it");
    assert_eq!(scratch.text("named.log"), "earlier");
}

#[test]
fn the_map_of_a_jit_compiler_names_its_frames() {
    let scratch = Scratch::new();
    scratch.write("jit.log", "    #0 0x7000010  (<unknown module>)\n");
    scratch.write("perf-1.map", "7000000 100 hot_loop\n");
    let run = scratch.gmonfix("symbolize jit.log --perf-map perf-1.map");
    run.ok()
        .prints("#0 0x7000010 in hot_loop ([JIT]+0x7000010)\n")
        .says("named 1 frame, and left 0");
}

#[test]
fn damaged_dwarf_is_reported_for_a_log_and_for_a_dump_with_names() {
    let scratch = plugins();
    for name in ["crash", "host"] {
        let mut binary = scratch.read(name);
        // The start of a unit of DWARF 5 for 64 bits, from its version on.
        let header = [5, 0, 1, 8, 0, 0, 0, 0];
        let start = binary.windows(header.len()).position(|it| it == header);
        binary[start.unwrap()] = 99;
        scratch.write(name, binary);
    }
    for arguments in [
        "symbolize backtrace.log",
        "jemalloc.heap --with-names -o named.heap",
    ] {
        scratch
            .gmonfix(arguments)
            .ok()
            .says("cannot read its DWARF");
    }
}

#[test]
fn a_base_off_a_page_boundary_is_refused_unless_it_is_forced() {
    let arguments = "symbolize backtrace.log --dll crash --runtime-base 0x55fc19a9c123";
    plugins().gmonfix(arguments).exits(1).says("whole pages");
    plugins().gmonfix(&format!("{arguments} --force")).ok();
}
