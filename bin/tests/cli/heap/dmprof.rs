//! dmprof's dumps, written here by hand: its profiler no longer builds.

use std::fs;

use serde_json::json;

use super::*;

const MAPS: &str = "7f0000001000-7f0000002000 r-xp 00000000 00:00 5 /opt/browser\n";

const DUMP: &str = "heap profile: DUMP_DEEP_6
META:
Time: 2013/06/21 10:00:30.000
MMAP_LIST:
10000-20000 rw-p 00000000 00:00 0
  10000 - 18000  hooked 8192 / 32768 @ 3
  18000 - 20000  unhooked 4096 / 32768
7f0000001000-7f0000002000 r-xp 00000000 00:00 5 /opt/browser
  7f0000001000 - 7f0000002000  unhooked 2048 / 4096
GLOBAL_STATS:
# total (14336) == profiled-mmap (8192) + nonprofiled-* (6144)
                  virtual    committed
          total     69632        14336
  profiled-mmap     32768         8192
profiled-malloc       900          707
STACKTRACES:
   virtual  committed
       600        500      9      4 @ 1
       200        200      2      0 @ 2
     32768       9999      1      0 @ 3
       100          7      1      0 @ 99
";

const POLICY: &str = r#"{"version": "POLICY_DEEP_4",
"components": ["second", "no-bucket", "total", "total-vm", "stack", "tc-unused", "tc-no-log"],
"rules": [
  {"name": "tc-nodes", "allocator": "malloc", "typeinfo": "dom::Node"},
  {"name": "tc-parser", "allocator": "malloc", "stacktrace": "Vec::grow html::parse", "typeinfo": "no typeinfo"},
  {"name": "mmap-tcmalloc", "allocator": "mmap", "stackfunction": "Arena::map", "mappedpermission": "rw.."},
  {"name": "code", "allocator": "unhooked", "mappedpathname": "/.*", "mappedpermission": "..x."},
  {"name": "anonymous", "allocator": "unhooked", "mappedpathname": "^$", "sharedwith": ["others"]}
]}"#;

fn run() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("b.00042.0002.heap", DUMP);
    scratch.write(
        "b.00042.0001.buckets",
        "1 malloc t0x0 nno_typeinfo 0x7f0000001110 0x7f0000001210\n",
    );
    scratch.write(
        "b.00042.0002.buckets",
        "2 malloc t0x99 nN3dom4NodeE 0x7f0000001210\n3 mmap 0x7f0000001310\n",
    );
    scratch.write("b.00043.0001.buckets", "99 malloc 0x7f0000001110\n");
    fs::create_dir(scratch.path("b.00042.symmap")).unwrap();
    let symmap = |name: &str, text: &str| scratch.write(&format!("b.00042.symmap/{name}"), text);
    symmap("maps", MAPS);
    symmap(
        "files.json",
        r#"{"/opt/browser": {"nm": {"file": "x.nm"}, "readelf-e": {"file": "x.readelf"}}}"#,
    );
    symmap(
        "x.readelf",
        "  LOAD 0x000000 0x0000000000005000 0x0000000000005000 0x000400 0x000400 R E 0x1000\n",
    );
    symmap(
        "x.nm",
        "0000000000005100 t void Vec<int>::grow<long>(long)<0000000000005100>\n\
         0000000000005200 T html::parse(char const*)\n0000000000005300 t Arena::map() const\n",
    );
    scratch.write("policy.json", POLICY);
    scratch
}

#[test]
fn regions_buckets_and_figures_mean_what_they_mean_to_dmprof() {
    let report = report(&run(), "b.00042.0002.heap --policy policy.json");
    let sizes = [
        ("tc-parser", 500),
        ("tc-nodes", 200),
        ("mmap-tcmalloc", 8192),
        ("code", 2048),
        ("anonymous", 4096),
        ("no-bucket", 7),
    ];
    for (name, committed) in sizes {
        assert_eq!(*group(&report, name), committed, "{name}");
    }
    assert_eq!(
        report["total"]["inuse_space"],
        sizes.iter().map(|size| size.1).sum::<u64>()
    );
    let figures = ["total", "total-vm", "stack", "tc-unused", "tc-no-log"];
    let figures = figures.map(|name| named(&report["figures"], name)["value"].clone());
    assert_eq!(json!(figures), json!([14336, 69632, null, 8192 - 707, 7]));
    assert_eq!(
        function(&report, "grow")["name"],
        "void Vec<int>::grow<long>(long)"
    );
}

#[test]
fn version_5_takes_mmap_sizes_from_its_rows_and_a_series_has_times() {
    let scratch = run();
    let (list, statistics) = (
        DUMP.find("MMAP_LIST").unwrap(),
        DUMP.find("GLOBAL_STATS").unwrap(),
    );
    let old = [&DUMP[..list], &DUMP[statistics..]].concat();
    scratch.write(
        "b.00042.0001.heap",
        old.replace("DEEP_6", "DEEP_5").replace(":30.", ":00."),
    );
    let series = &report(
        &scratch,
        "b.00042.0001.heap b.00042.0002.heap --policy policy.json",
    )["series"];
    assert_eq!(named(&series["groups"], "mmap-tcmalloc")["values"][1], 8192);
    assert_eq!(
        named(&series["figures"], "second")["values"],
        json!([0, 30])
    );
    assert_eq!(
        *own(&report(&scratch, "b.00042.0001.heap"), "Arena::map"),
        9999
    );
}

#[test]
fn the_last_symbol_reaches_the_end_of_its_segment_and_a_deleted_file_says_so() {
    let scratch = run();
    scratch.write("b.00042.0003.buckets", "99 malloc 0x7f00000013f0\n");
    scratch.write(
        "b.00042.0002.heap",
        DUMP.replace("browser", "browser (deleted)"),
    );
    scratch.write("policy", r"gone unhooked /opt/browser \(deleted\)");
    let report = report(&scratch, "b.00042.0002.heap --policy policy");
    assert_eq!(*own(&report, "Arena::map"), 8192 + 7);
    assert_eq!(*group(&report, "gone"), 2048);
}

#[test]
fn missing_buckets_are_explained() {
    let scratch = run();
    scratch.write("renamed", DUMP);
    assert_warns(
        &report(&scratch, "renamed"),
        "no-bucket",
        "PREFIX.PID.NNNN.buckets",
    );
}

#[test]
fn no_file_of_the_run_is_overwritten() {
    let scratch = run();
    for file in [
        "b.00042.0001.buckets",
        "b.00042.symmap/x.nm",
        "b.00042.symmap/maps",
    ] {
        let run = scratch.gmonfix(&format!("report b.00042.0002.heap --format json -o {file}"));
        run.exits(1).says("would replace the input");
    }
}
