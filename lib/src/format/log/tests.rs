//! A line of each style, and lines that only look like frames.

use super::*;

/// The function, the file and the line of a frame, or its module and offset, as one text.
fn summary(line: &str) -> Option<String> {
    let frame = parse_frame(line)?;
    let parts = [
        frame.address.map(|address| address.to_string()),
        frame.function.map(str::to_owned),
        frame.file.map(str::to_owned),
        frame.line.map(|line| line.to_string()),
        frame.module.map(str::to_owned),
        frame.offset.map(|offset| format!("{offset:x?}")),
    ];
    Some(Vec::from_iter(parts.into_iter().flatten()).join("|"))
}

#[test]
fn each_style_gives_what_its_line_says() {
    #[rustfmt::skip]
    let cases = [
        ("    #1 0x7f10  (<unknown module>)", "0x7f10"),
        ("12:00:01 #1 0x7f10  (/a (old)/app+0x63) (BuildId: 0aff)", "0x7f10|/a (old)/app|InModule(63)"),
        ("    #0 0x10 in f(int, char) const /my src/a.cc:12:3", "0x10|f(int, char) const|/my src/a.cc|12"),
        ("    #0 0x10 in operator new(unsigned long) ../new.cc:9", "0x10|operator new(unsigned long)|../new.cc|9"),
        ("    #7 0x10 in _start (/bin/app:arm64+0x10)", "0x10|_start|/bin/app|InModule(10)"),
        ("    #0 <null> <null> (app+0x12d6)", "app|InModule(12d6)"),
        ("    #1 <null> <null> (0x7f10)", "0x7f10"),
        ("    #1 main /src/a.c:5 (app+0x12ca)", "main|/src/a.c|5|app|InModule(12ca)"),
        ("SUMMARY: AddressSanitizer: SEGV (/bin/app+0x13d9) ", "/bin/app|InModule(13d9)"),
        ("==9==    by 0x4853140: ???", "0x4853140"),
        ("==9==    at 0x10A: f(int) (in /lib/a (1).so)", "0x10a|f(int)|/lib/a (1).so"),
        ("==9==    by 0x109: (below main) (start.h:58)", "0x109|(below main)|start.h|58"),
        ("# 1 my.dll!?      +0x0    (0x6f001163 <my.dll+0x1163>)", "0x6f001163|my.dll|InModule(1163)"),
        ("#12 app.exe!main    [c:\\src\\a.c:7]", "main|c:\\src\\a.c|7|app.exe"),
        ("# 2 <not in a module> (0x6f001163)", "0x6f001163"),
        ("./app(+0x11a2)[0x5610]", "0x5610|./app|InModule(11a2)"),
        ("[bt] 3: /my dir/app(g+0xe) [0x5610]", "0x5610|g|/my dir/app|FromSymbol(\"g\", e)"),
        ("app() [0x40118f]", "0x40118f|app|InModule(40118f)"),
        ("[0x7f10]", "0x7f10"),
        // `docker build` numbers its steps as the sanitizers number their frames.
        ("#12 3.456     #1 0x7f10  (<unknown module>)", "0x7f10"),
        ("#12 3.456     #1 main /src/a.c:5 (app+0x12ca)", "main|/src/a.c|5|app|InModule(12ca)"),
        ("#12 3.456 SUMMARY: AddressSanitizer: SEGV (/bin/app+0x13d9)", "/bin/app|InModule(13d9)"),
        ("#12 3.456 # 2 <not in a module> (0x6f001163)", "0x6f001163"),
        ("    #1 0x10 in f /src/take #2 b/a.c:5", "0x10|f|/src/take #2 b/a.c|5"),
    ];
    for (line, expected) in cases {
        assert_eq!(summary(line).as_deref(), Some(expected), "{line}");
    }
}

#[test]
fn prose_with_an_address_is_no_frame() {
    let lines = [
        "==9== Jump to the invalid address stated at 0x10: next line",
        "Error #1: UNINITIALIZED READ: reading 0x10-0x14 4 byte(s)",
        "wrote reg[0x1f]",
        "see issue #12 for more (0x10)",
        "SUMMARY: AddressSanitizer: 107 byte(s) leaked in 2 allocation(s).",
    ];
    for line in lines {
        assert_eq!(summary(line), None, "{line}");
    }
}

#[test]
fn a_frame_is_found_after_a_progress_bar_of_any_length() {
    let line = "#".repeat(1 << 20) + "#1 0x7f10  (<unknown module>)";
    assert_eq!(summary(&line).as_deref(), Some("0x7f10"));
}
