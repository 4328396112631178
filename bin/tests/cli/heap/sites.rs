//! The way from a dump to the user's own line.

use std::collections::BTreeMap;

use super::*;

/// The live bytes of the sites on this line of this file.
fn site_bytes(report: &Value, file: &str, line: u64) -> u64 {
    let sites = report["sites"].as_array().unwrap().iter();
    let here =
        sites.filter(|site| site["line"] == line && site["file"].as_str().unwrap().ends_with(file));
    here.map(|site| site["total"]["inuse_space"].as_u64().unwrap())
        .sum()
}

#[test]
fn the_default_text_has_sites_above_functions_that_have_a_cost() {
    let text = sample()
        .gmonfix(&format!("report {GPERFTOOLS}"))
        .ok()
        .stdout;
    let [site, table] =
        ["store.cpp:7 store::put", "  function\n"].map(|part| text.find(part).unwrap());
    assert!(site < table && !text.contains("main"), "{text}");
}

#[test]
fn a_hidden_wrapper_gives_its_cost_to_its_callers_in_every_view() {
    let scratch = sample();
    let report = report(&scratch, &format!("{GPERFTOOLS} --hide store::put --lines"));
    assert_eq!(
        [20, 24].map(|line| site_bytes(&report, "app.cpp", line)),
        [IMAGES, NETWORK]
    );
    assert_eq!(*own(&report, "image::decode"), IMAGES);
    assert!(!report.to_string().contains("store::put"));
    let folded = scratch.gmonfix(&format!(
        "report {GPERFTOOLS} --hide store::put --format folded"
    ));
    folded
        .ok()
        .prints(&format!("main;image::decode() {IMAGES}"));
    assert_warns(
        &super::report(&scratch, &format!("{GPERFTOOLS} --hide absent")),
        "no-match",
        "absent",
    );
}

#[test]
fn a_module_is_hidden_by_its_file_name() {
    let report = report(&sample(), &format!("{GPERFTOOLS} --hide libstore.so"));
    assert_eq!(
        [20, 24].map(|line| site_bytes(&report, "app.cpp", line)),
        [IMAGES, NETWORK]
    );
    assert!(!report.to_string().contains("store::put"));
    assert_eq!(warning_codes(&report), [""; 0]);
}

/// A folder with a `dump` whose one stack has these functions, innermost first, and a `perf.map`.
fn dump_of_stack(functions: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    let (mut names, mut stack) = (String::new(), Vec::new());
    for (page, function) in (1..).zip(functions) {
        names += &format!("{page:x}000 100 {function}\n");
        stack.push(format!("0x{page:x}010"));
    }
    scratch.write("perf.map", names);
    scratch.write("dump", jemalloc_dump(1, &[(1, 4096, &stack.join(" "))], ""));
    scratch
}

#[test]
fn cpythons_functions_are_no_sites() {
    let scratch = dump_of_stack(&[
        "_PyMem_RawMalloc",
        "_PyMem_DebugRawAlloc",
        "_PyObject_Malloc.lto_priv.0",
        "PyObject_Malloc",
        "PyObject_Str",
        "PyTable_describe",
        "main",
    ]);
    let report = report(&scratch, "dump --perf-map perf.map");
    assert_eq!(report["sites"][0]["name"], "PyTable_describe");
}

#[test]
fn a_site_that_is_a_wrapper_comes_with_the_flag_that_hides_it() {
    let scratch = dump_of_stack(&["xmalloc", "load", "main"]);
    let show = |flags| scratch.gmonfix(&format!("report dump --perf-map perf.map {flags}"));
    show("").ok().prints("add --hide \"\\b(xmalloc)\\b\"\n");
    let hidden = show(r"--hide \b(xmalloc)\b")
        .ok()
        .prints("100.0%  load\n")
        .stdout;
    assert!(!hidden.contains("wrapper"), "{hidden}");
}

#[test]
fn a_line_that_only_calls_has_a_total() {
    let scratch = sample();
    let report = report(&scratch, &format!("{GPERFTOOLS} --lines"));
    let mut lines = report["lines"].as_array().unwrap().iter();
    let call = lines
        .find(|line| line["name"] == "main" && line["line"] == 41)
        .unwrap();
    assert_eq!(
        [&call["self"]["inuse_space"], &call["total"]["inuse_space"]],
        [0, IMAGES]
    );
    scratch
        .gmonfix(&format!("report {GPERFTOOLS} --lines"))
        .ok()
        .prints("app.cpp:41 main");
}

#[test]
fn source_that_has_moved_is_found_and_doubted_if_it_is_newer() {
    let scratch = sample();
    std::fs::create_dir(scratch.path("moved")).unwrap();
    std::fs::rename(scratch.path("app.cpp"), scratch.path("moved/app.cpp")).unwrap();
    let arguments = format!("{GPERFTOOLS} --source ^main$");
    assert_warns(
        &report(&scratch, &arguments),
        "missing-source",
        "--search-dir",
    );

    let built = std::fs::metadata(scratch.path("app"))
        .unwrap()
        .modified()
        .unwrap();
    let source = std::fs::File::options()
        .write(true)
        .open(scratch.path("moved/app.cpp"))
        .unwrap();
    source.set_modified(built).unwrap();
    let arguments = format!("{arguments} --search-dir moved");
    let run = scratch.gmonfix(&format!("report {arguments}")).ok();
    assert!(
        !run.prints("163,840 B    41      image::decode();")
            .stderr
            .contains("newer")
    );
    source
        .set_modified(built + std::time::Duration::from_secs(60))
        .unwrap();
    assert_warns(&report(&scratch, &arguments), "newer-source", "app.cpp");
    scratch
        .gmonfix(&format!("report {arguments} -o moved/app.cpp"))
        .exits(1);
}

#[test]
fn a_column_has_one_unit_and_a_width_abridges_names_in_a_pipe() {
    let scratch = Scratch::new();
    scratch.write(
        "perf.map",
        "1000 100 grow<a_long_argument, another_long_argument>(int)\n2000 100 small\n",
    );
    scratch.write(
        "dump",
        jemalloc_dump(1, &[(1, 64 << 20, "0x1010"), (1, 1 << 19, "0x2010")], ""),
    );
    let run = scratch
        .gmonfix("report dump --perf-map perf.map --width 60")
        .ok();
    run.prints("64.0 MiB")
        .prints(" 0.5 MiB")
        .prints("grow<…>(…)");
}

/// A service that grows on line 8 and leaks on line 9, both through the standard library.
const CPP_SERVICE: &str = r"#include <map>
#include <memory>
#include <string>
#include <vector>
auto &cache = *new std::map<int, std::string>;
void *volatile last;
static inline void handle(int i) {
    cache[i] = std::string(1000, 'x');
    if (i % 10 == 0) last = new std::vector<char>(500);
}
int main() {
    for (int i = 0; i < 2000; i++) handle(i);
}
";

/// The same in Rust, on lines 4 and 5.
const RUST_SERVICE: &str = r#"use std::{collections::HashMap, sync::{LazyLock, Mutex}};
static CACHE: LazyLock<Mutex<HashMap<u64, Vec<u8>>>> = LazyLock::new(Default::default);
fn handle(i: u64) {
    CACHE.lock().unwrap().insert(i, vec![7; 1000]);
    if i % 10 == 0 { std::mem::forget(std::hint::black_box(format!("session {i:0500}"))); }
}
fn main() { (0..2000).for_each(handle); }
"#;

/// Builds `source` with `compiler`, and leaves its dump in `dump`.
pub(super) fn dump_of(file: &str, source: &str, compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(file, source);
    let run = under_jemalloc("je");
    scratch
        .shell(&format!(
            "{compiler} {file} -o app; {run} ./app; mv je.*.heap dump"
        ))
        .ok();
    scratch
}

#[test]
#[ignore = "second tier: needs jemalloc and compilers"]
fn planted_bugs_lead_to_their_lines_through_the_standard_library() {
    for (file, source, compiler, line) in [
        ("service.cpp", CPP_SERVICE, "g++ -g -O0", 8),
        ("service.cpp", CPP_SERVICE, "g++ -g -O2", 8),
        ("service.cpp", CPP_SERVICE, "clang++ -g -O2", 8),
        ("service.rs", RUST_SERVICE, "rustc --edition 2021 -g", 4),
        ("service.rs", RUST_SERVICE, "rustc --edition 2021 -g -O", 4),
    ] {
        let report = report(&dump_of(file, source, compiler), "dump");
        assert!(
            site_bytes(&report, file, line) >= 2000 * 1000,
            "{compiler}: {:#}",
            report["sites"]
        );
        assert!(
            site_bytes(&report, file, line + 1) >= 200 * 500,
            "{compiler}: {:#}",
            report["sites"]
        );
    }
}

#[test]
#[ignore = "second tier: needs jemalloc and compilers"]
fn without_dwarf_a_site_is_a_function() {
    for (file, source, compiler, name) in [
        ("service.cpp", CPP_SERVICE, "g++ -O0", "handle(int)"),
        (
            "service.rs",
            RUST_SERVICE,
            "rustc --edition 2021 -C strip=debuginfo",
            "service::handle",
        ),
    ] {
        let site = &report(&dump_of(file, source, compiler), "dump")["sites"][0];
        assert_eq!((&site["name"], &site["line"]), (&name.into(), &Value::Null));
    }
}

#[test]
#[ignore = "second tier: needs jemalloc and a C compiler"]
fn a_wrapper_that_was_inlined_can_be_hidden() {
    let source = "#include <stdlib.h>\nvoid *volatile last;\n\
                  static inline void *xmalloc(int size) { return malloc(size); }\n\
                  int main(void) { last = xmalloc(4096); }\n";
    let scratch = dump_of("app.c", source, "gcc -g -O2");
    assert_eq!(site_bytes(&report(&scratch, "dump"), "app.c", 3), 4096);
    let hidden = report(&scratch, "dump --hide xmalloc");
    assert_eq!(
        (
            site_bytes(&hidden, "app.c", 4),
            &*warning(&hidden, "no-match")
        ),
        (4096, "")
    );
}

#[test]
#[ignore = "second tier: needs jemalloc, jeprof and Go's pprof"]
fn line_totals_are_jeprofs_and_listings_are_pprofs() {
    let source = "#include <stdlib.h>\nvoid *volatile last;\n\
                  void walk(int depth) {\n  last = malloc(1024);\n  if (depth) walk(depth - 1);\n  last = malloc(4096);\n}\n\
                  int main(void) {\n  walk(3);\n  walk(0);\n}\n";
    let scratch = dump_of("app.c", source, "gcc -g -O0 -no-pie");
    let report = report(&scratch, "dump --lines --source ^(walk|main)$");
    let bytes = |row: &Value, kind: &str| row[kind]["inuse_space"].as_u64().unwrap();
    let costs = |rows: Vec<&Value>| -> BTreeMap<u64, (u64, u64)> {
        let rows = rows.into_iter().filter(|row| bytes(row, "total") > 0);
        rows.map(|row| {
            (
                row["line"].as_u64().unwrap(),
                (bytes(row, "self"), bytes(row, "total")),
            )
        })
        .collect()
    };
    let number = |cell: &str| cell.trim_end_matches('B').parse().unwrap_or(0);

    let lines = report["lines"].as_array().unwrap().iter();
    let ours = costs(
        lines
            .filter(|row| {
                row["file"]
                    .as_str()
                    .is_some_and(|file| file.ends_with("app.c"))
            })
            .collect(),
    );
    let jeprof = scratch
        .shell("jeprof --text --lines --cum --show_bytes app dump")
        .ok()
        .stdout;
    let rows = jeprof.lines().filter_map(|row| {
        let (_, line) = row.split_once("app.c:")?;
        let cells: Vec<&str> = row.split_whitespace().collect();
        Some((
            number(line.split(' ').next()?),
            (number(cells[0]), number(cells[3])),
        ))
    });
    assert_eq!((ours.len(), ours), (5, rows.collect()), "{jeprof}");

    let listings = report["source"].as_array().unwrap().iter();
    let ours = costs(
        listings
            .flat_map(|listing| listing["lines"].as_array().unwrap())
            .collect(),
    );
    let list = "go tool pprof -sample_index=inuse_space -unit=B -list '^(walk|main)$' out.pb.gz";
    let pprof = scratch
        .shell(&format!("gmonfix report dump --lines -o out.pb.gz; {list}"))
        .ok()
        .stdout;
    let rows = pprof.lines().filter_map(|row| {
        let cells: Vec<&str> = row.split(':').next()?.split_whitespace().collect();
        let [own, total, line] = cells[..].try_into().ok()?;
        (number(total) > 0).then(|| (number(line), (number(own), number(total))))
    });
    assert_eq!((ours.len(), ours), (5, rows.collect()), "{pprof}");
}

/// The report of a log of Valgrind with one leak, whose stack is `malloc` and then `callers`.
fn report_of_leak(callers: &[&str]) -> Value {
    let mut log = "==1== 64 bytes in 1 blocks are definitely lost in loss record 1 of 1\n\
                   ==1==    at 0x4841: malloc (vg_replace_malloc.c:381)\n"
        .to_owned();
    for caller in callers {
        log += &format!("==1==    by {caller}\n");
    }
    let scratch = Scratch::new();
    scratch.write(
        "leak.log",
        format!("==1== Memcheck, a memory error detector\n{log}"),
    );
    let run = scratch.gmonfix("report leak.log --lines --format json");
    run.json()
}

#[test]
fn a_users_function_with_a_name_of_jemallocs_hides_nothing() {
    let report = report_of_leak(&[
        "0x1091: make_node (a.c:5)",
        "0x10A0: fallback_impl (a.c:20)",
        "0x10F0: main (a.c:30)",
    ]);
    assert_eq!(site_bytes(&report, "a.c", 5), 64);
    assert_eq!(report["functions"].as_array().unwrap().len(), 3);
}

#[test]
fn recursion_through_an_inlined_function_gives_each_line_one_row() {
    let (step, walk) = ("0x10A0: step (a.c:8)", "0x10A0: walk (a.c:12)");
    let report = report_of_leak(&["0x1091: walk (a.c:3)", step, walk, step, walk]);
    let lines = report["lines"].as_array().unwrap().iter();
    let mut lines = Vec::from_iter(lines.map(|row| row["line"].as_u64().unwrap()));
    lines.sort_unstable();
    assert_eq!(lines, [3, 8, 12]);
}

#[test]
fn the_only_stack_of_a_dump_keeps_its_nameless_frames() {
    let scratch = Scratch::new();
    let dump = "heap_v2/1\n t*: 1: 8 [0: 0]\n@ 0x401010 0x401020 0x401030\n t*: 1: 8 [0: 0]\n\n\
                MAPPED_LIBRARIES:\n00400000-00500000 r-xp 00000000 08:01 1 /gone/app\n";
    scratch.write("one.heap", dump);
    let report = scratch.gmonfix("report one.heap --format json").json();
    assert_eq!(report["functions"].as_array().unwrap().len(), 3);
}
