//! Two plugins that were loaded in turn at one address, in the logs and dumps of `samples/plugins`.

use std::fs;

use crate::harness::{Scratch, change_build_id, named, warning_codes};

fn plugins() -> Scratch {
    Scratch::with_sample("plugins")
}

#[test]
fn each_stack_gets_its_own_plugin_with_lines_and_inlined_functions() {
    let run = plugins()
        .gmonfix("symbolize lsan.log --search-dir plugins")
        .ok();
    run.prints("in new_canvas ./painter.c:4\n")
        .prints("in copy_token ./lexer.c:5\n")
        .prints("in read_line ./lexer.c:17\n")
        .prints("in run_plugin ./lexer.c:21\n")
        .says("painter.so was at 0x")
        .says("lexer.so was at 0x");
    let run = plugins()
        .gmonfix("symbolize valgrind.log --dll plugins/*.so")
        .ok();
    run.prints(": paint (painter.c:12)\n")
        .prints(": next_token (lexer.c:12)\n");
}

#[test]
fn the_frames_of_a_plugin_that_is_not_at_hand_are_left() {
    let scratch = plugins();
    fs::remove_file(scratch.path("plugins/painter.so")).unwrap();
    let summary = scratch
        .gmonfix("symbolize lsan.log --search-dir plugins --format json")
        .json();
    assert_eq!(summary["unnamed"], 3);
    assert_eq!(summary["modules"].as_array().unwrap().len(), 1);
    assert_eq!(warning_codes(&summary), ["nameless-module"]);
}

#[test]
fn a_copy_is_no_rival_but_another_build_with_the_same_code_is() {
    let scratch = plugins();
    let mut twin = scratch.read("plugins/lexer.so");
    scratch.write("plugins/twin.so", &twin);
    let command = "symbolize lsan.log --search-dir plugins";
    scratch.gmonfix(command).ok().prints("in copy_token");

    change_build_id(&mut twin);
    scratch.write("plugins/twin.so", &twin);
    let run = scratch
        .gmonfix(command)
        .ok()
        .says("they fit each of")
        .says("twin.so at 0x");
    assert!(!run.stdout.contains("copy_token"));
}

#[test]
fn one_frame_is_too_few_until_another_stack_or_the_user_places_its_plugin() {
    let scratch = plugins();
    let log = scratch.text("valgrind.log");
    let of_lexer: Vec<_> = log.split_inclusive('\n').take(6).collect();
    let thin = of_lexer[..3].concat();
    scratch.write("thin.log", &thin);
    let run = scratch
        .gmonfix("symbolize thin.log --dll plugins/lexer.so")
        .ok();
    let run = run.says("too few to rule out chance");
    assert_eq!(run.stdout, thin);

    let (_, base) = run.stderr.split_once("lexer.so at ").unwrap();
    let base = base.split(',').next().unwrap();
    let placed = format!("symbolize thin.log --dll plugins/lexer.so --runtime-base {base}");
    scratch
        .gmonfix(&placed)
        .ok()
        .prints("copy_token (lexer.c:5)");

    scratch.write("both.log", thin + &of_lexer.concat());
    let run = scratch
        .gmonfix("symbolize both.log --search-dir plugins")
        .ok();
    assert_eq!(run.stdout.matches("copy_token (lexer.c:5)").count(), 2);
}

#[test]
fn a_report_of_a_log_has_the_functions_of_unloaded_plugins() {
    for log in ["lsan.log", "valgrind.log"] {
        let report = plugins()
            .gmonfix(&format!("report {log} --dll plugins/*.so --format json"))
            .json();
        assert_eq!(
            named(&report["functions"], "new_canvas")["self"]["inuse_space"],
            64 * 64 * 4
        );
        assert_eq!(
            named(&report["functions"], "copy_token")["self"]["inuse_objects"],
            3
        );
        assert_eq!(warning_codes(&report), [""; 0]);
    }
}

#[test]
fn a_heap_dump_and_a_cpu_profile_get_the_names_of_unloaded_plugins() {
    let scratch = plugins();
    for binaries in ["--search-dir plugins", "--dll plugins/*.so"] {
        let heap = scratch
            .gmonfix(&format!("report jemalloc.heap {binaries} --format json"))
            .json();
        assert_eq!(
            named(&heap["functions"], "new_canvas")["self"]["inuse_space"],
            64 * 64 * 4
        );
        assert_eq!(
            named(&heap["functions"], "copy_token")["self"]["inuse_objects"],
            3
        );
        assert!(!warning_codes(&heap).contains(&"unused-binary"));
    }
    let cpu = scratch
        .gmonfix("report gperftools.cpu --search-dir plugins --format json")
        .json();
    assert_eq!(cpu["functions"][0]["name"], "blend");
    assert_eq!(named(&cpu["functions"], "paint")["total"], cpu["total"]);
}

/// The sample's report with painter.so's frames given to `module`, whose base is `base`. A sanitizer
/// writes this if a file is mapped where the plugin was, as its own symbolizer does with liblsan.so.
fn with_later_module(scratch: &Scratch, module: &str, base: u64, frames: &[u64]) -> String {
    let mut log = scratch.text("lsan.log");
    for address in frames {
        log = log.replace(
            &format!("{address:#x}  (<unknown module>)"),
            &format!("{address:#x}  ({module}+{:#x})", address - base),
        );
    }
    log
}

#[test]
fn frames_that_the_log_gives_to_a_later_module_get_their_own_plugin() {
    const PAINTER: [u64; 3] = [0x7f48_7453_a128, 0x7f48_7453_a17e, 0x7f48_7453_a1cd];
    const LEXER: [u64; 3] = [0x7f48_7453_a158, 0x7f48_7453_a1b2, 0x7f48_7453_a1f2];
    let scratch = plugins();
    let (in_code, past_end) = (0x7f48_7453_9000, 0x7f48_7450_0000);
    let both = [PAINTER, LEXER].concat();
    for (base, frames) in [
        (in_code, &PAINTER[..]),
        (past_end, &PAINTER[1..]),
        (past_end, &both),
    ] {
        scratch.write(
            "later.log",
            with_later_module(&scratch, "crash", base, frames),
        );
        let run = scratch
            .gmonfix("symbolize later.log --search-dir plugins")
            .ok();
        run.prints("in paint ./painter.c:12")
            .says("named 6 frames, and left 0");
        let report = scratch
            .gmonfix("report later.log --search-dir plugins --format json")
            .json();
        assert_eq!(
            named(&report["functions"], "paint")["total"]["inuse_space"],
            64 * 64 * 4
        );
        assert_eq!(warning_codes(&report), [""; 0]);
    }
}

#[test]
fn a_dump_carries_the_names_of_unloaded_plugins() {
    let scratch = plugins();
    let command = "jemalloc.heap --with-names --search-dir plugins -o named.heap";
    scratch.gmonfix(command).ok().says("painter.so");
    let report = scratch.gmonfix("report named.heap --format json").json();
    assert_eq!(
        named(&report["functions"], "new_canvas")["self"]["inuse_space"],
        64 * 64 * 4
    );
    assert_eq!(
        named(&report["functions"], "copy_token")["self"]["inuse_objects"],
        3
    );
}

#[test]
fn a_second_mapping_of_a_binary_does_not_name_a_frame_that_fits_it_by_chance() {
    let scratch = plugins();
    let copy = "    #1 0x7f487453a128  (plugins/painter.so+0x1128)\n";
    let loaded = "    #2 0x55ffc37c917e  (plugins/painter.so+0x117e)
    #3 0x55ffc37c91cd  (plugins/painter.so+0x11cd)\n";
    scratch.write("twice.log", [copy, loaded].concat());
    let run = scratch.gmonfix("symbolize twice.log").ok();
    run.prints(copy).prints("in paint ./painter.c:12");

    let start = "Direct leak of 8 byte(s) in 1 object(s) allocated from:
    #0 0x7f4873e130aa in calloc lsan_interceptors.cpp:90\n";
    scratch.write("leak.log", [start, copy, loaded].concat());
    let run = scratch.gmonfix("report leak.log --format folded").ok();
    run.prints(";paint;0x7f487453a128 8");
}

#[test]
fn a_log_and_its_report_give_the_same_candidates_for_the_frames_of_a_later_module() {
    const LEXER: [u64; 3] = [0x7f48_7453_a158, 0x7f48_7453_a1b2, 0x7f48_7453_a1f2];
    let scratch = plugins();
    let mut twin = scratch.read("plugins/lexer.so");
    change_build_id(&mut twin);
    scratch.write("plugins/twin.so", &twin);
    let log = with_later_module(&scratch, "crash", 0x7f48_7450_0000, &LEXER);
    scratch.write("later.log", log);
    for command in ["symbolize", "report"] {
        let run = scratch.gmonfix(&format!("{command} later.log --search-dir plugins"));
        let run = run.ok().says("they fit each of plugins/lexer.so at 0x");
        assert!(!run.stdout.contains("copy_token"), "{command}");
    }
}
