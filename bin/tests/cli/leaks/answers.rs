//! What the commands say of the sample cores.

use std::process::Command;

use serde_json::{Value, json};

use super::{address_of, assert_exact, rows, scan, unpacked};
use crate::harness::{GMONFIX, Scratch, change_build_id, named, repository, warning_codes};

fn samples() -> Scratch {
    Scratch::with_sample("cores")
}

#[test]
fn every_planted_block_gets_its_verdict() {
    let scratch = samples();
    for (name, machine, allocator) in [
        ("glibc", "x86-64", "glibc"),
        ("libumem", "x86-64", "libumem"),
        ("i386", "i386", "glibc"),
        ("aarch64", "AArch64", "glibc"),
    ] {
        let answer = scan(&scratch, &format!("{name}.core.zst"));
        assert_exact(&answer, &scratch.text(&format!("{name}.txt")));
        assert_eq!(answer["machine"], machine);
        assert_eq!(answer["allocator"], allocator);
        let is_qemus = warning_codes(&answer).contains(&"no-vector-registers");
        assert_eq!(is_qemus, name == "aarch64");
    }
}

#[test]
fn verdicts_need_no_binary() {
    let scratch = samples();
    std::fs::remove_file(scratch.path("planted")).unwrap();
    let answer = scan(&scratch, "glibc.core.zst --sysroot .");
    assert_exact(&answer, &scratch.text("glibc.txt"));
}

#[test]
fn the_answer_is_the_same_for_any_number_of_threads() {
    let scratch = samples();
    let with = |threads| {
        let arguments = ["leaks", "later.core.zst", "--list", "--reachable"];
        let mut command = Command::new(GMONFIX);
        command.args(arguments).env("RAYON_NUM_THREADS", threads);
        scratch.run(&mut command).ok().stdout
    };
    assert_eq!(with("1"), with("7"));
}

#[test]
fn without_stacks_groups_are_by_type_or_size() {
    let scratch = samples();
    let answer = scan(&scratch, "glibc.core.zst");
    let (groups, printed) = (&answer["groups"], scratch.text("glibc.txt"));
    assert_eq!(
        named(groups, "Session")["example"],
        address_of(&printed, "object")
    );
    assert_eq!(named(groups, "104-byte blocks")["blocks"], 10);
    assert_eq!(
        named(groups, "120-byte blocks")["retained_bytes"],
        120 + 5 * 136
    );
}

#[test]
fn libumems_audit_gives_allocation_stacks() {
    let answer = scan(&samples(), "libumem.core.zst");
    let is_from = |group: &&Value, function: &str| {
        group["stack"][1]
            .as_str()
            .unwrap()
            .starts_with(&format!("{function}() (planted.cpp:"))
    };
    let sizes = |function| {
        let groups = rows(&answer["groups"])
            .iter()
            .filter(|group| is_from(group, function));
        Vec::from_iter(groups.map(|group| group["bytes"].as_u64().unwrap()))
    };
    // The first is an oversize block, whose stack is kept in another place.
    assert_eq!(sizes("lose_blocks"), [200_000, 10 * 100]);
    assert_eq!(sizes("lose_list"), [120, 5 * 136]);
}

#[test]
fn contents_are_shown_only_on_request() {
    let scratch = samples();
    for format in ["text", "json"] {
        let command = format!("leaks glibc.core.zst --format {format}");
        assert!(
            !scratch
                .gmonfix(&command)
                .ok()
                .stdout
                .contains("session-4711")
        );
        scratch
            .gmonfix(&format!("{command} --preview"))
            .ok()
            .prints("session-4711");
    }
}

#[test]
fn why_gives_the_chain_from_a_named_root() {
    let scratch = samples();
    let printed = scratch.text("glibc.txt");
    let why = |name| {
        let address = address_of(&printed, name);
        scan(&scratch, &format!("glibc.core.zst --why {address}"))["why"].take()
    };
    let chain = why("chained");
    let links = rows(&chain["links"])
        .iter()
        .map(|link| link["address"].as_str().unwrap());
    assert_eq!(chain["root"], "global_root");
    assert!(links.eq(["global", "chained"].map(|name| address_of(&printed, name))));
    assert_eq!(why("interior")["links"][0]["offset"], 104);
    assert_eq!(
        why("list-node")["links"][0]["address"],
        address_of(&printed, "list-head")
    );
    assert_eq!(why("plain")["root"], Value::Null);
    for (name, root) in [
        ("tls", "thread-local storage of"),
        ("thread-stack", "stack of thread"),
        ("mapped", "mapping at"),
    ] {
        assert!(why(name)["root"].as_str().unwrap().starts_with(root));
    }
    (scratch.gmonfix("leaks glibc.core.zst --why 0x10"))
        .exits(1)
        .says("not in the heap");
}

#[test]
fn a_baseline_shows_what_grew_and_the_owners_show_who_holds_it() {
    let answer = scan(&samples(), "later.core.zst --baseline glibc.core.zst");
    let change = |row: &Value| json!([row["name"], row["verdict"], row["blocks"], row["bytes"]]);
    let changes = Vec::from_iter(rows(&answer["growth"]).iter().map(change));
    let lost = json!(["424-byte blocks", "definite", 1000, 424_000]);
    let kept = json!(["440-byte blocks", "reachable", 500, 220_000]);
    assert_eq!(changes, [lost, kept]);
    assert_eq!(
        answer["owners"][0],
        json!({"roots": ["cache"], "blocks": 500, "bytes": 220_000})
    );
}

#[test]
fn what_is_wrong_with_a_baseline_is_said() {
    let run = samples().gmonfix("leaks glibc.core.zst --baseline damaged.core.zst");
    run.ok().says("damaged.core.zst: the heap has");
}

#[test]
fn suppressions_match_frames_types_and_modules() {
    let scratch = samples();
    let suppressed = |core: &str, rules: &str| {
        scratch.write("rules", rules);
        let answer = scan(&scratch, &format!("{core}.core.zst --suppress rules"));
        answer["suppressed"]["blocks"].as_u64().unwrap()
    };
    assert_eq!(
        suppressed("glibc", "\u{feff}# known\r\nleak:^Session$\r\n"),
        1
    );
    assert_eq!(suppressed("libumem", "leak:lose_list\n"), 6);
    assert_eq!(suppressed("libumem", "leak:/planted$\n"), 25);
    scratch.write("rules", "leak:lose_list\n");
    let run = scratch.gmonfix("leaks glibc.core.zst --suppress rules");
    run.ok()
        .says("no leak matches `leak:lose_list`; this heap has no allocation stacks");
}

#[test]
fn fail_on_sets_the_status_for_what_is_not_suppressed() {
    let scratch = samples();
    let run = |flags| scratch.gmonfix(&format!("leaks libumem.core.zst {flags}"));
    run("").ok();
    run("--fail-on definite").exits(3);
    run("--fail-on definite -o leaks.svg").exits(3);
    scratch.write("lost", "leak:lose_\nleak:Session\n");
    scratch.write("kept", "leak:keep_\n");
    run("--suppress lost --fail-on definite").ok();
    run("--suppress lost --fail-on possible").exits(3);
    run("--suppress lost --suppress kept --fail-on possible").ok();
}

#[test]
fn a_page_of_what_is_retained_has_the_warnings_of_its_own_graph() {
    let scratch = samples();
    // `cache` is a variable in that graph, and 424 is only the size of a group's blocks.
    for (pattern, is_in_graph, left_out) in [
        ("cache", true, "leaves out 76,256 B of 296,256 B"),
        ("424", false, "leaves out all of 296,256 B"),
    ] {
        let page = format!("leaks later.core.zst --retained --focus {pattern} --format html");
        let run = scratch.gmonfix(&page).ok().says(left_out).prints(left_out);
        for text in [&run.stdout, &run.stderr] {
            let no_match = format!("`{pattern}` matches no function");
            assert_eq!(text.contains(&no_match), !is_in_graph, "{pattern}");
            assert_eq!(text.matches("the filter leaves out").count(), 1);
        }
    }
}

#[test]
fn a_note_says_what_a_filter_leaves_out_of_the_leaks() {
    let scratch = samples();
    let command = "leaks libumem.core.zst --focus lose_list";
    scratch.gmonfix(command).ok().says("the filter leaves out");
    let answer = scratch.gmonfix(&format!("{command} --format json")).json();
    let notes = answer["report"]["notes"].to_string();
    assert!(notes.contains("the filter leaves out"), "{notes}");
    assert!(!answer["warnings"].to_string().contains("filter"));
}

#[test]
fn every_export_has_the_leaks() {
    let scratch = samples();
    for format in ["html", "svg", "csv", "callgrind", "folded", "dot"] {
        let run = scratch.gmonfix(&format!("leaks libumem.core.zst --format {format}"));
        run.ok().prints("lose_cycle");
    }
    scratch
        .gmonfix("leaks libumem.core.zst -o leaks.pb.gz")
        .ok();
    let report = scratch.gmonfix("report leaks.pb.gz --format json").json();
    assert_eq!(report["total"]["inuse_objects"], 25);
    assert_eq!(
        named(&report["functions"], "lose_list()")["total"]["inuse_space"],
        800
    );
    let run = scratch.gmonfix("leaks later.core.zst --baseline glibc.core.zst --format csv");
    run.ok().prints("220000");
    (scratch.gmonfix("leaks glibc.core.zst --list -o leaks.svg"))
        .exits(2)
        .says("text or JSON");
}

#[test]
fn a_policy_groups_the_leaks() {
    let scratch = samples();
    scratch.write("policy", "lists malloc .*lose_(list|cycle).*\n");
    let answer = scan(&scratch, "libumem.core.zst --policy policy");
    let lists = named(&answer["report"]["groups"], "lists");
    assert_eq!(lists["total"]["inuse_space"], 800 + 2 * 152);
    let run = scratch.gmonfix("leaks libumem.core.zst --policy policy");
    run.ok().prints("lists").prints("definite");
}

#[test]
fn no_input_is_replaced() {
    let scratch = samples();
    scratch.write("rules", "leak:Session\n");
    scratch.write("policy", "all malloc .*\n");
    let command = "leaks later.core.zst --baseline glibc.core.zst --suppress rules --policy policy";
    for input in [
        "later.core.zst",
        "glibc.core.zst",
        "rules",
        "policy",
        "planted",
    ] {
        for format in ["text", "svg"] {
            let run = scratch.gmonfix(&format!("{command} --format {format} -o {input}"));
            run.exits(1).says("would replace the input");
        }
    }
    // Without a policy there is no report, and the document has to know its inputs itself.
    let command = "leaks later.core.zst --baseline glibc.core.zst --suppress rules";
    for input in ["later.core.zst", "glibc.core.zst", "rules", "planted"] {
        let run = scratch.gmonfix(&format!("{command} --format text -o {input}"));
        run.exits(1).says("would replace the input");
    }
}

#[test]
fn the_allocators_figures_are_those_of_the_scan() {
    let scratch = samples();
    let sum = |rows: &mut dyn Iterator<Item = &Value>| -> u64 {
        rows.map(|row| row["bytes"].as_u64().unwrap()).sum()
    };
    for core in ["glibc.core.zst", "libumem.core.zst", "i386.core.zst"] {
        let heap = scratch
            .gmonfix(&format!("allocator {core} --verify --format json"))
            .json();
        let live = sum(&mut scan(&scratch, core)["summary"]
            .as_object()
            .unwrap()
            .values());
        assert_eq!(heap["used"]["bytes"], live);
        assert_eq!(sum(&mut rows(&heap["histogram"]).iter()), live);
        assert_eq!(heap["problems"], json!([]));
    }
    (scratch.gmonfix("allocator glibc.core.zst"))
        .ok()
        .prints("main arena")
        .prints("mapped chunks");
}

#[test]
fn a_baseline_of_another_program_machine_or_allocator_is_refused() {
    let scratch = samples();
    let mut renamed = unpacked(&scratch, "glibc");
    change_build_id(&mut renamed);
    scratch.write("rebuilt.core", &renamed);
    while let Some(name) = renamed.windows(8).position(|bytes| bytes == b"/planted") {
        renamed[name + 1] = b'g';
    }
    scratch.write("other.core", renamed);
    for (baseline, difference) in [
        ("i386.core.zst", "another machine: i386, not x86-64"),
        ("other.core", "another program: glanted, not planted"),
        ("libumem.core.zst", "another allocator: libumem, not glibc"),
    ] {
        for format in ["text", "csv"] {
            let command = format!("leaks later.core.zst --baseline {baseline} --format {format}");
            scratch
                .gmonfix(&command)
                .exits(1)
                .says(difference)
                .says("--force");
            scratch.gmonfix(&format!("{command} --force")).ok();
        }
    }
    let rebuilt = scratch.gmonfix("leaks later.core.zst --baseline rebuilt.core");
    rebuilt.ok().says("build ID differs");
    let answer = scan(&scratch, "later.core.zst --baseline glibc.core.zst");
    assert_eq!(warning_codes(&answer), [""; 0]);
}

#[test]
fn a_hidden_function_gives_its_blocks_to_its_callers() {
    let scratch = samples();
    let has_row = |flag: &str| {
        let answer = scan(&scratch, &format!("libumem.core.zst {flag}"));
        [&answer["report"]["functions"], &answer["groups"]].map(|table| {
            (rows(table).iter()).any(|row| row["name"].as_str().unwrap().starts_with("plant("))
        })
    };
    assert_eq!(has_row("--graph"), [true; 2]);
    assert_eq!(has_row(r"--hide ^plant\("), [false; 2]);
}

#[test]
fn a_binary_that_is_not_in_the_core_is_named() {
    let scratch = samples();
    scratch.copy_from(&repository("samples/heap"), "other");
    scratch.write("other/planted", scratch.read("other/app"));
    for command in ["leaks", "allocator"] {
        let run = |binary| {
            scratch
                .gmonfix(&format!("{command} glibc.core.zst --dll {binary}"))
                .ok()
        };
        run("other/app").says("other/app is not used: it fits no module that lacks a binary");
        run("other/planted")
            .says("other/planted is not the ")
            .says("planted of this run: its build ID differs");
        assert_eq!(run("planted").stderr, "");
    }
}

#[test]
fn lines_come_beside_the_verdicts_and_the_previews() {
    let run = samples()
        .gmonfix("leaks libumem.core.zst --lines --preview")
        .ok();
    let run = run.prints("keeps alive").prints("session-4711");
    let lines = run.stdout.split_once(" line\n").unwrap().1;
    assert!(lines.contains("planted.cpp:"), "{lines}");
}

#[test]
fn a_perf_map_names_the_frames_that_no_binary_does() {
    let scratch = samples();
    std::fs::remove_file(scratch.path("planted")).unwrap();
    // Linux loads a position-independent executable somewhere in this range.
    scratch.write(
        "perf.map",
        "550000000000 20000000000 JS:allocate app.js:7\n",
    );
    let answer = scan(&scratch, "libumem.core.zst --perf-map perf.map");
    assert_eq!(answer["groups"][0]["name"], "JS:allocate app.js:7");
    scratch.write("perf.map", "no map\n");
    let run = scratch.gmonfix("leaks libumem.core.zst --perf-map perf.map");
    run.exits(1).says("perf.map: line 1");
}

#[test]
#[cfg(unix)]
fn warnings_come_before_the_tables() {
    let scratch = samples();
    for command in ["leaks", "allocator"] {
        let run = scratch
            .shell(&format!("gmonfix {command} damaged.core.zst 2>&1"))
            .ok();
        assert!(run.stdout.starts_with("warning: "), "{}", run.stdout);
    }
}
