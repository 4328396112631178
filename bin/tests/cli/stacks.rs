//! `stacks` on real cores and minidumps, against gdb and planted lines.

use serde_json::Value;

use crate::harness::{Scratch, WINE, repository, warning_codes};

/// Crashes in the way that its argument names, while three threads wait.
const PROGRAM: &str = include_str!("crashing.cpp");
/// Runs a command that dumps its core.
const DUMP: &str = "ulimit -c unlimited; dump() { rm -f core; \"$@\" >/dev/null 2>&1 || true; }";

fn frames(thread: &Value) -> impl Iterator<Item = &Value> {
    thread["frames"].as_array().unwrap().iter()
}

fn names(thread: &Value) -> Vec<&str> {
    frames(thread)
        .map(|it| it["name"].as_str().unwrap())
        .collect()
}

/// The lines of the frames of `thread` that are in the source file `file`.
fn lines_in(thread: &Value, file: &str) -> Vec<u64> {
    let own = frames(thread).filter(|it| it["file"].as_str().is_some_and(|it| it.ends_with(file)));
    own.map(|it| it["line"].as_u64().unwrap()).collect()
}

/// The numbers of the lines of `source` that have each of `marks` as their comment.
fn marked(source: &str, marks: &[&str]) -> Vec<u64> {
    let line_of = |mark: &&str| {
        source
            .lines()
            .position(|it| it.ends_with(&format!("// {mark}")))
    };
    marks
        .iter()
        .map(|mark| line_of(mark).unwrap() as u64 + 1)
        .collect()
}

#[test]
fn a_core_gives_its_signal_and_the_users_line_in_every_command() {
    let scratch = Scratch::with_sample("cores");
    let answer = scratch
        .gmonfix("stacks glibc.core.zst --sysroot . --format json")
        .json();
    assert_eq!(answer["crash"]["signal"], "SIGABRT");
    assert_eq!(answer["crash"]["thread"], answer["threads"][0]["id"]);
    // The C library is not in that root, so its caller is only guessed.
    assert_eq!(answer["crash"]["site"]["name"], "main");
    assert_eq!(answer["crash"]["site"]["guessed"], true);
    assert_eq!(answer["threads"][0]["complete"], false);
    let libc = &answer["missing"][0];
    assert!(libc["path"].as_str().unwrap().ends_with("libc.so.6"));
    assert_eq!(libc["build_id"].as_str().unwrap().len(), 40);
    for command in ["stacks", "info", "leaks"] {
        let run = scratch.gmonfix(&format!("{command} glibc.core.zst"));
        run.ok().prints("crashed with SIGABRT in thread");
    }
}

#[test]
fn the_name_of_the_output_picks_its_format_and_may_not_be_an_input() {
    let scratch = Scratch::with_sample("minidump");
    let stacks = |flags: &str| scratch.gmonfix(&format!("stacks crash.dmp {flags}"));
    for (file, start) in [
        ("a.html", "<!doctype html>"),
        ("a.json", "{"),
        ("a.log", "crash.dmp crashed"),
    ] {
        stacks(&format!("-o {file}")).ok().says("kernel32.dll");
        let text = scratch.text(file);
        assert!(text.starts_with(start) && text.contains("outer"), "{file}");
    }
    stacks("-o a.svg").exits(2).says("use .html");
    for input in ["crash.dmp", "app.exe"] {
        let before = scratch.read(input);
        stacks(&format!("-o {input}")).exits(1);
        assert_eq!(scratch.read(input), before);
    }
}

#[test]
fn a_damaged_minidump_is_an_error() {
    let scratch = Scratch::new();
    scratch.write("bad.dmp", b"MDMP\x93\xa7\0\0\xff\xff\xff\xff");
    let run = scratch.gmonfix("stacks bad.dmp").exits(1);
    run.says("bad.dmp").says("header cannot be read");
    let run = scratch.gmonfix("report bad.dmp").exits(1);
    run.says("`gmonfix stacks bad.dmp`");
}

#[test]
fn a_cut_minidump_never_denies_its_crash() {
    let scratch = Scratch::with_sample("minidump");
    let whole = std::fs::read(crate::harness::repository("samples/minidump/crash.dmp")).unwrap();
    for percent in (50..100).step_by(7) {
        scratch.write("cut.dmp", &whole[..whole.len() * percent / 100]);
        let run = scratch.gmonfix("stacks cut.dmp");
        assert!(!run.stdout.contains("shows no crash"), "{percent}%");
    }
}

/// The sample minidump with a new list of modules: its first one, `count` times at different addresses.
fn minidump_with_modules(count: u32) -> Vec<u8> {
    const MODULE_LIST: u32 = 4;
    let mut dump = std::fs::read(repository("samples/minidump/crash.dmp")).unwrap();
    let number_at = |at: usize| u32::from_le_bytes(*dump[at..].first_chunk().unwrap());
    let mut streams = (number_at(12) as usize..).step_by(12);
    let stream = streams.find(|&at| number_at(at) == MODULE_LIST).unwrap();
    let first = number_at(stream + 8) as usize + 4;
    let (module, start) = (dump[first..first + 108].to_vec(), dump.len() as u32);
    dump[stream + 4..stream + 8].copy_from_slice(&(4 + 108 * count).to_le_bytes());
    dump[stream + 8..stream + 12].copy_from_slice(&start.to_le_bytes());
    dump.extend(count.to_le_bytes());
    let base = u64::from_le_bytes(*module.first_chunk().unwrap());
    for position in 0..u64::from(count) {
        dump.extend((base + (position << 24)).to_le_bytes());
        dump.extend(&module[8..]);
    }
    dump
}

#[test]
fn a_minidump_may_have_very_many_modules_but_not_more_names_than_bytes() {
    let scratch = Scratch::with_sample("minidump");
    let with_name = |length: usize| {
        let mut dump = minidump_with_modules(30_000);
        let (end, name) = (dump.len(), format!("{}\\app.exe", "d".repeat(length)));
        for module in dump.rchunks_exact_mut(108).take(30_000) {
            module[20..24].copy_from_slice(&(end as u32).to_le_bytes());
        }
        dump.extend((2 * name.len() as u32).to_le_bytes());
        dump.extend(name.encode_utf16().flat_map(u16::to_le_bytes));
        dump
    };
    scratch.write("many.dmp", with_name(1));
    scratch
        .gmonfix("stacks many.dmp")
        .ok()
        .prints("in inner (app.c:12)");
    scratch.write("long.dmp", with_name(100_000));
    let run = scratch.gmonfix("stacks long.dmp").exits(1);
    run.says("names are longer than the file");
}

fn built(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("crashing.cpp", PROGRAM);
    let build = format!("{compiler} -O2 -g -pthread crashing.cpp -o crashing");
    scratch.shell(&build).ok();
    scratch
}

/// Asserts that each thread of `core` has the addresses that gdb gives it, and the lines. gdb also makes up
/// frames for tail calls from DWARF, which are on no stack.
fn assert_equals_gdb(scratch: &Scratch, program: &str) -> Value {
    let script = r#"
import gdb
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame = gdb.newest_frame()
    while frame:
        if frame.type() != gdb.TAILCALL_FRAME:
            line = 0 if frame.type() == gdb.SIGTRAMP_FRAME else frame.find_sal().line
            print("frame", thread.ptid[1], hex(frame.pc()), line)
        frame = frame.older()
"#;
    scratch.write("frames.py", script);
    let gdb = format!("gdb -batch -nx -ex 'set backtrace past-main' -x frames.py {program} core");
    let gdb = scratch.shell(&gdb).ok().stdout;
    let answer = scratch.gmonfix("stacks core --format json").json();
    for thread in answer["threads"].as_array().unwrap() {
        let start = format!("frame {} ", thread["id"]);
        let expected = Vec::from_iter(gdb.lines().filter_map(|it| it.strip_prefix(&start)));
        let ours = Vec::from_iter(frames(thread).map(|it| {
            format!(
                "{} {}",
                it["address"].as_str().unwrap(),
                it["line"].as_u64().unwrap_or(0)
            )
        }));
        assert_eq!(ours, expected, "{:?}", names(thread));
        assert_eq!(thread["complete"], true, "{thread}");
    }
    answer
}

#[test]
#[ignore = "second tier: needs g++ and core dumps"]
fn a_static_program_is_unwound_through_a_handler_and_a_null_call() {
    let scratch = built("g++ -static");
    let answer = |mode: &str| {
        scratch
            .shell(&format!("{DUMP}; dump ./crashing {mode}"))
            .ok();
        scratch.gmonfix("stacks core --format json").json()
    };
    let handled = answer("handler-of-null-call");
    assert!(
        names(&handled["threads"][0]).contains(&"main"),
        "{handled:#}"
    );
    assert_eq!(
        answer("assert")["crash"]["site"]["line"],
        marked(PROGRAM, &["assertion"])[0]
    );
}

#[test]
#[ignore = "second tier: needs g++, gdb and core dumps"]
fn the_frames_and_lines_of_a_threaded_program_are_gdbs() {
    let scratch = built("g++");
    for (mode, signal, mark) in [
        ("null", "SIGSEGV", "fault"),
        ("assert", "SIGABRT", "assertion"),
        ("handler", "SIGSEGV", "handler"),
    ] {
        scratch
            .shell(&format!("{DUMP}; dump ./crashing {mode}"))
            .ok();
        let answer = assert_equals_gdb(&scratch, "crashing");
        assert_eq!(answer["crash"]["signal"], signal);
        assert_eq!(answer["crash"]["site"]["line"], marked(PROGRAM, &[mark])[0]);
        assert_eq!(warning_codes(&answer), [""; 0]);
        let text = scratch.gmonfix("stacks core").ok().prints("\n3 threads, ");
        match mode {
            "null" => text.prints("SIGSEGV at address 0x0 in thread"),
            "assert" => text.prints("Assertion `key == 7' failed"),
            _ => text.prints("while it handled a signal that came in id_of"),
        };
    }
}

#[test]
#[ignore = "second tier: needs g++ and core dumps"]
fn a_bad_call_has_a_sure_caller_and_a_bad_return_has_none() {
    let scratch = built("g++ -fno-stack-protector");
    let answer = |mode: &str| {
        scratch
            .shell(&format!("{DUMP}; dump ./crashing {mode}"))
            .ok();
        scratch.gmonfix("stacks core --format json").json()
    };
    for (mode, mark) in [("null-call", "null call"), ("null-jump", "null jump")] {
        let answer = answer(mode);
        assert_eq!(answer["crash"]["site"]["line"], marked(PROGRAM, &[mark])[0]);
        assert_eq!(answer["crash"]["site"]["guessed"], false);
        assert_eq!(answer["threads"][0]["complete"], true);
    }
    for (mode, last) in [("smash", "0x0"), ("smash-and-crash", "smash(bool)")] {
        let thread = &answer(mode)["threads"][0];
        assert_eq!(names(thread).last(), Some(&last));
        assert!(thread["stopped"].as_str().unwrap().contains("overwritten"));
    }
    let thread = &answer("coroutine")["threads"][0];
    assert_eq!((names(thread).len(), names(thread)[0]), (2, "coroutine()"));
    assert_eq!(thread["complete"], true);
}

#[test]
#[ignore = "second tier: needs gdb, python3, redis-server and core dumps"]
fn the_frames_of_real_programs_are_gdbs() {
    let scratch = Scratch::new();
    let python = "dump /usr/bin/python3 -c 'import ctypes; ctypes.string_at(0)'";
    scratch.shell(&format!("{DUMP}; {python}")).ok();
    let answer = assert_equals_gdb(&scratch, "/usr/bin/python3");
    let module = answer["crash"]["site"]["module"].as_str().unwrap();
    assert!(module.contains("_ctypes"), "{module}");
    let redis = "rm core; redis-server --port 0 --unixsocket socket --crash-log-enabled no >log &
        until grep -qi 'ready to accept' log; do sleep 0.1; done; sleep 0.3; kill -SEGV $!; wait || true";
    scratch.shell(&format!("{DUMP}; {redis}")).ok();
    assert_equals_gdb(&scratch, "/usr/bin/redis-server");
}

#[test]
#[ignore = "second tier: needs g++, gdb and core dumps"]
fn a_stack_overflow_is_unwound_to_main_and_shown_once() {
    let scratch = built("g++");
    scratch
        .shell(&format!("{DUMP}; ulimit -s 4096; dump ./crashing overflow"))
        .ok();
    let answer = scratch.gmonfix("stacks core --format json").json();
    let thread = &answer["threads"][0];
    assert!(names(thread).len() > 50_000 && names(thread).contains(&"main"));
    assert_eq!(thread["complete"], true);
    let text = scratch.gmonfix("stacks core").ok().prints("more times");
    let text = text.prints("(a stack overflow) in thread");
    assert!(text.stdout.lines().count() < 40, "{}", text.stdout);
    // gdb is slow on deep stacks, so it gets a small one.
    scratch
        .shell(&format!("{DUMP}; ulimit -s 64; dump ./crashing overflow"))
        .ok();
    let answer = assert_equals_gdb(&scratch, "crashing");
    assert!(names(&answer["threads"][0]).len() > 1000);
}

#[test]
#[ignore = "second tier: needs g++ and core dumps"]
fn another_build_or_a_cut_core_ends_the_stack_and_says_so() {
    let scratch = built("g++");
    let script = "dump ./crashing null; head -c 100000 core >cut
        readelf -n crashing | sed -n 's/.*Build ID: //p'";
    let build_id = scratch.shell(&format!("{DUMP}; {script}")).ok().stdout;
    let run = scratch.gmonfix("stacks cut").ok();
    run.prints("in id_of").prints("unwinding stops here");
    scratch
        .shell("g++ -O1 -g -pthread crashing.cpp -o crashing")
        .ok();
    let run = scratch
        .gmonfix("stacks core")
        .ok()
        .says("its build ID differs");
    let run = run.prints(&format!("crashing, whose build ID is {build_id}"));
    assert!(!run.stdout.contains("crashing.cpp"), "{}", run.stdout);
}

#[test]
#[ignore = "second tier: needs g++ and core dumps"]
fn without_the_c_library_the_users_frames_are_the_same_and_marked_as_guessed() {
    for flags in ["", "-fno-omit-frame-pointer"] {
        let scratch = built(&format!("g++ {flags}"));
        scratch
            .shell(&format!("{DUMP}; mkdir empty; dump ./crashing assert"))
            .ok();
        let sure = scratch.gmonfix("stacks core --format json").json();
        let guessed = scratch
            .gmonfix("stacks core --sysroot empty --format json")
            .json();
        for position in 0..4 {
            let [sure, guessed] = [&sure, &guessed].map(|it| &it["threads"][position]);
            assert_eq!(
                lines_in(guessed, "crashing.cpp"),
                lines_in(sure, "crashing.cpp"),
                "{guessed:#}"
            );
            assert_eq!(guessed["complete"], false);
        }
        let run = scratch.gmonfix("stacks core --sysroot empty").ok();
        let line = marked(PROGRAM, &["assertion"])[0];
        run.prints("probably in check(int)")
            .prints(&format!(":{line} (guessed)"));
    }
}

#[test]
#[ignore = "second tier: needs g++, and leave to trace a process"]
fn a_running_process_has_names_for_its_threads() {
    let scratch = built("g++");
    let script = "./crashing wait >ready & trap 'kill $!' EXIT
        until [ -s ready ]; do sleep 0.1; done; gmonfix stacks --pid $! --format json";
    let answer = scratch.shell(script).json();
    assert!(answer["crash"].is_null());
    let threads = answer["threads"].as_array().unwrap().iter();
    let workers = Vec::from_iter(threads.filter(|it| it["name"] == "worker"));
    assert_eq!(workers.len(), 3);
    assert_eq!(
        lines_in(workers[0], "crashing.cpp"),
        marked(PROGRAM, &["waiting"])
    );
}

#[test]
#[ignore = "second tier: needs g++ for AArch64 and i386, qemu and core dumps"]
fn other_processors_are_unwound_through_a_signal_handler() {
    for (compiler, run) in [
        ("aarch64-linux-gnu-g++ -static", "qemu-aarch64 -s 262144"),
        (
            "aarch64-linux-gnu-g++ -static -mbranch-protection=standard",
            "qemu-aarch64 -s 262144",
        ),
        ("i686-linux-gnu-g++ -static", ""),
    ] {
        let scratch = built(compiler);
        // qemu writes the core of its guest, and then the kernel would write qemu's own.
        let script = format!(
            "{DUMP}; if [ -n '{run}' ]; then echo 0 >/proc/self/coredump_filter; fi
            dump {run} ./crashing handler
            for guest in qemu_*.core; do if [ -e $guest ]; then mv $guest core; fi; done"
        );
        scratch.shell(&script).ok();
        let answer = scratch.gmonfix("stacks core crashing --format json").json();
        let lines = marked(PROGRAM, &["handler", "fault", "serve", "main"]);
        assert_eq!(
            lines_in(&answer["threads"][0], "crashing.cpp"),
            lines,
            "{answer:#}"
        );
        assert!(names(&answer["threads"][0]).contains(&"<signal handler called>"));
        assert_eq!(
            lines_in(&answer["threads"][1], "crashing.cpp"),
            marked(PROGRAM, &["waiting"])
        );
        for thread in answer["threads"].as_array().unwrap() {
            assert_eq!(thread["complete"], true, "{compiler}: {thread:#}");
        }
    }
}

const WINDOWS_PROGRAM: &str = include_str!("../../../samples/minidump/app.c");

#[test]
#[ignore = "second tier: needs MinGW, clang, lld and Wine"]
fn minidumps_give_the_planted_lines() {
    for compiler in [
        "x86_64-w64-mingw32-gcc -g",
        "i686-w64-mingw32-gcc -g",
        "clang --target=x86_64-w64-mingw32 -g -gcodeview -fuse-ld=lld -Wl,--pdb=build/app.pdb \
         -L$(dirname $(x86_64-w64-mingw32-gcc -print-libgcc-file-name))",
    ] {
        let scratch = Scratch::new();
        scratch.write("app.c", WINDOWS_PROGRAM);
        let script = format!(
            "{WINE}\nmkdir build; {compiler} -O2 app.c -o build/app.exe -ldbghelp
            cp build/app.exe app.exe; run app.exe; rm app.exe; gzip -k crash.dmp"
        );
        scratch.shell(&script).ok();
        let answer = scratch
            .gmonfix("stacks crash.dmp.gz --search-dir build --format json")
            .json();
        assert_eq!(answer["crash"]["signal"], "EXCEPTION_ACCESS_VIOLATION_READ");
        assert_eq!(answer["crash"]["address"], "0x0");
        let lines = marked(WINDOWS_PROGRAM, &["fault", "outer", "main"]);
        assert_eq!(
            lines_in(&answer["threads"][0], "app.c"),
            lines,
            "{compiler}: {answer:#}"
        );
        let run = scratch.gmonfix("info crash.dmp --search-dir build").ok();
        run.prints("a minidump of app.exe")
            .prints("in inner (app.c:12)");
        scratch
            .gmonfix("stacks crash.dmp")
            .ok()
            .prints("app.exe, whose build ID is");
    }
}

#[test]
fn a_minidump_is_read_only_with_the_build_that_ran() {
    let scratch = Scratch::with_sample("minidump");
    let answer = scratch.gmonfix("stacks crash.dmp --format json").json();
    let lines = marked(WINDOWS_PROGRAM, &["fault", "outer", "main"]);
    assert_eq!(lines_in(&answer["threads"][0], "app.c"), lines);
    let other = std::fs::read(repository("samples/names/built/shapes.exe")).unwrap();
    scratch.write("app.exe", other);
    let run = scratch
        .gmonfix("stacks crash.dmp")
        .ok()
        .says("app.exe is not it");
    run.prints("#0    app.exe+0x")
        .prints("app.exe, whose build ID is");
}

#[test]
#[ignore = "second tier: needs gcc and core dumps"]
fn frames_and_lines_come_from_debug_sections_however_they_are_compressed() {
    // Only a section that gets smaller is compressed, so there are many functions.
    let padding: String = (0..200)
        .map(|it| format!("int f{it}(int a) {{ return a + {it}; }} "))
        .collect();
    let source = format!(
        "{padding}
        void inner(int *at) {{ volatile char room[100]; room[0] = *at; }} // inner
        void outer(int *at) {{ volatile char room[300]; inner(at); }} // outer
        int main(void) {{ outer(0); }} // main"
    );
    let scratch = Scratch::new();
    scratch.write("app.c", &source);
    let build = "gcc -g -fomit-frame-pointer -fno-asynchronous-unwind-tables app.c -o plain";
    scratch.shell(build).ok();
    for (method, sign) in [
        ("zlib", "ZLIB"),
        ("zstd", "ZSTD"),
        ("zlib-gnu", ".zdebug_frame"),
    ] {
        let script = format!(
            "{DUMP}; objcopy --compress-debug-sections={method} plain app; dump ./app
            readelf -t app | grep -A4 debug_frame"
        );
        scratch.shell(&script).ok().prints(sign);
        let answer = scratch.gmonfix("stacks core --format json").json();
        let thread = &answer["threads"][0];
        assert_eq!(
            lines_in(thread, "app.c"),
            marked(&source, &["inner", "outer", "main"])
        );
        assert!(
            frames(thread).all(|it| it["guessed"] != true),
            "{method}: {thread:#}"
        );
    }
}
