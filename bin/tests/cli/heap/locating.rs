//! Finding binaries, and refusing the wrong ones.

use std::fs;

use super::*;
use crate::harness::change_build_id;

/// The sample, with its library moved to `folder`.
fn with_library_in(folder: &str) -> Scratch {
    let scratch = sample();
    fs::create_dir_all(scratch.path(folder)).unwrap();
    fs::rename(
        scratch.path("libstore.so"),
        scratch.path(folder).join("libstore.so"),
    )
    .unwrap();
    scratch
}

#[test]
fn a_missing_module_is_explained_and_each_flag_finds_it() {
    let dump = sample().text(GPERFTOOLS);
    let library = dump
        .split_whitespace()
        .find(|word| word.ends_with("/libstore.so"))
        .unwrap();
    let folder = format!("root{}", library.strip_suffix("/libstore.so").unwrap());
    let scratch = with_library_in(&folder);

    let lost = report(&scratch, GPERFTOOLS);
    assert_eq!(*own(&lost, "libstore.so+0x"), IMAGES + NETWORK);
    for text in ["libstore.so", "98.2%", library, "--search-dir"] {
        assert_warns(&lost, "nameless-module", text);
    }
    for flag in [
        format!("--dll {folder}/libstore.so"),
        format!("--search-dir {folder}"),
        "--sysroot root".into(),
    ] {
        assert_planted(&report(&scratch, &format!("{GPERFTOOLS} {flag}")));
    }
}

#[test]
fn a_renamed_binary_is_matched_by_its_code() {
    let scratch = sample();
    fs::rename(scratch.path("app"), scratch.path("server-v2")).unwrap();
    assert_planted(&report(&scratch, &format!("{GPERFTOOLS} --dll server-v2")));
}

#[test]
fn another_program_under_the_right_name_is_rejected() {
    let scratch = sample();
    fs::copy(scratch.path("logged"), scratch.path("app")).unwrap();
    let found = report(&scratch, GPERFTOOLS);
    assert_eq!(*own(&found, "app+0x"), INTERNED);
    assert_warns(&found, "nameless-module", "app is not it");
    scratch
        .gmonfix(&format!("report {GPERFTOOLS} --dll app"))
        .exits(1)
        .says("rebuilt");
}

#[test]
fn a_binary_that_is_none_of_the_modules_is_pointed_out() {
    let report = report(&sample(), &format!("{GPERFTOOLS} --dll logged"));
    assert_planted(&report);
    assert_warns(&report, "unused-binary", "logged");
}

#[test]
fn frames_that_a_lost_unwinder_found_in_data_do_not_discredit_a_binary() {
    let scratch = sample();
    let dump = scratch.text(GPERFTOOLS);
    let is_data = |line: &&str| line.contains("rw-p") && line.ends_with("libstore.so");
    let page = dump
        .lines()
        .find(is_data)
        .unwrap()
        .split_once("000-")
        .unwrap()
        .0;
    let row = format!("0: 0 [1: 8] @ 0x{page}010 0x{page}020 0x{page}030\n\nMAPPED");
    scratch.write("lost", dump.replace("\nMAPPED", &row));
    let report = report(&scratch, "lost");
    assert_planted(&report);
    assert_eq!(warning(&report, "doubtful-binary"), "");
}

#[test]
fn a_nameless_module_that_freed_everything_is_weighed_by_what_it_allocated() {
    let scratch = Scratch::new();
    let rows =
        "heap profile: 1: 8 [4: 32] @ heapprofile\n1: 8 [1: 8] @ 0x9010\n0: 0 [3: 24] @ 0x1010";
    scratch.write(
        "dump",
        format!("{rows}\nMAPPED_LIBRARIES:\n1000-2000: /gone/a.so\n"),
    );
    assert_warns(
        &report(&scratch, "dump"),
        "nameless-module",
        "75.0% of alloc_space",
    );
}

#[test]
fn a_perf_map_names_compiled_code() {
    let scratch = Scratch::new();
    let maps = "MAPPED_LIBRARIES:\n1000-2000 r-xp 00000000 00:00 1 /gone/node\n7000-8000 rwxp 00000000 00:00 0\n";
    scratch.write(
        "dump",
        format!("heap profile: 1: 8 [1: 8] @ heapprofile\n1: 8 [1: 8] @ 0x7140\n{maps}"),
    );
    scratch.write("perf-1.map", "7100 40 JS:render app.js:7\n7140 40 next\n");
    assert_warns(&report(&scratch, "dump"), "nameless-module", "--perf-map");
    assert_eq!(
        *own(&report(&scratch, "dump --perf-map perf-1.map"), "JS:render"),
        8
    );
}

#[test]
fn code_that_is_mapped_twice_has_names_in_both_places() {
    let scratch = sample();
    let dump = scratch.text(GPERFTOOLS);
    let is_code = |line: &&str| line.contains("r-xp") && line.ends_with("libstore.so");
    let code = dump.lines().find(is_code).unwrap();
    let (range, rest) = code.split_once(' ').unwrap();
    let page = range.split_once("000-").unwrap().0;
    let moved = dump.replace(&format!("{page}1"), "51");
    assert_ne!(moved, dump);
    scratch.write("twice", format!("{moved}5000-6000 {rest}\n"));
    assert_planted(&report(&scratch, "twice"));
    scratch.gmonfix("twice --dll libstore.so -o out").ok();
    assert_planted(&report(&scratch, "out"));
}

#[test]
fn a_dump_without_mappings_is_located_by_its_binary_or_a_maps_file() {
    let scratch = sample();
    let dump = scratch.text(GPERFTOOLS);
    let (rows, maps) = dump.split_once("MAPPED_LIBRARIES:\n").unwrap();
    scratch.write("rows", rows);
    scratch.write("maps", maps);
    assert_eq!(
        *own(&report(&scratch, "rows --dll app"), "text::intern"),
        INTERNED
    );
    assert_planted(&report(&scratch, "rows --maps maps"));
}

#[test]
fn a_binary_that_was_found_is_never_overwritten() {
    let run = sample().gmonfix(&format!("report {GPERFTOOLS} --format json -o libstore.so"));
    run.exits(1).says("would replace the input");
}

/// The address of `name` in `binary`.
fn static_address(scratch: &Scratch, binary: &str, name: &str) -> u64 {
    let command = format!("symbols {binary} {name} --format json");
    let address = &scratch.gmonfix(&command).json()["symbols"][0]["address"];
    u64::from_str_radix(&address.as_str().unwrap()[2..], 16).unwrap()
}

/// Where the sample's dump has the module with this file name.
fn base_of(dump: &str, name: &str) -> u64 {
    let mapping = dump.lines().find(|line| line.ends_with(name)).unwrap();
    u64::from_str_radix(mapping.split_once('-').unwrap().0, 16).unwrap()
}

#[test]
fn a_runtime_entry_may_be_any_function_or_the_base_as_for_a_gmon_out() {
    let scratch = sample();
    let dump = scratch.text(GPERFTOOLS);
    scratch.write("rows", dump.split_once("MAPPED_LIBRARIES:").unwrap().0);
    let base = base_of(&dump, "/app");
    let [main, start] = ["main", "_start"].map(|it| base + static_address(&scratch, "app", it));
    for file in [GPERFTOOLS, "rows"] {
        for address in [main, start, base] {
            let placed = report(
                &scratch,
                &format!("{file} --dll app --runtime-entry {address:#x}"),
            );
            assert_eq!(
                *own(&placed, "text::intern"),
                INTERNED,
                "{file} {address:#x}"
            );
        }
        let wrong = format!(
            "report {file} --dll app --runtime-entry {:#x}",
            main + 0x1000
        );
        scratch.gmonfix(&wrong).exits(1).says(&format!("{base:#x}"));
    }
}

#[test]
fn a_frame_where_the_code_has_no_call_gets_no_name() {
    let scratch = sample();
    let dump = scratch.text(GPERFTOOLS);
    let stray = base_of(&dump, "/app") + static_address(&scratch, "app", "main") + 4;
    let row = format!("1: 8 [1: 8] @ {stray:#x}\n\nMAPPED");
    scratch.write("stray", dump.replace("\nMAPPED", &row));
    let report = report(&scratch, "stray");
    assert_eq!(*own(&report, "app+0x"), 8);
    assert_eq!(
        named(&report["functions"], "main")["self"]["inuse_space"],
        0
    );
}

#[test]
#[cfg(unix)]
fn the_build_that_is_where_the_process_had_it_wins_over_a_stale_copy() {
    let scratch = with_library_in("ran");
    let (dump, mut library) = (scratch.text(GPERFTOOLS), scratch.read("ran/libstore.so"));
    let mut paths = dump.split_whitespace();
    let recorded = paths.find(|word| word.ends_with("/libstore.so")).unwrap();
    let ran = scratch.path("ran/libstore.so").display().to_string();
    scratch.write("dump", dump.replace(recorded, &ran));

    scratch.write("libstore.so", &library);
    assert_eq!(warning(&report(&scratch, "dump"), "doubtful-binary"), "");
    change_build_id(&mut library);
    scratch.write("libstore.so", library);
    assert_eq!(warning(&report(&scratch, "dump"), "doubtful-binary"), "");
    let used = scratch.gmonfix("report dump --format callgrind").ok();
    used.prints(&ran);
}

#[test]
fn a_debug_file_of_another_build_is_named_for_a_binary_that_a_search_found() {
    let scratch = sample();
    let mut stale = scratch.read("libstore.so");
    change_build_id(&mut stale);
    scratch.write("libstore.so.debug", stale);
    let arguments = format!("{GPERFTOOLS} --debug-file libstore.so.debug");
    let report = report(&scratch, &arguments);
    assert_warns(&report, "stale-debug-file", "build IDs differ");
}

#[test]
fn an_executable_does_not_have_the_name_of_a_library_that_starts_like_it() {
    let scratch = sample();
    scratch.gmonfix("symbols app app!main").ok();
    let run = scratch.gmonfix("symbols app app.so!main");
    run.exits(1).says("not the module `app.so`");
    scratch
        .gmonfix("symbols libstore.so libstore.so.1.3!store::put")
        .ok();
}

#[test]
#[ignore = "second tier: needs bash"]
fn the_maps_of_a_recording_may_come_through_a_pipe() {
    let scratch = Scratch::with_sample("recordings");
    let script = "for profile in one/*.out; do
        report() { gmonfix report $profile --dll forks --format csv --maps $1; }
        report ${profile%out}maps >whole; report <(cat ${profile%out}maps) | cmp whole
    done";
    scratch.shell(script).ok();
}
