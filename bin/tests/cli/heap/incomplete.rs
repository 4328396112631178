//! Dumps that lack something, and what the report says about that.

use super::*;

const SERVER: &str = "00400000-00408000 r-xp 00000000 08:01 11 /gone/server\n";

fn report_of(dump: &str) -> Value {
    let scratch = Scratch::new();
    scratch.write("dump", dump);
    report(&scratch, "dump")
}

#[test]
fn stacks_with_no_frame_of_the_program_are_blamed_on_the_unwinder() {
    let library = "7f0000000000-7f0000008000 r-xp 00000000 08:01 12 /gone/libjemalloc.so.2\n";
    let gperftools = format!(
        "heap profile: 9: 500 [9: 500] @ heapprofile\n9: 500 [9: 500] @\nMAPPED_LIBRARIES:\n{SERVER}"
    );
    for dump in [
        jemalloc_dump(1, &[(12, 6000, "")], SERVER),
        jemalloc_dump(1, &[(12, 6000, "0x7f0000001234")], library),
        gperftools,
    ] {
        let report = report_of(&dump);
        assert_eq!(warning_codes(&report), ["no-frames"]);
        assert_warns(&report, "no-frames", "100.0% of inuse_space");
        assert_warns(&report, "no-frames", "-fno-omit-frame-pointer");
    }
}

#[test]
fn a_heap_that_rests_on_few_samples_says_how_to_take_more() {
    let sampled =
        |blocks, bytes| report_of(&jemalloc_dump(524_288, &[(blocks, bytes, "0x10")], ""));
    assert_warns(&sampled(1, 82_338), "few-samples", "lg_prof_sample");
    assert_eq!(warning(&sampled(500, 32_000), "few-samples"), "");
    // A block of eight intervals is all but certain to be seen.
    assert_eq!(warning(&sampled(1, 4 << 20), "few-samples"), "");
}

#[test]
fn rows_that_miss_the_stated_total_say_which_way() {
    let scratch = sample();
    for dump in [GPERFTOOLS, "jemalloc.heap"] {
        let text = scratch.text(dump);
        for (bytes, effect) in [(" 10000 ", "too low"), (" 99999 ", "too high")] {
            scratch.write("edited", text.replace(" 10240 ", bytes));
            assert_warns(&report(&scratch, "edited"), "total-mismatch", effect);
        }
    }
}

#[test]
fn gperftools_buffer_is_blamed_only_for_a_dump_that_fills_it() {
    let dump = |rows| {
        let rows = "1: 8 [1: 8] @ 0x0000000000401110\n".repeat(rows);
        format!(
            "heap profile: 99999: 799992 [99999: 799992] @ heapprofile\n{rows}MAPPED_LIBRARIES:\n"
        )
    };
    assert_warns(&report_of(&dump(31_700)), "truncated", "buffer of 1 MiB");
    assert_warns(&report_of(&dump(10)), "truncated", "edited or damaged");
}

#[test]
fn a_record_of_an_unknown_kind_is_skipped_and_counted() {
    let dump = jemalloc_dump(1, &[(1, 112, "0x10")], "");
    let report = report_of(&dump.replace("\nMAPPED", "  f: 1200 100\nfrag_util: 0 7\nMAPPED"));
    assert_eq!(report["total"]["inuse_space"], 112);
    assert_warns(&report, "skipped-lines", "2 lines of unknown records: 5, 6");
}

#[test]
fn an_empty_dump_names_the_setting_that_may_be_off() {
    assert_warns(
        &report_of(&jemalloc_dump(1, &[], SERVER)),
        "empty",
        "prof_active",
    );
    let tcmalloc = "%warn\n%warn Sampling is off.\nheap profile: 0: 0 [0: 0] @ heap_v2/0\n\nMAPPED_LIBRARIES:\n";
    assert_warns(&report_of(tcmalloc), "empty", "TCMALLOC_SAMPLE_PARAMETER");
}

#[test]
fn a_log_with_no_callers_names_the_missing_header() {
    let log = "17: 2: Dmalloc version '5.5.2' from 'http://dmalloc.com/'\n\
               17: 2: Dumping Not-Freed Pointers Changed Since Start:\n\
               17: 2:  not freed: '0x1008|s1' (4096 bytes) from 'unknown'\n\
               17: 2: ending time = 17, elapsed since start = 0:00:00\n";
    assert_warns(&report_of(log), "no-frames", "dmalloc.h");
}

#[test]
fn another_protocol_buffer_is_in_no_known_format() {
    let record = |id| {
        [
            0x0a,
            16,
            8,
            id,
            0x12,
            12,
            0x0a,
            4,
            8,
            1,
            16,
            id + 1,
            0x0a,
            4,
            8,
            3,
            16,
            id + 4,
        ]
    };
    let scratch = Scratch::new();
    scratch.write("other.pb", (1..100).flat_map(record).collect::<Vec<u8>>());
    scratch
        .gmonfix("report other.pb")
        .exits(1)
        .says("any known format");
}

#[test]
fn a_warning_about_several_dumps_gives_its_share_of_their_sum() {
    let scratch = Scratch::new();
    scratch.write("a", jemalloc_dump(1, &[(1, 100, "0x401110")], SERVER));
    scratch.write("b", jemalloc_dump(1, &[(1, 300, "")], SERVER));
    let report = report(&scratch, "a b");
    assert_warns(&report, "nameless-module", "with 25.0% of");
    assert_eq!(warning(&report, "nameless-module").lines().count(), 1);
    assert_warns(&report, "no-frames", "75.0%");
}

#[test]
fn a_named_binary_that_is_not_in_the_dump_is_not_passed_over() {
    let report = report(&sample(), "jemalloc.heap --dll logged");
    assert_planted(&report);
    assert_warns(&report, "unused-binary", "logged is not used");
}

#[test]
fn healthy_dumps_get_no_warning_about_their_recording() {
    let scratch = sample();
    for dump in [
        GPERFTOOLS,
        "jemalloc.heap",
        "jemalloc-sampled.heap",
        "dmalloc.log",
        "dmalloc-transactions.log",
    ] {
        let report = report(&scratch, dump);
        let mut codes = warning_codes(&report);
        // The system's libraries may be stripped, or not those that the samples were made with.
        codes.retain(|&code| code != "nameless-module" && code != "doubtful-binary");
        assert_eq!(codes, [""; 0], "{dump}");
    }
}

#[test]
#[cfg(unix)]
fn warnings_come_before_the_table() {
    let output = sample()
        .shell("gmonfix report gperftools.0003.heap jemalloc.heap 2>&1")
        .ok()
        .stdout;
    let [warning, table] = ["are added up", "store::put"].map(|text| output.find(text).unwrap());
    assert!(warning < table, "{output}");
}

/// Removes a row, saturates one, or moves the mappings of one module.
fn damaged(dump: &str, dice: &mut Dice) -> String {
    let (rows, mappings) = dump.split_once("MAPPED_LIBRARIES:\n").unwrap();
    // jemalloc's rows start with a stack, and gperftools' end with one.
    let separator = if dump.starts_with("heap_v2") {
        "\n@"
    } else {
        "\n "
    };
    let mut rows: Vec<String> = rows.trim_end().split(separator).map(String::from).collect();
    let mut mappings: Vec<String> = mappings.lines().map(String::from).collect();
    let row = 1 + dice.below(rows.len() - 1);
    match dice.below(3) {
        0 => drop(rows.remove(row)),
        1 => {
            let end = rows[row].find(" [").unwrap();
            let start = rows[row][..end].rfind(' ').unwrap();
            rows[row].replace_range(start..end, &format!(" {}", u32::MAX));
        }
        _ => {
            let (module, distance) = (
                dice.pick(&["/app", "/libstore.so"]),
                0x1000 << dice.below(6),
            );
            for line in mappings.iter_mut().filter(|line| line.ends_with(module)) {
                let (range, rest) = line.split_once(' ').unwrap();
                let (start, end) = range.split_once('-').unwrap();
                let [start, end] =
                    [start, end].map(|hex| u64::from_str_radix(hex, 16).unwrap() + distance);
                *line = format!("{start:x}-{end:x} {rest}");
            }
        }
    }
    format!(
        "{}\nMAPPED_LIBRARIES:\n{}\n",
        rows.join(separator),
        mappings.join("\n")
    )
}

#[test]
fn damage_to_a_real_dump_leaves_the_figures_or_is_noticed() {
    let (scratch, mut dice) = (sample(), Dice(1));
    let costs = |report: &Value| -> Vec<(Value, Value)> {
        let functions = report["functions"].as_array().unwrap().iter();
        let with_cost = functions.filter(|row| row["self"]["inuse_space"] != 0);
        with_cost
            .map(|row| (row["name"].clone(), row["self"]["inuse_space"].clone()))
            .collect()
    };
    for dump in [GPERFTOOLS, "jemalloc.heap"] {
        let whole = report(&scratch, &format!("{dump} --sysroot ."));
        for _ in 0..25 {
            let text = damaged(&scratch.text(dump), &mut dice);
            scratch.write("damaged", &text);
            let report = report(&scratch, "damaged --sysroot .");
            let nameless = warning(&report, "nameless-module");
            let is_noticed = warning_codes(&report).contains(&"total-mismatch")
                || ["outside every module:", "/app:", "/libstore.so:"]
                    .iter()
                    .any(|place| nameless.contains(place));
            assert!(
                is_noticed || costs(&report) == costs(&whole),
                "{text}\n{report:#}"
            );
        }
    }
}

#[test]
#[ignore = "second tier: needs jemalloc and a C compiler"]
fn a_library_that_was_rebuilt_after_the_dump_is_not_used() {
    let scratch = Scratch::new();
    scratch.write(
        "lib.c",
        "#include <stdlib.h>\nvoid *volatile last;\n\
        #ifdef NEW\nvoid added_later(void) { last = malloc(64); }\n#endif\n\
        void load_images(void) { last = malloc(1000000); }\n",
    );
    scratch.write(
        "app.c",
        "void load_images(void);\nint main(void) { load_images(); }\n",
    );
    let run = under_jemalloc("je");
    let script = format!(
        "gcc -shared -fPIC lib.c -o liba.so; gcc app.c $PWD/liba.so -o app; {run} ./app; mv je.*.heap dump"
    );
    scratch.shell(&script).ok();
    assert_eq!(warning(&report(&scratch, "dump"), "doubtful-binary"), "");
    scratch
        .shell("gcc -DNEW -shared -fPIC lib.c -o liba.so")
        .ok();
    let rebuilt = report(&scratch, "dump");
    assert_warns(&rebuilt, "nameless-module", "lead to other functions");
    assert!(!rebuilt["functions"].to_string().contains("added_later"));
}
