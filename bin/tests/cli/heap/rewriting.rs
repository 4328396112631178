//! Dumps written back with their modules moved.

use super::*;

/// The lines of a dump's mappings that name `module`.
fn mappings(dump: &str, module: &str) -> Vec<String> {
    dump.lines()
        .filter(|line| line.ends_with(module))
        .map(String::from)
        .collect()
}

#[test]
fn a_rewritten_dump_reports_the_same_from_any_folder() {
    let (scratch, elsewhere) = (sample(), Scratch::new());
    for dump in [
        GPERFTOOLS,
        "jemalloc.heap",
        "jemalloc-sampled.heap",
        "gperftools.cpu",
    ] {
        scratch
            .gmonfix(&format!("{dump} --dll libstore.so -o out"))
            .ok();
        elsewhere.write("out", scratch.read("out"));
        let rows = |report: Value| {
            let rows = report["functions"].as_array().unwrap().iter();
            rows.map(|row| ["name", "self", "total"].map(|key| row[key].clone()))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            rows(report(&elsewhere, "out")),
            rows(report(&scratch, dump)),
            "{dump}"
        );
    }
}

#[test]
fn the_named_module_is_static_and_the_others_line_up_across_runs() {
    let scratch = sample();
    let result = scratch
        .gmonfix(&format!(
            "{GPERFTOOLS} --dll libstore.so -o one --format json"
        ))
        .json();
    assert_eq!(result["inputs"][0]["modules"][0]["method"], "maps");
    scratch
        .gmonfix("jemalloc.heap --dll libstore.so -o other")
        .ok();
    let (one, other) = (scratch.text("one"), scratch.text("other"));
    assert!(mappings(&one, "libstore.so")[0].starts_with("00000000-00001000 r--p"));
    assert_eq!(mappings(&one, "app").len(), 5);
    assert_eq!(mappings(&one, "app"), mappings(&other, "app"));

    let (_, stack) = one.lines().nth(1).unwrap().split_once("@ ").unwrap();
    assert!(other.contains(stack), "{stack} is not in\n{other}");
    let innermost = stack.split(' ').next().unwrap();
    scratch
        .gmonfix(&format!("symbols libstore.so {innermost}"))
        .ok()
        .prints("put");
}

#[test]
fn rewriting_twice_changes_nothing() {
    let scratch = sample();
    scratch.gmonfix("jemalloc.heap --dll app -o once").ok();
    scratch.gmonfix("once --dll app -o twice").ok();
    assert_eq!(scratch.text("once"), scratch.text("twice"));
}

#[test]
fn a_dmalloc_log_changes_only_in_its_return_addresses() {
    let scratch = sample();
    scratch.gmonfix("dmalloc.log --dll logged -o out").ok();
    let (before, after) = (scratch.text("dmalloc.log"), scratch.text("out"));
    for (before, after) in before.lines().zip(after.lines()) {
        assert_eq!(before == after, !before.contains("ra="), "{after}");
    }
    logs::assert_logged(&report(&scratch, "out --dll logged --shift 0"));
}

#[test]
fn formats_that_are_only_read_point_to_report() {
    sample()
        .gmonfix("mtrace.log --dll app -o out")
        .exits(1)
        .says("gmonfix report");
}

/// Where lexer.so and then painter.so were in the dump of `samples/plugins`.
const PLUGIN_BASE: u64 = 0x7f5e_4c30_3000;

/// Rewrites the dump of `samples/plugins` with `flags`, and returns the report of the result.
fn rewritten_plugins(scratch: &Scratch, flags: &str) -> Value {
    scratch
        .gmonfix(&format!("jemalloc.heap {flags} -o out"))
        .ok();
    report(scratch, "out")
}

#[test]
fn plugins_that_had_one_address_in_turn_move_apart() {
    let scratch = Scratch::with_sample("plugins");
    let moved = rewritten_plugins(&scratch, "--dll plugins/lexer.so --search-dir plugins");
    assert_eq!(*own(&moved, "copy_token"), 24);
    assert_eq!(*own(&moved, "new_canvas"), 64 * 64 * 4);
    assert!(scratch.text("out").contains(" 0x1159 0x11b3 0x11f3 "));
}

#[test]
fn a_plugin_becomes_static_and_the_frames_of_its_unknown_successor_stay() {
    let scratch = Scratch::with_sample("plugins");
    for location in [String::new(), format!("--runtime-base {PLUGIN_BASE:#x}")] {
        let moved = rewritten_plugins(&scratch, &format!("--dll plugins/lexer.so {location}"));
        assert_eq!(*own(&moved, "copy_token"), 24);
        let out = scratch.text("out");
        assert!(out.contains(" 0x1159 0x11b3 0x11f3 "));
        assert!(out.contains(" 0x7f5e4c304129 0x7f5e4c30417f 0x7f5e4c3041ce "));
    }
}

#[test]
fn a_mapped_plugin_does_not_take_the_frames_of_its_predecessor_along() {
    let scratch = Scratch::with_sample("plugins");
    let mut dump = scratch.text("jemalloc.heap");
    for (offset, permissions) in [(0, "r--p"), (0x1000, "r-xp"), (0x2000, "r--p")] {
        let (start, end) = (PLUGIN_BASE + offset, PLUGIN_BASE + offset + 0x1000);
        dump += &format!("{start:x}-{end:x} {permissions} {offset:08x} fe:00 1 /opt/painter.so\n");
    }
    scratch.write("jemalloc.heap", dump);
    let moved = rewritten_plugins(&scratch, "--dll plugins/painter.so --search-dir plugins");
    assert_eq!(*own(&moved, "copy_token"), 24);
    assert_eq!(*own(&moved, "new_canvas"), 64 * 64 * 4);
    assert!(scratch.text("out").contains(" 0x1129 0x117f 0x11ce "));
}

#[test]
fn a_frame_that_its_binary_contradicts_is_not_moved_silently() {
    let scratch = sample();
    let dump = scratch.text("jemalloc.heap");
    let of_app = mappings(&dump, "/app");
    let (code, _) = of_app[1].split_once('-').unwrap();
    let stray = u64::from_str_radix(code, 16).unwrap() + 0x400;
    let row = format!("\n@ {stray:#x}\n  t*: 0: 0 [0: 0]\n@ ");
    scratch.write("stray.heap", dump.replacen("\n@ ", &row, 1));
    scratch
        .gmonfix("stray.heap --dll app -o out")
        .ok()
        .says("app does not fit 1 frame");
}
