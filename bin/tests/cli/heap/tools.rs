//! The files of heaptrack, massif, LeakSanitizer, Valgrind, perf and Go, and folded stacks.
//! `samples/tools/server.c` states the figures that these tests expect.

use serde_json::{Value, json};

use super::{assert_warns, find, function, group, own, report};
use crate::harness::{Scratch, named, warning_codes};

const SESSIONS: u64 = 10 * 100;
const NAMES: u64 = 10 * 30;
const CONFIG: u64 = 4096;
const TABLE: u64 = 200_000;

fn sample() -> Scratch {
    Scratch::with_sample("tools")
}

#[track_caller]
fn site<'a>(report: &'a Value, name: &str) -> &'a Value {
    named(&report["sites"], name)
}

#[test]
fn heaptrack_gives_what_leaked_the_peak_and_what_was_temporary() {
    for file in ["heaptrack.zst", "heaptrack.raw.zst"] {
        let report = report(&sample(), file);
        assert_eq!(report["total"]["inuse_space"], SESSIONS + NAMES + CONFIG);
        assert_eq!(site(&report, "add_name")["line"], 19);
        assert_eq!(*own(&report, "add_name"), NAMES);
        let table = &function(&report, "load_table")["self"];
        assert_eq!([&table["inuse_space"], &table["peak_space"]], [0, TABLE]);
        let replies = &function(&report, "format_reply")["self"];
        assert_eq!(replies["temporary_objects"], 25);
        assert_eq!([&replies["alloc_space"], &replies["peak_space"]], [1600, 0]);
    }
}

#[test]
fn a_raw_heaptrack_file_without_its_binary_gives_offsets_and_says_so() {
    let scratch = sample();
    let with_binary = report(&scratch, "heaptrack.raw.zst --lines");
    std::fs::remove_file(scratch.path("server")).unwrap();
    let without = report(&scratch, "heaptrack.raw.zst");
    assert_eq!(without["total"], with_binary["total"]);
    assert!(find(&without, "server+0x").is_some());
    assert_warns(&without, "nameless-module", "/server");
}

#[test]
fn an_address_of_a_raw_file_is_in_the_module_that_was_loaded_at_the_time() {
    let scratch = Scratch::new();
    scratch.write(
        "raw",
        "v 10400 3\nx 4 /app\nm 1 -\nm 7 /a b.so 1000 0 100\nt 1010 0\n+ 8 1 a0\n\
         m 1 -\nm 5 /c.so 1000 0 100\nt 1020 0\n+ 10 2 b0\n- c0\n",
    );
    let report = report(&scratch, "raw");
    assert_eq!(*own(&report, "a b.so+0x10"), 8);
    assert_eq!(*own(&report, "c.so+0x20"), 16);
}

#[test]
fn heaptrack_leaves_out_the_leaks_that_the_program_suppresses_and_says_how_much() {
    let scratch = Scratch::new();
    scratch.write(
        "run",
        "v 10400 3\nS leak:^keep*\ns 7 keep_it\ns 4 lose\ni 10 0 1\ni 20 0 2\nt 1 0\nt 2 0\n\
         a 5 1\na 7 2\n+ 0\n+ 1\n",
    );
    let report = report(&scratch, "run");
    assert_eq!(report["total"]["inuse_space"], 7);
    assert_eq!(named(&report["figures"], "suppressed")["value"], 5);
}

#[test]
fn one_recording_is_a_series_that_passes_through_its_peak() {
    for file in ["heaptrack.zst", "heaptrack.raw.zst", "massif.out"] {
        let report = report(&sample(), &format!("{file} --series"));
        let track = named(&report["series"]["groups"], "server.c:18 load_table");
        let values = track["values"].as_array().unwrap();
        assert_eq!(values[0], 0, "{file}");
        assert!(values.contains(&json!(TABLE)), "{file}");
    }
}

#[test]
fn a_series_warns_of_a_gap_with_its_share_of_the_largest_heap() {
    let scratch = sample();
    std::fs::remove_file(scratch.path("server")).unwrap();
    let series = report(&scratch, "heaptrack.raw.zst --series");
    assert_warns(&series, "nameless-module", "73.9% of inuse_space");

    // A block with no frame is all of the heap at its peak, and is freed before the end.
    scratch.write(
        "run",
        "v 10400 3\ns 4 lose\ni 10 0 1\nt 1 0\na 5 1\na 64 0\n+ 1\nc 10\n- 1\n+ 0\nc 20\n",
    );
    let series = report(&scratch, "run --series");
    assert_warns(&series, "no-frames", "100.0% of inuse_space");
}

#[test]
fn a_heaptrack_series_names_no_metric_that_it_lacks() {
    let run = sample().gmonfix("report heaptrack.zst --series").ok();
    let output = run.stdout + &run.stderr;
    assert!(output.contains("peaked at 278,100 B"), "{output}");
    assert!(!output.contains("peak_space"), "{output}");
}

#[test]
fn massif_gives_its_largest_snapshot_with_whole_stacks() {
    let report = report(&sample(), "massif.out");
    assert_eq!(
        report["total"]["inuse_space"],
        TABLE + CONFIG + SESSIONS + NAMES
    );
    assert_eq!(*own(&report, "open_session"), SESSIONS);
    let sessions = function(&report, "open_session");
    assert_eq!(sessions["total"]["inuse_space"], SESSIONS + NAMES);
    assert_eq!(warning_codes(&report), [""; 0]);
}

#[test]
fn the_snapshot_that_massif_calls_the_peak_loses_to_a_larger_one() {
    let snapshot = |number, bytes, tree: &str| {
        format!("snapshot={number}\ntime={number}\nmem_heap_B={bytes}\nheap_tree={tree}\n")
    };
    let text = [
        "desc: (none)\ncmd: ./app\ntime_unit: i\n".to_owned(),
        snapshot(0, 50, "peak\nn1: 50 (heap)\n n0: 50 0x10: small (a.c:1)"),
        snapshot(
            1,
            900,
            "detailed\nn2: 900 (heap)\n n0: 890 0x20: large (a.c:2)\n n0: 10 in 2 places, all below massif's threshold (1.00%)",
        ),
        snapshot(2, 2000, "empty"),
    ];
    let scratch = Scratch::new();
    scratch.write("massif.out", text.concat());
    let report = report(&scratch, "massif.out");
    assert_eq!(*own(&report, "large"), 890);
    assert_eq!(*own(&report, "below massif's threshold"), 10);
    assert_warns(&report, "peak-not-detailed", "2,000 B");
}

#[test]
fn leak_reports_give_lost_bytes_by_stack_with_their_kind() {
    let scratch = sample();
    for file in ["lsan.log", "valgrind.log"] {
        let report = report(&scratch, file);
        assert_eq!(report["total"]["inuse_space"], SESSIONS + NAMES);
        assert_eq!(report["total"]["inuse_objects"], 20);
        assert_eq!(site(&report, "open_session")["line"], 20);
        assert!(find(&report, "calloc").is_none());
        assert_eq!(warning_codes(&report), [""; 0]);
        let folded = scratch
            .gmonfix(&format!("report {file} --format folded"))
            .ok();
        let stacks: Vec<&str> = folded.stdout.lines().collect();
        assert!(stacks[0].starts_with("[definite];") && stacks[0].ends_with("open_session 1000"));
        assert!(stacks[1].starts_with("[indirect];") && stacks[1].ends_with(" 300"));
    }
    assert_eq!(
        report(&scratch, "valgrind.log")["total"]["reachable_space"],
        CONFIG
    );
}

#[test]
fn massif_may_have_run_a_command_of_several_lines() {
    let scratch = sample();
    let text = scratch.text("massif.out");
    scratch.write(
        "script",
        text.replacen("\ntime_unit:", " import os\nx = 1\ntime_unit:", 1),
    );
    let (plain, with_script) = (report(&scratch, "massif.out"), report(&scratch, "script"));
    assert_eq!(with_script["total"], plain["total"]);
    assert_eq!(warning_codes(&with_script), warning_codes(&plain));
}

#[test]
fn a_stray_frame_in_a_binarys_data_does_not_discredit_the_binary() {
    let scratch = sample();
    // The calls in `add_name`, `open_session` and `main`, and an address in `.rodata`.
    let frames = [0x1196, 0x11be, 0x12bb, 0x2010].map(|offset| {
        let address = 0x563f_e116_c000_u64 + offset;
        format!("{address:#x}  (/run/server+{offset:#x})")
    });
    let mut log = "==1==ERROR: LeakSanitizer: detected memory leaks\n\n\
                   Direct leak of 30 byte(s) in 1 object(s) allocated from:\n\
                   #0 0x7f17ea4b89cf in __interceptor_malloc asan_malloc_linux.cpp:69\n"
        .to_owned();
    for (frame, number) in frames.iter().zip(1..) {
        log += &format!("#{number} {frame}\n");
    }
    log += "\nSUMMARY: AddressSanitizer: 30 byte(s) leaked in 1 allocation(s).\n";
    scratch.write("stray.log", log);
    let report = report(&scratch, "stray.log --dll server");
    assert_eq!(warning_codes(&report), [""; 0]);
    assert_eq!(site(&report, "add_name")["line"], 19);
}

#[test]
fn a_leak_report_is_found_in_a_build_servers_log() {
    let scratch = sample();
    for file in ["lsan.log", "valgrind.log"] {
        let text = scratch.text(file);
        let lines = text
            .lines()
            .map(|line| format!("2026-01-02T03:04:05Z 7: {line}\n"));
        let log = [
            b"Test #7: gr\xf6\xdfe\n",
            String::from_iter(lines).as_bytes(),
        ]
        .concat();
        scratch.write("ci.log", log);
        assert_eq!(
            report(&scratch, "ci.log")["sites"],
            report(&scratch, file)["sites"]
        );
    }
}

#[test]
fn processes_are_added_up_and_a_second_check_of_one_replaces_its_first() {
    let scratch = sample();
    let lsan = scratch.text("lsan.log");
    scratch.write("twice.log", lsan.repeat(2));
    let twice = report(&scratch, "twice.log");
    assert_eq!(twice["total"]["inuse_space"], SESSIONS + NAMES);
    assert!(twice["notes"].to_string().contains("the last is shown"));

    let valgrind = scratch.text("valgrind.log");
    let process = valgrind.split("==").nth(1).unwrap();
    let other = valgrind.replace(&format!("=={process}=="), "==1==");
    let mixed = valgrind.lines().zip(other.lines());
    scratch.write(
        "mixed.log",
        String::from_iter(mixed.map(|(a, b)| format!("{a}\n{b}\n"))),
    );
    assert_eq!(
        *own(&report(&scratch, "mixed.log"), "open_session"),
        2 * (SESSIONS + NAMES)
    );
}

#[test]
fn leaks_that_only_a_summary_counts_are_kept_and_explained() {
    let scratch = sample();
    let text = scratch.text("valgrind.log");
    let lines = text
        .lines()
        .filter(|line| !line.contains("loss record") && !line.contains("0x"));
    scratch.write(
        "summary.log",
        String::from_iter(lines.map(|line| format!("{line}\n"))),
    );
    let report = report(&scratch, "summary.log");
    assert_eq!(*own(&report, "(not listed)"), SESSIONS + NAMES);
    assert_warns(&report, "partial-list", "--leak-check=full");
}

#[test]
fn perf_script_gives_a_sample_for_each_of_its_own() {
    let scratch = sample();
    let text = scratch.text("perf.txt");
    let report = report(&scratch, "perf.txt");
    let samples = text.matches("cpu-clock").count();
    assert_eq!(report["total"]["samples"], samples);
    let seconds = report["total"]["seconds"].as_f64().unwrap();
    assert!((seconds - samples as f64 / 500.0).abs() < 1e-9);
    let encrypting = &function(&report, "encrypt_all")["total"]["samples"];
    assert_eq!(*encrypting, text.matches("encrypt_all").count());
}

#[test]
fn the_events_of_perf_script_are_not_added_to_each_other() {
    let scratch = Scratch::new();
    scratch.write(
        "perf.txt",
        "my app 7 1.5: 900 cycles:\n\t10 f+0x1 (/app)\n\nmy app 7 1.6: 4 faults:\n\t20 g+0x1 (/app)\n",
    );
    let report = report(&scratch, "perf.txt");
    assert_eq!(
        report["total"],
        json!({"samples": 2, "cycles": 900, "faults": 4})
    );
    assert_eq!(report["metric"], "cycles");
}

#[test]
fn a_second_clock_event_is_a_time_too() {
    let scratch = sample();
    let of_first = scratch.text("perf.txt");
    let of_second = of_first.replace("cpu-clock:u", "task-clock");
    scratch.write("perf.txt", of_first + &of_second);
    let run = scratch.gmonfix("report perf.txt --metric task-clock").ok();
    run.prints("0.152 s  100.0%  spin");
}

#[test]
fn folded_stacks_read_back_as_they_were_written() {
    let scratch = sample();
    scratch
        .gmonfix("report perf.txt --metric samples --format folded -o one")
        .ok();
    scratch.gmonfix("report one --format folded -o two").ok();
    assert_eq!(scratch.text("one"), scratch.text("two"));
    scratch.write(
        "spaces",
        "main;f(int, char) 2\nmain;f(int, char) 1.5\nmain 1\n",
    );
    assert_eq!(
        function(&report(&scratch, "spaces"), "f(int, char)")["self"]["samples"],
        3.5
    );
    scratch.write("difference", "main;f 2 3\nmain 1 1\n");
    scratch
        .gmonfix("report difference")
        .exits(1)
        .says("two counts");
}

#[test]
fn a_mangled_name_with_a_number_that_overflows_stays_as_it_is() {
    let (scratch, name) = (Scratch::new(), "_Z7ff4294mT9223372036854775807ss_");
    scratch.write("stacks", format!("main;{name} 6\n"));
    assert_eq!(
        function(&report(&scratch, "stacks"), name)["self"]["samples"],
        6
    );
}

#[test]
fn a_folded_stack_may_start_with_a_hash() {
    let scratch = Scratch::new();
    scratch.write("stacks", "# two threads\n#3 io;read 12\nmain;parse 3\n");
    assert_eq!(report(&scratch, "stacks")["total"]["samples"], 15);
}

#[test]
fn the_text_form_of_go_needs_no_binary() {
    let report = report(&sample(), "go.heap");
    assert_eq!(*own(&report, "main.fill"), 8 * 65536);
    assert_eq!(site(&report, "main.fill")["line"], 12);
    assert_eq!(warning_codes(&report), [""; 0]);
}

#[test]
fn the_files_of_different_tools_are_compared_and_sorted_by_a_policy() {
    let scratch = sample();
    let change = report(&scratch, "heaptrack.zst --baseline lsan.log");
    assert_eq!(change["total"]["inuse_space"], CONFIG);
    assert_eq!(*own(&change, "keep_config"), CONFIG);
    scratch.write("policy", "sessions malloc .*open_session.*\n");
    for file in [
        "heaptrack.zst",
        "heaptrack.raw.zst",
        "massif.out",
        "lsan.log",
        "valgrind.log",
    ] {
        let report = report(&scratch, &format!("{file} --policy policy"));
        assert_eq!(*group(&report, "sessions"), SESSIONS + NAMES, "{file}");
    }
}

#[test]
fn every_export_of_every_tools_file_has_its_top_function() {
    let scratch = sample();
    for (file, top) in [
        ("heaptrack.zst", "keep_config"),
        ("massif.out", "load_table"),
        ("valgrind.log", "open_session"),
        ("perf.txt", "spin"),
    ] {
        for format in ["html", "svg", "csv", "gprof", "callgrind", "dot"] {
            let run = scratch.gmonfix(&format!("report {file} --format {format}"));
            run.ok().prints(top);
        }
        scratch.gmonfix(&format!("report {file} -o out.pb.gz")).ok();
        assert!(find(&report(&scratch, "out.pb.gz"), top).is_some());
    }
}

#[test]
fn a_file_that_is_cut_short_says_so() {
    let scratch = sample();
    let heaptrack = gmonfix::files::Input::open(scratch.path("heaptrack.zst")).unwrap();
    scratch.write("heaptrack", heaptrack.bytes());
    for (file, last) in [
        ("heaptrack", "\n+ 1"),
        ("massif.out", "load_table"),
        ("lsan.log", "add_name"),
        ("valgrind.log", "open_session"),
        ("perf.txt", "main+"),
    ] {
        let text = scratch.text(file);
        scratch.write("cut", &text[..text.rfind(last).unwrap() + last.len()]);
        assert!(
            warning_codes(&report(&scratch, "cut")).contains(&"truncated"),
            "{file}"
        );
    }
}

#[test]
fn damage_is_refused_with_its_line() {
    let scratch = Scratch::new();
    let massif = "desc: x\ntime_unit: i\nsnapshot=0\nheap_tree=peak\nn1: 5 (heap)\n";
    for (text, message) in [
        ("v 10400 3\nt 0 1\n", "line 2: it uses the trace 0x1"),
        (
            "v 10400 3\n+ 7\n",
            "line 2: it uses the kind of allocation 0x7",
        ),
        ("v 10400 4\n", "version 4 of heaptrack's format"),
        (
            &format!("{massif} n0: 6 0x1: f (a.c:1)\n"),
            "line 6: the callers",
        ),
        (&format!("{massif} oops\n"), "line 6: expected"),
        (&("a;b 1\n".repeat(5) + "a;c\n"), "line 6: expected"),
    ] {
        scratch.write("bad", text);
        scratch.gmonfix("report bad").exits(1).says(message);
    }
}

#[test]
fn a_file_of_another_tool_is_named_with_the_way_to_one_that_is_read() {
    let scratch = Scratch::new();
    for (start, advice) in [
        ("PERFILE2h", "perf script -i"),
        ("{\"dhatFileVersion\":2", "--tool=massif"),
        ("# callgrind format\nevents: Ir\n", "perf record -g"),
        (
            "{\"snapshot\":{\"meta\":{\"node_fields\":[",
            "V8 heap snapshot",
        ),
        (
            "<?xml version=\"1.0\"?>\n<valgrindoutput> in loss record ",
            "without --xml",
        ),
    ] {
        scratch.write("file", start);
        for command in ["report file", "info file"] {
            scratch.gmonfix(command).exits(1).says(advice);
        }
    }
}

#[test]
fn perf_script_with_too_few_fields_is_told_which_to_keep() {
    let scratch = Scratch::new();
    for text in [
        // `-F comm,tid,ip,sym`, with call chains and without.
        "sh 18737 \n\t           1ceae dl_main\n\t           1a37f _dl_sysdep_start\n\n",
        "              sh 18756      7f4ffae67c03 __strcspn_sse42\n",
        // `-F comm,tid,time,event,ip,sym`
        "sh 18737  2723.678444: cpu-clock:u: \n\t           1ceae dl_main\n\n",
    ] {
        scratch.write("perf.txt", text.repeat(3));
        let run = scratch.gmonfix("report perf.txt").exits(1);
        run.says("-F comm,tid,time,event,ip,sym,dso");
    }
    scratch.write("table", "apples             12345 boxes\n".repeat(3));
    let run = scratch.gmonfix("report table").exits(1);
    run.says("in any known format");
}

#[test]
fn info_describes_binaries_and_cores() {
    let scratch = Scratch::with_sample("cores");
    let info = scratch
        .gmonfix("info glibc.core.zst aarch64.core.zst --format json")
        .json();
    assert_eq!(info["files"][0]["machine"], "x86-64");
    assert_eq!(info["files"][0]["command"], "planted");
    assert_eq!(info["files"][1]["machine"], "AArch64");

    let plain = sample().gmonfix("info server --format json").json();
    assert_eq!(
        [&plain["lines"], &plain["stripped"], &plain["profiled"]],
        [true, false, false]
    );
    for (folder, binary, container) in [
        ("linux-so", "libwork.so", "ELF"),
        ("win32-dll", "mydll.dll", "PE"),
    ] {
        let info = Scratch::with_sample(folder)
            .gmonfix(&format!("info {binary} --format json"))
            .json();
        assert_eq!(info["container"], container);
        assert_eq!(info["profiled"], true);
    }
}
