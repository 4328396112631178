//! In the files of other tools too, a site is the user's line and a name is a name.

use super::{assert_warns, find, function, jemalloc_dump, own, report, report_of_text, site_names};
use crate::harness::{Scratch, warning_codes};

const ONLY_LIBRARIES: &str = "(standard libraries only)";

/// Valgrind's log of one leak, from the `callers` of `malloc`.
fn valgrind_log(callers: &[&str]) -> String {
    let callers = String::from_iter(callers.iter().map(|it| format!("==7==    by {it}\n")));
    format!(
        "==7== 64 bytes in 1 blocks are definitely lost in loss record 1 of 1\n\
         ==7==    at 0x4841848: malloc (vg_replace_malloc.c:431)\n{callers}==7== \n"
    )
}

#[test]
fn valgrinds_short_names_and_bare_files_are_seen_through() {
    let cases: [(&[&str], &str); 8] = [
        (
            &[
                "0x136621: grow_impl_runtime (alloc.rs:239)",
                "0x136621: <alloc::raw_vec::RawVecInner>::finish_grow (mod.rs:555)",
                "0x11BC9C: push<alloc::string::String, alloc::alloc::Global> (mod.rs:992)",
                "0x11BC9C: cache::Cache<T>::put (cache.rs:4)",
            ],
            "cache::Cache<T>::put:4",
        ),
        (
            &[
                "0x109280: allocate (allocator.h:198)",
                "0x109280: allocate (alloc_traits.h:482)",
                "0x109200: fill_table() (table.cpp:9)",
            ],
            "fill_table():9",
        ),
        (
            &[
                "0x109280: operator() (table.cpp:5)",
                "0x109280: std::thread::_State::_M_run() (invoke.h:61)",
            ],
            "operator():5",
        ),
        (
            &[
                "0x109180: UnknownInlinedFun (table.c:4)",
                "0x109180: fill_table (table.c:9)",
            ],
            "fill_table:4",
        ),
        (&["0x109180: fill.constprop.0 (table.c:9)"], "fill:9"),
        (
            &[
                "0x4900100: prefix_array (glob.c:1219)",
                "0x4900200: glob@@GLIBC_2.27 (glob.c:1100)",
                "0x109180: list (files.c:3)",
            ],
            "list:3",
        ),
        (
            &[
                "0x500100: _PyObject_Malloc (obmalloc.c:700)",
                "0x500200: r_object (marshal.c:1159)",
                "0x4900200: load_table (extension.c:12)",
            ],
            "load_table:12",
        ),
        (
            &[
                "0x4930000: pool (eh_alloc.cc:235)",
                "0x401ABCF: ??? (in /gone/ld-linux-x86-64.so.2)",
                "0x1: ???",
                "0x1FFF0008D2: ???",
            ],
            ONLY_LIBRARIES,
        ),
    ];
    for (callers, site) in cases {
        let report = report_of_text(&valgrind_log(callers));
        assert_eq!(site_names(&report), [site]);
        assert_eq!(warning_codes(&report), [""; 0], "{site}");
    }
}

#[test]
fn what_a_broken_unwinder_made_up_is_no_site() {
    let sample = |frames: &str| format!("app 5 2.1: 4000 cpu-clock:\n{frames}\n").repeat(60);
    let in_libc = "\t7f0000155140 __strcmp_avx2+0x20 (/gone/libc.so.6)\n";
    for address in ["0", "7ffe6610b9ff"] {
        let stray = format!("\t{address} [unknown] ([unknown])\n");
        let report = report_of_text(&sample(&format!("{in_libc}{stray}")));
        assert_eq!(site_names(&report), [ONLY_LIBRARIES]);
        assert!(find(&report, "0x").is_none());
        assert_warns(&report, "broken-stacks", "--call-graph dwarf");
        let whole = report_of_text(&sample(&format!("{in_libc}\t1100 main (/app)\n{stray}")));
        assert!(!warning_codes(&whole).contains(&"broken-stacks"));
    }
}

#[test]
fn the_kernel_and_the_libraries_in_perfs_text_are_no_sites() {
    for frames in [
        "ffffffff81000cb0 finish_task_switch ([kernel.kallsyms])",
        "ffffffffc0000cb0 ext4_readdir (/lib/modules/6.1/ext4.ko.xz)",
        "3f9c0 merge_runs+0x60 (inlined)\n3fd35 __GI___qsort_r+0xb5 (/gone/libc.so.6)",
        "5200 core::slice::sort::merge+0x10 (/app)",
        "13a7 sort<__gnu_cxx::__normal_iterator<int*> >+0x10 (inlined)",
        "52000 list_extend+0x10 (/usr/bin/python3.11)",
    ] {
        let text = format!("app 5 2.1: cycles:\n{frames}\n13a7 rank+0x147 (/app)\n\n");
        assert_eq!(site_names(&report_of_text(&text)), ["rank"], "{frames}");
    }
    let folded =
        "app;rank;[libc.so.6];entry_SYSCALL_64;ksys_read 2\napp;rank;[unknown];schedule_[k] 1\n";
    assert_eq!(site_names(&report_of_text(folded)), ["rank"]);
    let folded = "rank;[unknown <2000>];write;system_call;vfs_write 2\nmain;std::rt::lang_start_internal 1\n";
    assert_eq!(
        site_names(&report_of_text(folded)),
        ["rank", ONLY_LIBRARIES]
    );
}

#[test]
fn two_builds_of_a_rust_program_have_the_same_names_in_heaptrack() {
    let scratch = Scratch::new();
    for (file, hash) in [("old", "0b71ae1635c674ff"), ("new", "f5c535934f20b41b")] {
        let text = format!(
            "v 10400 2\ns alloc..raw_vec..RawVec$LT$T$GT$::grow::h{hash}\ns cache::Cache$LT$T$GT$::put::h{hash}\n\
             i 2000 0 2\ni 3000 0 1\nt 1 0\nt 2 1\na 40 2\n+ 0\n# strings: 2\n# ips: 2\n"
        );
        scratch.write(file, text);
    }
    assert_eq!(
        site_names(&report(&scratch, "new")),
        ["cache::Cache<T>::put"]
    );
    scratch
        .gmonfix("report new --baseline old --fail-above 0%")
        .ok();
}

#[test]
fn a_sanitizers_offset_is_no_part_of_a_name() {
    let leak = |bytes: u64, offset: u64| {
        format!(
            "Direct leak of {bytes} byte(s) in 1 object(s) allocated from:
             #0 0x101001000 in malloc+0x70 (libclang_rt.asan_osx_dynamic.dylib:arm64+0x53000)
             #1 {0:#x} in fill_table+{offset:#x} (app:arm64+{0:#x})\n\n",
            0x1_0000_3f00 + offset
        )
    };
    let report = report_of_text(&(leak(64, 0x18) + &leak(32, 0x38)));
    assert_eq!(*own(&report, "fill_table"), 96);
}

#[test]
fn jemallocs_own_frames_go_from_a_dump_without_mappings() {
    let unwinder = "0x7f00000a2630 0x7f00000a2d21 0x7f0000095f24";
    let from_malloc = format!("{unwinder} 0x7f000001df07 0x560000001001");
    let from_calloc = format!("{unwinder} 0x7f0000022ed9 0x560000002001");
    let report = report_of_text(&jemalloc_dump(
        1,
        &[(1, 64, &from_malloc), (1, 32, &from_calloc)],
        "",
    ));
    assert_eq!(site_names(&report), ["0x560000001000", "0x560000002000"]);
}

#[test]
#[ignore = "second tier: needs GCC and its sanitizers"]
fn the_same_leaks_pass_the_gate_whoever_named_them_and_inlined_code_can_be_the_focus() {
    let scratch = Scratch::new();
    scratch.write(
        "leaks.cpp",
        "#include <stdlib.h>
        #include <string.h>
        void *volatile sink;
        namespace geo { static inline __attribute__((always_inline)) void copy() { sink = strdup(\"abcd\"); } }
        __attribute__((noinline)) static void token(int size) { sink = malloc(size); sink = 0; }
        int main() {
            auto one = [](int size) __attribute__((noinline)) { sink = malloc(size); sink = 0; };
            auto other = [](int size) { sink = malloc(size); sink = 0; };
            geo::copy(); one(100); other(200); token(300);
        }",
    );
    for level in ["-O0", "-O2"] {
        let script = format!(
            "g++ {level} -g -fno-omit-frame-pointer -fsanitize=address leaks.cpp -o leaks
            ./leaks 2> named || true
            ASAN_OPTIONS=symbolize=0 ./leaks 2> nameless || true
            gmonfix report named --baseline nameless --fail-above 0%
            gmonfix report nameless --baseline named --fail-above 0%"
        );
        scratch.shell(&script).ok();
        let focused = report(&scratch, "nameless --focus copy");
        assert_eq!(function(&focused, "main")["total"]["inuse_space"], 5);
    }
}
