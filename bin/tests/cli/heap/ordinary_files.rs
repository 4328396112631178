//! The forms that the files of perf, flame graph tools, Dr. Memory and gperftools take in ordinary use.

use super::{assert_warns, function, own, report, report_of_text, site_names};
use crate::harness::{Scratch, warning_codes};

const DR_MEMORY: &str = include_str!("drmemory.txt");

#[test]
fn dr_memorys_leaks_count_with_their_duplicates() {
    let on_console =
        String::from_iter(DR_MEMORY.lines().map(|line| format!("~~Dr.M~~ {line}\r\n")));
    for text in [DR_MEMORY, &on_console] {
        let report = report_of_text(text);
        assert_eq!(
            site_names(&report)[..3],
            ["make_table:2", "copy_title", "open_image:9"]
        );
        assert_eq!(*own(&report, "make_table"), 3 * 116);
        assert_eq!(report["total"]["inuse_space"], 358 + 8);
        assert_eq!(report["total"]["inuse_objects"], 6);
        assert_eq!(report["total"]["reachable_space"], 900);
        assert_eq!(warning_codes(&report), [""; 0]);
    }
}

#[test]
fn duplicates_of_other_sizes_go_to_their_stack_only_if_there_is_one() {
    let larger = DR_MEMORY.replace(" 358 byte", " 400 byte");
    let report = report_of_text(&larger);
    assert_eq!(*own(&report, "(not listed)"), 400 - 116 - 5);
    assert_warns(&report, "partial-list", "only the first leak");
    let report = report_of_text(&larger.replace("\tError #   3:      2\n", ""));
    assert_eq!(*own(&report, "make_table"), 400 - 5);
    let uncounted = DR_MEMORY.replace("1 total,      8 byte", "3 total,     30 byte");
    assert_eq!(*own(&report_of_text(&uncounted), "open_image"), 30);
}

#[test]
fn dr_memorys_frames_without_symbols_are_named_from_the_binary() {
    let scratch = Scratch::with_sample("plugins");
    scratch.write(
        "results.txt",
        "Error #1: LEAK 16 direct bytes 0x1000-0x1010 + 0 indirect bytes
         # 0 replace_malloc [d:\\src\\alloc_replace.c:2580]
         # 1 painter.so!? +0x0 (0x7f487453a129 <painter.so+0x1129>)

         ERRORS FOUND:
         1 unique, 1 total, 16 byte(s) of leak(s)\n",
    );
    let report = report(&scratch, "results.txt --dll plugins/painter.so");
    assert_eq!(site_names(&report), ["new_canvas:4"]);
}

#[test]
fn the_cores_of_a_hybrid_processor_count_one_event() {
    let report = report_of_text(
        "app 41 9.1: 5000 cpu_atom/cycles/P:\n\t1100 start_up+0x10 (/opt/app)\n\n\
         app 41 9.2: 80000 cpu_core/cycles/P:\n\t1200 hot_loop+0x10 (/opt/app)\n\n",
    );
    assert_eq!(report["total"]["cycles:P"], 85_000);
    assert_eq!(site_names(&report), ["hot_loop", "start_up"]);
}

#[test]
fn perfs_source_lines_are_used_and_its_frames_need_no_indent() {
    let report = report_of_text(
        "app 4 5.1: 50 cpu-clock:\n\t118f mix+0x1f\n  dsp.c:2 (inlined)\n\t118f spin+0x1f (/opt/app)\n  \
         dsp.c:3\n\t10a0 _start+0x20 (/opt/app)\n  ??:0\n\n",
    );
    assert_eq!(site_names(&report), ["mix:2"]);
    assert!(!warning_codes(&report).contains(&"skipped-lines"));
    let report = report_of_text("app 42 cycles:\n1200 parse (/opt/app)\n1100 main (/opt/app)\n");
    assert_eq!(function(&report, "main")["total"]["samples"], 1);
}

#[test]
fn perfs_callers_are_named_whether_it_printed_return_addresses_or_the_bytes_before() {
    let scratch = Scratch::with_sample("plugins");
    for (call, outer_call) in [(0x1129, 0x117f), (0x1128, 0x117e)] {
        let text = format!(
            "host 4 5.1: cycles:\n\t9000 calloc (/gone/libc.so.6)\n\t{call:x} (inlined)\n\
             \t{call:x} (/gone/painter.so)\n\t{outer_call:x} (/gone/painter.so)\n\n"
        );
        scratch.write("perf.txt", text);
        let report = report(&scratch, "perf.txt --search-dir plugins");
        assert_eq!(site_names(&report), ["new_canvas:4"]);
        assert_eq!(report["functions"].as_array().unwrap().len(), 3);
    }
}

#[test]
fn folded_stacks_may_have_comments_and_offsets() {
    let report = report_of_text(
        "# made by a script\n// host a\n#bare\nmain+0x10;parse+0x18 3\nmain+0x20;parse+0x238 2\n\
         main+0x30;libz.so.1+0x2000 1\n",
    );
    assert_eq!(site_names(&report), ["parse", "libz.so.1+0x2000"]);
    assert_eq!(
        site_names(&report_of_text("main;app+0x1234 3\n")),
        ["app+0x1234"]
    );
}

#[test]
fn a_function_is_not_taken_for_a_library_by_the_start_of_its_name() {
    let report = report_of_text("app.run+0x10;app.sort+0x18 3\napp.run+0x10;app.execute+0x28 2\n");
    assert_eq!(site_names(&report), ["app.sort", "app.execute"]);
}

#[test]
fn folded_stacks_are_known_though_a_line_at_their_start_is_no_stack() {
    let stacks = "main;parse 3\nmain;emit 2\n";
    let report = report_of_text(&format!("Tracing... Hit Ctrl-C to end.\n{stacks}"));
    assert_eq!(site_names(&report), ["parse", "emit"]);
    assert_warns(&report, "skipped-lines", "skipped 1 line");
    let scratch = Scratch::new();
    scratch.write("damaged", format!("main;read\n{stacks}"));
    let damaged = scratch.gmonfix("report damaged");
    damaged.exits(1).says("line 1: expected");
    scratch.write("prose", "Dear all,\nit is slow; see page 3\n");
    scratch.gmonfix("report prose").exits(1);
}

#[test]
fn what_ms_print_writes_is_refused_by_name() {
    let scratch = Scratch::new();
    scratch.write(
        "text",
        "--------\nCommand: ./app\nMassif arguments: (none)\nms_print arguments: massif.out\n",
    );
    scratch
        .gmonfix("report text")
        .exits(1)
        .says("give the massif.out");
}

#[test]
fn a_rate_that_the_kernel_may_not_reach_gives_samples_and_not_seconds() {
    let scratch = Scratch::new();
    for (period, has_seconds, is_doubted) in
        [(250, false, true), (1000, true, true), (4000, true, false)]
    {
        let words: [u64; 11] = [0, 3, 0, period, 0, 500, 1, 0x40_1000, 0, 1, 0];
        scratch.write("cpu", words.map(u64::to_le_bytes).concat());
        let report = report(&scratch, "cpu");
        assert_eq!(report["total"].get("seconds").is_some(), has_seconds);
        assert_eq!(
            warning_codes(&report).contains(&"doubtful-rate"),
            is_doubted
        );
        assert_eq!(
            report["metric"],
            if is_doubted { "samples" } else { "seconds" }
        );
    }
}

#[test]
fn a_module_with_next_to_nothing_gets_no_warning() {
    let report = report_of_text(
        "==7== 900,000 bytes in 1 blocks are definitely lost in loss record 1 of 2
         ==7==    at 0x4841848: malloc (vg_replace_malloc.c:431)
         ==7==    by 0x109180: fill (table.c:9)
         ==7==
         ==7== 8 bytes in 1 blocks are definitely lost in loss record 2 of 2
         ==7==    at 0x4841848: malloc (vg_replace_malloc.c:431)
         ==7==    by 0x4900180: ??? (in /gone/libtiny.so)
         ==7==\n",
    );
    assert_eq!(warning_codes(&report), [""; 0]);
    let scratch = Scratch::new();
    scratch.write(
        "mtrace.log",
        "= Start\n@ /gone/libstdc++.so.6:[0xa57ba] + 0x5000 0x11c00\n",
    );
    assert_eq!(
        warning_codes(&super::report(&scratch, "mtrace.log")),
        [""; 0]
    );
}

#[test]
fn the_figures_of_one_file_are_no_note_of_a_sum_or_a_comparison() {
    let scratch = Scratch::with_sample("tools");
    scratch.gmonfix("report heaptrack.zst").ok().says("ran for");
    for files in [
        "heaptrack.zst heaptrack.raw.zst",
        "heaptrack.zst --baseline heaptrack.raw.zst",
    ] {
        let run = scratch.gmonfix(&format!("report {files}")).ok();
        assert!(!run.stderr.contains("ran for"), "{}", run.stderr);
    }
}

#[test]
#[ignore = "second tier: needs perf and GCC"]
fn perfs_dwarf_stacks_lead_to_the_users_lines() {
    let scratch = Scratch::new();
    scratch.write(
        "rank.c",
        "#include <stdlib.h>
        static int values[200000];
        static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
        __attribute__((noipa)) void rank(void) { for (int i = 0; i < 200000; i++) values[i] = i * 7919 % 100003;
            qsort(values, 200000, 4, compare); values[0]++; }
        int main(void) { for (int i = 0; i < 20; i++) rank(); }",
    );
    let script = "gcc -O2 -g rank.c -o rank
        perf record -q -F 200 -e cpu-clock:u --call-graph dwarf -o data ./rank
        perf script -i data > named
        perf script -i data -F comm,tid,time,period,event,ip,dso > nameless";
    scratch.shell(script).ok();
    for (file, site) in [("named", "rank"), ("nameless", "rank:5")] {
        let sites = site_names(&report(&scratch, file));
        assert!(sites[..2].contains(&site.to_owned()), "{sites:?}");
        assert!(sites.iter().all(|site| !site.contains("sort")), "{sites:?}");
    }
}
